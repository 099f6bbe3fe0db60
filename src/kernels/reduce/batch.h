/* The steps between a batch's passes. A register holds several rows here, so that short rows share
 * the fold, the square root and the divide. Lanes past the last row hold copies of another. */
#ifndef NORMOPS_REDUCE_BATCH_H
#define NORMOPS_REDUCE_BATCH_H

#include "scales.h"

INLINE reg fold_registers(const char *lanes) {
  reg parts[LINE_REGS];
  EACH_PART (LINE_REGS)
    parts[part] = load_reals(lanes + part * sizeof(reg));
  return fold_by_halves(parts, LINE_REGS);
}

/* Folds the lanes of several lines, in reg_total's order, into a register with a lane for each. */
INLINE reg fold_lines(const char *lanes, size_t line_bytes, size_t lines) {
  reg totals[REG_LANES];
  size_t at = 0;
  EACH_PART (REG_LANES) {
    totals[part] = fold_registers(lanes + at);
    at = opaque(at + (part + 1 < lines ? line_bytes : 0)); /* or GCC would spill every offset */
  }
  UNROLLED
  for (size_t half = REG_LANES / 2; half > 0; half /= 2) {
    EACH_PART (half)
      totals[part] = reg_zip_add(totals[part], totals[part + half]);
  }
  return totals[0];
}

void OWN(fold)(const char *lanes, size_t lines, size_t count, char *sums) {
  ASSERT(lines <= PLANE_ROWS && (count == 1 || count == 2 || count == 4));
  const size_t line_bytes = count * CACHE_LINE;
  for (; count > 0; count--, lanes += CACHE_LINE, sums += PLANE_BYTES) {
    for (size_t line = 0; line < lines; line += REG_LANES) {
      const char *from = lanes + line * line_bytes;
      store_reals(sums + line * sizeof(real), lines - line == 1 ? reg_total(fold_registers(from))
                                              : lines - line >= REG_LANES
                                                  ? fold_lines(from, line_bytes, REG_LANES)
                                                  : fold_lines(from, line_bytes, lines - line));
    }
  }
}

INLINE reg rows_at(const char *planes, int which, size_t row) {
  return load_reals(reals(planes, which) + row);
}

/* The bits of a RowSet's word for the rows of a register that exist and are not in `trusted`. */
INLINE uint64_t doubts(unsigned trusted, size_t row, size_t rows) {
  return (uint64_t)(~trusted & (BIT(smaller(rows - row, REG_LANES)) - 1)) << row % 64;
}

bool OWN(scale)(char *planes, size_t rows, const Constants *constants, bool recentred,
                RowSet *doubtful) {
  ASSERT(rows <= PLANE_ROWS);
  const Factors factors = factors_of(constants);
  const bool mean = constants->mean;
  uint64_t any = 0;
  *doubtful = (RowSet){{0}};
  for (size_t row = 0; row < rows; row += REG_LANES) {
    const Sums folded = {.squares = rows_at(planes, SQUARES, row),
                         .sum = mean ? rows_at(planes, SUM, row) : reg_splat(0)};
    const Scales scales = scales_of(folded, mean, factors);
    if (!recentred) {
      store_reals(reals(planes, SCALE) + row, reg_splat(1));
      store_reals(reals(planes, CENTRE) + row, reg_splat(0));
    }
    store_reals(reals(planes, RSTD) + row, scales.rstd);
    store_reals(reals(planes, SHIFT) + row, scales.shift);
    store_reals(reals(planes, DRIFT) + row, scales.drift);
    store_reals(reals(planes, VARIANCE) + row, scales.variance);
    const uint64_t found = doubts(scales.trusted, row, rows);
    if (RARELY(found))
      doubtful->words[row / 64] |= found;
    any |= found;
  }
  return any != 0;
}

bool OWN(recentre)(char *planes, size_t rows, const RowSet *doubtful) {
  ASSERT(rows <= PLANE_ROWS);
  unsigned moved = 0;
  for (size_t row = 0; row < rows; row += REG_LANES) {
    const reg centre = rows_at(planes, CENTRE, row);
    const reg next = moved_centre(centre, rows_at(planes, DRIFT, row),
                                  (unsigned)(doubtful->words[row / 64] >> row % 64));
    store_reals(reals(planes, CENTRE) + row, next);
    moved |= ~(reg_at_most(next, centre) & reg_at_most(centre, next));
  }
  return (moved & (BIT(REG_LANES) - 1)) != 0;
}

/* Underflow costs g, z, mean_g and mean_gz at most half the smallest real each. dx multiplies that
 * by rstd and by z, which is at most sqrt(cols), or by mean_gz: max_gain keeps the result below the
 * smallest normal one. Within max_mean, no term of dx can overflow. */
void OWN(coefficients)(char *planes, size_t rows, size_t cols, const Constants *constants,
                       bool frozen, RowSet *doubtful) {
  ASSERT(rows <= PLANE_ROWS && cols > 0);
  const reg max_gain = reg_splat(IN_DOUBLE ? 0x1p50 : 0x1p21), zero = reg_splat(0);
  const reg max_mean = reg_splat((real)(IN_DOUBLE ? 0x1p900 : 0x1p80));
  const Factors factors = factors_of(constants);
  const reg per_element = factors.per_element / GRADIENT_GUARD;
  const reg max_z =
      reg_splat(frozen ? (real)(IN_DOUBLE ? 0x1p48 : 0x1p18) : (real)sqrt((double)cols));
  for (size_t row = 0; row < rows; row += REG_LANES) {
    const reg rstd = rows_at(planes, RSTD, row), g_sum = rows_at(planes, G_SUM, row);
    const reg gz_sum =
        reg_fma(rows_at(planes, G_PRODUCTS, row), rstd, g_sum * rows_at(planes, SHIFT, row));
    reg mean_g = g_sum * per_element, mean_gz = gz_sum * per_element;
    unsigned trusted = reg_at_most(reg_abs(mean_g) + reg_abs(mean_gz), max_mean);
    if (frozen) { /* with given statistics z has no bound, but only dweight uses it */
      trusted &= reg_at_most(reg_sqrt(rows_at(planes, SQUARES, row)) * rstd, max_z) &
                 reg_at_most(rstd, max_gain);
      mean_gz = zero;
    } else {
      const reg z_bound = reg_select(MASK(rows_at(planes, SQUARES, row) == 0), reg_splat(1), max_z);
      trusted &= reg_at_most((reg)(z_bound + reg_abs(mean_gz)) * rstd, max_gain);
      mean_gz = reg_select(MASK(reg_sqrt(rows_at(planes, VARIANCE, row)) < factors.clamp_eps), zero,
                           mean_gz);
    }
    store_reals(reals(planes, MEAN_G) + row, constants->mean && !frozen ? mean_g : zero);
    store_reals(reals(planes, MEAN_GZ) + row, mean_gz);
    doubtful->words[row / 64] |= doubts(trusted, row, rows);
  }
}

void OWN(screen)(char *values, size_t count) {
  const real smallest = (real)(IN_DOUBLE ? 0x1p-400 : 0x1p-45);
  for (size_t at = 0; at < count; at += REG_LANES, values += sizeof(reg)) {
    const size_t lanes = smaller(count - at, REG_LANES);
    const reg value =
        USUALLY(lanes == REG_LANES) ? load_reals(values) : reg_load(values, NORMOPS_REAL, lanes);
    const reg finite = reg_select(MASK(reg_abs(value) < (real)INFINITY), value, reg_splat(0));
    const reg screened =
        reg_select(MASK(reg_abs(finite) < smallest) & MASK(finite != 0), reg_splat(NAN), finite);
    if (USUALLY(lanes == REG_LANES))
      store_reals(values, screened);
    else
      reg_store(values, NORMOPS_REAL, screened, lanes);
  }
}

/* to[i] += from[i] */
INLINE void add_reals(real *to, const real *from, size_t count) {
  for (size_t at = 0; at < count; at += REG_LANES) {
    const size_t lanes = smaller(count - at, REG_LANES);
    reg_store(to + at, NORMOPS_REAL,
              reg_load(to + at, NORMOPS_REAL, lanes) + reg_load(from + at, NORMOPS_REAL, lanes),
              lanes);
  }
}

INLINE void add_to_doubles(double *totals, const real *values, size_t count) {
  enum { WIDTH = (FLOAT_LANES + 1) / 2 };
  size_t at = 0;
  for (; at + WIDTH <= count; at += WIDTH) {
    doubles total;
    memcpy(&total, totals + at, sizeof total);
#if IN_DOUBLE
    total += load_reals(values + at);
#else
    total += doubles_of(floats_load(values + at, NORMOPS_F32, WIDTH));
#endif
    memcpy(totals + at, &total, sizeof total);
  }
  for (; at < count; at++)
    totals[at] += values[at];
}

void OWN(accumulate)(const Accumulation *all) {
  ASSERT(all->totals && all->values);
  real *values = (real *)(void *)all->values;
  size_t terms = all->terms;
  if (all->step == 1 && all->term_step == all->count &&
      all->count > 1) { /* whole lines: add them by halves */
    for (; terms > 1; terms -= terms / 2)
      add_reals(values, values + (terms - terms / 2) * all->count, terms / 2 * all->count);
  }
  if (terms == 1 && all->step == 1 && all->stride == 1 && !all->lost) {
    add_to_doubles(all->totals, values, all->count);
    return;
  }
  const bool compensates = IN_DOUBLE && all->lost;
  for (ptrdiff_t i = 0; i < (ptrdiff_t)all->count; i++, values += all->step) {
    double total = all->totals[i * all->stride],
           lost = compensates ? all->lost[i * all->stride] : 0;
    for (size_t term = 0; term < terms; term++) {
      const double value = values[term * all->term_step], next = total + value;
      if (compensates)
        lost += (total - (next - (next - total))) + (value - (next - total));
      total = next;
    }
    all->totals[i * all->stride] = total;
    if (compensates)
      all->lost[i * all->stride] = lost;
  }
}

#endif
