/* Writes rows of only a register or two. It goes down the rows once for each register of a row, so
 * that the parameters stay in registers and a row costs no loop of its own. */
#ifndef NORMOPS_NORMALIZE_NARROW_H
#define NORMOPS_NORMALIZE_NARROW_H

#include "output.h"

enum { HAS_NARROW_LOOP = !IN_DOUBLE && LINE_REGS <= 2, HALF_REG = (REG_LANES + 1) / 2 };

/* Without masks, only a whole register or half of one is cheap to load and store. */
INLINE bool is_narrow(const Tile *tile, const Recipe *recipe) {
  const normops_dtype dtype = recipe->type[OP_S], weight = recipe->type[OP_WEIGHT];
  if (dtype != recipe->type[OP_Y] || (weight && weight != dtype) || !HAS_NARROW_LOOP ||
      recipe->uniform || recipe->rounding || recipe->offset || recipe->operation)
    return false;
  return tile->length < 3 * (size_t)LANES && tile->lines >= FOUR_ROWS && tile->scale_stride == 1 &&
         (LINE_REGS == 1 || tile->length % HALF_REG == 0) && !(weight && tile->stride[OP_WEIGHT]) &&
         !(has(recipe, OP_BIAS) && tile->stride[OP_BIAS]);
}

/* Writes `count` elements, from `at` on, of a multiple of four lines. */
INLINE void write_down(const Tile *tile, const Recipe *recipe, size_t lines, size_t at,
                       size_t count, bool recentred) {
  Source source = source_at(tile, recipe, 0);
  const Position position = position_at(at, count);
  if (has(recipe, OP_WEIGHT))
    source.weight = load(&source.line, recipe, OP_WEIGHT, position);
  if (has(recipe, OP_BIAS))
    source.bias = load(&source.line, recipe, OP_BIAS, position);
  const char *s = address(&source.line, recipe, OP_S, at);
  char *y = address(&source.line, recipe, OP_Y, at);
  for (const char *end = source.scales + lines * sizeof(real); source.scales != end;) {
    reg values[FOUR_ROWS];
    EACH_PART (FOUR_ROWS) {
      source.row = row_scale(source.scales + part * sizeof(real), recipe, false, 1);
      const reg loaded =
          reg_load(s + (ptrdiff_t)part * tile->stride[OP_S], recipe->type[OP_S], count);
      const reg z = z_of(recentred ? centred(loaded, &source.row) : loaded, recipe, &source.row);
      values[part] = has(recipe, OP_BIAS)     ? affine(z, source.weight, source.bias)
                     : has(recipe, OP_WEIGHT) ? z * source.weight
                                              : z;
    }
    EACH_PART (FOUR_ROWS)
      reg_store(y + (ptrdiff_t)part * tile->stride[OP_Y], recipe->type[OP_Y],
                ready_for(recipe, OP_Y, values[part]), count);
    s += FOUR_ROWS * tile->stride[OP_S];
    y += FOUR_ROWS * tile->stride[OP_Y];
    source.scales += FOUR_ROWS * sizeof(real);
  }
}

INLINE void write_each_register(const Tile *tile, const Recipe *recipe, size_t lines,
                                bool recentred) {
  size_t at = 0;
  ROLLED
  for (; at != round_down(tile->length, REG_LANES); at += REG_LANES)
    write_down(tile, recipe, lines, at, REG_LANES, recentred);
  if (at != tile->length)
    write_down(tile, recipe, lines, at, LINE_REGS == 1 ? tile->length - at : HALF_REG, recentred);
}

/* Returns how many of the tile's lines it wrote. */
INLINE size_t write_narrow_lines(const Tile *tile, const Recipe *recipe) {
  const size_t lines = round_down(tile->lines, FOUR_ROWS);
  if (recipe->mean && tile->recentred)
    write_each_register(tile, recipe, lines, true);
  else
    write_each_register(tile, recipe, lines, false);
  return lines;
}

#endif
