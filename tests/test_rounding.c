/* Two ways in which rounding can go wrong: a NaN's payload is cut down to an infinity or carries
 * into the sign, and a compiler keeps more precision than a float has. The second shows only where
 * it does so, as on s390x and the x87. */
#include "examples.h"

typedef enum { LOWEST_BIT, ALL_BUT_QUIET_BIT, ALL_BITS, PAYLOADS } payload;

/* Writes a NaN as integers, since a trip through a float might make it quiet. */
static void put_nan(problem *p, role r, int64_t row, int64_t col, payload kind, bool negative) {
  const format *type = format_of(dtype_of(p, r));
  const uint64_t sign = UINT64_C(1) << (8 * type->size - 1);
  const uint64_t fraction = (UINT64_C(1) << type->fraction_bits) - 1;
  const uint64_t payloads[PAYLOADS] = {1, fraction >> 1, fraction};
  const uint64_t bits = (negative ? sign : 0) | ((sign - 1) & ~fraction) | payloads[kind];
  void *to = input_at(p, r, row, col);
  if (type->size == 2)
    memcpy(to, &(uint16_t){(uint16_t)bits}, 2);
  else if (type->size == 4)
    memcpy(to, &(uint32_t){(uint32_t)bits}, 4);
  else
    memcpy(to, &bits, 8);
}

TEST(a_signalling_nan_in_the_weight_of_bf16_columns) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_BF16, DIMS(2, 16));
  set_axes(&p, DIMS(0));
  add(&p, WEIGHT, NORMOPS_F32);
  add(&p, Y, NORMOPS_BF16);
  prepare(&p);
  put_values(&p, X, VALUES(1));
  put_values(&p, WEIGHT, VALUES(2));
  put_nan(&p, WEIGHT, 0, 0, LOWEST_BIT, false);
  assert_ok(run(&p));
  for (int64_t row = 0; row < p.rows; row++) {
    assert_true(isnan(output(&p, Y, row, 0)));
    assert_true(output(&p, Y, row, 1) == 2);
  }
  release(&p);
}

/* Puts each kind of NaN into one element of each input in turn, and holds all to the reference. */
static void assert_nans_stay(problem *p, generator *random) {
  prepare(p);
  EACH_ROLE (r) {
    /* The reference does not know that a gradient may be independent of a given statistic. */
    if (!has(p, r) || is_output(p, r) || !is_float(dtype_of(p, r)) ||
        (p->entry == BACKWARD && is_statistic(r)))
      continue;
    const int64_t row = pick(random, p->rows), col = pick(random, p->cols);
    const double before = input(p, r, row, col);
    for (payload kind = LOWEST_BIT; kind < PAYLOADS; kind++) {
      put_nan(p, r, row, col, kind, pick(random, 2));
      assert_true(verify(p));
    }
    put(p, r, row, col, before);
  }
  release(p);
}

TEST(nans_in_parameters_of_any_type_and_layout) {
  generator random = seeded(1);
  EACH_LAYOUT (l)
    for (normops_dtype dtype = NORMOPS_F16; dtype <= NORMOPS_BF16; dtype++)
      EACH_DTYPE (parameters) {
        if (!affordable())
          continue;
        problem p = layout_problem(FORWARD, NORMOPS_RMS + pick(&random, 2), dtype, l, 200);
        for (role r = WEIGHT; r <= BIAS; r++)
          p.operands[r].tensor.dtype = parameters;
        assert_nans_stay(&p, &random);
      }
}

TEST(nans_in_any_input_of_any_call) {
  generator random = seeded(2);
  for (int i = 0; i < cases(600); i++) {
    problem p = random_problem(&random, i % 4 ? FORWARD : BACKWARD, 150);
    if (!is_empty(&p.operands[X].tensor))
      assert_nans_stay(&p, &random);
  }
}

/* Rows of two elements that are exactly their biases, for the caller to put. */
static problem pairs_with_zero_points(int64_t rows) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(rows, 2));
  add_shaped(&p, BIAS, NORMOPS_F32, DIMS(rows, 2));
  quantize(&p, I8_WITH_ZERO, 1);
  prepare(&p);
  put_values(&p, X, VALUES(0));
  return p;
}

TEST(a_zero_point_rounds_to_nearest) {
  problem p = pairs_with_zero_points(1);
  put_values(&p, BIAS, VALUES(-2.1, 1));
  assert_ok(run(&p));
  assert_true(output(&p, Q_ZERO, 0, 0) == 45);
  assert_true(output(&p, Q, 0, 0) == -128 && output(&p, Q, 0, 1) == 127);
  release(&p);
}

/* A quotient or a sum of floats that is rounded to double first still rounds to the same float. */
static double to_float(double value) {
  volatile const float rounded = (float)value;
  return rounded;
}

TEST(each_step_of_a_scale_rounds_to_float) {
  generator random = seeded(3);
  problem p = pairs_with_zero_points(1000);
  for (int64_t row = 0; row < p.rows; row++) {
    put(&p, BIAS, row, 0, -(1 + pick(&random, 1 << 20)) / 1000.0);
    put(&p, BIAS, row, 1, (1 + pick(&random, 1 << 20)) / 1000.0);
  }
  assert_ok(run(&p));
  for (int64_t row = 0; row < p.rows; row++) {
    const double low = input(&p, BIAS, row, 0), high = input(&p, BIAS, row, 1);
    const double d = to_float(to_float(high / 255) - to_float(low / 255));
    assert_true(output(&p, Q_SCALE, row, 0) == d);
    assert_true(output(&p, Q_ZERO, row, 0) == rint(to_float(-128 - to_float(low / d))));
  }
  release(&p);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_signalling_nan_in_the_weight_of_bf16_columns),
      cmocka_unit_test(nans_in_parameters_of_any_type_and_layout),
      cmocka_unit_test(nans_in_any_input_of_any_call),
      cmocka_unit_test(a_zero_point_rounds_to_nearest),
      cmocka_unit_test(each_step_of_a_scale_rounds_to_float),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
