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

INLINE reg fold_one_row(const float *lanes) {
  reg total = fold_registers(lanes, LANES / REG_LANES, REG_LANES);
  UNROLLED
  for (size_t half = REG_LANES / 2; half > 0; half /= 2)
    total = reg_zip_add(total, total);
  return total;
}

/* The same additions for a register of rows, transposing on the way. Copies of the first row stand
 * in for any that are missing. */
INLINE reg fold_rows(float *lanes, size_t rows) {
  for (size_t at = rows * LANES; at < (size_t)REG_LANES * LANES; at += REG_LANES)
    store_floats(lanes + at, load_floats(lanes + at % LANES));
  reg totals[REG_LANES];
  UNROLLED
  for (size_t row = 0; row < REG_LANES; row++)
    totals[row] = fold_registers(lanes + row * LANES, LANES / REG_LANES, REG_LANES);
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
      store_floats(totals + row, fold_one_row(lanes + row * LANES));
    else
      store_floats(totals + row, fold_rows(lanes + row * LANES, rows - row));
  }
}

static void fold_batch(size_t rows, Form form, BatchState *state) {
  fold_lanes(state->lane_products, rows, form, state->products);
  if (form & HAS_MEAN)
    fold_lanes(state->lane_sums, rows, form, state->sum);
}

/* A row is trusted if nothing overflowed or underflowed, and its drift is at most half its standard
 * deviation, which bounds the cancellation in avg(d^2) - drift^2. */
static uint64_t scale_batch(size_t rows, Form form, BatchState *state) {
  if (!(form & FOLDED))
    fold_batch(rows, form, state);
  uint64_t trusted = 0;
  for (size_t row = 0; row < rows; row += REG_LANES) {
    reg variance = load_floats(state->products + row) * state->per_element;
    reg drift = reg_splat(0);
    if (form & HAS_MEAN) {
      drift = load_floats(state->sum + row) * state->per_element;
      variance = reg_max(reg_fma(-drift, drift, variance), reg_splat(0));
    }
    const reg norm = reg_max(reg_sqrt(variance + state->added_eps), reg_splat(state->clamp_eps));
    const reg rstd = 1.0F / norm;
    if (!(form & RECENTRED))
      store_floats(state->centre + row, reg_splat(0));
    store_floats(state->drift + row, drift);
    store_floats(state->variance + row, variance);
    store_floats(state->rstd + row, rstd);
    store_floats(state->shift + row, -drift * rstd);
    const unsigned in_range =
        reg_at_most(reg_splat(MIN_VARIANCE), variance) & reg_at_most(norm, reg_splat(MAX_NORM));
    trusted |= (uint64_t)(in_range & reg_at_most(drift * drift * 4.0F, variance)) << row;
  }
  return ~trusted & all_rows(rows);
}

#endif
