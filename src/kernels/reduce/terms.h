/* What the sum kernels add up: d d and d, and in backward also g d and g. */
#ifndef NORMOPS_REDUCE_TERMS_H
#define NORMOPS_REDUCE_TERMS_H

#include "kernels/line.h"

/* The sums of g carry this factor, so that they overflow before any later pass could, and so
 * that what g d loses to underflow stays negligible though rstd multiplies it twice. */
#define GRADIENT_GUARD ((real)(IN_DOUBLE ? 0x1p56 : 0x1p24))

typedef struct {
  reg squares, sum, g_products, g_sum; /* in the order of the planes */
} Sums;

INLINE Sums no_sums(void) { return (Sums){reg_splat(0), reg_splat(0), reg_splat(0), reg_splat(0)}; }

INLINE Sums plus(Sums a, Sums b) {
  return (Sums){a.squares + b.squares, a.sum + b.sum, a.g_products + b.g_products,
                a.g_sum + b.g_sum};
}

/* Loads the sums that the recipe has, which lie `distance` bytes apart. */
INLINE Sums load_sums(const char *from, size_t distance, const Recipe *recipe) {
  Sums sums = no_sums();
  sums.squares = load_reals(from);
  if (recipe->mean)
    sums.sum = load_reals(from + distance);
  if (has(recipe, OP_DY)) {
    sums.g_products = load_reals(from + 2 * distance);
    sums.g_sum = load_reals(from + 3 * distance);
  }
  return sums;
}

INLINE void store_sums(char *to, size_t distance, const Recipe *recipe, Sums sums) {
  store_reals(to, sums.squares);
  if (recipe->mean)
    store_reals(to + distance, sums.sum);
  if (has(recipe, OP_DY)) {
    store_reals(to + 2 * distance, sums.g_products);
    store_reals(to + 3 * distance, sums.g_sum);
  }
}

/* Whether a fused add leaves s unrounded, and for the last pass to store. */
INLINE bool leaves_s_unrounded(const Recipe *recipe) { return recipe->operation == ADD; }

INLINE reg x_plus_residual(const Line *line, const Recipe *recipe, Position position) {
  reg x = load(line, recipe, OP_X, position);
  if (has(recipe, TILE_INPUT_BIAS))
    x += load(line, recipe, TILE_INPUT_BIAS, position);
  const reg s = x + load(line, recipe, OP_RESIDUAL, position);
  return leaves_s_unrounded(recipe) ? s : ready_for(recipe, OP_S, s);
}

/* A fused add stores s on the way, and goes on with it as it was stored. */
INLINE reg read_s(const Line *line, const Recipe *recipe, size_t at, size_t count) {
  if (!has(recipe, OP_X))
    return load(line, recipe, OP_S, position_at(at, count));
  const normops_dtype dtype = recipe->type[OP_S];
  const reg s = x_plus_residual(line, recipe, position_at(at, count));
  if (leaves_s_unrounded(recipe))
    return s;
  reg_store_last(address(line, recipe, OP_S, at), dtype, s, count);
  return dtype == NORMOPS_REAL ? s : reg_round(s, dtype);
}

INLINE void add_moments(Sums *into, const Recipe *recipe, reg d) {
  if (recipe->mean)
    into->sum += d;
  into->squares = reg_fma(d, d, into->squares);
}

/* Adds one register of elements to the sums. Only a recentred recipe reads `row`, and NULL then
 * stands for a centre of 0 and a scale of 1. */
INLINE void take(Sums *into, const Line *line, const Recipe *recipe, const RowScale *row, size_t at,
                 size_t count) {
  reg d = read_s(line, recipe, at, count);
  if (recipe->recentred && row)
    d = reg_fma(d, row->scale, -row->centre);
  else if (recipe->mean)
    d = reg_held(d);
  if (recipe->recentred && row && !(__builtin_constant_p(count) && count == REG_LANES))
    d = reg_keep(d, count);
  add_moments(into, recipe, d);
  if (has(recipe, OP_DY)) {
    const Position position = position_at(at, count);
    const reg w =
        recipe->uniform ? load_uniform(line, OP_WEIGHT) : load(line, recipe, OP_WEIGHT, position);
    const reg g = (reg)(load(line, recipe, OP_DY, position) * GRADIENT_GUARD) * w;
    into->g_sum += g;
    into->g_products = reg_fma(g, d, into->g_products);
  }
}

#endif
