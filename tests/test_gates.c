/* Gates, activations, the input bias and the unrounded sum. test_activations.c has a(t) itself. */
#include "examples.h"
#include "repeated.h"

TEST(gate_before_or_after) {
  EXAMPLE(RMS_NORM, .flags = NORMOPS_SILU, .x = VALUES(1, 7), .gate = VALUES(2, -1),
          .y = VALUES(0.3523188, -0.3765180));
  EXAMPLE(RMS_NORM, .flags = NORMOPS_SILU | NORMOPS_GATE_FIRST, .x = VALUES(1, 7),
          .gate = VALUES(2, -1), .y = VALUES(0.9662651, -1.0326334));
}

TEST(sigmoid_gate) {
  EXAMPLE(RMS_NORM, .flags = NORMOPS_SIGMOID, .x = VALUES(1, 7), .gate = VALUES(2, -1),
          .y = VALUES(0.1761594, 0.3765180));
}

TEST(plain_gate) {
  EXAMPLE(RMS_NORM, .x = VALUES(1, 7), .gate = VALUES(2, -1), .y = VALUES(0.4, -1.4));
}

TEST(huge_gate) {
  EXAMPLE(RMS_NORM, .flags = NORMOPS_SILU, .x = VALUES(1, 7), .gate = VALUES(-200, 200),
          .y = VALUES(0, 280));
}

TEST(activation_without_a_gate) {
  EXAMPLE(RMS_NORM, .flags = NORMOPS_SILU, .x = VALUES(1, -7), .y = VALUES(0.1099668, -0.2769426));
  EXAMPLE(RMS_NORM, .flags = NORMOPS_SIGMOID, .x = VALUES(1, -7), .y = VALUES(0.549834, 0.1978161));
  EXAMPLE(RMS_NORM, .flags = NORMOPS_RELU, .x = VALUES(1, -7), .y = VALUES(0.2, 0));
  EXAMPLE(RMS_NORM, .flags = NORMOPS_GELU, .x = VALUES(1, -7), .y = VALUES(0.1158519, -0.1130593));
  EXAMPLE(RMS_NORM, .flags = NORMOPS_GELU_TANH, .x = VALUES(1, -7),
          .y = VALUES(0.1158514, -0.1132922));
}

TEST(the_input_bias_comes_before_the_gate_and_the_residual) {
  EXAMPLE(FUSED_ADD, .flags = NORMOPS_GATE_FIRST, .x = VALUES(1, 2), .input_bias = VALUES(2, 1),
          .gate = VALUES(-1, 2), .residual = VALUES(4, 1), .residual_out = VALUES(1, 7),
          .y = VALUES(0.2, 1.4));
  /* The first add rounds to fp32, and not to the type of the sum. */
  EXAMPLE(FUSED_ADD, .x = VALUES(1, 7), .input_bias = VALUES(0x1p-25, 0), .residual = VALUES(-1, 0),
          .residual_out = VALUES(0, 7));
  EXAMPLE(FUSED_ADD, .dtype = NORMOPS_BF16, .x = VALUES(1, 7), .input_bias = VALUES(0x1p-10, 0),
          .residual = VALUES(-1, 0), .residual_out = VALUES(0x1p-10, 7));
}

TEST(a_retry_does_not_add_the_input_bias_twice) {
  EXAMPLE(RMS_NORM, .x = VALUES(0, 4e25), .input_bias = VALUES(1e25, 3e25), .y = VALUES(0.2, 1.4));
  EXAMPLE(FUSED_ADD, .x = VALUES(0, 2e25), .input_bias = VALUES(1e25, 3e25),
          .residual = VALUES(0, 2e25), .y = VALUES(0.2, 1.4));
}

/* One fused operation would leave 2^-24 instead of 0. */
TEST(the_first_gate_rounds_before_the_add) {
  const values factor = VALUES(1 + 0x1p-12, 2);
  EXAMPLE(FUSED_ADD, .flags = NORMOPS_GATE_FIRST, .x = factor, .gate = factor,
          .residual = VALUES(-1 - 0x1p-11, 0), .residual_out = VALUES(0, 4));
}

TEST(which_sum) {
  EXAMPLE(FUSED_ADD, .dtype = NORMOPS_BF16, .flags = NORMOPS_UNROUNDED_SUM, .x = VALUES(1, 3),
          .residual = VALUES(0x1p-8, 0), .residual_out = VALUES(1, 3),
          .y = VALUES(0.44921875, 1.34375));
}

/* The stored sum is infinite, and a retry in double must not start from it. */
TEST(an_unrounded_sum_beyond_its_type) {
  const values x = VALUES(40000, 30000, 0, 0);
  EXAMPLE(FUSED_ADD, .dtype = NORMOPS_F16, .flags = NORMOPS_UNROUNDED_SUM, .x = x, .residual = x,
          .residual_out = VALUES(INFINITY, 60000, 0, 0), .y = VALUES(1.6, 1.2, 0, 0));
}

TEST(a_retry_does_not_gate_or_add_twice) {
  EXAMPLE(FUSED_ADD, .flags = NORMOPS_GATE_FIRST | NORMOPS_UNROUNDED_SUM, .x = VALUES(1e25, 1e25),
          .gate = VALUES(2, 1), .residual = VALUES(1e25, 3e25), .residual_out = VALUES(3e25, 4e25),
          .y = VALUES(0.84852814, 1.1313708));
}

TEST(every_fusion_operation_and_type) {
  static const int64_t widths[] = {1, 5, 16, 64, 77, 128, 1000, 1025, 4096, 4700, 9001};
  generator random = seeded(1);
  EACH_FUSION (f)
    EACH_OPERATION (op)
      EACH_DTYPE (dtype) {
        for (int i = 0; i < 3 && affordable(); i++) {
          const int64_t cols = PICK(&random, widths);
          problem p = row_problem(op, dtype, 1 + 2000 / (cols + 30), cols, !one_in(&random, 4));
          fuse(&p, f);
          p.seed = draw(&random);
          p.data = i ? MIXED : NORMAL;
          p.parameters = i == 2 ? MIXED_FINITE : NORMAL;
          p.place = pick(&random, PLACEMENTS);
          assert_right(&p);
        }
      }
}

TEST(every_fusion_in_every_layout) {
  generator random = seeded(2);
  EACH_FUSION (f)
    EACH_LAYOUT (l) {
      const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
      const normops_dtype dtype = between(&random, NORMOPS_F32, NORMOPS_F64);
      problem p = layout_problem(FORWARD, kind, dtype, l, l == FEW_LONG_ROWS ? 14000 : 3000);
      fuse(&p, f);
      p.data = one_in(&random, 2) ? NORMAL : MIXED;
      p.place = BEFORE_GUARD;
      if (affordable())
        assert_right(&p);
    }
}

TEST(every_tail_stays_between_guard_pages) {
  EACH_FUSION (f) {
    for (int64_t cols = 1; cols <= 140; cols++) {
      problem p = row_problem(RMS_NORM, NORMOPS_F32 + (int)(cols + f) % 4, 2, cols, true);
      fuse(&p, f);
      p.place = cols % 3 ? BEFORE_GUARD : AFTER_GUARD;
      if (affordable())
        assert_right(&p);
    }
  }
}

TEST(a_gate_broadcasts_along_any_axes) {
  for (unsigned kept = 0; kept < 8; kept++)
    for (int64_t axis = 0; axis < 3; axis++)
      for (uint32_t first = 0; first <= NORMOPS_GATE_FIRST; first += NORMOPS_GATE_FIRST) {
        problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_BF16, DIMS(3, 7, 37));
        set_axes(&p, DIMS(axis));
        add(&p, Y, NORMOPS_F32);
        add_shaped(&p, GATE, NORMOPS_F32, extents(&p, kept, true));
        p.args.flags = NORMOPS_SILU | first;
        assert_right(&p);
      }
}

/* The inputs are gone once the sum is stored, whichever output replaces which. */
TEST(the_unrounded_sum_in_every_place) {
  static const role places[][2] = {{RESIDUAL, X}, {X, RESIDUAL}, {RESIDUAL, Y},
                                   {X, Y},        {X, GATE},     {RESIDUAL_OUT, X}};
  static const layout layouts[] = {DENSE_ROWS, FEW_LONG_ROWS, GROUPS_LAST, CHANNELS, SCATTERED};
  generator random = seeded(3);
  for (size_t i = 0; i < 2 * COUNT(places) * COUNT(layouts); i++) {
    const role *place = places[i / 2 % COUNT(places)];
    const layout l = layouts[i / 2 / COUNT(places)];
    const normops_dtype dtype = i % 2 ? NORMOPS_F16 : NORMOPS_BF16;
    problem p = layout_problem(FORWARD, between(&random, NORMOPS_RMS, NORMOPS_LAYER), dtype, l,
                               l == FEW_LONG_ROWS ? 30000 : 3000);
    p.args.flags = NORMOPS_UNROUNDED_SUM | (place[1] == GATE ? NORMOPS_GATE_FIRST : 0);
    if (place[1] == GATE)
      add(&p, GATE, dtype);
    add(&p, RESIDUAL, dtype);
    add(&p, RESIDUAL_OUT, dtype);
    add_in_place(&p, RESIDUAL_OUT, place[0]);
    add_in_place(&p, Y, place[1]);
    p.seed = draw(&random);
    p.data = MIXED;
    if (affordable())
      assert_right(&p);
  }
}

/* The reference checks the sign of every zero that has only one. */
TEST(zeros_keep_their_signs_with_every_flag) {
  generator random = seeded(4);
  for (fusion f = PLAIN_GATE; f <= FUSIONS; f++)
    EACH_DTYPE (dtype) {
      for (int i = 0; i < cases(8); i++) {
        const normops_kind kind = i % 2 ? NORMOPS_L2 : NORMOPS_RMS;
        problem p = layout_problem(FORWARD, kind, dtype, pick(&random, LAYOUTS), 500);
        if (f < FUSIONS)
          fuse(&p, f);
        p.args.flags ^= one_in(&random, 2) ? NORMOPS_ROUND_BEFORE_WEIGHT : 0;
        p.args.flags |= kind == NORMOPS_L2 && one_in(&random, 2) ? NORMOPS_L2_CLAMP : 0;
        p.args.flags |= one_in(&random, 4) ? NORMOPS_GIVEN_STATS : 0;
        p.args.eps = one_in(&random, 2) ? 0 : 1e-5;
        p.data = has_flag(&p, NORMOPS_GIVEN_STATS) ? SPARSE
                 : one_in(&random, 4)              ? ZEROS
                                                   : SCALED_SPARSE;
        p.parameters = one_in(&random, 2) ? SPARSE : NORMAL;
        assert_right(&p);
      }
    }
}

TEST(fusions_past_the_cache) {
  static const fusion fusions[] = {SILU_GATE, SILU_GATE_FIRST, SILU_ALONE, UNROUNDED_ADD};
  for (int i = 0; i < cases(COUNT(fusions)); i++) {
    const fusion f = fusions[i % COUNT(fusions)];
    problem p = layout_problem(FORWARD, f == SILU_ALONE ? NORMOPS_LAYER : NORMOPS_RMS,
                               f == UNROUNDED_ADD ? NORMOPS_BF16 : NORMOPS_F32,
                               f == SILU_ALONE ? GROUPS : DENSE_ROWS, 20000);
    fuse(&p, f);
    p.data = SELDOM_MIXED;
    assert_same_when_repeated(&p, 13, i % 2);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(gate_before_or_after),
      cmocka_unit_test(sigmoid_gate),
      cmocka_unit_test(plain_gate),
      cmocka_unit_test(huge_gate),
      cmocka_unit_test(activation_without_a_gate),
      cmocka_unit_test(the_input_bias_comes_before_the_gate_and_the_residual),
      cmocka_unit_test(a_retry_does_not_add_the_input_bias_twice),
      cmocka_unit_test(the_first_gate_rounds_before_the_add),
      cmocka_unit_test(which_sum),
      cmocka_unit_test(an_unrounded_sum_beyond_its_type),
      cmocka_unit_test(a_retry_does_not_gate_or_add_twice),
      cmocka_unit_test(every_fusion_operation_and_type),
      cmocka_unit_test(every_fusion_in_every_layout),
      cmocka_unit_test(every_tail_stays_between_guard_pages),
      cmocka_unit_test(a_gate_broadcasts_along_any_axes),
      cmocka_unit_test(the_unrounded_sum_in_every_place),
      cmocka_unit_test(zeros_keep_their_signs_with_every_flag),
      cmocka_unit_test(fusions_past_the_cache),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
