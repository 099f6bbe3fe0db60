/* Rotary embedding. Each of a line's first pairs (a, b) becomes (a cos - b sin, b cos + a sin), and
 * the rest of the line is only converted. y may start where s does. */
#ifndef NORMOPS_STAGES_ROTATION_H
#define NORMOPS_STAGES_ROTATION_H

#include "kernels/line.h"

/* A line of each table, which are both of the recipe's type for TILE_COS. */
typedef struct {
  const char *cos, *sin;
} Tables;

INLINE reg table_at(const char *table, const Recipe *recipe, size_t pair, size_t count) {
  const normops_dtype dtype = recipe->type[TILE_COS];
  return reg_load(table + pair * dtype_size(dtype), dtype, count);
}

INLINE reg v_at(const Line *line, const Recipe *recipe, size_t at, size_t count) {
  return load(line, recipe, OP_S, position_at(at, count));
}

/* One element of a pair, where `sin` is negated for the first. Both pairings have these bits. */
INLINE reg turned(reg own, reg partner, reg cos, reg sin) {
  return reg_fma(own, cos, partner * sin);
}

/* One register of pairs, from number `first` on, whose elements lie `distance` apart. */
INLINE void turn_halves(reg *a, reg *b, const Line *line, Tables tables, const Recipe *recipe,
                        size_t first, size_t distance, size_t count) {
  const reg cos = table_at(tables.cos, recipe, first, count);
  const reg sin = table_at(tables.sin, recipe, first, count);
  const reg low = v_at(line, recipe, first, count),
            high = v_at(line, recipe, distance + first, count);
  *a = turned(low, high, cos, -sin);
  *b = turned(high, low, cos, sin);
}

INLINE void rotate_halves(const Line *line, Tables tables, const Recipe *recipe, size_t pairs) {
  size_t at = 0;
  reg a[2], b[2];
  for (; at + 2 * (size_t)REG_LANES <= pairs; at += 2 * (size_t)REG_LANES) {
    EACH_PART (2)
      turn_halves(&a[part], &b[part], line, tables, recipe, at + part * REG_LANES, pairs,
                  REG_LANES);
    store_step(line, recipe, at, a, 2, false);
    store_step(line, recipe, pairs + at, b, 2, false);
  }
  ROLLED
  for (; at < pairs; at += REG_LANES) {
    const size_t count = smaller(pairs - at, REG_LANES);
    turn_halves(a, b, line, tables, recipe, at, pairs, count);
    store_one(line, recipe, at, a[0], count);
    store_one(line, recipe, pairs + at, b[0], count);
  }
}

/* Two registers of elements, in place, by one register of each table. */
INLINE void turn_adjacent(reg *v, Tables tables, const Recipe *recipe, size_t first, size_t count) {
  const reg cos = table_at(tables.cos, recipe, first, count);
  const reg sin = table_at(tables.sin, recipe, first, count);
  const reg partners[2] = {REG_LANES == 1 ? v[1] : reg_swap(v[0], 1),
                           REG_LANES == 1 ? v[0] : reg_swap(v[1], 1)};
  EACH_PART (2)
    v[part] = turned(v[part], partners[part], reg_zip(cos, cos, part), reg_zip(-sin, sin, part));
}

INLINE void rotate_adjacent(const Line *line, Tables tables, const Recipe *recipe, size_t pairs) {
  size_t pair = 0;
  reg v[2];
  for (; pair + REG_LANES <= pairs; pair += REG_LANES) {
    EACH_PART (2)
      v[part] = v_at(line, recipe, 2 * pair + part * REG_LANES, REG_LANES);
    turn_adjacent(v, tables, recipe, pair, REG_LANES);
    store_step(line, recipe, 2 * pair, v, 2, false);
  }
  if (REG_LANES == 1 || pair == pairs)
    return;
  const size_t at = 2 * pair, rest = 2 * pairs - at, first = smaller(rest, REG_LANES);
  v[0] = v_at(line, recipe, at, first);
  v[1] = rest > first ? v_at(line, recipe, at + first, rest - first) : reg_splat(0);
  turn_adjacent(v, tables, recipe, pair, pairs - pair);
  store_one(line, recipe, at, v[0], first);
  if (rest > first)
    store_one(line, recipe, at + first, v[1], rest - first);
}

INLINE void run_rotation(const Tile *tile, const Recipe *recipe) {
  ASSERT(2 * tile->pairs <= tile->length && tile->data[TILE_SIN]);
  Line line = line_of(tile, recipe, 0);
  for (ptrdiff_t index = 0; index < (ptrdiff_t)tile->lines; index++) {
    const Tables tables = {line.data[TILE_COS],
                           tile->data[TILE_SIN] + index * tile->stride[TILE_SIN]};
    if (recipe->operation == ROTATE_HALVES)
      rotate_halves(&line, tables, recipe, tile->pairs);
    else
      rotate_adjacent(&line, tables, recipe, tile->pairs);
    ROLLED
    for (size_t at = 2 * tile->pairs; at < tile->length; at += REG_LANES) {
      const size_t count = smaller(tile->length - at, REG_LANES);
      store_one(&line, recipe, at, v_at(&line, recipe, at, count), count);
    }
    next_line(&line, recipe, tile);
  }
}

#endif
