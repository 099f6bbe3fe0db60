/* All 65,536 values of fp16 and bf16 through the loads and stores. Each call is arranged so that
 * its arithmetic is exact, and the one rounding left is the conversion's. */
#include "suite.h"

enum { PATTERNS = 65536, WIDTH = 256 };
#define EACH_HALF(dtype) for (normops_dtype dtype = NORMOPS_F16; (dtype) <= NORMOPS_BF16; (dtype)++)

/* Value i of the four in fp32 around each 16-bit pattern: itself, the tie with the next one, and
 * the tie's neighbours. Among NaNs that gives every payload, and some in the dropped bits only. */
static uint32_t near_pattern(normops_dtype half, int64_t i) {
  static const uint32_t steps[] = {0, UINT32_MAX, 0, 1};
  const uint16_t pattern = (uint16_t)(i / 4);
  const double value = decode_half(half, pattern);
  const int dropped = 23 - format_of(half)->fraction_bits;
  if (!isfinite(value)) {
    const uint32_t tails[] = {0, 1, 1U << (dropped - 1), (1U << dropped) - 1};
    return (uint32_t)(pattern >> 15) << 31 | 0x7f800000 |
           ((uint32_t)pattern << dropped & 0x7fffff) | tails[i % 4];
  }
  const float tie = (float)(value + (i % 4 ? copysign(ulp(half, value) / 2, value) : 0));
  uint32_t bits;
  memcpy(&bits, &tie, sizeof bits);
  return bits + steps[i % 4];
}

static void put_patterns(problem *p, role r, normops_dtype half) {
  for (int64_t i = 0; i < p->rows * p->cols; i++) {
    void *element = input_at(p, r, i / p->cols, i % p->cols);
    const uint32_t bits = near_pattern(half, i);
    if (dtype_of(p, r) == half)
      *(uint16_t *)element = (uint16_t)i;
    else
      memcpy(element, &bits, sizeof bits);
  }
}

/* Alternates between two values along each row. */
static void put_pairs(problem *p, role r, double even, double odd) {
  for (int64_t row = 0; row < p->rows; row++)
    for (int64_t col = 0; col < p->cols; col++)
      put(p, r, row, col, col % 2 ? odd : even);
}

static void put_half_ulps(problem *p, role r, role of) {
  for (int64_t row = 0; row < p->rows; row++)
    for (int64_t col = 0; col < p->cols; col++)
      put(p, r, row, col, ulp(dtype_of(p, of), input(p, of, row, col)) / 2);
}

/* Consecutive patterns share a row, so that few rows leave the vector kernels. */
TEST(every_value_as_x) {
  EACH_HALF (half) {
    for (int widened = 0; widened < 2; widened++) {
      problem p = row_problem(RMS_NORM, half, PATTERNS / 64, 64, false);
      if (widened) {
        p.entry = FORWARD;
        add(&p, Y, NORMOPS_F32);
      }
      p.args.eps = 0;
      prepare(&p);
      put_patterns(&p, X, half);
      verify_and_release(&p);
    }
  }
}

/* Verifies a prepared problem, and compares its bits with the scalar tier's. */
static void assert_right_as_scalar(problem *p) {
  assert_true(verify(p));
  if (!tier_has_fma())
    return;
  const uint64_t own = digest(p);
  const char *tier = normops_isa();
  assert_ok(normops_set_isa("scalar"));
  const uint64_t expected = run_and_digest(p);
  assert_ok(normops_set_isa(tier));
  assert_same_bits(p, own, expected);
}

/* Some tiers sum 16-bit elements without widening them. The variance shows in which order. */
TEST(sums_of_16_bits_have_the_common_order) {
  EACH_HALF (half) {
    for (operation op = RMS_NORM; op <= LAYER_NORM; op++) {
      for (int64_t cols = 133; cols < 2000; cols *= 7) {
        problem p = row_problem(op, half, 24, cols, true);
        p.entry = FORWARD;
        add(&p, VARIANCE, NORMOPS_F32);
        prepare(&p);
        assert_right_as_scalar(&p);
        release(&p);
      }
    }
  }
}

/* Rows that share a weight may be widened in a way that suits only finite values and a modest rstd.
 * With no eps, that of the first rows is too large. */
TEST(every_value_as_x_with_a_shared_weight) {
  EACH_HALF (half) {
    for (int given = 0; given < 2; given++) {
      problem p = row_problem(RMS_NORM, half, PATTERNS / WIDTH, WIDTH, true);
      p.entry = FORWARD;
      p.args.flags = given ? NORMOPS_GIVEN_STATS : 0;
      p.args.eps = 0;
      add(&p, VARIANCE, NORMOPS_F32);
      prepare(&p);
      put_patterns(&p, X, half);
      put(&p, X, 50, 3, INFINITY);
      put(&p, X, 60, 4, NAN);
      put(&p, X, 70, 5, 0x1p-24);
      if (given)
        put_pairs(&p, VARIANCE, 4, 4);
      assert_right_as_scalar(&p);
      release(&p);
    }
  }
}

/* A given variance of 1 makes the call a plain conversion. */
static void convert(normops_dtype half, normops_dtype from, normops_dtype to, int64_t axis) {
  const int64_t rows = (from == half ? 1 : 4) * PATTERNS / WIDTH;
  problem p = begin(FORWARD, NORMOPS_RMS, from, axis ? DIMS(rows, WIDTH) : DIMS(WIDTH, rows));
  set_axes(&p, DIMS(axis));
  p.args.flags = NORMOPS_GIVEN_STATS;
  p.args.eps = 0;
  p.exact = true;
  add(&p, Y, to);
  add(&p, VARIANCE, NORMOPS_F32);
  prepare(&p);
  put_pairs(&p, VARIANCE, 1, 1);
  put_patterns(&p, X, half);
  verify_and_release(&p);
}

TEST(every_value_from_x_to_y_in_rows_and_columns) {
  EACH_HALF (half) {
    for (int64_t axis = 0; axis < 2 && affordable(); axis++) {
      convert(half, half, half, axis);
      convert(half, half, NORMOPS_F32, axis);
      convert(half, NORMOPS_F32, half, axis);
    }
  }
}

/* A row of 1 and -1 is its own norm. */
static problem unit_row(operation op, normops_dtype dtype, int64_t cols) {
  problem p = row_problem(op, dtype, 1, cols, true);
  p.args.eps = 0;
  p.exact = true;
  return p;
}

TEST(every_value_as_a_weight) {
  EACH_HALF (half) {
    problem p = unit_row(RMS_NORM, half, PATTERNS);
    prepare(&p);
    put_pairs(&p, X, 1, -1);
    put_patterns(&p, WEIGHT, half);
    verify_and_release(&p);
  }
}

TEST(every_tie_from_an_fp32_weight) {
  EACH_HALF (half) {
    for (uint32_t flags = 0; flags <= NORMOPS_ROUND_BEFORE_WEIGHT && affordable(); flags += 2) {
      problem p = unit_row(RMS_NORM, half, INT64_C(4) * PATTERNS);
      p.entry = FORWARD;
      p.args.flags = flags;
      add(&p, WEIGHT, NORMOPS_F32);
      prepare(&p);
      put_pairs(&p, X, 1, -1);
      put_patterns(&p, WEIGHT, half);
      verify_and_release(&p);
    }
  }
}

TEST(every_value_as_a_bias_with_a_tie_on_each_side) {
  EACH_HALF (half) {
    problem p = unit_row(LAYER_NORM, half, PATTERNS);
    prepare(&p);
    put_patterns(&p, BIAS, half);
    put_half_ulps(&p, WEIGHT, BIAS);
    put_pairs(&p, X, 1, -1);
    assert_true(verify(&p));
    put_pairs(&p, X, -1, 1);
    verify_and_release(&p);
  }
}

TEST(every_value_and_tie_as_a_fused_sum) {
  EACH_HALF (half) {
    problem p = row_problem(FUSED_ADD, half, PATTERNS / WIDTH, WIDTH, false);
    prepare(&p);
    put_patterns(&p, RESIDUAL, half);
    put_pairs(&p, X, 0, 0);
    assert_true(verify(&p));
    put_patterns(&p, X, half);
    put_half_ulps(&p, RESIDUAL, X);
    verify_and_release(&p);
  }
}

TEST(every_value_into_an_fp32_residual) {
  EACH_HALF (half) {
    problem p = row_problem(RMS_NORM, half, PATTERNS / WIDTH, WIDTH, false);
    p.entry = FORWARD;
    add(&p, RESIDUAL, NORMOPS_F32);
    add_in_place(&p, RESIDUAL_OUT, RESIDUAL);
    prepare(&p);
    put_patterns(&p, X, half);
    put_pairs(&p, RESIDUAL, 0, 0);
    verify_and_release(&p);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_value_as_x),
      cmocka_unit_test(sums_of_16_bits_have_the_common_order),
      cmocka_unit_test(every_value_as_x_with_a_shared_weight),
      cmocka_unit_test(every_value_from_x_to_y_in_rows_and_columns),
      cmocka_unit_test(every_value_as_a_weight),
      cmocka_unit_test(every_tie_from_an_fp32_weight),
      cmocka_unit_test(every_value_as_a_bias_with_a_tie_on_each_side),
      cmocka_unit_test(every_value_and_tie_as_a_fused_sum),
      cmocka_unit_test(every_value_into_an_fp32_residual),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
