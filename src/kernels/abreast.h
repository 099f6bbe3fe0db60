/* The sum and output passes on several lines at once, which then share a loop's bookkeeping and the
 * conversion of their weights. `ordinary`, the same form's kernel, takes what does not fit. */
#ifndef NORMOPS_ABREAST_H
#define NORMOPS_ABREAST_H

#include "cuts.h"
#include "output.h"
#include "sums.h"

/* Short lanes have one accumulator each, so several registers of them go abreast: on the widest
 * tier, from four lines. Returns the number of lines taken. */
INLINE size_t sum_short_lines(const Tile *tile, Form form, BatchState *state) {
  enum { LINES = (int)LINE_REGS < ABREAST ? ABREAST / LINE_REGS : 1 };
  const size_t rest = tile->length % LANES, whole = tile->length - rest;
  if (rest && LINE_REGS > 2)
    return 0;
  const size_t lines = tile->lines - tile->lines % LINES;
  const size_t end = (tile->first_row + lines) * LANES;
  Line line = line_of(tile, 0);
  for (size_t slot = tile->first_row * LANES; slot != end; slot += (size_t)ABREAST * REG_LANES) {
    LaneReader readers[ABREAST];
    Sums totals[ABREAST];
    UNROLLED
    for (size_t way = 0; way < ABREAST; way++) {
      readers[way] = (LaneReader){.line = from_column(line, form, way % LINE_REGS * REG_LANES)};
      totals[way] = no_sums();
      if ((way + 1) % LINE_REGS == 0)
        advance(&line, form, tile->stride);
    }
    size_t at = 0;
    ROLLED
    for (; at != whole; at += LANES) {
      UNROLLED
      for (size_t way = 0; way < ABREAST; way++)
        take_round(&totals[way], &readers[way], form, at, 1, REG_LANES);
    }
    UNROLLED
    for (size_t way = 0; way < ABREAST; way++) {
      const size_t lane = way % LINE_REGS * REG_LANES;
      if (rest > lane && LINE_REGS <= 2)
        take_round(&totals[way], &readers[way], form, at, 1, smaller(rest - lane, REG_LANES));
      store_sums(state, form, slot + way * REG_LANES, totals[way]);
    }
  }
  return lines;
}

INLINE void sum_abreast(TileKernel *ordinary, const Tile *tile, Form form, BatchState *state) {
  const size_t done = sum_short_lines(tile, form, state);
  if (done != tile->lines)
    normops_run_from(ordinary, tile, form, state, done);
}

enum { PAIR = 2 * REG_LANES };

INLINE void store_abreast(const Source *sources, Form form, size_t at, const Step *steps,
                          bool stream) {
  UNROLLED
  for (size_t way = 0; way < ABREAST; way++)
    store_step(&sources[way], form, at, &steps[way], 2, stream);
}

INLINE void prefetch_abreast(const Source *sources, Form form, size_t at, uintptr_t ahead) {
  UNROLLED
  for (size_t way = 0; way < ABREAST; way++)
    prefetch(&sources[way].line, form, OP_S, at, PAIR, ahead);
}

INLINE void write_abreast(const Source *sources, const Tile *tile, Form form) {
  const size_t length = tile->length;
  size_t at = 0;
  for (; at != length - length % PAIR; at += PAIR) {
    Step steps[ABREAST];
    UNROLLED
    for (size_t way = 0; way < ABREAST; way++)
      steps[way] = step_at(&sources[way], form, at, 2, false);
    if (RARELY(tile->ahead)) {
      const size_t here = aside(at);
      prefetch_abreast(sources, form, here, tile->ahead);
      if (tile->stream) {
        store_abreast(sources, form, here, steps, true);
        continue;
      }
    }
    store_abreast(sources, form, at, steps, false);
  }
  if (at != length && RARELY(tile->ahead))
    prefetch_abreast(sources, form, aside(at), tile->ahead);
  ROLLED
  for (; at < length; at += REG_LANES) {
    const size_t count = smaller(length - at, REG_LANES);
    reg results[ABREAST];
    UNROLLED
    for (size_t way = 0; way < ABREAST; way++)
      results[way] = reg_at(&sources[way], form, at, count, false);
    UNROLLED
    for (size_t way = 0; way < ABREAST; way++)
      reg_store(address(&sources[way].line, form, OP_Y, at), type_of(form, OP_Y), results[way],
                count);
  }
}

INLINE void output_abreast(TileKernel *ordinary, const Tile *tile, Form form, BatchState *state) {
  if (RARELY(tile->lines < ABREAST || tile->stride[OP_WEIGHT] || tile->stride[OP_BIAS] ||
             (form & HAS_MEAN && state->recentred))) {
    ordinary(tile, form, state);
    return;
  }
  const size_t lines = tile->lines - tile->lines % ABREAST, end = tile->first_row + lines;
  Source next = source_at(tile, state);
  for (size_t row = tile->first_row; row != end; row += ABREAST) {
    Source sources[ABREAST];
    UNROLLED
    for (size_t way = 0; way < ABREAST; way++) {
      start_line(&next, form, row + way);
      sources[way] = next;
      advance(&next.line, form & (FIELD(OP_S) | FIELD(OP_Y)), tile->stride);
    }
    write_abreast(sources, tile, form);
  }
  if (lines != tile->lines)
    normops_run_from(ordinary, tile, form, state, lines);
}

#endif
