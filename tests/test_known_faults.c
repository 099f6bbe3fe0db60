/* Inputs that other implementations get wrong. The results are written out, so these tests also
 * hold the reference itself to account. */
#include "examples.h"

#include <sys/mman.h>

TEST(large_mean) {
  EXAMPLE(LAYER_NORM, .eps = 1e-5, .x = VALUES(99997, 99999, 100001, 100003),
          .y = VALUES(-1.3416394, -0.44721315, 0.44721315, 1.3416394));
}

TEST(mean_not_representable) {
  EXAMPLE(LAYER_NORM, .eps = 1e-5, .x = VALUES(0x1p24, 0x1p24 + 2),
          .y = VALUES(-0.999995, 0.999995));
}

TEST(constant_row_gives_the_bias) {
  static const int64_t widths[] = {1, 33, 96};
  for (size_t i = 0; i < COUNT(widths); i++)
    EXAMPLE(LAYER_NORM, .eps = 1e-5, .cols = widths[i], .x = VALUES(777.7), .weight = VALUES(1e6),
            .bias = VALUES(0.5), .y = VALUES(0.5), .exact = true);
}

TEST(squares_overflow) {
  EXAMPLE(RMS_NORM, .dtype = NORMOPS_F16, .eps = 1e-6, .cols = 8192, .x = VALUES(65504),
          .y = VALUES(1));
  EXAMPLE(RMS_NORM, .eps = 1e-6, .x = VALUES(3e20, -4e20, 0, 0), .y = VALUES(1.2, -1.6, 0, 0));
  EXAMPLE(RMS_NORM, .dtype = NORMOPS_F64, .eps = 1e-6, .x = VALUES(1.2e308, -1.6e308, 0, 0),
          .y = VALUES(1.2, -1.6, 0, 0));
}

TEST(sum_and_difference_overflow) {
  const values y = VALUES(0.57735027, 0.57735027, 0.57735027, -1.7320508);
  EXAMPLE(LAYER_NORM, .eps = 1e-5, .x = VALUES(3e38, 3e38, 3e38, -3e38), .y = y);
  EXAMPLE(LAYER_NORM, .dtype = NORMOPS_F64, .eps = 1e-5,
          .x = VALUES(DBL_MAX, DBL_MAX, DBL_MAX, -DBL_MAX), .y = y);
}

TEST(squares_underflow) {
  EXAMPLE(L2_NORM, .x = VALUES(0x3p-149, 0x4p-149), .y = VALUES(0.6, 0.8));
  EXAMPLE(L2_NORM, .dtype = NORMOPS_F64, .x = VALUES(0x3p-1074, 0x4p-1074), .y = VALUES(0.6, 0.8));
}

TEST(eps_lost_in_fp16) {
  EXAMPLE(L2_NORM, .dtype = NORMOPS_F16, .eps = 1e-12, .cols = 17, .x = VALUES(0), .y = VALUES(0));
  EXAMPLE(L2_NORM, .dtype = NORMOPS_F16, .eps = 0, .cols = 17, .x = VALUES(0), .y = VALUES(0));
}

TEST(which_eps) {
  EXAMPLE(L2_NORM, .eps = 1e-6, .x = VALUES(3e-4, 4e-4), .y = VALUES(0.26832816, 0.35777088));
  EXAMPLE(L2_NORM, .flags = NORMOPS_L2_CLAMP, .eps = 1e-6, .x = VALUES(3e-4, 4e-4),
          .y = VALUES(0.6, 0.8));
}

TEST(long_row_keeps_its_small_terms) {
  problem p = row_problem(L2_NORM, NORMOPS_F32, 1, 65536, false);
  p.args.eps = 0;
  prepare(&p);
  for (int64_t col = 0; col < p.cols; col++)
    put(&p, X, 0, col, col < 64 ? 4096 : 1);
  assert_true(verify(&p));
  assert_true(fabs(output(&p, Y, 0, 0) / 0.12499619 - 1) < 0x1p-18);
  release(&p);
}

TEST(bf16_is_rounded_not_truncated) {
  const uint16_t x[] = {0x3f80, 0x4000, 0x4040, 0x4080};
  const uint16_t expected[] = {0x3ebb, 0x3f3b, 0x3f8c, 0x3fbb};
  uint16_t y[4];
  assert_ok(normops_rms_norm(NORMOPS_BF16, 1, 4, x, NULL, 0, y));
  assert_memory_equal(y, expected, sizeof y);
  EXAMPLE(RMS_NORM, .dtype = NORMOPS_BF16, .x = VALUES(1, 2, 3, 4),
          .y = VALUES(0x1.76p-2, 0x1.76p-1, 0x1.18p0, 0x1.76p0));
}

TEST(which_sum) {
  EXAMPLE(FUSED_ADD, .dtype = NORMOPS_BF16, .x = VALUES(1, 3), .residual = VALUES(0x1p-8, 0),
          .residual_out = VALUES(1, 3), .y = VALUES(0.447265625, 1.34375));
}

TEST(which_rounding) {
  EXAMPLE(RMS_NORM, .dtype = NORMOPS_BF16, .x = VALUES(2, 3), .weight = VALUES(5),
          .y = VALUES(3.921875, 5.875));
  EXAMPLE(RMS_NORM, .dtype = NORMOPS_BF16, .flags = NORMOPS_ROUND_BEFORE_WEIGHT, .x = VALUES(2, 3),
          .weight = VALUES(5), .y = VALUES(3.921875, 5.90625));
}

TEST(one_plus_weight_is_not_rounded) {
  EXAMPLE(RMS_NORM, .dtype = NORMOPS_BF16, .weight_offset = 1, .x = VALUES(1, 2, 3, 4),
          .weight = VALUES(0x1p-8), .y = VALUES(0.3671875, 0.734375, 1.1015625, 1.46875));
}

TEST(sum_overflows_fp16) {
  const values x = VALUES(40000, 30000, 0, 0);
  EXAMPLE(RMS_NORM, .dtype = NORMOPS_F16, .residual_dtype = NORMOPS_F32, .eps = 1e-6, .x = x,
          .residual = x, .residual_out = VALUES(80000, 60000, 0, 0), .y = VALUES(1.6, 1.2, 0, 0));
}

TEST(a_retry_does_not_add_twice) {
  EXAMPLE(FUSED_ADD, .x = VALUES(1e25, 1e25), .residual = VALUES(2e25, 3e25),
          .residual_out = VALUES(3e25, 4e25), .y = VALUES(0.84852814, 1.1313708));
}

TEST(a_negative_zero_stays_negative) {
  for (uint32_t flags = 0; flags <= NORMOPS_ROUND_BEFORE_WEIGHT; flags += 2)
    EXAMPLE(RMS_NORM, .dtype = NORMOPS_BF16, .flags = flags, .x = VALUES(-0.0, 2),
            .weight = VALUES(1), .y = VALUES(-0.0, 1.4140625));
}

TEST(a_weight_at_an_odd_address) {
  enum { LONGEST = 4096 };
  static uint16_t x[LONGEST], y[LONGEST];
  static _Alignas(2) char file[1 + sizeof x];
  for (size_t cols = 2; cols <= LONGEST; cols *= LONGEST / 2) {
    for (size_t col = 0; col < cols; col++) {
      store(NORMOPS_F16, &x[col], col % 2 ? 1 : 7);
      store(NORMOPS_F16, file + 1 + 2 * col, col % 2 ? 5 : 10);
    }
    assert_ok(normops_rms_norm(NORMOPS_F16, 1, cols, x, file + 1, 0, y));
    for (size_t col = 0; col < cols; col++)
      assert_true(load(NORMOPS_F16, &y[col]) == (col % 2 ? 1 : 14));
  }
}

TEST(a_weight_of_lower_rank) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(1, 2, 2));
  set_axes(&p, DIMS(1, 2));
  add(&p, Y, NORMOPS_F32);
  add_shaped(&p, WEIGHT, NORMOPS_F32, DIMS(2));
  p.args.eps = 0;
  prepare(&p);
  put_values(&p, X, VALUES(7, 1, 1, 7));
  memcpy(p.operands[WEIGHT].initial, (float[]){10, 5}, 2 * sizeof(float));
  assert_true(verify(&p));
  assert_values(&p, Y, 0, VALUES(14, 1, 2, 7), false);
  release(&p);
}

TEST(a_scalar) {
  float value = -4;
  const normops_tensor x = normops_dense(&value, NORMOPS_F32, 0, NULL);
  const normops_args args = normops_make_args(NORMOPS_RMS, &x, &x, 9);
  assert_ok(normops_forward(&args));
  assert_true(fabs(value + 0.8) < 0x1p-18);
}

TEST(tail_is_not_counted) {
  values x = {.count = 17}, y = {.count = 17};
  for (int col = 0; col < 17; col++) {
    x.at[col] = col < 16 ? 0 : 17;
    y.at[col] = col < 16 ? -0.25 : 4;
  }
  EXAMPLE(LAYER_NORM, .x = x, .y = y);
}

TEST(nan_and_infinity_stay_in_their_row) {
  static const double bad[] = {NAN, INFINITY, -INFINITY};
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      problem p = row_problem(op, dtype, 3, 35, false);
      prepare(&p);
      put_values(&p, X, VALUES(1));
      assert_true(verify(&p));
      const uint64_t above = digest_row(&p, Y, 0), below = digest_row(&p, Y, 2);
      for (int64_t col = 0; col < p.cols; col++) {
        for (size_t i = 0; i < COUNT(bad); i++) {
          put(&p, X, 1, col, bad[i]);
          assert_true(verify(&p));
          assert_true(isnan(output(&p, Y, 1, col)));
          assert_same_bits(&p, digest_row(&p, Y, 0), above);
          assert_same_bits(&p, digest_row(&p, Y, 2), below);
        }
        put(&p, X, 1, col, 1);
      }
      release(&p);
    }
}

TEST(q_view_of_fused_qkv) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_BF16, DIMS(3, 2, 8));
  set_strides(&p, X, DIMS(48, 8, 1));
  add_in_place(&p, Y, X);
  assert_right(&p);
}

TEST(inner_stride) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(2, 2));
  set_strides(&p, X, DIMS(1, 2));
  add(&p, Y, NORMOPS_F32);
  p.args.eps = 0;
  prepare(&p);
  memcpy(p.operands[X].initial, (float[]){1, 3, 7, 4}, 4 * sizeof(float));
  assert_true(verify(&p));
  assert_values(&p, Y, 0, VALUES(0.2, 1.4), false);
  assert_values(&p, Y, 1, VALUES(0.84852814, 1.1313708), false);
  release(&p);
}

/* All but the rows' own pages is inaccessible. */
TEST(offsets_beyond_32_bits) {
  enum { ROWS = 3, COLS = 64, ROW_BYTES = 2 * COLS };
  if (sizeof(size_t) < 8)
    skip();
  const int64_t stride = (INT64_C(1) << 31) + COLS;
  const size_t size = (size_t)((ROWS - 1) * stride * 2 + ROW_BYTES);
  char *sparse = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  assert_true(sparse != MAP_FAILED);
  problem p = row_problem(RMS_NORM, NORMOPS_BF16, ROWS, COLS, false);
  prepare(&p);
  assert_true(verify(&p));
  for (int64_t row = 0; row < ROWS; row++) {
    assert_int_equal(mprotect(sparse + (row << 32), ROW_BYTES, PROT_READ | PROT_WRITE), 0);
    memcpy(sparse + row * stride * 2, input_at(&p, X, row, 0), ROW_BYTES);
  }
  const normops_tensor x = normops_matrix(sparse, NORMOPS_BF16, ROWS, COLS, stride);
  const normops_args args = normops_make_args(NORMOPS_RMS, &x, &x, p.args.eps);
  assert_ok(normops_forward(&args));
  for (int64_t row = 0; row < ROWS; row++)
    assert_memory_equal(sparse + row * stride * 2, output_at(&p, Y, row, 0), ROW_BYTES);
  release(&p);
  assert_int_equal(munmap(sparse, size), 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(large_mean),
      cmocka_unit_test(mean_not_representable),
      cmocka_unit_test(constant_row_gives_the_bias),
      cmocka_unit_test(squares_overflow),
      cmocka_unit_test(sum_and_difference_overflow),
      cmocka_unit_test(squares_underflow),
      cmocka_unit_test(eps_lost_in_fp16),
      cmocka_unit_test(which_eps),
      cmocka_unit_test(long_row_keeps_its_small_terms),
      cmocka_unit_test(bf16_is_rounded_not_truncated),
      cmocka_unit_test(which_sum),
      cmocka_unit_test(which_rounding),
      cmocka_unit_test(one_plus_weight_is_not_rounded),
      cmocka_unit_test(sum_overflows_fp16),
      cmocka_unit_test(a_retry_does_not_add_twice),
      cmocka_unit_test(a_negative_zero_stays_negative),
      cmocka_unit_test(a_weight_at_an_odd_address),
      cmocka_unit_test(a_weight_of_lower_rank),
      cmocka_unit_test(a_scalar),
      cmocka_unit_test(tail_is_not_counted),
      cmocka_unit_test(nan_and_infinity_stay_in_their_row),
      cmocka_unit_test(q_view_of_fused_qkv),
      cmocka_unit_test(inner_stride),
      cmocka_unit_test(offsets_beyond_32_bits),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
