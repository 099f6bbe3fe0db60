/* The activations. All but ReLU rest on one exponential.
 *
 * With n = round(u / ln 2) and r = u - n ln 2, e^u = 2^n e^r, where |r| <= ln(2) / 2. In float, e^r
 * is the polynomial of degree 5 with the least relative error there, 2^-23.3. ln 2 is off by 2^-29,
 * and so r by up to 2^-22. In double it is Taylor's of degree 12, within 2^-52.
 *
 * tests/test_activations.c can check every float. */
#ifndef NORMOPS_STAGES_ACTIVATION_H
#define NORMOPS_STAGES_ACTIVATION_H

#include "kernels/line.h"

#if IN_DOUBLE
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
static const real exp_series[] = {1.0 / 479001600,
                                  1.0 / 39916800,
                                  1.0 / 3628800,
                                  1.0 / 362880,
                                  1.0 / 40320,
                                  1.0 / 5040,
                                  1.0 / 720,
                                  1.0 / 120,
                                  1.0 / 24,
                                  1.0 / 6,
                                  1.0 / 2,
                                  1,
                                  1};
/* Any n times the first part is exact. */
static const real ln2_high = 0x1.62e42fefap-1, ln2_low = 0x1.cf79abc9e3b39p-40;
static const real log_tail_series[] = {
    -0x1.16112f5530277p-50, 0x1.cc89b1ab2a9f0p-45,  -0x1.6082dc3cbf4ddp-40, 0x1.4a6cd0065988ap-36,
    -0x1.a693c9f56d340p-33, 0x1.82d67eb6113cdp-30,  -0x1.ff854a4bacf03p-28, 0x1.d1f59ebdf55f0p-26,
    -0x1.c5584bbb4783ap-25, -0x1.35c7eb0eeb140p-24, 0x1.f6dc3ad391135p-21,  -0x1.80fc9f4159a75p-19,
    -0x1.ac7e71e7aa0c8p-20, 0x1.b56af82fd020bp-15,  -0x1.bca218e827704p-13, 0x1.36318217a1be5p-15,
    0x1.396688420e561p-8,   -0x1.29a948051ed56p-5,  -0x1.45f306dc83b07p-2,  -0x1.9884533d43ba0p-1,
    -0x1.62e42fefa39e9p-1};
#else
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
static const real exp_series[] = {0x1.0fa77cp-7F, 0x1.573b4cp-5F, 0x1.555a7p-3F,
                                  0x1.fffdc2p-2F, 0x1.fffff6p-1F, 1};
static const real ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
static const real log_tail_series[] = {-0x1.791d9ap-12F, 0x1.4f925cp-8F,  -0x1.2a531ap-5F,
                                       -0x1.45fc96p-2F,  -0x1.98826cp-1F, -0x1.62e444p-1F};
#endif

#define LN2 ((real)0x1.62e42fefa39efp-1)

/* The coefficients start with the highest power's. */
INLINE reg polynomial(const real *series, size_t count, reg t) {
  reg sum = reg_splat(series[0]);
  UNROLLED
  for (size_t term = 1; term < count; term++)
    sum = reg_fma(sum, t, reg_splat(series[term]));
  return sum;
}
#define POLYNOMIAL(series, t) polynomial(series, sizeof(series) / sizeof(series)[0], t)

typedef struct {
  reg fraction, power; /* e^r and 2^n */
} Exponential;

/* For n from -EXPONENT_BIAS, where the power becomes 0, to EXPONENT_BIAS + 1, where it is infinite.
 */
INLINE Exponential exponential(reg u) {
  /* Adding this rounds to an integer, and leaves n plus the exponent's bias in the last bits. */
  const real shifter = (real)((lane_bits)3 << (FRACTION_BITS - 1)) + EXPONENT_BIAS;
  const reg shifted = reg_fma(u, reg_splat(1 / LN2), reg_splat(shifter)), n = shifted - shifter;
  const reg r = HAS_FMA && !IN_DOUBLE
                    ? reg_fma(n, reg_splat(-LN2), u)
                    : reg_fma(n, reg_splat(-ln2_low), reg_fma(n, reg_splat(-ln2_high), u));
  return (Exponential){POLYNOMIAL(exp_series, r), to_reg(to_bits(shifted) << FRACTION_BITS)};
}

/* t is capped where this becomes infinite. A quotient by it is then 0, for an exact value below
 * 2^-120, or 2^-1013 in double. Beyond the other cap, e^-t is lost beside the 1. */
INLINE reg one_plus_exp_of_minus(reg t) {
  const Exponential e =
      exponential(-reg_max(reg_splat(-(EXPONENT_BIAS + 1) * LN2), reg_min(reg_splat(50), t)));
  return reg_fma(e.fraction, e.power, reg_splat(1));
}

/* With the roundings and the divide, these two are within 2^-20 relative, or 2^-48 in double. */
INLINE reg sigmoid(reg t) { return (real)1 / one_plus_exp_of_minus(t); }
INLINE reg silu(reg t) { return t / one_plus_exp_of_minus(t); }

/* The add gives +0 for -0 on every tier, whose maximums differ there. */
INLINE reg relu(reg t) { return reg_max(reg_splat(0), t) + (real)0; }

/* With Phi the normal distribution, GELU is t Phi(t) = max(t, 0) - |t| Phi(-|t|). The series is
 * ln Phi(-a), fitted for the least absolute error of Phi: 2^-21.7 up to a = 5.5, or in double
 * 2^-51.4 up to 8.3. Beyond that it falls faster than the truth, and Phi is 0 well before a's cap.
 */
INLINE reg gelu(reg t) {
  const reg a = reg_min(reg_splat(16), reg_abs(t));
  const Exponential tail =
      exponential(reg_max(reg_splat(-EXPONENT_BIAS * LN2), POLYNOMIAL(log_tail_series, a)));
  return reg_fma(-(reg)(a * tail.fraction), tail.power, reg_max(reg_splat((real)-0.0), t));
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2u. */
INLINE reg gelu_tanh(reg t) {
  const double slope = 0x1.9884533d43651p+0; /* 2 sqrt(2 / pi) */
  const reg factor = reg_fma(t * t, reg_splat((real)(0.044715 * slope)), reg_splat((real)slope));
  return t / one_plus_exp_of_minus(t * factor);
}

#endif
