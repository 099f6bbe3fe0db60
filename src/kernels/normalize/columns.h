/* Writes y or dx for rows that lie across, so that each element of a line belongs to another row.
 * It takes four lines at once, to share the loads of the rows' scales and parameters. */
#ifndef NORMOPS_NORMALIZE_COLUMNS_H
#define NORMOPS_NORMALIZE_COLUMNS_H

#include "gradient.h"

enum { COLUMN_REGS = 2 };

/* Whether all lines have the same parameters and, in backward, add to the same dweight and dbias.
 */
INLINE bool share_parameters(const Tile *tile, const Recipe *recipe) {
  return recipe->uniform ||
         !((has(recipe, OP_WEIGHT) && tile->stride[OP_WEIGHT]) ||
           (has(recipe, OP_BIAS) && tile->stride[OP_BIAS]) ||
           (has(recipe, OP_DY) && (tile->stride[OP_DWEIGHT] || tile->stride[OP_DBIAS])));
}

INLINE void start_column(Source *source, const Tile *tile, const Recipe *recipe,
                         Position position) {
  const char *scales = tile->scales + position.at * sizeof(real);
  source->row = row_scale(scales, recipe, true, position.count);
  load_centre(&source->row, scales, may_be_recentred(recipe) && tile->recentred, true,
              position.count);
  if (!recipe->uniform && has(recipe, OP_WEIGHT))
    source->weight = load(&source->line, recipe, OP_WEIGHT, position);
  if (!recipe->uniform && has(recipe, OP_BIAS))
    source->bias = load(&source->line, recipe, OP_BIAS, position);
}

/* Consecutive lines that are written together. `top` is at the first of them. */
typedef struct {
  Source top;
  size_t first, lines;
} LineGroup;

/* Computes register number `part` of each line of the group. */
INLINE void compute_column(reg (*step)[COLUMN_REGS], size_t part, const Tile *tile,
                           const LineGroup *all, const Recipe *recipe, Position position) {
  Source source = all->top;
  start_column(&source, tile, recipe, position);
  ParameterSums sums;
  if (has(recipe, OP_DY))
    sums = load_parameter_sums(sums_of_line(tile, all->first), position.at, position.count);
  UNROLLED
  for (size_t line = 0; line < all->lines; line++) {
    load_uniforms(&source, recipe);
    step[line][part] = has(recipe, OP_DY)
                           ? slope_at(&source, recipe, &sums, position, true)
                           : y_at(&source, recipe, position.at, position.count, true);
    advance(&source.line, recipe, recipe->uniform ? ~0U : ~(unsigned)PARAMETERS, tile, 1);
  }
  if (!has(recipe, OP_DY))
    return;
  store_parameter_sums(sums_of_line(tile, all->first), position.at, sums, position.count);
  const bool adds = tile->data[OP_DRESIDUAL];
  UNROLLED
  for (size_t line = 0; line < all->lines; line++)
    step[line][part] = dx_of(step[line][part], &source.row, recipe,
                             adds ? dresidual_of_line(tile, all->first + line) : NULL, position);
}

/* All loads come before the stores, as a store delays later loads at the same offset in a page. */
INLINE void write_column(const Tile *tile, const LineGroup *all, const Recipe *recipe, size_t at,
                         size_t regs, size_t count) {
  reg step[FOUR_ROWS][COLUMN_REGS];
  EACH_PART (regs)
    compute_column(step, part, tile, all, recipe, position_at(at + part * REG_LANES, count));
  Line line = all->top.line;
  EACH_PART (all->lines) {
    if (regs == 1)
      store_one(&line, recipe, at, step[part][0], count);
    else
      store_step(&line, recipe, at, step[part], regs, false);
    next_line(&line, recipe, tile);
  }
  if (regs == 1 || !RARELY(tile->ahead))
    return;
  line = all->top.line;
  at = opaque(at);
  ROLLED
  for (size_t left = all->lines; left > 0; left--, next_line(&line, recipe, tile)) {
    prefetch(&line, recipe, OP_S, at, regs * REG_LANES, tile->ahead);
    prefetch(&line, recipe, OP_Y, at, regs * REG_LANES, tile->y_ahead);
    if (has(recipe, OP_DY))
      prefetch(&line, recipe, OP_DY, at, regs * REG_LANES, tile->ahead);
  }
}

INLINE void write_columns(const Tile *tile, const Recipe *recipe) {
  enum { WIDTH = COLUMN_REGS * REG_LANES };
  const size_t length = tile->length, whole = round_down(length, WIDTH);
  const size_t shared = REG_LANES > 1 && HAS_F16 && share_parameters(tile, recipe)
                            ? round_down(tile->lines, FOUR_ROWS)
                            : 0;
  for (size_t first = 0; first < tile->lines; first++) {
    const LineGroup alone = {source_at(tile, recipe, first), first, 1},
                    four_rows = {alone.top, first, FOUR_ROWS};
    for (size_t at = 0; first < shared && first % FOUR_ROWS == 0 && at != whole; at += WIDTH)
      write_column(tile, &four_rows, recipe, at, COLUMN_REGS, REG_LANES);
    for (size_t at = 0; first >= shared && at != whole; at += WIDTH)
      write_column(tile, &alone, recipe, at, COLUMN_REGS, REG_LANES);
    for (size_t at = whole; at < length; at += REG_LANES)
      write_column(tile, &alone, recipe, at, 1, smaller(length - at, REG_LANES));
  }
}

#endif
