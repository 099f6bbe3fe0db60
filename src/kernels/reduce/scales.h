/* From a row's sums to its scale, and whether the lanes can be trusted with that row. */
#ifndef NORMOPS_REDUCE_SCALES_H
#define NORMOPS_REDUCE_SCALES_H

#include "terms.h"

/* Below this variance, squares that underflowed might have mattered. */
#define MIN_VARIANCE ((real)(IN_DOUBLE ? 0x1p-800 : 0x1p-90))
#define MAX_NORM ((real)(IN_DOUBLE ? 0x1p450 : 0x1p64))

typedef struct {
  reg per_element, added_eps, clamp_eps, drift_factor;
} Factors;

typedef struct {
  reg drift, variance, rstd, shift;
  unsigned trusted; /* a bit for each lane */
} Scales;

INLINE Factors factors_of(const Constants *constants) {
  return (Factors){reg_splat((real)constants->per_element), reg_splat((real)constants->added_eps),
                   reg_splat((real)constants->clamp_eps), reg_splat(constants->drift_factor)};
}

/* A row is trusted if nothing overflowed or underflowed, and its drift is small beside its standard
 * deviation, which bounds the cancellation in avg(d^2) - drift^2. */
INLINE Scales scales_of(Sums folded, bool mean, Factors factors) {
  reg variance = folded.squares * factors.per_element, drift = reg_splat(0);
  if (mean) {
    drift = folded.sum * factors.per_element;
    variance = reg_max(reg_splat(0), reg_fma(-drift, drift, variance));
  }
  const reg norm = reg_max(factors.clamp_eps, reg_sqrt(variance + factors.added_eps));
  const reg rstd = (real)1 / norm;
  unsigned trusted =
      reg_at_most(reg_splat(MIN_VARIANCE), variance) & reg_at_most(norm, reg_splat(MAX_NORM));
  if (mean)
    trusted &= reg_at_most((reg)(drift * drift) * factors.drift_factor, variance);
  return (Scales){drift, variance, rstd, -drift * rstd, trusted};
}

/* A doubtful row's centre moves to its mean. The others keep theirs, and so their bits. */
INLINE reg moved_centre(reg centre, reg drift, unsigned doubtful) {
  reg_bits own_bit = {0};
  EACH_PART (REG_LANES)
    LANE(own_bit, part) = BIT(part);
  const reg mean = centre + drift;
  return reg_select(MASK((own_bit & (lane_bits)doubtful) != 0) &
                        MASK(reg_abs(mean) < (real)INFINITY),
                    mean, centre);
}

#endif
