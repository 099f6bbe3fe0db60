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

#if !IN_DOUBLE
INLINE void take_pair(Sums *into, const Line *line, const Recipe *recipe, size_t at) {
  if (leaves_s_unrounded(recipe)) {
    EACH_PART (2)
      add_moments(&into[part], recipe,
                  x_plus_residual(line, recipe, position_of_part(at, part, true)));
    return;
  }
  words s;
  if (has(recipe, OP_X)) {
    s = floats_pack_bf16(x_plus_residual(line, recipe, position_of_part(at, 0, true)),
                         x_plus_residual(line, recipe, position_of_part(at, 1, true)));
    words_store(address(line, recipe, OP_S, at), s, false);
  } else {
    s = load_words(address(line, recipe, OP_S, at));
  }
  add_moments(&into[0], recipe, even_bf16(s));
  add_moments(&into[1], recipe, odd_bf16(s));
}
#endif

/* A round gives one element to each accumulator. This takes one register's share of a round. */
INLINE void take_round(Sums *partial, const Line *line, const Recipe *recipe, const RowScale *row,
                       size_t at) {
#if !IN_DOUBLE
  if (rounds_go_in_pairs(recipe)) {
    take_pair(partial, line, recipe, at);
    take_pair(partial + 2, line, recipe, at + 2 * (size_t)LANES);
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
      EACH_PART (sides)
        take_round(partial[part], line, recipe, row, at + part * REG_LANES);
      prefetch_round(line, recipe, at, ahead);
      at += ROUND;
    } while (at != end);
    EACH_PART (sides)
      totals[part] = plus(totals[part], block_total(partial[part], recipe));
  }
  if (blocks != length) {
    at = take_lanes(totals, sides, line, recipe, row, at, whole);
    take_last(totals, sides, line, recipe, row, at, length);
  }
  EACH_PART (sides)
    store_sums(lanes + part * sizeof(reg), CACHE_LINE, recipe, totals[part]);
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
        take(&totals[part], &group[part / REGS], recipe, NULL, at + part % REGS * REG_LANES,
             REG_LANES);
    }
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
