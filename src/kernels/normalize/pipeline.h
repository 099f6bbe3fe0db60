/* A pipeline sums, scales and writes rows in one loop: while one line is written, a later one is
 * summed. Reading then overlaps writing, and the passes share their bookkeeping. It serves long
 * runs of ordinary rows, with the arithmetic of the separate passes, and so with their bits. */
#ifndef NORMOPS_NORMALIZE_PIPELINE_H
#define NORMOPS_NORMALIZE_PIPELINE_H

#include "kernels/reduce/along.h"
#include "kernels/reduce/scales.h"
#include "output.h"

/* The line being summed, and the line being written. */
typedef struct {
  Line lead;
  Source source;
  Sums totals[LINE_REGS];
  uintptr_t ahead;
  bool alternates, streams;
} Ends;

/* Whether a streaming recipe can also prefetch y and leave it in the cache. The others always store
 * it past the cache. */
INLINE bool can_keep_y(const Recipe *recipe) {
  return recipe->streams && LINE_REGS == 1 && recipe->type[OP_S] == NORMOPS_REAL;
}

INLINE void write_round(const Ends *ends, const Recipe *recipe, size_t at) {
  const bool keeps_y = can_keep_y(recipe) && !ends->streams;
  EACH_PART (LINE_REGS) {
    reg step[STEP_REGS];
    compute_step(step, &ends->source, recipe, at + part * STEP, STEP_REGS, false);
    if (keeps_y)
      prefetch(&ends->source.line, recipe, OP_Y, at + part * STEP, STEP, ends->ahead);
    store_step(&ends->source.line, recipe, at + part * STEP, step, STEP_REGS,
               recipe->streams && !keeps_y);
  }
}

INLINE void pass_blocks(Ends *ends, const Recipe *recipe, size_t blocks, bool writes) {
  size_t at = 0;
  do {
    const size_t end = smaller(blocks, at + BLOCK);
    Sums partial[LINE_REGS][ACCUMULATORS];
    EACH_PART (LINE_REGS)
      start_block(partial[part]);
    do {
      if (recipe->streams)
        prefetch(&ends->lead, recipe, OP_S, at, ROUND, ends->ahead);
      EACH_PART (LINE_REGS)
        take_round(partial[part], &ends->lead, recipe, NULL, at + part * REG_LANES);
      if (has(recipe, OP_X) && LINE_REGS == 1 && writes)
        prefetch_round(&ends->lead, recipe, at, ends->ahead);
      if (writes)
        write_round(ends, recipe, at);
      at += ROUND;
    } while (at != end);
    EACH_PART (LINE_REGS)
      ends->totals[part] = plus(ends->totals[part], block_total(partial[part], recipe));
  } while (at != blocks);
}

/* Sums one element of the later line, and writes one of the earlier, in the first `count` lanes. */
INLINE void pass_lanes(Ends *ends, const Recipe *recipe, size_t at, size_t count) {
  EACH_PART (LINE_REGS) {
    if (part && count <= part * REG_LANES)
      return;
    const size_t lanes = LINE_REGS == 1 ? count : smaller(count - part * REG_LANES, REG_LANES);
    const size_t from = at + part * REG_LANES;
    take(&ends->totals[part], &ends->lead, recipe, NULL, from, lanes);
    store_one(&ends->source.line, recipe, from, y_at(&ends->source, recipe, from, lanes, false),
              lanes);
  }
}

/* Sums one line and writes another. `blocks` of their elements are in whole rounds, as all are for
 * a streaming recipe. */
INLINE void pass_line(Ends *ends, const Recipe *recipe, size_t blocks, size_t length) {
  EACH_PART (LINE_REGS)
    ends->totals[part] = no_sums();
  if (recipe->streams || blocks) {
    if (!recipe->streams && recipe->type[OP_S] == NORMOPS_REAL && RARELY(ends->alternates)) {
      /* A fused add has pushed the start of its line out of L1, but not the end. */
      for (size_t at = 0; at != blocks; at = opaque(at + ROUND))
        write_round(ends, recipe, has(recipe, OP_X) ? blocks - ROUND - at : at);
      pass_blocks(ends, recipe, blocks, false);
    } else {
      pass_blocks(ends, recipe, blocks, true);
    }
    if (recipe->streams || blocks == length)
      return;
  }
  size_t at = blocks;
  ROLLED
  for (; at != round_down(length, LANES); at += LANES)
    pass_lanes(ends, recipe, at, LANES);
  if (at != length)
    pass_lanes(ends, recipe, at, length % LANES);
}

INLINE Sums fold_line(const Sums *totals) {
  reg squares[LINE_REGS], sum[LINE_REGS];
  EACH_PART (LINE_REGS) {
    squares[part] = totals[part].squares;
    sum[part] = totals[part].sum;
  }
  return (Sums){.squares = reg_total(fold_by_halves(squares, LINE_REGS)),
                .sum = reg_total(fold_by_halves(sum, LINE_REGS))};
}

/* The lag is how many lines the sum runs ahead. With 3, a row is folded, scaled and written in
 * different turns, so that no step waits for the one before. */
INLINE size_t run_pipeline(const Tile *tile, const Recipe *recipe, const Constants *constants,
                           size_t turns) {
  ASSERT(has_its_operands(tile, recipe) && tile->scales && tile->sums);
  ASSERT((tile->lines == 1 || tile->lines == 3) && turns > 0 && !tile->recentred);
  ASSERT(tile->length <= (size_t)TERMS_PER_CHUNK * LANES);
  ASSERT(!recipe->streams || (tile->length > MAX_SHORT && tile->length % ROUND == 0));
  ASSERT(!recipe->streams || (can_keep_y(recipe) && !tile->stream) || y_is_aligned(tile));
  const size_t lag = tile->lines, length = tile->length, blocks = end_of_blocks(length, false);
  const Factors factors = factors_of(constants);
  real *squares = reals(tile->sums, 0), *sum = reals(tile->sums, 1);
  Ends ends = {.lead = line_of(tile, recipe, lag),
               .source = source_at(tile, recipe, 0),
               .ahead = tile->ahead,
               .alternates = tile->alternates,
               .streams = tile->stream};
  start_line(&ends.source, recipe);
  RowScale next = row_scale(tile->scales + lag / 2 * sizeof(real), recipe, false, 1);
  Sums waiting = {.squares = reg_splat(squares[lag - 1]),
                  .sum = reg_splat(recipe->mean ? sum[lag - 1] : 0)};
  for (size_t turn = 0;;) {
    pass_line(&ends, recipe, blocks, length);
    const Sums newest = fold_line(ends.totals);
    const size_t row = (lag + turn) % PLANE_ROWS;
    squares[row] = LANE(newest.squares, 0);
    if (recipe->mean)
      sum[row] = LANE(newest.sum, 0);
    if (++turn == turns)
      return turn;
    advance(&ends.lead, recipe, BIT(OP_S) | BIT(OP_X) | BIT(OP_RESIDUAL), tile, 1);
    advance(&ends.source.line, recipe, BIT(OP_S) | BIT(OP_Y), tile, 1);
    Scales scales;
    if (USUALLY(lag > 1)) {
      scales = scales_of(waiting, recipe->mean, factors);
      ends.source.row = next;
      next = (RowScale){.rstd = scales.rstd, .shift = scales.shift};
      waiting = newest;
    } else {
      scales = scales_of(newest, recipe->mean, factors);
      ends.source.row = (RowScale){.rstd = scales.rstd, .shift = scales.shift};
    }
    if (RARELY(!scales.trusted))
      return turn;
  }
}

#endif
