/* Inputs that only one rare branch of the plan or the run gets right. Each test fails without that
 * branch, which random problems seldom or never need. */
#include "examples.h"

/* A pipeline's sums go round in planes of 256 rows. */
TEST(statistics_of_more_rows_than_a_plane_holds) {
  static const normops_dtype dtypes[] = {NORMOPS_F32, NORMOPS_F64};
  for (size_t i = 0; i < COUNT(dtypes); i++) {
    problem p = row_problem(RMS_NORM, dtypes[i], 1000, 64, true);
    p.entry = FORWARD;
    add(&p, RSTD, dtypes[i]);
    assert_right(&p);
  }
}

/* The rounding errors of equal terms do not cancel, so a long sum in floats drifts. */
static void assert_dbias_of_equal_terms(dims shape, int axis, dims bias_shape) {
  problem p = begin(BACKWARD, NORMOPS_RMS, NORMOPS_F32, shape);
  set_axes(&p, DIMS(axis));
  add(&p, DY, NORMOPS_F32);
  add(&p, DX, NORMOPS_F32);
  add_shaped(&p, DBIAS, NORMOPS_F32, bias_shape);
  prepare(&p);
  put_values(&p, DY, VALUES(0.1));
  assert_true(verify(&p));
  const int64_t terms = shape.at[0] * shape.at[1] / (bias_shape.at[0] * bias_shape.at[1]);
  assert_true(fabs(output(&p, DBIAS, 0, 0) / (0.1F * (double)terms) - 1) < 0x1p-19);
  release(&p);
}

TEST(dbias_of_very_many_equal_terms) {
  assert_dbias_of_equal_terms(DIMS(3000, 16), 0, DIMS(1, 16));
  assert_dbias_of_equal_terms(DIMS(1, 60000), 1, DIMS(1, 1));
}

TEST(the_variance_of_one_very_long_row_of_doubles) {
  const double value = 0.1;
  double variance = 0;
  normops_tensor x = normops_vector(&value, NORMOPS_F64, cases(1 << 23));
  x.strides[0] = 0;
  const normops_tensor result = normops_dense(&variance, NORMOPS_F64, 0, NULL);
  normops_args args = normops_make_args(NORMOPS_RMS, &x, NULL, 0);
  args.variance = &result;
  assert_ok(normops_forward(&args));
  assert_true(fabs(variance / (value * value) - 1) < 0x1p-49);
}

/* One row of x, with given statistics of the type `given`. */
static void assert_given(normops_dtype dtype, normops_dtype given, double eps, double mean,
                         double variance, values x, values y) {
  problem p = begin(FORWARD, NORMOPS_LAYER, dtype, DIMS(1, 40));
  p.args.flags = NORMOPS_GIVEN_STATS;
  p.args.eps = eps;
  add(&p, Y, dtype);
  add(&p, MEAN, given);
  add(&p, VARIANCE, given);
  prepare(&p);
  put_values(&p, X, x);
  put(&p, MEAN, 0, 0, mean);
  put(&p, VARIANCE, 0, 0, variance);
  assert_true(verify(&p));
  assert_values(&p, Y, 0, y, false);
  release(&p);
}

TEST(given_statistics_beyond_the_range_of_the_lanes) {
  const normops_dtype f32 = NORMOPS_F32, f64 = NORMOPS_F64;
  assert_given(f32, f64, 0, 0, 0x1p-280, VALUES(0x3p-140, -0x1p-140), VALUES(3, -1));
  assert_given(f32, f64, 0, 0, 0x1p300, VALUES(0x3p125, -0x1p125), VALUES(0x3p-25, -0x1p-25));
  assert_given(f32, f32, 0, -0x3p126, 0x1p40, VALUES(0x3p126, 0), VALUES(0x3p107, 0x3p106));
  assert_given(f64, f64, 0x1p1023, 0, 0x1p1023, VALUES(0x3p512, -0x1p512), VALUES(3, -1));
}

/* A residual that is constant over long runs would otherwise have the sums go run by run. */
TEST(a_returned_sum_is_added_up_as_its_plain_norm_would) {
  static const layout layouts[] = {SHIFTED_GROUPS, SHIFTED_GROUPS_LAST};
  for (size_t i = 0; i < COUNT(layouts); i++)
    EACH_DTYPE (dtype) {
      problem p = layout_problem(FORWARD, NORMOPS_LAYER, dtype, layouts[i], 3000);
      add(&p, RESIDUAL_OUT, dtype);
      prepare(&p);
      const uint64_t fused = run_and_digest(&p);
      assert_ok(run_on_the_stored_sum(&p));
      assert_same_bits(&p, digest(&p), fused);
      release(&p);
    }
}

/* Each part is one row, so that no row has a batch to share. */
static void assert_same_bits_alone(problem *p) {
  const uint64_t together = run_and_digest(p);
  p->parts = (size_t)p->rows;
  assert_same_bits(p, run_and_digest(p), together);
  release(p);
}

/* Whole registers of narrow rows move their centres while they are first summed. */
TEST(doubtful_narrow_rows_have_the_same_bits_alone) {
  static const normops_dtype dtypes[] = {NORMOPS_F32, NORMOPS_F64};
  for (size_t i = 0; i < COUNT(dtypes); i++) {
    const format *type = format_of(dtypes[i]);
    problem p = layout_problem(FORWARD, NORMOPS_LAYER, dtypes[i], NARROW_ROWS, 20000);
    p.args.eps = 0;
    prepare(&p);
    generator random = seeded(i);
    for (int64_t row = 0; row < p.rows; row++) { /* a large mean, at any scale */
      const int exponent = between(&random, type->min_exponent, type->max_exponent - 2);
      const int spread = between(&random, 3, type->fraction_bits + 3);
      for (int64_t col = 0; col < p.cols; col++)
        put(&p, X, row, col, scaled(1.1 + scaled(normal(&random), -spread), exponent));
    }
    assert_same_bits_alone(&p);
  }
}

/* Only the order of the chunks' sums decides whether the large terms swallow the small one. */
TEST(segments_of_several_chunks_have_the_same_bits_alone) {
  problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_BF16, DIMS(2, 2, 5000));
  set_axes(&p, DIMS(0, 2));
  add(&p, MEAN, NORMOPS_F32);
  prepare(&p);
  put_values(&p, X, VALUES(0));
  put(&p, X, 0, 0, 0x1p40);
  put(&p, X, 0, 4999, 0x1p-20);
  put(&p, X, 0, 5000, -0x1p40);
  assert_same_bits_alone(&p);
}

/* The kernels for a weight for each row add a shift, even to an RMS norm. */
TEST(a_row_of_negative_zeros_keeps_its_signs) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(2, 40));
  add(&p, Y, NORMOPS_F32);
  add_shaped(&p, WEIGHT, NORMOPS_F32, DIMS(2, 1));
  prepare(&p);
  put_values(&p, X, VALUES(-0.0));
  put_values(&p, WEIGHT, VALUES(2));
  assert_true(verify(&p));
  assert_values(&p, Y, 0, VALUES(-0.0), true);
  release(&p);
}

TEST(a_dbias_with_gaps_on_five_axes) {
  problem p = begin(BACKWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(2, 2, 3, 2, 3, 2));
  set_axes(&p, DIMS(1, 2, 3, 4, 5));
  add(&p, DY, NORMOPS_F32);
  add(&p, DBIAS, NORMOPS_F32);
  set_strides(&p, DBIAS, DIMS(67, 22, 10, 3, 1));
  assert_right(&p);
}

/* Two pieces then start in the same group, and still need different scales. */
TEST(channels_last_groups_longer_than_a_piece) {
  EACH_DTYPE (dtype) {
    for (int64_t channels = 130; channels < 256; channels += 55) {
      problem p = begin(FORWARD, NORMOPS_LAYER, dtype, DIMS(9, 3, channels));
      set_axes(&p, DIMS(0, 2));
      add(&p, Y, dtype);
      assert_right(&p);
    }
  }
}

/* Such a block is computed twice. */
TEST(a_long_block_of_q_adds_the_residual_in_place_once) {
  problem p = row_problem(RMS_NORM, NORMOPS_BF16, 2, 9001, true);
  fuse(&p, UNROUNDED_ADD);
  quantize(&p, I8_SYMMETRIC, 1);
  assert_right(&p);
}

TEST(y_does_not_hold_s_in_place_of_what_is_read_later) {
  static const role inputs[] = {WEIGHT, BIAS, GATE};
  for (size_t i = 0; i < COUNT(inputs); i++) {
    problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(3, 40));
    add(&p, RESIDUAL, NORMOPS_F32);
    add_shaped(&p, inputs[i], NORMOPS_F32, shape_of(&p, X));
    add_in_place(&p, Y, inputs[i]);
    assert_right(&p);
  }
}

/* A kernel that goes column by column would overwrite an s that shared its strip with y. */
TEST(columns_of_16_bits_with_gaps_in_both_x_and_y) {
  for (int64_t cols = 83; cols < 300; cols += 100) {
    problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_BF16, DIMS(20, cols));
    set_axes(&p, DIMS(0));
    add(&p, Y, NORMOPS_F32);
    add_shaped(&p, WEIGHT, NORMOPS_F32, DIMS(1, cols));
    set_strides(&p, X, DIMS(2 * cols, 2));
    set_strides(&p, Y, DIMS(2 * cols, 2));
    assert_right(&p);
  }
}

TEST(one_given_scale_with_a_zero_for_each_block) {
  enum { BLOCK = 16, COLS = 2 * BLOCK };
  const float one = 1, step = 0.125F;
  const int8_t zeros[] = {-3, 5};
  int8_t q[COLS];
  normops_tensor x = normops_vector(&one, NORMOPS_F32, COLS);
  x.strides[0] = 0;
  const normops_tensor q_tensor = normops_vector(q, NORMOPS_I8, COLS),
                       scale = normops_vector(&step, NORMOPS_F32, 1),
                       zero = normops_vector(zeros, NORMOPS_I8, 2);
  normops_args args = normops_make_args(NORMOPS_RMS, &x, NULL, 0);
  args.flags = NORMOPS_GIVEN_SCALE;
  args.q = &q_tensor;
  args.q_scale = &scale;
  args.q_zero = &zero;
  assert_ok(normops_forward(&args));
  for (int col = 0; col < COLS; col++)
    assert_int_equal(q[col], 8 + zeros[col / BLOCK]);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(statistics_of_more_rows_than_a_plane_holds),
      cmocka_unit_test(dbias_of_very_many_equal_terms),
      cmocka_unit_test(the_variance_of_one_very_long_row_of_doubles),
      cmocka_unit_test(given_statistics_beyond_the_range_of_the_lanes),
      cmocka_unit_test(a_returned_sum_is_added_up_as_its_plain_norm_would),
      cmocka_unit_test(doubtful_narrow_rows_have_the_same_bits_alone),
      cmocka_unit_test(segments_of_several_chunks_have_the_same_bits_alone),
      cmocka_unit_test(a_row_of_negative_zeros_keeps_its_signs),
      cmocka_unit_test(a_dbias_with_gaps_on_five_axes),
      cmocka_unit_test(channels_last_groups_longer_than_a_piece),
      cmocka_unit_test(a_long_block_of_q_adds_the_residual_in_place_once),
      cmocka_unit_test(y_does_not_hold_s_in_place_of_what_is_read_later),
      cmocka_unit_test(columns_of_16_bits_with_gaps_in_both_x_and_y),
      cmocka_unit_test(one_given_scale_with_a_zero_for_each_block),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
