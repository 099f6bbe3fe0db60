/* The sigmoid and SiLU, both from 1 + e^-t.
 *
 * With u = -t, n = round(u / ln 2) and r = u - n ln 2, e^u = 2^n e^r, where |r| <= ln(2) / 2.
 *
 * - In float, e^r is the polynomial of degree 5 with the least relative error there, 2^-23.3. ln 2
 *   is off by 2^-29, and so r by up to 2^-22. With the roundings and the divide, a(t) is within
 *   2^-20 relative. In double it is Taylor's of degree 12, within 2^-52, and a(t) within 2^-48.
 * - u is capped where 2^n becomes infinite, and a(t) then 0. The exact value is below 2^-120 there,
 *   or 2^-1013 in double. Below the other cap, e^u is lost beside the 1.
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
#else
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
static const real exp_series[] = {0x1.0fa77cp-7F, 0x1.573b4cp-5F, 0x1.555a7p-3F,
                                  0x1.fffdc2p-2F, 0x1.fffff6p-1F, 1};
static const real ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
#endif

INLINE reg one_plus_exp_of_minus(reg t) {
  const real ln2 = (real)0x1.62e42fefa39efp-1;
  /* Adding this rounds to an integer, and leaves n plus the exponent's bias in the last bits. */
  const real shifter = (real)((lane_bits)3 << (FRACTION_BITS - 1)) + EXPONENT_BIAS;
  t = reg_max(reg_splat(-(EXPONENT_BIAS + 1) * ln2), reg_min(reg_splat(50), t));
  const reg shifted = reg_fma(t, reg_splat(-1 / ln2), reg_splat(shifter)), n = shifted - shifter;
  const reg r = HAS_FMA && !IN_DOUBLE
                    ? reg_fma(n, reg_splat(-ln2), -t)
                    : reg_fma(n, reg_splat(-ln2_low), reg_fma(n, reg_splat(-ln2_high), -t));
  reg series = reg_splat(exp_series[0]);
  UNROLLED
  for (size_t term = 1; term < sizeof exp_series / sizeof exp_series[0]; term++)
    series = reg_fma(series, r, reg_splat(exp_series[term]));
  return reg_fma(series, to_reg(to_bits(shifted) << FRACTION_BITS), reg_splat(1));
}

INLINE reg sigmoid(reg t) { return (real)1 / one_plus_exp_of_minus(t); }
INLINE reg silu(reg t) { return t / one_plus_exp_of_minus(t); }

#endif
