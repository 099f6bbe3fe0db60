/* Double-double with an exponent of its own, for products that leave double's range. */
#ifndef TESTS_VAST_H
#define TESTS_VAST_H

#include "wide.h"

/* digits * 2^exponent. digits stays where a product of two neither overflows nor loses bits. */
typedef struct {
  wide digits;
  int exponent;
} vast;

static inline vast vast_scaled(wide digits, int exponent) {
  const double size = fabs(digits.high);
  if ((size > 0x1p-400 && size < 0x1p400) || size == 0 || !isfinite(size))
    return (vast){digits, exponent};
  const int shift = ilogb(size);
  return (vast){wide_scaled(digits, -shift), exponent + shift};
}

static inline vast vast_of(double value) { return vast_scaled(widen(value), 0); }

/* Infinite or zero beyond double's range. */
static inline wide narrowed(vast a) { return wide_scaled(a.digits, a.exponent); }

static inline vast vast_negated(vast a) {
  return (vast){{-a.digits.high, -a.digits.low}, a.exponent};
}

static inline vast vast_abs(vast a) { return a.digits.high < 0 ? vast_negated(a) : a; }

static inline vast vast_mul(vast a, vast b) {
  return vast_scaled(wide_mul(a.digits, b.digits), a.exponent + b.exponent);
}

static inline vast vast_add(vast a, vast b) {
  if (a.digits.high == 0 || b.digits.high == 0)
    return a.digits.high == 0 ? b : a;
  const int top = a.exponent > b.exponent ? a.exponent : b.exponent;
  return vast_scaled(
      wide_add(wide_scaled(a.digits, a.exponent - top), wide_scaled(b.digits, b.exponent - top)),
      top);
}

static inline vast vast_sub(vast a, vast b) { return vast_add(a, vast_negated(b)); }

#endif
