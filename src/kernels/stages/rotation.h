/* Rotary embedding. Each of a line's first pairs (a, b) becomes (a cos - b sin, b cos + a sin), and
 * the rest of the line is only converted. y may start where s does.
 *
 * A stage's kernel takes v as its s. One with a weight is an output kernel, and makes v itself. */
#ifndef NORMOPS_STAGES_ROTATION_H
#define NORMOPS_STAGES_ROTATION_H

#include "kernels/normalize/output.h"

INLINE reg v_at(const Source *source, const Recipe *recipe, Position position) {
  const reg s = load(&source->line, recipe, OP_S, position);
  return has(recipe, OP_WEIGHT) ? v_of(source, recipe, s, position) : s;
}

/* One element of a pair, where `sin` is negated for the first. Every loop here has these bits. */
INLINE reg turned(reg own, reg partner, reg cos, reg sin) {
  return reg_fma(own, cos, partner * sin);
}

/* One register of pairs, whose entries in the tables are at `position`. */
INLINE void turn(reg *a, reg *b, const Line *line, const Recipe *recipe, Position position) {
  const reg cos = load(line, recipe, TILE_COS, position),
            sin = load(line, recipe, TILE_SIN, position);
  const reg first = turned(*a, *b, cos, -sin);
  *b = turned(*b, *a, cos, sin);
  *a = first;
}

INLINE void turn_halves(reg *a, reg *b, const Source *source, const Recipe *recipe,
                        Position position, size_t pairs) {
  *a = v_at(source, recipe, position);
  *b = v_at(source, recipe, (Position){position.at + pairs, position.count, position.pairing});
  turn(a, b, &source->line, recipe, position);
}

INLINE void rotate_halves(const Source *source, const Recipe *recipe, size_t pairs) {
  const Line *line = &source->line;
  size_t at = 0;
  reg a[2], b[2];
  for (; at + 2 * (size_t)REG_LANES <= pairs; at += 2 * (size_t)REG_LANES) {
    EACH_PART (2)
      turn_halves(&a[part], &b[part], source, recipe,
                  position_of_part(at, part, goes_in_pairs(recipe)), pairs);
    store_step(line, recipe, at, a, 2, false);
    store_step(line, recipe, pairs + at, b, 2, false);
  }
  ROLLED
  for (; at < pairs; at += REG_LANES) {
    const size_t count = smaller(pairs - at, REG_LANES);
    turn_halves(a, b, source, recipe, position_at(at, count), pairs);
    store_one(line, recipe, at, a[0], count);
    store_one(line, recipe, pairs + at, b[0], count);
  }
}

/* Two registers of consecutive elements, by one register of each table. */
INLINE void turn_neighbours(reg *v, const Line *line, const Recipe *recipe, Position position) {
  const reg cos = load(line, recipe, TILE_COS, position),
            sin = load(line, recipe, TILE_SIN, position);
  EACH_PART (2)
    v[part] =
        turned(v[part], reg_swap(v[part], 1), reg_zip(cos, cos, part), reg_zip(-sin, sin, part));
}

INLINE void rotate_adjacent(const Source *source, const Recipe *recipe, size_t pairs) {
  const Line *line = &source->line;
  size_t pair = 0;
  reg v[2];
  for (; pair + REG_LANES <= pairs; pair += REG_LANES) {
    EACH_PART (2)
      v[part] = v_at(source, recipe, position_of_part(2 * pair, part, goes_in_pairs(recipe)));
    if (goes_in_pairs(recipe) || REG_LANES == 1) /* then one register has the even elements */
      turn(&v[0], &v[1], line, recipe, position_at(pair, REG_LANES));
    else
      turn_neighbours(v, line, recipe, position_at(pair, REG_LANES));
    store_step(line, recipe, 2 * pair, v, 2, false);
  }
  ROLLED
  for (size_t count; REG_LANES > 1 && pair < pairs; pair += count) { /* one register at a time */
    count = smaller(pairs - pair, REG_LANES / 2);
    v[0] = v[1] = v_at(source, recipe, position_at(2 * pair, 2 * count));
    turn_neighbours(v, line, recipe, position_at(pair, count));
    store_one(line, recipe, 2 * pair, v[0], 2 * count);
  }
}

INLINE void rotate_lines(const Tile *tile, const Recipe *recipe) {
  ASSERT(2 * tile->pairs <= tile->length);
  ASSERT(!has(recipe, OP_WEIGHT) || !may_be_recentred(recipe));
  Source source = has(recipe, OP_WEIGHT) ? source_at(tile, recipe, 0)
                                         : (Source){.line = line_of(tile, recipe, 0)};
  for (size_t lines = tile->lines; lines > 0; lines--) {
    if (has(recipe, OP_WEIGHT))
      start_line(&source, recipe);
    if (recipe->operation == ROTATE_HALVES)
      rotate_halves(&source, recipe, tile->pairs);
    else
      rotate_adjacent(&source, recipe, tile->pairs);
    ROLLED
    for (size_t at = 2 * tile->pairs; at < tile->length; at += REG_LANES) {
      const size_t count = smaller(tile->length - at, REG_LANES);
      store_one(&source.line, recipe, at, v_at(&source, recipe, position_at(at, count)), count);
    }
    if (has(recipe, OP_WEIGHT))
      end_line(&source, recipe, tile);
    else
      next_line(&source.line, recipe, tile);
  }
}

#endif
