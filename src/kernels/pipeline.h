/* All three passes in one loop, for long runs of ordinary rows: while one line is written, a later
 * one is summed. Reading then overlaps writing, and the passes share their bookkeeping. The
 * arithmetic is that of the separate passes, and so are the bits. */
#ifndef NORMOPS_PIPELINE_H
#define NORMOPS_PIPELINE_H

#include "output.h"
#include "scales.h"
#include "sums.h"

/* Wide 16-bit lines go abreast instead. */
INLINE bool can_alternate(Form form) {
  return !(form & PREFETCHED) && type_of(form, OP_S) == NORMOPS_F32;
}

/* The line being summed, and the line being written. */
typedef struct {
  Line lead;
  Source source;
  Sums totals[LINE_REGS];
  uintptr_t ahead;
  bool alternates, streams;
} Stages;

INLINE LaneReader lanes_of(const Stages *stages, Form form, size_t part) {
  return (LaneReader){.line = from_column(stages->lead, summing(form), part * REG_LANES),
                      .ahead = stages->ahead};
}

/* These can prefetch y and leave it in the cache. Other PREFETCHED forms always stream it. */
INLINE bool can_keep_y(Form form) {
  return form & PREFETCHED && LINE_REGS == 1 && type_of(form, OP_S) == NORMOPS_F32;
}

INLINE void write_round(const Stages *stages, Form form, size_t at) {
  const bool keeps_y = can_keep_y(form) && !stages->streams;
  UNROLLED
  for (size_t part = 0; part < LINE_REGS; part++) {
    const Step step = step_at(&stages->source, writing(form), at + part * STEP, STEP_REGS, false);
    if (keeps_y)
      prefetch(&stages->source.line, form, OP_Y, at + part * STEP, STEP, stages->ahead);
    store_step(&stages->source, writing(form), at + part * STEP, &step, STEP_REGS,
               form & PREFETCHED && !keeps_y);
  }
}

INLINE void flow_block(Stages *stages, Form form, size_t at, size_t end, bool writes) {
  Sums partial[LINE_REGS][ACCUMULATORS];
  UNROLLED
  for (size_t part = 0; part < LINE_REGS; part++)
    start_block(partial[part]);
  do {
    if (form & PREFETCHED)
      prefetch(&stages->lead, form, OP_S, at, ROUND, stages->ahead);
    UNROLLED
    for (size_t part = 0; part < LINE_REGS; part++) {
      const LaneReader reader = lanes_of(stages, form, part);
      take_round(partial[part], &reader, in_rounds(summing(form)), at, ACCUMULATORS, REG_LANES);
      if (has(form, OP_X) && LINE_REGS == 1 && writes)
        prefetch_round(&reader, summing(form), at);
    }
    if (writes)
      write_round(stages, form, at);
    at += ROUND;
  } while (at != end);
  UNROLLED
  for (size_t part = 0; part < LINE_REGS; part++)
    end_block(&stages->totals[part], partial[part], summing(form));
}

INLINE void flow_blocks(Stages *stages, Form form, Ends ends, bool writes) {
  for (size_t at = 0, end = ends.first_block;; end = smaller(ends.blocks, at + BLOCK)) {
    flow_block(stages, form, at, end, writes);
    at = end;
    if (at == ends.blocks)
      return;
  }
}

/* One element for each of the first `count` lanes. */
INLINE void flow_lanes(Stages *stages, Form form, size_t at, size_t count) {
  UNROLLED
  for (size_t part = 0; part < LINE_REGS; part++) {
    if (part && count <= part * REG_LANES)
      return;
    const size_t lanes = LINE_REGS == 1 ? count : smaller(count - part * REG_LANES, REG_LANES);
    const LaneReader reader = lanes_of(stages, form, part);
    take_round(&stages->totals[part], &reader, summing(form), at, 1, lanes);
    write_reg(&stages->source, writing(form), at + part * REG_LANES, lanes, false);
  }
}

INLINE void flow_line(Stages *stages, Form form, Ends ends, size_t length) {
  UNROLLED
  for (size_t part = 0; part < LINE_REGS; part++)
    stages->totals[part] = no_sums();
  if (form & PREFETCHED || ends.blocks) {
    if (can_alternate(form) && RARELY(stages->alternates)) {
      /* A fused add has pushed the start of its line out of L1, but not the end. */
      for (size_t at = 0; at != ends.blocks; at += ROUND)
        write_round(stages, form, has(form, OP_X) ? ends.blocks - ROUND - at : at);
      flow_blocks(stages, form, ends, false);
    } else {
      flow_blocks(stages, form, ends, true);
    }
    if (form & PREFETCHED || ends.blocks == length)
      return;
  }
  size_t at = ends.blocks;
  ROLLED
  for (; at != ends.whole; at += LANES)
    flow_lanes(stages, form, at, LANES);
  if (ends.whole != length)
    flow_lanes(stages, form, at, length % LANES);
}

INLINE Sums fold_line(Sums *totals) {
  UNROLLED
  for (size_t half = LINE_REGS / 2; half > 0; half /= 2) {
    UNROLLED
    for (size_t part = 0; part < half; part++)
      add_sums(&totals[part], &totals[part + half]);
  }
  return (Sums){reg_total(totals[0].sum), reg_total(totals[0].products)};
}

/* With a lag of 3, a row is folded, scaled and written in different turns, so none waits. */
INLINE size_t flow_tile(const Tile *tile, Form form, BatchState *state, size_t turns) {
  const size_t lag = tile->lines, length = tile->length;
  const Ends ends = ends_of(length, false);
  const Constants constants = constants_of(state);
  Stages stages = {.lead = line_of(tile, lag),
                   .source = source_at(tile, state),
                   .ahead = tile->sum_ahead,
                   .alternates = tile->alternates,
                   .streams = tile->stream};
  start_line(&stages.source, form, 0);
  RowScale next = scale_of_row(state, form, lag / 2, REG_LANES);
  Sums waiting = {reg_splat(state->sum[lag - 1]), reg_splat(state->products[lag - 1])};
  size_t left = turns;
  Sums newest;
  for (;;) {
    flow_line(&stages, form, ends, length);
    newest = fold_line(stages.totals);
    if (--left == 0)
      break;
    advance(&stages.lead, summing(form), tile->stride);
    advance(&stages.source.line, form & (FIELD(OP_S) | FIELD(OP_Y)), tile->stride);
    Scales scales;
    if (USUALLY(lag > 1)) {
      scales = scales_of(waiting, form, constants);
      stages.source.scale = next;
      next = (RowScale){next.centre, scales.rstd, scales.shift};
      waiting = newest;
    } else {
      scales = scales_of(newest, form, constants);
      stages.source.scale = (RowScale){next.centre, scales.rstd, scales.shift};
    }
    if (RARELY(!scales.trusted))
      break;
  }
  store_floats(state->products, newest.products);
  if (form & HAS_MEAN)
    store_floats(state->sum, newest.sum);
  return turns - left;
}

#endif
