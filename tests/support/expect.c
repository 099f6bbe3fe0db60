/* Holds one output to one expected value. */
#include "reference.h"

#include <inttypes.h>
#include <stdio.h>

bool is_near(problem *p, role r, double result, expectation e) {
  const normops_dtype dtype = dtype_of(p, r);
  if (isnan(e.value.high) || isnan(result))
    return isnan(e.value.high) && isnan(result);
  if (isinf(e.value.high))
    e.value = widen(copysign(DBL_MAX, e.value.high));
  if (isinf(result))
    return copysign(1, result) * e.value.high + e.fixed + e.slack >= format_of(dtype)->largest;
  const double error = fabs(result - e.value.high - e.value.low);
  const double excess = error - ulp(dtype, e.value.high) / 2 - e.fixed;
  if (excess > 0 && excess / e.slack * unit(p, r) > p->worst[r])
    p->worst[r] = excess / e.slack * unit(p, r);
  return !(excess > e.slack);
}

bool complain(role r, int64_t row, int64_t col, double result, expectation e) {
  (void)fprintf(stderr, "%s, row %" PRId64 ", column %" PRId64 ": %.17g is not %.17g within %.3g\n",
                role_names[r], row, col, result, e.value.high, e.fixed + e.slack);
  return false;
}

bool expect_near(problem *p, role r, int64_t row, int64_t col, expectation e) {
  const double result = output(p, r, row, col);
  return is_near(p, r, result, e) || complain(r, row, col, result, e);
}

bool expect_exactly(const problem *p, role r, int64_t row, int64_t col, double value) {
  const double result = output(p, r, row, col), rounded = round_to(dtype_of(p, r), value);
  const bool flushed = dtype_of(p, r) == NORMOPS_BF16 && fabs(value) < FLT_MIN && result == 0;
  return result == rounded || (isnan(result) && isnan(rounded)) || flushed ||
         complain(r, row, col, result, (expectation){widen(rounded), 0, 0});
}

bool expect_sign(const problem *p, role r, int64_t row, int64_t col, double value) {
  const double result = output(p, r, row, col);
  return result != 0 || isnan(value) || !signbit(result) == !signbit(value) ||
         complain(r, row, col, result, (expectation){widen(copysign(0, value)), 0, 0});
}
