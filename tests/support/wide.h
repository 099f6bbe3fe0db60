/* Double-double arithmetic: about 100 bits on every target, whatever its long double is. It has
 * only double's range, so callers scale by powers of two. Needs -ffp-contract=off. */
#ifndef TESTS_WIDE_H
#define TESTS_WIDE_H

#include "numbers.h"

typedef struct {
  double high, low;
} wide;

static inline wide widen(double value) { return (wide){value, 0}; }

static inline wide exact_sum(double a, double b) {
  const double sum = a + b, from_b = sum - a;
  return (wide){sum, (a - (sum - from_b)) + (b - from_b)};
}

static inline wide renormalized(double high, double low) {
  const double sum = high + low;
  return (wide){sum, low - (sum - high)};
}

static inline wide wide_add(wide a, wide b) {
  const wide sum = exact_sum(a.high, b.high);
  return renormalized(sum.high, sum.low + (a.low + b.low));
}

static inline wide wide_sub(wide a, wide b) { return wide_add(a, (wide){-b.high, -b.low}); }

/* Splits each factor in two by a mask, which cannot overflow and needs no FMA. */
static inline wide wide_mul(wide a, wide b) {
  const uint64_t top = ~UINT64_C(0) << 27;
  const double a1 = from_bits(bits_of(a.high) & top), a2 = a.high - a1;
  const double b1 = from_bits(bits_of(b.high) & top), b2 = b.high - b1;
  const double product = a.high * b.high;
  const double lost = a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2;
  return renormalized(product, lost + (a.high * b.low + a.low * b.high));
}

static inline wide wide_div(wide a, wide b) {
  const double quotient = a.high / b.high;
  return renormalized(quotient, wide_sub(a, wide_mul(b, widen(quotient))).high / b.high);
}

static inline wide wide_sqrt(wide a) {
  const wide root = widen(sqrt(a.high));
  if (a.high == 0)
    return root;
  return renormalized(root.high, wide_sub(a, wide_mul(root, root)).high / (2 * root.high));
}

static inline wide wide_scaled(wide a, int exponent) {
  return (wide){scaled(a.high, exponent), scaled(a.low, exponent)};
}

#endif
