/* normops_forward against the reference: random descriptors, then other libraries' operators. */
#include "suite.h"

static void assert_random(uint64_t seed, int count, int64_t elements) {
  generator random = seeded(seed);
  for (int i = 0; i < cases(count); i++) {
    problem p = random_problem(&random, FORWARD, elements);
    assert_right(&p);
  }
}

TEST(random_small_descriptors) { assert_random(1, 3000, 500); }

TEST(random_large_descriptors) { assert_random(2, 150, 30000); }

TEST(every_layout_kind_and_type_with_statistics) {
  EACH_LAYOUT (l)
    EACH_KIND (kind)
      EACH_DTYPE (dtype) {
        problem p = layout_problem(FORWARD, kind, dtype, l, l == FEW_LONG_ROWS ? 14000 : 4000);
        p.data = MIXED;
        p.place = BEFORE_GUARD;
        if (affordable())
          assert_right(&p);
      }
}

/* Each family has its own sums, and these inputs find a careless one. */
TEST(long_rows_in_every_family) {
  static const distribution hard[] = {NORMAL, LARGE_MEAN, ABSORBED};
  const dims shapes[] = {DIMS(1, 12000, 3), DIMS(900, 2, 20), DIMS(9000, 2, 2)};
  for (size_t s = 0; s < COUNT(shapes); s++)
    for (size_t d = 0; d < COUNT(hard); d++)
      for (normops_kind kind = NORMOPS_RMS; kind <= NORMOPS_LAYER && affordable(); kind++) {
        problem p = begin(FORWARD, kind, NORMOPS_F32, shapes[s]);
        set_axes(&p, s ? DIMS(0, 2) : DIMS(1));
        add(&p, Y, NORMOPS_F32);
        add(&p, VARIANCE, NORMOPS_F64);
        p.seed = s + 10 * d;
        p.data = hard[d];
        p.unit = hard[d] == NORMAL ? 0x1p-21 : 0;
        assert_right(&p);
      }
}

TEST(tvm_rms_norm_over_any_axes) {
  const dims axes[] = {DIMS(-1), DIMS(1), DIMS(1, 2), DIMS(0, 2), DIMS(-1, 1), DIMS(3, 0, -2, 1)};
  for (size_t i = 0; i < 2 * COUNT(axes); i++) {
    problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F16, DIMS(3, 5, 4, 33));
    set_axes(&p, axes[i / 2]);
    add(&p, Y, NORMOPS_F16);
    if (i % 2)
      add(&p, WEIGHT, NORMOPS_F16);
    assert_right(&p);
  }
}

TEST(infiniops_fused_add_with_two_row_strides) {
  for (int weighted = 0; weighted < 2; weighted++) {
    problem p = row_problem(FUSED_ADD, NORMOPS_BF16, 5, 200, weighted);
    p.entry = FORWARD;
    set_strides(&p, X, DIMS(256, 1));
    set_strides(&p, RESIDUAL, DIMS(203, 1));
    assert_right(&p);
  }
}

TEST(one_descriptor_as_both_input_and_output) {
  for (normops_dtype dtype = NORMOPS_F32; dtype <= NORMOPS_F64; dtype++) {
    problem p = row_problem(FUSED_ADD, dtype, 5, 200, true);
    p.entry = FORWARD;
    set_strides(&p, RESIDUAL, DIMS(203, 1));
    prepare(&p);
    call c;
    stage(&p, &c);
    c.args.y = c.args.x;
    c.args.residual_out = c.args.residual;
    assert_ok(invoke(&c));
    assert_true(check(&p));
    release(&p);
  }
}

TEST(docc_layer_norm_over_a_normalized_shape) {
  for (int parameters = 0; parameters <= 2; parameters++) {
    problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(2, 3, 5, 18));
    set_axes(&p, DIMS(-2, -1));
    set_strides(&p, X, DIMS(400, 120, 20, 1));
    add(&p, Y, NORMOPS_F32);
    add(&p, MEAN, NORMOPS_F32);
    add_shaped(&p, RSTD, NORMOPS_F32, DIMS(2, 3, 1, 1));
    for (int i = 0; i < parameters; i++)
      add(&p, WEIGHT + i, NORMOPS_F32);
    assert_right(&p);
  }
}

TEST(paddle_row_statistics_without_y) {
  EACH_DTYPE (dtype) {
    problem p = begin(FORWARD, NORMOPS_LAYER, dtype, DIMS(40, 300));
    add(&p, MEAN, NORMOPS_F64);
    add(&p, VARIANCE, NORMOPS_F32);
    p.data = MIXED;
    assert_right(&p);
  }
}

TEST(paddle_l2_norm_along_any_axis) {
  for (int64_t axis = -3; axis < 3; axis++)
    for (int variant = 0; variant < 4; variant++) {
      const normops_dtype dtype = variant % 2 ? NORMOPS_F64 : NORMOPS_F32;
      problem p = begin(FORWARD, NORMOPS_L2, dtype, DIMS(6, 17, 20));
      set_axes(&p, DIMS(axis));
      add(&p, Y, dtype);
      if (variant / 2)
        add_shaped(&p, NORM, dtype, extents(&p, ~normalized_axes(&p), true));
      assert_right(&p);
    }
}

/* q is normalized into k's place: two views that interleave in one buffer. */
TEST(q_and_k_heads_inside_a_fused_qkv_buffer) {
  enum { TOKENS = 7, WIDTH = 4 * 64 };
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_BF16, DIMS(TOKENS, 4, 64));
  add(&p, Y, NORMOPS_BF16);
  add(&p, WEIGHT, NORMOPS_BF16);
  prepare(&p);
  assert_true(verify(&p));
  uint16_t qkv[TOKENS][3][WIDTH] = {0}, expected[TOKENS][3][WIDTH] = {0};
  for (int64_t token = 0; token < TOKENS; token++) {
    memcpy(qkv[token][0], input_at(&p, X, 4 * token, 0), sizeof **qkv);
    memcpy(expected[token][0], qkv[token][0], sizeof **qkv);
    memcpy(expected[token][1], output_at(&p, Y, 4 * token, 0), sizeof **qkv);
  }
  call c;
  stage(&p, &c);
  c.tensors[X].data = qkv[0][0];
  c.tensors[X].strides[0] = INT64_C(3) * WIDTH;
  c.tensors[Y] = normops_like(&c.tensors[X], qkv[0][1]);
  assert_ok(invoke(&c));
  assert_memory_equal(qkv, expected, sizeof qkv);
  release(&p);
}

TEST(per_head_weights) {
  problem p = layout_problem(FORWARD, NORMOPS_RMS, NORMOPS_BF16, HEADS, 3000);
  assert_right(&p);
}

TEST(group_norm) {
  problem p = layout_problem(FORWARD, NORMOPS_LAYER, NORMOPS_F32, GROUPS, 3000);
  assert_right(&p);
}

static problem per_channel(dims axes) {
  problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(2, 5, 9, 11));
  set_axes(&p, axes);
  add(&p, Y, NORMOPS_F32);
  add_shaped(&p, WEIGHT, NORMOPS_F32, DIMS(1, 5, 1, 1));
  add_shaped(&p, BIAS, NORMOPS_F32, DIMS(1, 5, 1, 1));
  return p;
}

TEST(instance_norm) {
  problem p = per_channel(DIMS(2, 3));
  assert_right(&p);
}

TEST(inference_batch_norm_with_given_statistics) {
  problem p = per_channel(DIMS(0, 2, 3));
  p.args.flags = NORMOPS_GIVEN_STATS;
  for (role r = MEAN; r <= NORM; r++)
    add(&p, r, NORMOPS_F32);
  assert_right(&p);
}

/* As a sharded row does it. A mean rounded to fp32 on the way would miss the bound. */
TEST(given_statistics_are_read_at_full_precision) {
  EACH_LAYOUT (l)
    EACH_KIND (kind) {
      problem p = layout_problem(FORWARD, kind, NORMOPS_F32, l, 3000);
      for (role r = kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= VARIANCE; r++)
        add(&p, r, NORMOPS_F64);
      p.data = kind == NORMOPS_LAYER ? LARGE_MEAN : MIXED_FINITE;
      prepare(&p);
      assert_ok(run(&p));
      for (role r = kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= VARIANCE; r++)
        memcpy(p.operands[r].initial, p.operands[r].live, (size_t)p.operands[r].size);
      p.args.flags = NORMOPS_GIVEN_STATS;
      assert_true(verify(&p));
      release(&p);
    }
}

/* Every call of a model with 16-bit data, on widths with and without a tail. */
static void assert_model_calls(void (*adjust)(problem *p)) {
  for (normops_dtype dtype = NORMOPS_F16; dtype <= NORMOPS_BF16; dtype++)
    for (operation op = RMS_NORM; op <= LAYER_NORM; op++)
      for (int64_t cols = 128; cols < 3000; cols += 1001) {
        problem p = row_problem(op, dtype, 1 + 2400 / cols, cols, true);
        p.entry = FORWARD;
        p.place = BEFORE_GUARD;
        adjust(&p);
        assert_right(&p);
      }
}

static void widen_parameters(problem *p) {
  add(p, WEIGHT, NORMOPS_F32);
  if (has(p, BIAS))
    add(p, BIAS, NORMOPS_F32);
}

static void widen_residual(problem *p) {
  add(p, RESIDUAL, NORMOPS_F32);
  add_in_place(p, RESIDUAL_OUT, RESIDUAL);
}

static void offset_weight(problem *p) { p->args.weight_offset = 1; }

static void round_early(problem *p) { p->args.flags = NORMOPS_ROUND_BEFORE_WEIGHT; }

TEST(half_data_with_fp32_weights) { assert_model_calls(widen_parameters); }

TEST(half_data_with_an_fp32_residual) { assert_model_calls(widen_residual); }

TEST(gemma_weight_offset) { assert_model_calls(offset_weight); }

TEST(llama_round_before_weight) { assert_model_calls(round_early); }

TEST(pytorch_normalize_with_l2_clamp) {
  EACH_LAYOUT (l) {
    problem p = layout_problem(FORWARD, NORMOPS_L2, NORMOPS_F32, l, 3000);
    p.args.flags = NORMOPS_L2_CLAMP;
    p.args.eps = 1e-12;
    p.data = MIXED;
    assert_right(&p);
  }
}

TEST(zero_rows_succeed_without_data) {
  const normops_tensor x = normops_matrix(NULL, NORMOPS_F32, 0, 64, 0);
  const normops_args args = normops_make_args(NORMOPS_LAYER, &x, &x, 1e-5);
  assert_ok(normops_forward(&args));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_small_descriptors),
      cmocka_unit_test(random_large_descriptors),
      cmocka_unit_test(every_layout_kind_and_type_with_statistics),
      cmocka_unit_test(long_rows_in_every_family),
      cmocka_unit_test(tvm_rms_norm_over_any_axes),
      cmocka_unit_test(infiniops_fused_add_with_two_row_strides),
      cmocka_unit_test(one_descriptor_as_both_input_and_output),
      cmocka_unit_test(docc_layer_norm_over_a_normalized_shape),
      cmocka_unit_test(paddle_row_statistics_without_y),
      cmocka_unit_test(paddle_l2_norm_along_any_axis),
      cmocka_unit_test(q_and_k_heads_inside_a_fused_qkv_buffer),
      cmocka_unit_test(per_head_weights),
      cmocka_unit_test(group_norm),
      cmocka_unit_test(instance_norm),
      cmocka_unit_test(inference_batch_norm_with_given_statistics),
      cmocka_unit_test(given_statistics_are_read_at_full_precision),
      cmocka_unit_test(half_data_with_fp32_weights),
      cmocka_unit_test(half_data_with_an_fp32_residual),
      cmocka_unit_test(gemma_weight_offset),
      cmocka_unit_test(llama_round_before_weight),
      cmocka_unit_test(pytorch_normalize_with_l2_clamp),
      cmocka_unit_test(zero_rows_succeed_without_data),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
