/* Shapes, mixes of types and places that other frameworks accept. */
#include "repeated.h"

static void add_gradients(problem *p, normops_dtype dtype, dims parameter) {
  p->entry = BACKWARD;
  add(p, DY, dtype);
  add(p, DX, dtype);
  add_shaped(p, DWEIGHT, dtype, parameter);
  add_shaped(p, DBIAS, dtype, parameter);
}

/* Layer norm with both parameters of that shape, forward and backward. */
static void assert_both_ways(normops_dtype dtype, dims shape, dims axes, dims parameter) {
  problem forward = begin(FORWARD, NORMOPS_LAYER, dtype, shape);
  set_axes(&forward, axes);
  add_shaped(&forward, WEIGHT, dtype, parameter);
  problem backward = forward;
  add(&forward, Y, dtype);
  add_shaped(&forward, BIAS, dtype, parameter);
  assert_right(&forward);
  add_gradients(&backward, dtype, parameter);
  assert_right(&backward);
}

TEST(parameters_of_lower_rank_align_from_the_last_axis) {
  const dims parameters[] = {{0},         DIMS(1),     DIMS(21),      DIMS(4, 1),
                             DIMS(1, 21), DIMS(4, 21), DIMS(4, 1, 1), DIMS(1, 4, 21)};
  for (size_t i = 0; i < COUNT(parameters); i++)
    EACH_DTYPE (dtype) {
      assert_both_ways(dtype, DIMS(4, 4, 4, 21), DIMS(-1, 1, 2), parameters[i]);
      assert_both_ways(dtype, DIMS(4, 4, 21), DIMS(0, 1, 2), parameters[i]);
    }
}

/* NumPy would lay such a weight along the last axis. */
TEST(the_normalized_extents_come_first) {
  assert_both_ways(NORMOPS_F32, DIMS(3, 8, 8), DIMS(1), DIMS(8));
}

TEST(no_axes) {
  const dims none = {0};
  EACH_DTYPE (dtype) {
    assert_both_ways(dtype, none, none, none);
    EACH_KIND (kind) {
      problem p = begin(FORWARD, kind, dtype, none);
      for (role r = RESIDUAL; r <= NORM; r++)
        if (r != DY && r != DRESIDUAL_OUT && !is_table(r) && (r != MEAN || kind == NORMOPS_LAYER))
          add(&p, r, dtype);
      assert_right(&p);
    }
  }
}

TEST(no_elements) {
  EACH_DTYPE (dtype) {
    assert_both_ways(dtype, DIMS(3, 0), DIMS(1), DIMS(0));
    assert_both_ways(dtype, DIMS(0, 0), DIMS(1), DIMS(0));
    assert_both_ways(dtype, DIMS(0, 5, 2, 2), DIMS(0, 2, 3), DIMS(1, 5, 1, 1));
    for (size_t rows = 0; rows <= 3; rows += 3) {
      assert_ok(normops_rms_norm(dtype, rows, 0, NULL, NULL, 1e-5, NULL));
      assert_ok(normops_fused_add_rms_norm(dtype, rows, 0, NULL, NULL, NULL, 1e-5));
      assert_ok(normops_layer_norm(dtype, rows, 0, NULL, NULL, NULL, 1e-5, NULL));
      assert_ok(normops_l2_norm(dtype, rows, 0, NULL, 1e-5, NULL));
    }
  }
}

TEST(inference_batch_norm_of_no_images) {
  problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(0, 5, 2, 2));
  set_axes(&p, DIMS(0, 2, 3));
  p.args.flags = NORMOPS_GIVEN_STATS;
  add(&p, Y, NORMOPS_F32);
  add(&p, MEAN, NORMOPS_F32);
  add(&p, VARIANCE, NORMOPS_F32);
  prepare(&p);
  p.operands[X].tensor.data = p.operands[Y].tensor.data = NULL;
  verify_and_release(&p);
}

TEST(statistics_of_no_rows) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(0, 0));
  add(&p, RSTD, NORMOPS_F32);
  assert_right(&p);
}

/* Every type for each of x, the parameters, the residual and y. */
TEST(every_mix_of_types_forward) {
  generator random = seeded(1);
  for (int types = 0; types < 256; types++) {
    const layout l = one_in(&random, 2) ? DENSE_ROWS : pick(&random, LAYOUTS);
    const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
    problem p = layout_problem(FORWARD, kind, NORMOPS_F32 + types % 4, l, 1500);
    p.operands[WEIGHT].tensor.dtype = p.operands[BIAS].tensor.dtype = NORMOPS_F32 + types / 4 % 4;
    p.operands[Y].tensor.dtype = NORMOPS_F32 + types / 16 % 4;
    if (types / 64 > 0) {
      add(&p, RESIDUAL, NORMOPS_F32 + types / 64);
      add(&p, RESIDUAL_OUT, between(&random, NORMOPS_F32, NORMOPS_F64));
    }
    p.args.flags = one_in(&random, 4) ? NORMOPS_ROUND_BEFORE_WEIGHT : 0;
    p.args.weight_offset = one_in(&random, 4) ? 0.3 : 0;
    p.data = SELDOM_MIXED;
    if (affordable())
      assert_right(&p);
  }
}

TEST(every_mix_of_types_backward) {
  static const role varied[] = {WEIGHT, DY, DX};
  generator random = seeded(2);
  for (int types = 0; types < 256; types++) {
    const layout l = one_in(&random, 2) ? DENSE_ROWS : pick(&random, LAYOUTS);
    const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
    problem p = layout_problem(BACKWARD, kind, NORMOPS_F32 + types % 4, l, 1000);
    for (int i = 0; i < 3; i++)
      p.operands[varied[i]].tensor.dtype = NORMOPS_F32 + (types >> (2 + 2 * i)) % 4;
    p.operands[DWEIGHT].tensor.dtype = between(&random, NORMOPS_F32, NORMOPS_F64);
    p.data = SELDOM_MIXED;
    if (affordable())
      assert_right(&p);
  }
}

/* Rounding to fp32 first would make a tie of each of these sums. */
TEST(a_sum_in_double_is_rounded_once) {
  for (normops_dtype half = NORMOPS_F16; half <= NORMOPS_BF16; half++) {
    problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F64, DIMS(1, 70));
    add(&p, RESIDUAL, NORMOPS_F64);
    add(&p, RESIDUAL_OUT, half);
    prepare(&p);
    for (int64_t col = 0; col < p.cols; col++) {
      put(&p, X, 0, col, 1 + ((double)col + 0.5) * ulp(half, 1));
      put(&p, RESIDUAL, 0, col, col % 2 ? -0x1p-40 : 0x1p-40);
    }
    verify_and_release(&p);
  }
}

TEST(y_in_place_of_a_weight_bias_or_gate) {
  generator random = seeded(3);
  EACH_LAYOUT (l) {
    for (role replaced = WEIGHT; replaced <= GATE && affordable(); replaced++) {
      const normops_dtype dtype = between(&random, NORMOPS_F32, NORMOPS_F64);
      const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
      problem p = layout_problem(FORWARD, kind, dtype, l, l == FEW_LONG_ROWS ? 14000 : 3000);
      p.operands[replaced] = p.operands[Y];
      p.operands[replaced].owner = replaced;
      add_in_place(&p, Y, replaced);
      if (one_in(&random, 3)) /* a sum with nowhere to wait but y */
        add(&p, RESIDUAL, dtype);
      if (replaced == GATE && one_in(&random, 2))
        p.args.flags = NORMOPS_GATE_FIRST;
      p.data = MIXED;
      assert_right(&p);
    }
  }
}

TEST(narrow_rows_of_every_width) {
  generator random = seeded(4);
  for (int64_t cols = 1; cols <= 17; cols++)
    EACH_KIND (kind)
      EACH_DTYPE (dtype) {
        if (!affordable())
          continue;
        const int64_t rows = between(&random, 1, 150);
        const operation op = kind == NORMOPS_RMS ? pick(&random, 2) : kind;
        problem both[] = {row_problem(op, dtype, rows, cols, true),
                          matrix_problem(kind, dtype, rows, cols)};
        for (int i = 0; i < 2; i++) {
          both[i].data = SELDOM_MIXED;
          both[i].place = one_in(&random, 4) ? AFTER_GUARD : BEFORE_GUARD;
          assert_right(&both[i]);
        }
      }
}

TEST(transposed_tiles_of_every_size) {
  generator random = seeded(5);
  for (int i = 0; i < cases(200); i++) {
    const int64_t rows = between(&random, 1, 70), cols = between(&random, 1, 70);
    const normops_dtype dtype = NORMOPS_F32 + i % 4;
    problem p = i % 3 ? row_problem(pick(&random, OPERATIONS), dtype, rows, cols, true)
                      : matrix_problem(NORMOPS_LAYER, dtype, rows, cols);
    p.entry = i % 3 ? FORWARD : BACKWARD;
    EACH_ROLE (r) {
      if (has(&p, r) && !is_parameter(r) && one_in(&random, 2))
        set_strides(&p, r, DIMS(1, rows + pick(&random, 2)));
    }
    p.data = SELDOM_MIXED;
    p.place = BEFORE_GUARD;
    assert_right(&p);
  }
}

TEST(given_statistics_in_every_layout) {
  for (entry_point entry = FORWARD; entry <= BACKWARD; entry++)
    EACH_LAYOUT (l)
      EACH_DTYPE (dtype) {
        const normops_kind kind = dtype == NORMOPS_F16 ? NORMOPS_RMS : NORMOPS_LAYER;
        problem p = layout_problem(entry, kind, dtype, l, 2000);
        for (role r = kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= VARIANCE; r++)
          add(&p, r, l % 2 ? dtype : NORMOPS_F32);
        p.args.flags = NORMOPS_GIVEN_STATS;
        p.place = BEFORE_GUARD;
        if (affordable())
          assert_right(&p);
      }
}

/* A streaming store would fault at such an address. */
TEST(odd_addresses_past_the_cache) {
  static const layout layouts[] = {DENSE_ROWS, GROUPS, GROUPS_LAST, CHANNELS};
  for (int i = 0; i < cases(OPERATIONS + COUNT(layouts) + 1); i++) {
    const int turn = i % (OPERATIONS + (int)COUNT(layouts) + 1);
    const normops_dtype dtype = NORMOPS_F32 + (i + i / 4) % 4;
    problem p = turn < OPERATIONS ? row_problem(turn, dtype, 37, 1024, true)
                                  : layout_problem(turn == 8 ? BACKWARD : FORWARD, NORMOPS_LAYER,
                                                   dtype, layouts[turn % COUNT(layouts)], 5000);
    p.place = ANY_ADDRESS;
    assert_same_when_repeated(&p, 20, 0);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(parameters_of_lower_rank_align_from_the_last_axis),
      cmocka_unit_test(the_normalized_extents_come_first),
      cmocka_unit_test(no_axes),
      cmocka_unit_test(no_elements),
      cmocka_unit_test(inference_batch_norm_of_no_images),
      cmocka_unit_test(statistics_of_no_rows),
      cmocka_unit_test(every_mix_of_types_forward),
      cmocka_unit_test(every_mix_of_types_backward),
      cmocka_unit_test(a_sum_in_double_is_rounded_once),
      cmocka_unit_test(y_in_place_of_a_weight_bias_or_gate),
      cmocka_unit_test(narrow_rows_of_every_width),
      cmocka_unit_test(transposed_tiles_of_every_size),
      cmocka_unit_test(given_statistics_in_every_layout),
      cmocka_unit_test(odd_addresses_past_the_cache),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
