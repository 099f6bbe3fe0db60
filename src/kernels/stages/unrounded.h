/* The output kernel of NORMOPS_UNROUNDED_SUM. It adds x and the residual again, stores that sum
 * rounded as s, and makes y from the unrounded one. Each output may replace either addend. */
#ifndef NORMOPS_STAGES_UNROUNDED_H
#define NORMOPS_STAGES_UNROUNDED_H

#include "kernels/normalize/output.h"

typedef struct {
  reg s, y;
} SumAndNorm;

INLINE SumAndNorm add_and_normalize(const Source *source, const Recipe *recipe, Position position) {
  const reg s = load(&source->line, recipe, OP_X, position) +
                load(&source->line, recipe, OP_RESIDUAL, position);
  return (SumAndNorm){s, v_of(source, recipe, s, position)};
}

INLINE void write_unrounded_line(const Source *source, const Tile *tile, const Recipe *recipe) {
  enum { WIDTH = 2 * REG_LANES };
  const Line s_as_y = {.data[OP_Y] = source->line.data[OP_S]};
  size_t at = 0;
  for (; at + WIDTH <= tile->length; at += WIDTH) {
    SumAndNorm both[2];
    EACH_PART (2)
      both[part] =
          add_and_normalize(source, recipe, position_of_part(at, part, goes_in_pairs(recipe)));
    store_step(&s_as_y, recipe, at, (reg[]){both[0].s, both[1].s}, 2, false);
    store_step(&source->line, recipe, at, (reg[]){both[0].y, both[1].y}, 2, false);
    if (RARELY(tile->ahead)) {
      prefetch(&source->line, recipe, OP_X, at, WIDTH, tile->ahead);
      prefetch(&source->line, recipe, OP_RESIDUAL, at, WIDTH, tile->ahead);
    }
  }
  ROLLED
  for (; at < tile->length; at += REG_LANES) {
    const size_t count = smaller(tile->length - at, REG_LANES);
    const SumAndNorm both = add_and_normalize(source, recipe, position_at(at, count));
    store_one(&s_as_y, recipe, at, both.s, count);
    store_one(&source->line, recipe, at, both.y, count);
  }
}

INLINE void write_unrounded(const Tile *tile, const Recipe *recipe) {
  ASSERT(recipe->type[OP_S] == recipe->type[OP_Y] && !may_be_recentred(recipe));
  Source source = source_at(tile, recipe, 0);
  for (size_t lines = tile->lines; lines > 0; lines--, end_line(&source, recipe, tile)) {
    start_line(&source, recipe);
    write_unrounded_line(&source, tile, recipe);
  }
}

#endif
