/* Fused multiply-add in software, for the C libraries whose own is wrong. */
#include "platform/fma.h"

typedef union {
  double value;
  uint64_t bits;
} Double;

/* The product is exact in double. A sum that is rounded to odd there then rounds to float as the
 * exact sum would. */
float normops_software_fmaf(float a, float b, float c) {
  const double product = (double)a * b;
  Double sum = {product + c};
  const double from_c = sum.value - product;
  const double lost = (product - (sum.value - from_c)) + (c - from_c);
  if (fabs(lost) > 0) /* and not NaN, as it is if the sum is not finite */
    sum.bits = (sum.bits - ((lost < 0) != (sum.value < 0))) | 1;
  return (float)sum.value;
}

#ifdef __SIZEOF_INT128__
typedef unsigned __int128 Wide;

typedef struct {
  Wide digits;
  int exponent;
  bool negative;
} Term; /* digits * 2^exponent */

enum { FRACTION_BITS = 52, LEAST_EXPONENT = -1074, MOST_EXPONENT = 971 };

/* The same nonzero number, with its leading bit moved up to that place. */
static Term with_top_bit(Term term, int place) {
  const uint64_t high = (uint64_t)(term.digits >> 64), low = (uint64_t)term.digits;
  const int shift = place - (high ? 127 - __builtin_clzll(high) : 63 - __builtin_clzll(low));
  return (Term){term.digits << shift, term.exponent - shift, term.negative};
}

static Term unpack(double value) {
  const uint64_t bits = (Double){value}.bits, one = UINT64_C(1) << FRACTION_BITS;
  const int field = (int)(bits >> FRACTION_BITS & 0x7FF);
  return field ? (Term){(bits & (one - 1)) | one, LEAST_EXPONENT + field - 1, value < 0}
               : (Term){bits & (one - 1), LEAST_EXPONENT, value < 0};
}

/* The lowest bit is set if any set bit was shifted out. */
static Wide shift_to_odd(Wide digits, int shift) {
  return shift < 128 ? digits >> shift | (digits >> shift << shift != digits) : 1;
}

static double round_to_double(Term term) {
  term = with_top_bit(term, 127);
  int exponent = term.exponent + 127 - FRACTION_BITS;
  if (exponent > MOST_EXPONENT)
    return term.negative ? -INFINITY : INFINITY;
  if (exponent < LEAST_EXPONENT)
    exponent = LEAST_EXPONENT;
  const uint64_t quarters = (uint64_t)shift_to_odd(term.digits, exponent - term.exponent - 2);
  const uint64_t nearest_even = (quarters + 1 + (quarters >> 2 & 1)) >> 2;
  /* The leading bit, and any carry out of it, add to the exponent's field. */
  const uint64_t size = ((uint64_t)(exponent - LEAST_EXPONENT) << FRACTION_BITS) + nearest_even;
  return (Double){.bits = (uint64_t)term.negative << 63 | size}.value;
}

double normops_software_fma(double a, double b, double c) {
  if (!isfinite(a) || !isfinite(b) || a == 0 || b == 0)
    return a * b + c;
  if (!isfinite(c))
    return c;
  if (c == 0)
    return a * b;
  const Term x = unpack(a), y = unpack(b);
  const Term exact = {x.digits * y.digits, x.exponent + y.exponent, x.negative != y.negative};
  /* Both end in 21 zeros, so aligning them drops bits only where they are too unequal to cancel. */
  const Term product = with_top_bit(exact, 126), addend = with_top_bit(unpack(c), 126);
  const bool addend_is_larger = addend.exponent != product.exponent
                                    ? addend.exponent > product.exponent
                                    : addend.digits > product.digits;
  Term sum = addend_is_larger ? addend : product;
  const Term smaller = addend_is_larger ? product : addend;
  const Wide aligned = shift_to_odd(smaller.digits, sum.exponent - smaller.exponent);
  sum.digits = sum.negative == smaller.negative ? sum.digits + aligned : sum.digits - aligned;
  return sum.digits ? round_to_double(sum) : 0;
}
#endif
