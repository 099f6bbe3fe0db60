/* The sums down the lines of a tile, for rows that lie side by side: each element of a line has
 * sums of its own. */
#ifndef NORMOPS_REDUCE_ACROSS_H
#define NORMOPS_REDUCE_ACROSS_H

#include "terms.h"

INLINE void take_run(const Tile *tile, Line line, const Recipe *recipe, size_t lines, bool resume,
                     size_t at, size_t regs, size_t count) {
  RowScale rows[STEP_REGS];
  Sums run[STEP_REGS];
  EACH_PART (regs) {
    run[part] = no_sums();
    load_centre(&rows[part], tile->scales + (at + part * REG_LANES) * sizeof(real),
                recipe->recentred && tile->recentred, true, count);
  }
  ROLLED
  do {
    EACH_PART (regs)
      take(&run[part], &line, recipe, &rows[part], at + part * REG_LANES, count);
    prefetch(&line, recipe, OP_S, at, regs * REG_LANES, tile->ahead);
    if (has(recipe, OP_DY))
      prefetch(&line, recipe, OP_DY, at, regs * REG_LANES, tile->ahead);
    next_line(&line, recipe, tile);
  } while (--lines);
  EACH_PART (regs) {
    char *sums = tile->sums + (at + part * REG_LANES) * sizeof(real);
    store_sums(sums, PLANE_BYTES, recipe,
               resume ? plus(load_sums(sums, PLANE_BYTES, recipe), run[part]) : run[part]);
  }
}

/* A run of lines is added up in a register, and the runs in turn, so no path from a term to a
 * chunk's sum has more than 31 roundings. */
INLINE void sum_across(const Tile *tile, const Recipe *recipe) {
  const size_t regs = recipe->recentred && REGISTERS < 32 ? STEP_REGS / 2 : STEP_REGS;
  const size_t length = tile->length, steps = round_down(length, regs * REG_LANES);
  for (size_t first = 0; first < tile->lines; first += LINES_PER_RUN) {
    const size_t lines = smaller(LINES_PER_RUN, tile->lines - first);
    const Line line = line_of(tile, recipe, first);
    const bool resume = first || tile->resume;
    size_t at = 0;
    for (; at != steps; at += regs * REG_LANES)
      take_run(tile, line, recipe, lines, resume, at, regs, REG_LANES);
    for (; at < length; at += REG_LANES)
      take_run(tile, line, recipe, lines, resume, at, 1, smaller(length - at, REG_LANES));
  }
}

/* Adds lines `index` and index + LANES / 2, as far as the tile has them. */
INLINE Sums opposite_lanes(const Tile *tile, const Recipe *recipe, const RowScale *row,
                           size_t index, size_t at, size_t count) {
  Sums terms[2] = {no_sums(), no_sums()};
  EACH_PART (2) {
    if (index + part * LANES / 2 < tile->lines) {
      const Line line = line_of(tile, recipe, index + part * LANES / 2);
      take(&terms[part], &line, recipe, row, at, count);
    }
  }
  return index + LANES / 2 < tile->lines ? plus(terms[0], terms[1]) : terms[0];
}

INLINE void sum_narrow_rows(const Tile *tile, const Recipe *recipe, size_t at, size_t count) {
  RowScale row;
  load_centre(&row, tile->scales + at * sizeof(real), recipe->recentred && tile->recentred, true,
              count);
  Sums halves[2];
  EACH_PART (2) {
    halves[part] = opposite_lanes(tile, recipe, &row, part, at, count);
    if (LANES == 16 && part + 4 < tile->lines)
      halves[part] = plus(halves[part], opposite_lanes(tile, recipe, &row, part + 4, at, count));
    if (part + 2 >= tile->lines)
      continue;
    Sums other = opposite_lanes(tile, recipe, &row, part + 2, at, count);
    if (LANES == 16 && part + 6 < tile->lines)
      other = plus(other, opposite_lanes(tile, recipe, &row, part + 6, at, count));
    halves[part] = plus(halves[part], other);
  }
  store_sums(tile->sums + at * sizeof(real), PLANE_BYTES, recipe, plus(halves[0], halves[1]));
}

/* Transposed rows of at most LANES elements. A line is one lane of each, so adding the lines as the
 * fold adds lanes gives the bits that the rows get along. */
INLINE void sum_narrow(const Tile *tile, const Recipe *recipe) {
  for (size_t at = 0; at < tile->length; at += REG_LANES)
    sum_narrow_rows(tile, recipe, at, smaller(tile->length - at, REG_LANES));
}

#endif
