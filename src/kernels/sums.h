/* The reduction pass: for each row, the sums of a and a * b. For statistics a = b = s - centre; for
 * gradients a = g = dy * w and b = z.
 *
 * Same bits come from one order of additions. Element i belongs to lane i % LANES. Within a BLOCK a
 * lane deals its elements to independent accumulators, which are added pairwise and then to the
 * lane's total; elements left over go to the total one by one. Lanes never meet before the fold,
 * so a register of any width can take any of them, or one lane of several rows. No path from a term
 * to a CHUNK's sum has more than 31 roundings. */
#ifndef NORMOPS_SUMS_H
#define NORMOPS_SUMS_H

#include "line.h"

enum { ACCUMULATORS = 4 };

typedef struct {
  reg sum, products;
} Sums;

/* The elements that one register of lanes has yet to take. */
typedef struct {
  RowScale scale;
  reg offset;
  Line line;
  size_t at;
  ptrdiff_t stride[TILE_OPERANDS]; /* ACROSS, from one element of a lane to the next */
  uintptr_t ahead;
} LaneReader;

INLINE reg add_and_store_s(const Line *line, Form form, size_t at, size_t count) {
  const normops_dtype dtype = type_of(form, OP_S);
  const reg s = ready_for(
      dtype, form, load(line, form, OP_X, at, count) + load(line, form, OP_RESIDUAL, at, count));
  reg_store(address(line, form, OP_S, at), dtype, s, count);
  return dtype == NORMOPS_F32 ? s : reg_round(s, dtype);
}

/* Takes the reader's element number `step` from here. */
INLINE void take(Sums *into, const LaneReader *reader, Form form, size_t step, size_t count) {
  Line line = reader->line;
  size_t at = reader->at;
  if (form & ACROSS) {
    UNROLLED
    for (int op = 0; op < TILE_OPERANDS; op++)
      if (has(form, op))
        line.data[op] += (ptrdiff_t)step * reader->stride[op];
  } else {
    at += step * LANES;
  }
  reg a = has(form, OP_X) && !(form & GRADIENT) ? add_and_store_s(&line, form, at, count)
                                                : load_s(&line, form, at, count);
  if (form & RECENTRED)
    a = reg_keep(a - reader->scale.centre, count);
  if (form & MAGNIFIED)
    a = a * 0x1p100F;
  reg b = a;
  if (form & GRADIENT) {
    b = reg_keep(z_of(a, form, reader->scale), count);
    a = load(&line, form, OP_DY, at, count) * GRADIENT_GUARD;
    a = reg_keep(times_w(a, &line, form, reader->offset, at, count), count);
  }
  if (form & HAS_MEAN)
    into->sum += a;
  into->products = reg_fma(a, b, into->products);
}

INLINE void add_sums(Sums *into, const Sums *other) {
  into->sum += other->sum;
  into->products += other->products;
}

/* For the forms that are not specialized: one copy of take and all its branches. */
__attribute__((noinline, unused)) static void
take_any(Sums *into, const LaneReader *reader, Form form, size_t step, size_t ways, size_t count) {
  ROLLED
  for (size_t way = 0; way < ways; way++)
    take(&into[way], reader, form, step + way, count);
}

/* Deals one element to each of `ways` accumulators. */
INLINE void take_round(Sums *into, const LaneReader *reader, Form form, size_t step, size_t ways,
                       size_t count) {
  if (!(form & SPECIALIZED)) {
    take_any(into, reader, form, step, ways, count);
    return;
  }
  UNROLLED
  for (size_t way = 0; way < ways; way++)
    take(&into[way], reader, form, step + way, count);
}

/* Only a first pass prefetches, and only while it takes the first lanes. */
INLINE void prefetch_round(const LaneReader *reader, Form form, size_t step) {
  if (!(form & SPECIALIZED) || form & (ACROSS | RECENTRED | GRADIENT) ||
      !RARELY(reader->ahead && reader->at == 0))
    return;
  prefetch(&reader->line, form, OP_S, step * LANES, (size_t)ACCUMULATORS * LANES, reader->ahead);
  if (has(form, OP_X))
    prefetch(&reader->line, form, OP_X, step * LANES, (size_t)ACCUMULATORS * LANES, reader->ahead);
}

/* Takes as many of the elements as make whole rounds, and returns their number. */
INLINE size_t take_blocks(Sums *total, const LaneReader *reader, Form form, size_t steps,
                          size_t count) {
  steps -= steps % ACCUMULATORS;
  for (size_t step = 0; step < steps;) {
    const size_t end = smaller(steps, step + BLOCK / LANES);
    const Sums zero = {reg_splat(0), reg_splat(0)};
    Sums partial[ACCUMULATORS] = {zero, zero, zero, zero};
    do {
      take_round(partial, reader, form, step, ACCUMULATORS, count);
      prefetch_round(reader, form, step);
      step += ACCUMULATORS;
    } while (step < end);
    add_sums(&partial[0], &partial[2]);
    add_sums(&partial[1], &partial[3]);
    add_sums(&partial[0], &partial[1]);
    add_sums(total, &partial[0]);
  }
  return steps;
}

/* Takes `steps` elements into each of `count` lanes, then one more into the first `extra` lanes. */
INLINE void sum_lanes(const LaneReader *reader, Form form, size_t steps, size_t count, size_t extra,
                      bool resume, BatchState *state, size_t slot) {
  Sums total = {reg_splat(0), reg_splat(0)};
  if (RARELY(resume)) {
    total.products = load_floats(state->lane_products + slot);
    if (form & HAS_MEAN)
      total.sum = load_floats(state->lane_sums + slot);
  }
  const bool is_short =
      steps < 2 * (size_t)ACCUMULATORS && !resume; /* too short to repay a block */
  size_t step = is_short ? 0 : take_blocks(&total, reader, form, steps, count);
  ROLLED
  for (; step < steps; step++)
    take_round(&total, reader, form, step, 1, count);
  if (extra)
    take_round(&total, reader, form, steps, 1, extra);
  store_floats(state->lane_products + slot, total.products);
  if (form & HAS_MEAN)
    store_floats(state->lane_sums + slot, total.sum);
}

INLINE void sum_line(LaneReader *reader, Form form, size_t length, bool resume, BatchState *state,
                     size_t row) {
  const size_t rest = length % LANES;
  reader->scale = scale_of_row(state, form, row, REG_LANES);
  ROLLED
  for (reader->at = 0; reader->at < LANES; reader->at += REG_LANES) {
    const size_t extra = rest > reader->at ? smaller(rest - reader->at, REG_LANES) : 0;
    sum_lanes(reader, form, length / LANES, REG_LANES, extra, resume, state,
              row * LANES + reader->at);
  }
}

INLINE void sum_along(const Tile *tile, Form form, BatchState *state) {
  const size_t length = tile->length, end = tile->first_row + tile->lines;
  const bool resume = tile->resume;
  LaneReader reader = {
      .line = line_of(tile, 0), .offset = reg_splat(state->offset), .ahead = tile->sum_ahead};
  for (size_t row = tile->first_row; row < end; row++) {
    sum_line(&reader, form, length, resume, state, row);
    advance(&reader.line, form, tile->stride);
  }
}

INLINE void sum_across(const Tile *tile, Form form, BatchState *state) {
  LaneReader reader = {.line = line_of(tile, 0)};
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++)
    reader.stride[op] = (ptrdiff_t)((size_t)tile->stride[op] * LANES);
  for (size_t lane = 0; lane < LANES; lane++) {
    const size_t steps = tile->lines / LANES;
    const bool extra = lane < tile->lines % LANES;
    for (reader.at = 0; reader.at < tile->length; reader.at += REG_LANES) {
      const size_t count = smaller(tile->length - reader.at, REG_LANES);
      reader.scale = scale_of_row(state, form, reader.at, REG_LANES);
      sum_lanes(&reader, form, steps, count, extra ? count : 0, tile->resume, state,
                lane * MAX_BATCH + reader.at);
    }
    advance(&reader.line, form, tile->stride);
  }
}

INLINE void sum_tile(const Tile *tile, Form form, BatchState *state) {
  if (form & ACROSS)
    sum_across(tile, form, state);
  else
    sum_along(tile, form, state);
}

#endif
