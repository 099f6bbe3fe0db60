/* Quantized output. */
#include "examples.h"
#include "repeated.h"

static int64_t shortest_row(scheme s) { return s == Q8_K ? 256 : s == Q8_0 ? 32 : 1; }

/* RMS with eps 0, a weight, a bias and no y. */
static problem one_row(scheme s, int64_t cols, int64_t blocks, uint32_t flags) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(1, cols));
  p.args.eps = 0;
  p.args.flags = flags;
  add(&p, WEIGHT, NORMOPS_F32);
  add(&p, BIAS, NORMOPS_F32);
  quantize(&p, s, blocks);
  prepare(&p);
  put_values(&p, X, VALUES(1, 7));
  put_values(&p, WEIGHT, VALUES(1));
  put_values(&p, BIAS, VALUES(0));
  return p;
}

/* y is then exactly the bias. */
static problem row_of_biases(scheme s, int64_t cols, int64_t blocks, uint32_t flags) {
  problem p = one_row(s, cols, blocks, flags);
  put_values(&p, X, VALUES(-0.0));
  return p;
}

static void assert_q(problem *p, values expected) {
  assert_true(verify(p));
  for (int64_t col = 0; col < p->cols; col++) {
    const double result = output(p, Q, 0, col), value = expected.at[col % expected.count];
    if (isnan(value) ? !isnan(result) : result != value)
      fail_msg("q[%d] of %d is %g, not %g", (int)col, (int)p->cols, result, value);
  }
}

TEST(a_zero_row) {
  EACH_SCHEME (s) {
    problem p = one_row(s, 512, 1, 0);
    put_values(&p, X, VALUES(0));
    assert_true(verify(&p));
    for (role r = Q; r <= Q_ZERO && has(&p, r); r++)
      for (int64_t byte = 0; byte < p.operands[r].size; byte++)
        assert_int_equal(p.operands[r].live[byte], 0);
    release(&p);
  }
}

TEST(the_reciprocal_of_the_scale_overflows) {
  for (int64_t cols = 2; cols <= 4098; cols += 4096) {
    problem p = one_row(E4M3, cols, 1, 0);
    put_values(&p, WEIGHT, VALUES(1e-37));
    assert_q(&p, VALUES(64, 448));
    release(&p);
  }
}

TEST(saturation) {
  for (int64_t cols = 2; cols <= 4098; cols += 4096)
    for (scheme s = I8_SYMMETRIC; s <= E4M3; s += E4M3) {
      const double largest = s == E4M3 ? 448 : 127;
      problem p = one_row(s, cols, 1, NORMOPS_GIVEN_SCALE);
      put_values(&p, Q_SCALE, VALUES(1));
      put_values(&p, WEIGHT, VALUES(10240));
      assert_q(&p, VALUES(largest));
      put_values(&p, WEIGHT, VALUES(-1e30, -INFINITY));
      assert_q(&p, VALUES(-largest));
      release(&p);
    }
}

TEST(ties_go_to_even_in_the_body_and_the_tail) {
  EACH_SCHEME (s) {
    problem p = row_of_biases(s, s >= Q8_0 ? 512 : 16 * 9 + 15, 1, 0);
    if (s == E4M3) {
      put_values(&p, BIAS, VALUES(17, 19, 21, 448, -17, 0x1p-10, 0x3p-10, 432));
      assert_q(&p, VALUES(16, 20, 20, 448, -16, 0, 0x1p-8, 448));
    } else if (s == I8_WITH_ZERO) {
      put_values(&p, BIAS, VALUES(0.5, 1.5, 2.5, 255));
      assert_q(&p, VALUES(-128, -126, -126, 127));
    } else {
      put_values(&p, BIAS, VALUES(0.5, 1.5, 2.5, 127, -0.5, -1.5, -2.5, -127));
      assert_q(&p, VALUES(0, 2, 2, 127, 0, -2, -2, -127));
    }
    release(&p);
  }
}

TEST(a_zero_point) {
  problem p = row_of_biases(I8_WITH_ZERO, 48, 1, 0);
  put_values(&p, BIAS, VALUES(-1, 0, 4.1));
  assert_q(&p, VALUES(-128, -78, 127));
  assert_values(&p, Q_SCALE, 0, VALUES(0.02), false);
  assert_true(output(&p, Q_ZERO, 0, 0) == -78);
  release(&p);
}

TEST(the_bytes_of_a_block) {
  problem p = row_of_biases(Q8_0, 32, 1, 0);
  put_values(&p, BIAS, VALUES(254, -6));
  assert_true(verify(&p));
  assert_memory_equal(p.operands[Q].live, ((uint8_t[]){0x00, 0x40, 127, 0xfd}), 4);
  release(&p);
  p = row_of_biases(Q8_K, 256, 1, 0);
  put_values(&p, BIAS, VALUES(254, -6));
  assert_true(verify(&p));
  assert_memory_equal(p.operands[Q].live, ((uint8_t[]){0, 0, 0, 0x40, 127, 0xfd}), 6);
  assert_memory_equal(p.operands[Q].live + 290, &(int16_t){8 * 124}, 2);
  release(&p);
}

TEST(a_nan_or_an_infinity_spoils_just_its_block) {
  static const double bad[] = {NAN, -NAN, INFINITY, -INFINITY};
  EACH_SCHEME (s) {
    const int64_t length = s >= Q8_0 ? shortest_row(s) : 48;
    problem p = one_row(s, 3 * length, 3, 0);
    for (int64_t i = 0; i < length * (int64_t)COUNT(bad); i++) {
      const int64_t col = length + i % length;
      if (!affordable())
        continue;
      put(&p, BIAS, 0, col, bad[i / length]);
      assert_true(verify(&p));
      assert_true(isnan(scale_at(&p, 0, col)));
      assert_true(scale_at(&p, 0, 0) > 0 && scale_at(&p, 0, 2 * length) > 0);
      put(&p, BIAS, 0, col, 0);
    }
    release(&p);
  }
}

TEST(a_nan_anywhere_in_a_row_with_one_scale) {
  for (scheme s = I8_SYMMETRIC; s <= E4M3; s++)
    for (int64_t cols = 77; cols < 10000; cols += 9000) {
      problem p = one_row(s, cols, 1, 0);
      for (int64_t col = cols - 1; col >= 0; col -= 1 + cols / 100 * 9) {
        put(&p, BIAS, 0, col, NAN);
        assert_q(&p, VALUES(0));
        assert_true(isnan(scale_at(&p, 0, 0)));
        put(&p, BIAS, 0, col, 0);
      }
      release(&p);
    }
}

TEST(a_nan_under_a_given_scale) {
  for (scheme s = I8_SYMMETRIC; s <= E4M3; s++) {
    const double zero = s == I8_WITH_ZERO ? 5 : 0;
    problem p = row_of_biases(s, 50, 1, NORMOPS_GIVEN_SCALE);
    put_values(&p, BIAS, VALUES(NAN, 6));
    put_values(&p, Q_SCALE, VALUES(2));
    if (has(&p, Q_ZERO))
      put_values(&p, Q_ZERO, VALUES(zero));
    assert_q(&p, VALUES(s == E4M3 ? NAN : zero, 3 + zero));
    put_values(&p, Q_SCALE, VALUES(0));
    assert_q(&p, VALUES(0));
    release(&p);
  }
}

/* Every bf16 value as y takes in every tie of both formats, and their fp32 neighbours follow. */
TEST(every_tie_under_any_given_scale) {
  static const double scales[] = {1,     0x1p-149, 0x1p-130, 0x1p127, -4,  0.3,
                                  1e-39, 3e38,     INFINITY, NAN,     -0.0};
  for (scheme s = I8_SYMMETRIC; s <= E4M3; s++) {
    problem p = row_of_biases(s, 1 << 16, 1, NORMOPS_GIVEN_SCALE);
    for (size_t i = 0; i < COUNT(scales) + 2 && (i == 0 || cases(100) >= 100); i++) {
      const int nudge = i < COUNT(scales) ? 0 : i % 2 ? 1 : -1;
      for (uint32_t col = 0; col < 1 << 16; col++)
        memcpy(input_at(&p, BIAS, 0, col), &(uint32_t){(col << 16) + (uint32_t)nudge}, 4);
      put(&p, Q_SCALE, 0, 0, nudge ? 1 : scales[i]);
      assert_true(verify(&p));
    }
    release(&p);
  }
}

static problem random_rows(generator *random, scheme s, int64_t rows, int64_t cols,
                           int64_t blocks) {
  const operation op = pick(random, OPERATIONS);
  const normops_dtype dtype = between(random, NORMOPS_F32, NORMOPS_BF16);
  problem p = row_problem(op, dtype, rows, cols, !one_in(random, 4));
  p.operands[Y].present = one_in(random, 2);
  quantize(&p, s, blocks);
  p.seed = draw(random);
  p.place = pick(random, PLACEMENTS);
  return p;
}

TEST(every_tail_stays_between_guard_pages) {
  generator random = seeded(1);
  EACH_SCHEME (s) {
    for (int64_t i = 1; i <= (s >= Q8_0 ? 20 : 140); i++) {
      problem p = random_rows(&random, s, 1 + i % 3, i * shortest_row(s), 1);
      p.place = i % 4 ? BEFORE_GUARD : AFTER_GUARD;
      if (affordable())
        assert_right(&p);
    }
  }
}

TEST(hard_rows_and_parameters) {
  generator random = seeded(2);
  EACH_SCHEME (s) {
    for (distribution parameters = NORMAL; parameters <= NON_FINITE; parameters++)
      for (int i = 0; i < cases(4); i++) {
        problem p = random_rows(&random, s, 5, 256, 1 << pick(&random, 5));
        p.parameters = parameters;
        p.data = MIXED;
        p.args.eps = random_eps(&random);
        assert_right(&p);
      }
  }
}

TEST(with_every_fusion) {
  generator random = seeded(3);
  EACH_SCHEME (s)
    EACH_FUSION (f) {
      for (int i = 0; i < cases(3); i++) {
        const int64_t blocks = 2 * (int64_t)between(&random, 1, 6);
        problem p = random_rows(&random, s, 3, 128 * blocks, one_in(&random, 2) ? 1 : blocks);
        fuse(&p, f);
        p.data = SELDOM_MIXED;
        assert_right(&p);
      }
    }
}

/* No buffer on the stack holds these, though y may have replaced x before the scale is known. */
TEST(long_rows_and_long_blocks) {
  static const int64_t widths[] = {8192, 8448, 16896, 40960};
  generator random = seeded(4);
  EACH_SCHEME (s) {
    for (int i = 0; i < cases(FUSIONS + 2); i++) {
      const int64_t blocks = i % 4 == 3 ? 2 : 1;
      const int64_t cols = PICK(&random, widths) + (s < Q8_0 && blocks == 1 ? i % 3 : 0);
      problem p = random_rows(&random, s, 1 + (cols < 10000), cols, blocks);
      if (i % (FUSIONS + 2) < FUSIONS)
        fuse(&p, i % (FUSIONS + 2));
      if (!has(&p, Y) || p.operands[Y].owner == Y)
        add_in_place(&p, Y, has(&p, GATE) && i <= SILU_GATE_FIRST && i % 2 ? GATE : X);
      p.data = one_in(&random, 3) ? MIXED_FINITE : NORMAL;
      assert_right(&p);
    }
  }
}

TEST(strided_tensors) {
  generator random = seeded(5);
  EACH_SCHEME (s) {
    for (int way = 0; way < 4; way++) {
      problem p = random_rows(&random, s, 19, 512, way % 2 ? 4 : 1);
      const int64_t gap = 3 * shortest_row(s);
      if (way < 2 || s >= Q8_0)
        set_strides(&p, Q, DIMS(way % 2 ? -512 - gap : 512 + gap, 1));
      else
        set_strides(&p, Q, way == 2 ? DIMS(1, 19) : DIMS(1100, -2));
      if (way >= 2)
        set_strides(&p, X, DIMS(1, 19));
      for (role r = Q_SCALE; r <= Q_ZERO && has(&p, r); r++)
        set_strides(&p, r, DIMS(r == Q_ZERO ? -1 : 2, 40));
      assert_right(&p);
    }
  }
}

TEST(given_scales_broadcast_along_any_axes) {
  for (scheme s = I8_SYMMETRIC; s <= E4M3; s++)
    for (int kept = 0; kept < 8; kept++) {
      problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_BF16, DIMS(3, 5, 96));
      quantize(&p, s, 1);
      for (role r = Q_SCALE; r <= Q_ZERO && has(&p, r); r++)
        add_shaped(&p, r, dtype_of(&p, r),
                   DIMS(kept & 1 ? 3 : 1, kept & 2 ? 5 : 1, kept & 4 ? 3 : 1));
      p.args.flags = NORMOPS_GIVEN_SCALE;
      assert_right(&p);
    }
}

TEST(round_before_weight_rounds_to_the_type_of_x) {
  for (normops_dtype x = NORMOPS_F32; x <= NORMOPS_BF16; x++)
    for (normops_dtype y = NORMOPS_F32; y <= NORMOPS_BF16; y++) {
      problem p = row_problem(RMS_NORM, x, 4, 512, true);
      add(&p, Y, y);
      quantize(&p, I8_SYMMETRIC, 4);
      p.args.flags = NORMOPS_ROUND_BEFORE_WEIGHT;
      assert_right(&p);
    }
}

TEST(calls_past_the_cache) {
  generator random = seeded(6);
  for (int i = 0; i < cases(SCHEMES); i++) {
    problem p = random_rows(&random, i % SCHEMES, 13, 1024, i % 2 ? 1 : 8);
    p.data = SELDOM_MIXED;
    assert_same_when_repeated(&p, 13, 0);
  }
}

/* Lines make one run of blocks only where q, the scales and the zero points all continue. */
TEST(short_blocks_with_any_gaps_and_values) {
  generator random = seeded(20);
  for (int i = 0; i < cases(200); i++) {
    const scheme s = pick(&random, Q8_K);
    const int64_t rows = between(&random, 1, 12), blocks = between(&random, 1, 19);
    const int64_t cols = blocks * (s == Q8_0 || one_in(&random, 2) ? 32 : 16);
    problem p = row_problem(RMS_NORM, NORMOPS_F32, rows, cols, true);
    quantize(&p, s, blocks);
    if (one_in(&random, 3))
      set_strides(&p, Q, DIMS(cols + 32, 1));
    for (role r = Q_SCALE; r <= Q_ZERO && has(&p, r); r++)
      if (one_in(&random, 3))
        set_strides(&p, r, DIMS(1, rows));
    p.args.flags = s != Q8_0 && one_in(&random, 3) ? NORMOPS_GIVEN_SCALE : 0;
    p.seed = draw(&random);
    p.data = one_in(&random, 2) ? MIXED : NORMAL;
    p.place = BEFORE_GUARD;
    prepare(&p);
    if (one_in(&random, 3))
      put(&p, WEIGHT, 0, pick(&random, cols), NAN);
    verify_and_release(&p);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_zero_row),
      cmocka_unit_test(the_reciprocal_of_the_scale_overflows),
      cmocka_unit_test(saturation),
      cmocka_unit_test(ties_go_to_even_in_the_body_and_the_tail),
      cmocka_unit_test(a_zero_point),
      cmocka_unit_test(the_bytes_of_a_block),
      cmocka_unit_test(a_nan_or_an_infinity_spoils_just_its_block),
      cmocka_unit_test(a_nan_anywhere_in_a_row_with_one_scale),
      cmocka_unit_test(a_nan_under_a_given_scale),
      cmocka_unit_test(every_tie_under_any_given_scale),
      cmocka_unit_test(every_tail_stays_between_guard_pages),
      cmocka_unit_test(hard_rows_and_parameters),
      cmocka_unit_test(with_every_fusion),
      cmocka_unit_test(long_rows_and_long_blocks),
      cmocka_unit_test(strided_tensors),
      cmocka_unit_test(given_scales_broadcast_along_any_axes),
      cmocka_unit_test(round_before_weight_rounds_to_the_type_of_x),
      cmocka_unit_test(calls_past_the_cache),
      cmocka_unit_test(short_blocks_with_any_gaps_and_values),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
