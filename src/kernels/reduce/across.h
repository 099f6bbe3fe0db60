/* The sums down the lines of a tile, for rows that lie side by side: each element of a line has
 * sums of its own. */
#ifndef NORMOPS_REDUCE_ACROSS_H
#define NORMOPS_REDUCE_ACROSS_H

#include "scales.h"

INLINE void take_run(const Tile *tile, Line line, const Recipe *recipe, size_t lines, bool resume,
                     size_t at, size_t regs, size_t count, bool centres) {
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
      take(&run[part], &line, recipe, centres ? &rows[part] : NULL, at + part * REG_LANES, count);
    if (regs > 1 && tile->ahead) {
      prefetch(&line, recipe, OP_S, at, regs * REG_LANES, tile->ahead);
      if (has(recipe, OP_DY))
        prefetch(&line, recipe, OP_DY, at, regs * REG_LANES, tile->ahead);
    }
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
  ASSERT(tile->length <= PLANE_ROWS && tile->lines <= LINES_PER_CHUNK);
  const size_t regs = recipe->recentred && REGISTERS < 32 ? STEP_REGS / 2 : STEP_REGS;
  const size_t length = tile->length, steps = round_down(length, regs * REG_LANES);
  for (size_t first = 0; first < tile->lines; first += LINES_PER_RUN) {
    const size_t lines = smaller(LINES_PER_RUN, tile->lines - first);
    const Line line = line_of(tile, recipe, first);
    const bool resume = first || tile->resume;
    size_t at = 0;
    for (; has(recipe, OP_DY) && !tile->recentred && at != steps; at += regs * REG_LANES)
      take_run(tile, line, recipe, lines, resume, at, regs, REG_LANES, false);
    for (; at != steps; at += regs * REG_LANES)
      take_run(tile, line, recipe, lines, resume, at, regs, REG_LANES, true);
    for (; at < length; at += REG_LANES)
      take_run(tile, line, recipe, lines, resume, at, 1, smaller(length - at, REG_LANES), true);
  }
}

/* The terms of line `index`, plus those of the line LANES / 2 later if the tile has it. */
INLINE Sums opposite_lanes(const Tile *tile, Line line, const Recipe *recipe, const RowScale *row,
                           size_t index, size_t at) {
  Sums terms = no_sums(), opposite = no_sums();
  take(&terms, &line, recipe, row, at, REG_LANES);
  if (index + LANES / 2 >= tile->lines)
    return terms;
  advance(&line, recipe, ~0U, tile, LANES / 2);
  take(&opposite, &line, recipe, row, at, REG_LANES);
  return plus(terms, opposite);
}

/* Line i holds element i of each row, which would be lane i if the row were summed along. So adding
 * the lines in the order of the fold gives a row the same bits either way. */
INLINE Sums sum_narrow_rows(const Tile *tile, const Recipe *recipe, const RowScale *row,
                            size_t at) {
  Sums halves[2] = {no_sums(), no_sums()};
  EACH_PART (2) {
    ROLLED
    for (size_t index = part; index < smaller(tile->lines, 4); index += 2) {
      Sums quarter = opposite_lanes(tile, line_of(tile, recipe, index), recipe, row, index, at);
      if (LANES == 16 && index + 4 < tile->lines)
        quarter = plus(quarter, opposite_lanes(tile, line_of(tile, recipe, index + 4), recipe, row,
                                               index + 4, at));
      halves[part] = plus(halves[part], quarter);
    }
  }
  return plus(halves[0], halves[1]);
}

/* The mean of so few elements often leaves their row in doubt. This moves such a row's centre to
 * its mean while the rows are still transposed, which saves a second pass. Returns whether any may
 * have moved. */
INLINE bool move_first_centres(RowScale *row, Sums sums, const Tile *tile, size_t at) {
  const Scales scales = scales_of(sums, true, factors_of(tile->constants));
  unsigned moves = ~scales.trusted & (BIT(REG_LANES) - 1);
#if IN_DOUBLE /* rows outside this range are rescaled first */
  moves &= reg_at_most(reg_splat(MIN_SQUARES), sums.squares) &
           reg_at_most(sums.squares, reg_splat(MAX_SQUARES));
#endif
  row->centre = moved_centre(row->centre, scales.drift, moves);
  store_reals(reals(tile->scales, CENTRE) + at, row->centre);
  store_reals(reals(tile->scales, SCALE) + at, row->scale);
  return moves != 0;
}

/* Sums transposed rows of at most LANES elements. The tile has whole registers of rows. */
INLINE void sum_narrow(const Tile *tile, const Recipe *recipe) {
  ASSERT(tile->sums && tile->lines <= LANES);
  ASSERT(tile->length <= PLANE_ROWS && tile->length % REG_LANES == 0);
  for (size_t at = 0; at < tile->length; at += REG_LANES) {
    RowScale row;
    load_centre(&row, tile->scales + at * sizeof(real), recipe->recentred && tile->recentred, true,
                REG_LANES);
    Sums sums;
    size_t tries = recipe->recentred && tile->constants ? 2 : 1;
    ROLLED
    do
      sums = sum_narrow_rows(tile, recipe, &row, at);
    while (--tries && move_first_centres(&row, sums, tile, at));
    store_sums(tile->sums + at * sizeof(real), PLANE_BYTES, recipe, sums);
  }
}

#endif
