/* Holds q and its scales to the documented arithmetic, given y in fp32. Only a quotient has any
 * slack, so a wrong rounding, tie or saturation shows. */
#include "reference.h"

enum { SUMMED = 16 };

/* The elements of one row that share a scale. */
typedef struct {
  int64_t row, first, end;
  double d, zero;
  bool blank; /* q is 0 throughout */
} block;

static bool expect_between(const problem *p, role r, int64_t row, int64_t col, double low,
                           double high) {
  const double result = output(p, r, row, col);
  return (result >= low && result <= high) || (isnan(result) && isnan(low)) ||
         complain(r, row, col, result, (expectation){widen((low + high) / 2), (high - low) / 2, 0});
}

static double clamp(double value, double low, double high) {
  return value < low ? low : value > high ? high : value;
}

/* The lowest (side -1) or highest (side 1) that y / d may come out as. */
static double quotient(double y, double d, int side) {
  int exponent;
  const double exact = y / d, slack = fabs(frexp(d, &exponent)) == 0.5 ? 0 : 0x1p-21;
  return isfinite(exact) ? exact + side * slack * fabs(exact) : exact;
}

static double quantized(const problem *p, double ratio, double zero) {
  if (dtype_of(p, Q) == NORMOPS_F8_E4M3)
    return round_to(NORMOPS_F8_E4M3, clamp(ratio, -448, 448));
  return clamp((isnan(ratio) ? 0 : rint(ratio)) + zero, has(p, Q_ZERO) ? -128 : -127, 127);
}

static bool check_elements(const problem *p, const problem *with_y, const block *b) {
  for (int64_t col = b->first; col < b->end; col++) {
    const double y = b->blank ? 0 : output(with_y, Y, b->row, col), d = b->blank ? 1 : b->d;
    const double zero = b->blank ? 0 : b->zero;
    if (!expect_between(p, Q, b->row, col, quantized(p, quotient(y, d, -1), zero),
                        quantized(p, quotient(y, d, 1), zero)))
      return false;
    if (dtype_of(p, Q) == NORMOPS_F8_E4M3 && !expect_sign(p, Q, b->row, col, y / d))
      return false;
  }
  return true;
}

static bool check_zero(const problem *p, const block *b, double lowest) {
  double ends[2] = {0, 0};
  for (int i = 0; i < 2 && !b->blank; i++) /* the subtraction may round in fp32 */
    ends[i] = clamp(rintf((float)(-128 - (float)quotient(lowest, b->d, 1 - 2 * i))), -128, 127);
  return expect_between(p, Q_ZERO, b->row, b->first, ends[0], ends[1]);
}

static bool find_and_check_scale(const problem *p, const problem *with_y, block *b) {
  float lowest = 0, highest = 0;
  bool finite = true;
  for (int64_t col = b->first; col < b->end; col++) {
    const float y = (float)output(with_y, Y, b->row, col);
    finite = finite && isfinite(y);
    lowest = y < lowest ? y : lowest;
    highest = y > highest ? y : highest;
  }
  const float largest = (float)format_of(dtype_of(p, Q))->largest;
  if (!finite)
    b->d = NAN;
  else if (has(p, Q_ZERO))
    b->d = highest / 255 - lowest / 255;
  else
    b->d = (-lowest > highest ? -lowest : highest) / largest;
  b->blank = !(b->d > 0);
  const double stored = scale_at(p, b->row, b->first);
  const double expected = dtype_of(p, Q) == NORMOPS_Q8_0 ? round_to(NORMOPS_F16, b->d) : b->d;
  if (finite ? bits_of(stored) != bits_of(expected) : !isnan(stored))
    return complain(Q_SCALE, b->row, b->first, stored, (expectation){widen(expected), 0, 0});
  return !has(p, Q_ZERO) || check_zero(p, b, lowest);
}

static bool check_q8_k_sums(const problem *p, const block *b) {
  int16_t sums[256 / SUMMED];
  memcpy(sums, (char *)output_at(p, Q, b->row, b->end - 1) + 1, sizeof sums);
  for (int64_t i = 0; i < (int64_t)COUNT(sums); i++) {
    const int64_t first = b->first + i * SUMMED;
    double sum = 0;
    for (int64_t col = first; col < first + SUMMED; col++)
      sum += output(p, Q, b->row, col);
    if (sums[i] != sum)
      return complain(Q, b->row, first, sums[i], (expectation){widen(sum), 0, 0});
  }
  return true;
}

static bool check_block(const problem *p, const problem *with_y, block b) {
  b.zero = has(p, Q_ZERO) ? output(p, Q_ZERO, b.row, b.first) : 0;
  if (has_flag(p, NORMOPS_GIVEN_SCALE)) {
    b.d = input(p, Q_SCALE, b.row, b.first);
    b.blank = b.d == 0;
  } else if (!find_and_check_scale(p, with_y, &b)) {
    return false;
  }
  return check_elements(p, with_y, &b) &&
         (dtype_of(p, Q) != NORMOPS_Q8_K || check_q8_k_sums(p, &b));
}

bool check_quantized(const problem *p, const problem *with_fp32_y) {
  for (int64_t row = 0; row < p->rows; row++)
    for (int64_t first = 0; first < p->cols; first += block_length(p))
      if (!check_block(p, with_fp32_y,
                       (block){.row = row, .first = first, .end = first + block_length(p)}))
        return false;
  return true;
}
