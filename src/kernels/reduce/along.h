/* The sums along each line of a tile.
 *
 * Same bits come from one order of additions. Element i belongs to lane i % LANES. Within a BLOCK a
 * lane deals its elements to independent accumulators, which are added pairwise and then to the
 * lane's total; elements left over, and all those of a short line, go to the total one by one.
 * Lanes never meet before the fold, so a register of any width can take any of them. No path from a
 * term to a chunk's sum has more than 31 roundings. */
#ifndef NORMOPS_REDUCE_ALONG_H
#define NORMOPS_REDUCE_ALONG_H

#include "terms.h"

enum {
  ROUND = ACCUMULATORS * LANES,
  BLOCK = TERMS_PER_BLOCK * LANES,
  MAX_SHORT = MIN_BLOCKED_TERMS * LANES - 1,
};

/* Whether bf16 is summed as even and odd elements, which needs a register to hold all the lanes. */
INLINE bool rounds_go_in_pairs(const Recipe *recipe) {
  return LINE_REGS == 1 && goes_in_pairs(recipe) && !recipe->recentred;
}

/* Whether neighbouring registers of lanes take their 16-bit elements from one load. That pays where
 * the tier computes on them as they lie, or else rounds eight bf16 sums at once. */
INLINE bool sides_go_in_pairs(const Recipe *recipe) {
  if (LINE_REGS == 1 || REGISTERS < 32 || recipe->recentred)
    return false;
  if (!HAS_HALF_ARITHMETIC)
    return goes_in_pairs(recipe);
  const bool adds_f16 = recipe->type[OP_X] == NORMOPS_F16 &&
                        recipe->type[OP_RESIDUAL] == NORMOPS_F16 && !has(recipe, TILE_INPUT_BIAS) &&
                        !leaves_s_unrounded(recipe);
  return recipe->type[OP_S] == NORMOPS_F16 ? adds_f16 || !has(recipe, OP_X) : is_all_bf16(recipe);
}

#if !IN_DOUBLE
/* Two registers' worth of s, still in 16 bits. A fused add stores them on the way. */
INLINE words read_packed_s(const Line *line, const Recipe *recipe, size_t at) {
  if (!has(recipe, OP_X))
    return load_words(address(line, recipe, OP_S, at));
  words s;
#if HAS_HALF_ARITHMETIC
  if (!has(recipe, TILE_INPUT_BIAS))
    s = halves_add(load_words(address(line, recipe, OP_X, at)),
                   load_words(address(line, recipe, OP_RESIDUAL, at)), recipe->type[OP_S]);
  else
#endif
    s = floats_pack_bf16(x_plus_residual(line, recipe, position_of_part(at, 0, true)),
                         x_plus_residual(line, recipe, position_of_part(at, 1, true)));
  words_store(address(line, recipe, OP_S, at), s, false);
  return s;
}

INLINE void take_pair(Sums *first, Sums *second, const Line *line, const Recipe *recipe,
                      size_t at) {
  Sums *const into[] = {first, second};
  if (leaves_s_unrounded(recipe)) {
    EACH_PART (2)
      add_moments(into[part], recipe,
                  x_plus_residual(line, recipe, position_of_part(at, part, true)));
    return;
  }
  const words s = read_packed_s(line, recipe, at);
#if HAS_HALF_ARITHMETIC
  const normops_dtype dtype = recipe->type[OP_S];
  EACH_PART (2) {
    if (recipe->mean)
      into[part]->sum = halves_fma(s, halves_of_one(dtype), into[part]->sum, dtype, part);
    into[part]->squares = halves_fma(s, s, into[part]->squares, dtype, part);
  }
#else
  add_moments(first, recipe, even_bf16(s));
  add_moments(second, recipe, odd_bf16(s));
#endif
}
#endif

/* A round gives one element to each accumulator. This takes one register's share of a round. */
INLINE void take_round(Sums *partial, const Line *line, const Recipe *recipe, const RowScale *row,
                       size_t at) {
#if !IN_DOUBLE
  if (rounds_go_in_pairs(recipe)) {
    take_pair(&partial[0], &partial[1], line, recipe, at);
    take_pair(&partial[2], &partial[3], line, recipe, at + 2 * (size_t)LANES);
    return;
  }
#endif
  EACH_PART (ACCUMULATORS)
    take(&partial[part], line, recipe, row, at + part * LANES, REG_LANES);
}

INLINE void start_block(Sums *partial) {
  EACH_PART (ACCUMULATORS)
    partial[part] = no_sums();
}

INLINE Sums block_total(const Sums *partial, const Recipe *recipe) {
  Sums even = plus(partial[0], partial[2]);
  const Sums odd = plus(partial[1], partial[3]);
  if (!rounds_go_in_pairs(recipe))
    return plus(even, odd);
  even.squares = reg_zip_add(even.squares, odd.squares);
  even.sum = reg_zip_add(even.sum, odd.sum);
  return even;
}

/* Takes the shares of a round that fall to `sides` neighbouring registers. */
INLINE void take_sides(Sums (*partial)[ACCUMULATORS], size_t sides, const Line *line,
                       const Recipe *recipe, const RowScale *row, size_t at) {
#if !IN_DOUBLE
  if (sides_go_in_pairs(recipe)) {
    UNROLLED
    for (size_t side = 0; side < sides; side += 2)
      EACH_PART (ACCUMULATORS)
        take_pair(&partial[side][part], &partial[side + 1][part], line, recipe,
                  at + side * REG_LANES + part * LANES);
    return;
  }
#endif
  EACH_PART (sides)
    take_round(partial[part], line, recipe, row, at + part * REG_LANES);
}

/* Pairs of bf16 leave the even lanes in one register and the odd ones in the next. */
INLINE void put_lanes_in_order(Sums *totals, size_t sides, const Recipe *recipe) {
  if (!sides_go_in_pairs(recipe) || recipe->type[OP_S] != NORMOPS_BF16)
    return;
  UNROLLED
  for (size_t side = 0; side < sides; side += 2) {
    const Sums even = totals[side], odd = totals[side + 1];
    EACH_PART (2) {
      totals[side + part].squares = reg_zip(even.squares, odd.squares, part);
      totals[side + part].sum = reg_zip(even.sum, odd.sum, part);
    }
  }
}

/* A block's total for one of those registers. */
INLINE Sums side_total(Sums (*partial)[ACCUMULATORS], size_t side, const Recipe *recipe) {
  if (!sides_go_in_pairs(recipe))
    return block_total(partial[side], recipe);
  Sums pair[2];
  EACH_PART (2)
    pair[part] = block_total(partial[round_down(side, 2) + part], recipe);
  put_lanes_in_order(pair, 2, recipe);
  return pair[side % 2];
}

INLINE void prefetch_round(const Line *line, const Recipe *recipe, size_t at, uintptr_t ahead) {
  if (recipe->recentred || !RARELY(ahead))
    return;
  at = opaque(at);
  prefetch(line, recipe, OP_S, at, ROUND, ahead);
  if (has(recipe, OP_X))
    prefetch(line, recipe, OP_X, at, ROUND, ahead);
}

INLINE size_t end_of_blocks(size_t length, bool resume) {
  return length <= MAX_SHORT && !resume ? 0 : round_down(length, ROUND);
}

/* Adds elements straight to the totals of `regs` registers, up to `end`. Returns where it stopped.
 */
INLINE size_t take_lanes(Sums *totals, size_t regs, const Line *line, const Recipe *recipe,
                         const RowScale *row, size_t at, size_t end) {
  ROLLED
  for (; at < end; at += LANES)
    EACH_PART (regs)
      take(&totals[part], line, recipe, row, at + part * REG_LANES, REG_LANES);
  return at;
}

/* Adds the last elements of a line, from `at` on, which are too few for all the lanes. */
INLINE void take_last(Sums *totals, size_t regs, const Line *line, const Recipe *recipe,
                      const RowScale *row, size_t at, size_t length) {
  EACH_PART (regs) {
    const size_t from = at + part * REG_LANES;
    if (part + 1 < regs && from + REG_LANES <= length)
      take(&totals[part], line, recipe, row, from, REG_LANES);
    else if (from < length)
      take(&totals[part], line, recipe, row, from, smaller(length - from, REG_LANES));
  }
}

/* How many registers of lanes are summed side by side: their accumulators may fill half of the
 * CPU's registers. */
INLINE size_t sides_for(const Recipe *recipe) {
  return REG_LANES == 1 ? 1 : smaller(LINE_REGS, REGISTERS / 2 / ACCUMULATORS / sum_count(recipe));
}

/* Sums sides_for registers of a line's lanes, from `lane` on, and stores them at `lanes`. */
INLINE void sum_lanes(const Tile *tile, const Line *line, const Recipe *recipe, const RowScale *row,
                      size_t lane, char *lanes) {
  enum { MAX_SIDES = 4 };
  const size_t sides = sides_for(recipe), length = tile->length;
  const size_t blocks = end_of_blocks(length, tile->resume), whole = round_down(length, LANES);
  const uintptr_t ahead = lane ? 0 : tile->ahead;
  Sums totals[MAX_SIDES];
  EACH_PART (sides)
    totals[part] = RARELY(tile->resume) ? load_sums(lanes + part * sizeof(reg), CACHE_LINE, recipe)
                                        : no_sums();
  size_t at = lane;
  while (at != lane + blocks) {
    const size_t end = smaller(lane + blocks, at + BLOCK);
    Sums partial[MAX_SIDES][ACCUMULATORS];
    EACH_PART (sides)
      start_block(partial[part]);
    do {
      take_sides(partial, sides, line, recipe, row, at);
      prefetch_round(line, recipe, at, ahead);
      at += ROUND;
    } while (at != end);
    EACH_PART (sides)
      totals[part] = plus(totals[part], side_total(partial, part, recipe));
  }
  if (blocks != length) {
    at = take_lanes(totals, sides, line, recipe, row, at, whole);
    take_last(totals, sides, line, recipe, row, at, length);
  }
  EACH_PART (sides)
    store_sums(lanes + part * sizeof(reg), CACHE_LINE, recipe, totals[part]);
}

/* Adds to one register of a line's lanes. If they go in pairs, the first of two adds to both. */
INLINE void take_side(Sums *into, size_t side, const Line *line, const Recipe *recipe, size_t at) {
#if !IN_DOUBLE
  if (sides_go_in_pairs(recipe)) {
    if (side % 2 == 0)
      take_pair(into, into + 1, line, recipe, at + side * REG_LANES);
    return;
  }
#endif
  take(into, line, recipe, NULL, at + side * REG_LANES, REG_LANES);
}

/* The lanes of short lines have one accumulator each, so several registers are summed at once: on
 * the widest tier, from four lines. Returns the number of lines taken. */
INLINE size_t sum_short_lines(const Tile *tile, const Recipe *recipe) {
  enum { LINES = (int)LINE_REGS < FOUR_ROWS ? FOUR_ROWS / LINE_REGS : 1, REGS = FOUR_ROWS / LINES };
  const size_t length = tile->length, whole = round_down(length, LANES);
  const size_t lines = round_down(tile->lines, LINES), line_bytes = sum_count(recipe) * CACHE_LINE;
  Line next = line_of(tile, recipe, 0);
  for (char *lanes = tile->sums; lanes != tile->sums + lines * line_bytes;
       lanes += LINES * line_bytes) {
    Line group[LINES];
    Sums totals[FOUR_ROWS];
    EACH_PART (LINES) {
      group[part] = next;
      next_line(&next, recipe, tile);
    }
    EACH_PART (FOUR_ROWS)
      totals[part] = no_sums();
    ROLLED
    for (size_t at = 0; at != whole; at += LANES) {
      EACH_PART (FOUR_ROWS)
        take_side(&totals[part], part % REGS, &group[part / REGS], recipe, at);
    }
    put_lanes_in_order(totals, FOUR_ROWS, recipe);
    if (whole != length)
      EACH_PART (LINES)
        take_last(&totals[part * REGS], REGS, &group[part], recipe, NULL, whole, length);
    EACH_PART (FOUR_ROWS)
      store_sums(lanes + part / REGS * line_bytes + part % REGS * sizeof(reg), CACHE_LINE, recipe,
                 totals[part]);
  }
  return lines;
}

INLINE void sum_along(const Tile *tile, const Recipe *recipe) {
  ASSERT(tile->length <= (size_t)TERMS_PER_CHUNK * LANES);
  const size_t width = sides_for(recipe) * REG_LANES, line_bytes = sum_count(recipe) * CACHE_LINE;
  const bool takes_four_rows = (int)LINE_REGS <= FOUR_ROWS && HAS_F16 && !recipe->recentred &&
                               !recipe->operation && !has(recipe, TILE_INPUT_BIAS) &&
                               tile->length <= MAX_SHORT && tile->lines >= FOUR_ROWS &&
                               !tile->resume;
  size_t index = takes_four_rows ? sum_short_lines(tile, recipe) : 0;
  for (Line line = line_of(tile, recipe, index); index != tile->lines; index++) {
    RowScale row;
    load_centre(&row, tile->scales + index * tile->scale_stride * sizeof(real), recipe->recentred,
                false, 1);
    ROLLED
    for (size_t lane = 0; lane != LANES; lane += width) {
      if (width < LANES)
        lane = opaque(lane); /* or GCC would copy the body for each */
      sum_lanes(tile, &line, recipe, &row, lane,
                tile->sums + index * line_bytes + lane * sizeof(real));
    }
    next_line(&line, recipe, tile);
  }
}

/* Backward has four sums, which keep the adders busy by themselves. So a lane adds up runs of its
 * elements in one accumulator each, and then the runs. */
INLINE void sum_gradient_along(const Tile *tile, const Recipe *recipe) {
  enum { SIDES = REG_LANES == 1 ? 1 : (int)LINE_REGS < REGISTERS / 8 ? LINE_REGS : REGISTERS / 8 };
  ASSERT(tile->length <= (size_t)TERMS_PER_CHUNK * LANES);
  const size_t length = tile->length, whole = round_down(length, LANES);
  Line line = line_of(tile, recipe, 0);
  for (size_t index = 0; index != tile->lines; index++, next_line(&line, recipe, tile)) {
    RowScale row;
    load_centre(&row, tile->scales + index * tile->scale_stride * sizeof(real), tile->recentred,
                false, 1);
    for (size_t first = 0; first < length; first += (size_t)TERMS_PER_GRADIENT_RUN * LANES) {
      const size_t end = smaller(first + (size_t)TERMS_PER_GRADIENT_RUN * LANES, length);
      for (size_t at = first; RARELY(tile->ahead) && at < end; at += 2 * (size_t)LANES)
        prefetch(&line, recipe, OP_S, at, 2 * (size_t)LANES, tile->ahead);
      ROLLED
      for (size_t lane = 0; lane != LANES; lane += (size_t)SIDES * REG_LANES) {
        Sums run[SIDES];
        EACH_PART (SIDES)
          run[part] = no_sums();
        size_t at = first + lane;
        if (RARELY(tile->recentred))
          at = take_lanes(run, SIDES, &line, recipe, &row, at, smaller(end, whole));
        else
          at = take_lanes(run, SIDES, &line, recipe, NULL, at, smaller(end, whole));
        if (end > whole)
          take_last(run, SIDES, &line, recipe, &row, at, end);
        EACH_PART (SIDES) {
          char *lanes =
              tile->sums + index * 4 * CACHE_LINE + lane * sizeof(real) + part * sizeof(reg);
          if (first || tile->resume)
            run[part] = plus(load_sums(lanes, CACHE_LINE, recipe), run[part]);
          store_sums(lanes, CACHE_LINE, recipe, run[part]);
        }
      }
    }
  }
}

#endif
