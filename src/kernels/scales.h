/* From lane sums to each row's scale. A register holds several rows here, so that short rows share
 * the fold, the square root and the divide. */
#ifndef NORMOPS_SCALES_H
#define NORMOPS_SCALES_H

#include "line.h"

/* Lanes fold by halves: i and i + 8, then i and i + 4, and so on. This folds `count` registers that
 * lie `stride` floats apart. */
INLINE reg fold_registers(const float *lanes, size_t count, size_t stride) {
  reg parts[LANES];
  UNROLLED
  for (size_t part = 0; part < count; part++)
    parts[part] = load_floats(lanes + part * stride);
  UNROLLED
  for (size_t half = count / 2; half > 0; half /= 2) {
    UNROLLED
    for (size_t part = 0; part < half; part++)
      parts[part] += parts[part + half];
  }
  return parts[0];
}

/* The same additions for a register of rows, transposing on the way. Copies of the first row stand
 * in for any that are missing. */
INLINE reg fold_rows(float *lanes, size_t rows) {
  for (size_t at = rows * LANES; at < (size_t)REG_LANES * LANES; at += REG_LANES)
    store_floats(lanes + at, load_floats(lanes + at % LANES));
  reg totals[REG_LANES];
  UNROLLED
  for (size_t row = 0; row < REG_LANES; row++)
    totals[row] = fold_registers(lanes + row * LANES, LINE_REGS, REG_LANES);
  UNROLLED
  for (size_t half = REG_LANES / 2; half > 0; half /= 2) {
    UNROLLED
    for (size_t row = 0; row < half; row++)
      totals[row] = reg_zip_add(totals[row], totals[row + half]);
  }
  return totals[0];
}

INLINE void fold_lanes(float *lanes, size_t rows, Form form, float *totals) {
  for (size_t row = 0; row < rows; row += REG_LANES) {
    if (form & ACROSS)
      store_floats(totals + row, fold_registers(lanes + row, LANES, MAX_BATCH));
    else if (rows - row == 1)
      store_floats(totals + row,
                   reg_total(fold_registers(lanes + row * LANES, LINE_REGS, REG_LANES)));
    else
      store_floats(totals + row, fold_rows(lanes + row * LANES, rows - row));
  }
}

static void fold_batch(size_t rows, Form form, BatchState *state) {
  fold_lanes(state->lane_products, rows, form, state->products);
  if (form & HAS_MEAN)
    fold_lanes(state->lane_sums, rows, form, state->sum);
}

typedef struct {
  reg per_element, added_eps, clamp_eps;
} Constants;

typedef struct {
  reg drift, variance, rstd, shift;
  unsigned trusted; /* a bit for each lane */
} Scales;

INLINE Constants constants_of(const BatchState *state) {
  return (Constants){reg_splat(state->per_element), reg_splat(state->added_eps),
                     reg_splat(state->clamp_eps)};
}

/* A row is trusted if nothing overflowed or underflowed, and its drift is at most half its standard
 * deviation, which bounds the cancellation in avg(d^2) - drift^2. */
INLINE Scales scales_of(Sums folded, Form form, Constants constants) {
  reg variance = folded.products * constants.per_element, drift = reg_splat(0);
  if (form & HAS_MEAN) {
    drift = folded.sum * constants.per_element;
    variance = reg_max(reg_fma(-drift, drift, variance), reg_splat(0));
  }
  const reg norm = reg_max(reg_sqrt(variance + constants.added_eps), constants.clamp_eps);
  const reg rstd = 1.0F / norm;
  unsigned trusted =
      reg_at_most(reg_splat(MIN_VARIANCE), variance) & reg_at_most(norm, reg_splat(MAX_NORM));
  if (form & HAS_MEAN)
    trusted &= reg_at_most(drift * drift * 4.0F, variance);
  return (Scales){drift, variance, rstd, -drift * rstd, trusted};
}

static uint64_t scale_batch(size_t rows, Form form, BatchState *state) {
  if (!(form & FOLDED))
    fold_batch(rows, form, state);
  const Constants constants = constants_of(state);
  state->recentred = form & RECENTRED;
  uint64_t trusted = 0;
  for (size_t row = 0; row < rows; row += REG_LANES) {
    const Sums folded = {form & HAS_MEAN ? load_floats(state->sum + row) : reg_splat(0),
                         load_floats(state->products + row)};
    const Scales scales = scales_of(folded, form, constants);
    if (!(form & RECENTRED))
      store_floats(state->centre + row, reg_splat(0));
    store_floats(state->drift + row, scales.drift);
    store_floats(state->variance + row, scales.variance);
    store_floats(state->rstd + row, scales.rstd);
    store_floats(state->shift + row, scales.shift);
    trusted |= (uint64_t)scales.trusted << row;
  }
  return ~trusted & all_rows(rows);
}

#endif
