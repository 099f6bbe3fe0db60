/* Rotary embedding. The suites of fusions and of random problems rotate too. */
#include "examples.h"

static const uint32_t pairings[] = {0, NORMOPS_ROTARY_ADJACENT};

/* The row's root mean square is 1, so v is x. The first pair turns a quarter circle. */
static void assert_rotates(uint32_t pairing_flag, values y) {
  EACH_DTYPE (dtype) {
    problem p = row_problem(RMS_NORM, dtype, 1, 8, false);
    rotate(&p, 4, dtype, 0);
    p.args.flags = pairing_flag;
    p.args.eps = 0;
    prepare(&p);
    put_values(&p, X, VALUES(0.5, 1, 1.5, 2, 0.5, -0.5, 0, 0));
    const values cos = VALUES(0, 0.75), sin = VALUES(1, 0.5);
    for (int64_t pair = 0; pair < 2; pair++) {
      store(dtype, p.operands[ROTARY_COS].initial + pair * size_of(dtype), cos.at[pair]);
      store(dtype, p.operands[ROTARY_SIN].initial + pair * size_of(dtype), sin.at[pair]);
    }
    assert_true(verify(&p));
    assert_values(&p, Y, 0, y, true);
    release(&p);
  }
}

TEST(halves) { assert_rotates(0, VALUES(-1.5, -0.25, 0.5, 2, 0.5, -0.5, 0, 0)); }

TEST(adjacent_pairs) {
  assert_rotates(NORMOPS_ROTARY_ADJACENT, VALUES(-1, 0.5, 0.125, 2.25, 0.5, -0.5, 0, 0));
}

/* Tokens, heads and a head's elements, with a weight. */
static problem heads(normops_dtype dtype, int64_t tokens, int64_t count, int64_t length) {
  problem p = begin(FORWARD, NORMOPS_RMS, dtype, DIMS(tokens, count, length));
  p.seed = (uint64_t)(tokens + 100 * length);
  add(&p, WEIGHT, dtype);
  add(&p, Y, dtype);
  return p;
}

TEST(every_tail_stays_between_guard_pages) {
  generator random = seeded(1);
  for (int64_t length = 2; length <= 140; length++)
    for (size_t i = 0; i < 2 * COUNT(pairings) && affordable(); i++) {
      const normops_dtype dtype = between(&random, NORMOPS_F32, NORMOPS_F64);
      problem p = heads(dtype, 2, 2, length);
      const int64_t pairs = i / 2 ? 1 + pick(&random, length / 2) : 0;
      rotate(&p, 2 * pairs, one_in(&random, 2) ? dtype : NORMOPS_F32, 1);
      p.args.flags = pairings[i % 2];
      p.place = one_in(&random, 3) ? AFTER_GUARD : BEFORE_GUARD;
      assert_right(&p);
    }
}

typedef enum { IN_A_QKV_BUFFER, OVER_ALL_HEADS, INTO_A_KV_CACHE, QUANTIZED, USES } use;

TEST(as_models_use_it) {
  generator random = seeded(2);
  for (use how = 0; how < USES; how++)
    for (int i = 0; i < cases(24); i++) {
      const normops_dtype dtype = NORMOPS_F32 + i % 3;
      const int64_t tokens = between(&random, 1, 5), count = 1 << pick(&random, 6);
      problem p = heads(dtype, tokens, count, 128);
      if (how == IN_A_QKV_BUFFER) {
        set_strides(&p, X, DIMS(3 * count * 128, 128, 1));
        add_in_place(&p, Y, X);
      } else if (how == OVER_ALL_HEADS) {
        set_axes(&p, DIMS(1, 2));
        add(&p, WEIGHT, dtype);
      } else if (how == INTO_A_KV_CACHE) {
        add(&p, Y, NORMOPS_F16);
        set_strides(&p, Y, DIMS(128, 1024, 1));
      } else {
        quantize(&p, pick(&random, Q8_K), 1);
      }
      rotate(&p, 32 * (int64_t)pick(&random, 4), i / 3 % 2 ? dtype : NORMOPS_F32, 1);
      p.args.flags = pairings[i / 6 % 2] | (i / 12 % 2 ? NORMOPS_ROUND_BEFORE_WEIGHT : 0);
      p.data = SELDOM_MIXED;
      assert_right(&p);
    }
}

/* Here every stride continues the last axis's, as if the heads were one. */
TEST(pairs_stay_within_their_heads) {
  for (int64_t stride = 0; stride < 2; stride++) {
    problem p = heads(NORMOPS_F32, 2, 3, 8);
    set_axes(&p, DIMS(1, 2));
    add(&p, WEIGHT, NORMOPS_F32);
    rotate(&p, 0, NORMOPS_F32, ~0U);
    for (role r = ROTARY_COS; r <= ROTARY_SIN; r++)
      set_strides(&p, r, DIMS(24, 8 * stride, stride));
    assert_right(&p);
  }
}

/* Two halves that lie further apart than any strip is long. */
static problem long_rows(generator *random, scheme s) {
  static const int64_t lengths[] = {768, 2304, 4352, 5120};
  const normops_dtype dtype =
      between(random, NORMOPS_F32, s < SCHEMES ? NORMOPS_BF16 : NORMOPS_F64);
  const int64_t length = PICK(random, lengths) + (s == SCHEMES || s == E4M3 ? pick(random, 3) : 0);
  problem p = row_problem(pick(random, OPERATIONS), dtype, 2, length, true);
  const int64_t pairs = one_in(random, 2) ? 0 : 1 + pick(random, length / 2);
  rotate(&p, 2 * pairs, one_in(random, 2) ? dtype : NORMOPS_F32, 1);
  p.args.flags = one_in(random, 4) ? NORMOPS_ROTARY_ADJACENT : 0;
  if (s < SCHEMES)
    quantize(&p, s, length % 256 == 0 ? 1 << 2 * pick(random, 3) : 1);
  return p;
}

TEST(long_rows_in_place_with_every_stage) {
  generator random = seeded(3);
  for (int i = 0; i < cases(120); i++) {
    problem p = long_rows(&random, i % (SCHEMES + 1));
    if (one_in(&random, 2))
      fuse(&p, UNROUNDED_ADD);
    if (one_in(&random, 2))
      fuse(&p, SILU_GATE_FIRST);
    if (one_in(&random, 2))
      add(&p, INPUT_BIAS, NORMOPS_F16);
    if (one_in(&random, 2)) { /* so that each needs a strip */
      for (role r = X; r < Y; r++)
        if (has(&p, r) && shape_of(&p, r).ndim == 2)
          set_strides(&p, r, DIMS(1, 2));
      add(&p, RSTD, NORMOPS_F32);
    }
    if (has(&p, RESIDUAL_OUT))
      add_in_place(&p, RESIDUAL_OUT, RESIDUAL);
    add_in_place(&p, Y, X);
    p.operands[Y].present = !one_in(&random, 5);
    p.seed = draw(&random);
    p.data = MIXED_FINITE;
    assert_right(&p);
  }
}

/* A rotation by no angle changes no bit, so the tables have not changed the order of the sums. */
TEST(the_norm_is_the_same_as_without_tables) {
  generator random = seeded(4);
  for (int i = 0; i < cases(300); i++) {
    problem p = random_problem(&random, FORWARD, i % 16 ? 600 : 12000);
    p.data = p.parameters = NORMAL;
    if (!has(&p, ROTARY_COS) || dtype_of(&p, ROTARY_COS) == NORMOPS_F64 ||
        dtype_of(&p, ROTARY_SIN) == NORMOPS_F64)
      continue;
    prepare(&p);
    put_values(&p, ROTARY_COS, VALUES(1));
    put_values(&p, ROTARY_SIN, VALUES(0));
    const uint64_t rotated = run_and_digest(&p);
    problem plain = p;
    plain.operands[ROTARY_COS].present = plain.operands[ROTARY_SIN].present = false;
    plain.args.flags &= ~NORMOPS_ROTARY_ADJACENT;
    plain.args.rotary_dim = 0;
    assert_same_bits(&p, rotated, run_and_digest(&plain));
    release(&p);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(halves),
      cmocka_unit_test(adjacent_pairs),
      cmocka_unit_test(every_tail_stays_between_guard_pages),
      cmocka_unit_test(as_models_use_it),
      cmocka_unit_test(pairs_stay_within_their_heads),
      cmocka_unit_test(long_rows_in_place_with_every_stage),
      cmocka_unit_test(the_norm_is_the_same_as_without_tables),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
