/* The reduction pass: for each row, the two sums of addends.h.
 *
 * Same bits come from one order of additions, which only pixels.h departs from. Element i belongs
 * to lane i % LANES. Within a BLOCK a lane deals its elements to independent accumulators, which
 * are added pairwise and then to the lane's total; elements left over, and all those of a short
 * row, go to the total one by one. Lanes never meet before the fold, so a register of any width can
 * take any of them, or one lane of several rows. No path from a term to a CHUNK's sum has more than
 * 31 roundings. */
#ifndef NORMOPS_SUMS_H
#define NORMOPS_SUMS_H

#include "addends.h"

/* Sides are registers of lanes that are summed together. */
enum { HAS_FEW_REGS = LINE_REGS == 2, MAX_SIDES = HAS_FEW_REGS ? 8 : 4 };

/* The form for whole rounds. A pair of registers is two accumulators only if each has all lanes. */
INLINE Form in_rounds(Form form) { return (int)REG_LANES == LANES ? in_pairs(form) : form; }

INLINE void start_block(Sums *partial) {
  UNROLLED
  for (size_t way = 0; way < ACCUMULATORS; way++)
    partial[way] = no_sums();
}

INLINE void end_block(Sums *total, Sums *partial, Form form) {
  add_sums(&partial[0], &partial[2]);
  add_sums(&partial[1], &partial[3]);
  if (in_rounds(form) & PAIRED)
    partial[0] = (Sums){reg_zip_add(partial[0].sum, partial[1].sum),
                        reg_zip_add(partial[0].products, partial[1].products)};
  else
    add_sums(&partial[0], &partial[1]);
  add_sums(total, &partial[0]);
}

/* Where a row's pieces end. */
typedef struct {
  size_t first_block, blocks, whole;
} Ends;

INLINE Ends ends_of(size_t length, bool resume) {
  const size_t blocks = length <= MAX_SHORT && !resume ? 0 : length - length % ROUND;
  return (Ends){smaller(blocks, BLOCK), blocks, length - length % LANES};
}

/* Columns with more sides than there are registers for all their accumulators. */
INLINE bool goes_in_sweeps(Form form, size_t sides) {
  return HAS_FEW_REGS && form & ACROSS && sides > 1;
}

/* One element for each side. */
INLINE void take_sides(Sums *into, const LaneReader *readers, size_t sides, Form form, size_t at,
                       size_t count) {
  if (goes_in_sweeps(form, sides)) {
    Line line = line_from(readers, readers->line, form, at);
    __asm__("" : "+r"(line.data[OP_S])); /* or GCC would keep a pointer for each side */
    UNROLLED
    for (size_t side = 0; side < sides; side++)
      take(&into[side], &readers[side], &line, form, one_reg(side * REG_LANES, count));
    return;
  }
  UNROLLED
  for (size_t side = 0; side < sides; side++)
    take_round(&into[side], &readers[side], form, at, 1, count);
}

/* The readers go side by side, so that their chains of additions overlap. ACROSS, they lie next to
 * each other in memory, and take each line in one sweep. */
INLINE void take_rounds(Sums (*partial)[ACCUMULATORS], const LaneReader *readers, size_t sides,
                        Form form, size_t at, size_t count) {
  const size_t ways = form & ACROSS && sides > 1 ? 1 : ACCUMULATORS;
  UNROLLED
  for (size_t way = 0; way < ACCUMULATORS; way += ways) {
    UNROLLED
    for (size_t side = 0; side < sides; side++) {
      take_round(&partial[side][way], &readers[side], in_rounds(form), at + way * LANES, ways,
                 count);
      prefetch_round(&readers[side], form, at);
    }
  }
}

/* The same additions, with one sweep of the block for each accumulator. */
INLINE void take_sweeps(Sums (*partial)[ACCUMULATORS], const LaneReader *readers, size_t sides,
                        Form form, size_t start, size_t end) {
  ROLLED
  for (size_t way = 0; way < ACCUMULATORS; way++) {
    Sums running[MAX_SIDES];
    UNROLLED
    for (size_t side = 0; side < sides; side++)
      running[side] = no_sums();
    size_t at = start + way * LANES;
    do
      take_sides(running, readers, sides, form, at, REG_LANES);
    while ((at += ROUND) < end);
    UNROLLED
    for (size_t side = 0; side < sides; side++)
      partial[side][way] = running[side];
  }
}

INLINE void take_blocks(Sums *totals, const LaneReader *readers, size_t sides, Form form, Ends ends,
                        size_t count) {
  for (size_t at = 0, end = ends.first_block;; end = smaller(ends.blocks, end + BLOCK)) {
    /* Only the forms with one side keep these on the stack, and it has no room for all sides. */
    Sums several[MAX_SIDES][ACCUMULATORS], one[1][ACCUMULATORS];
    Sums(*const partial)[ACCUMULATORS] = sides > 1 ? several : one;
    if (goes_in_sweeps(form, sides)) {
      take_sweeps(partial, readers, sides, form, at, end);
      at = end;
    } else {
      UNROLLED
      for (size_t side = 0; side < sides; side++)
        start_block(partial[side]);
      do {
        take_rounds(partial, readers, sides, form, at, count);
        at += ROUND;
      } while (at != end);
    }
    UNROLLED
    for (size_t side = 0; side < sides; side++)
      end_block(&totals[side], partial[side], form);
    if (end == ends.blocks)
      return;
  }
}

INLINE Sums start_sums(const BatchState *state, Form form, size_t slot, bool resume) {
  Sums total = no_sums();
  if (RARELY(resume)) {
    total.products = load_floats(state->lane_products + slot);
    if (form & HAS_MEAN)
      total.sum = load_floats(state->lane_sums + slot);
  }
  return total;
}

INLINE void store_sums(BatchState *state, Form form, size_t slot, Sums total) {
  store_floats(state->lane_products + slot, total.products);
  if (form & HAS_MEAN)
    store_floats(state->lane_sums + slot, total.sum);
}

/* Takes what blocks have left of `count` lanes. The first `extra` have one more element. */
INLINE void take_leftovers(Sums *totals, const LaneReader *readers, size_t sides, Form form,
                           Ends ends, size_t count, size_t extra) {
  size_t at = ends.blocks;
  ROLLED
  for (; at != ends.whole; at += LANES)
    take_sides(totals, readers, sides, form, at, count);
  if (sides == 2 && extra >= REG_LANES) {
    take_round(&totals[0], &readers[0], form, at, 1, REG_LANES);
    if (extra > REG_LANES)
      take_round(&totals[1], &readers[1], form, at, 1, extra - REG_LANES);
  } else if (extra) {
    take_round(&totals[0], &readers[0], form, at, 1, extra);
  }
}

INLINE void sum_lanes(const LaneReader *readers, size_t sides, Form form, Ends ends, size_t count,
                      size_t extra, bool resume, BatchState *state, size_t slot) {
  Sums totals[MAX_SIDES];
  UNROLLED
  for (size_t side = 0; side < sides; side++)
    totals[side] = start_sums(state, form, slot + side * REG_LANES, resume);
  if (USUALLY(ends.blocks))
    take_blocks(totals, readers, sides, form, ends, count);
  if ((ends.blocks ^ ends.whole) | extra)
    take_leftovers(totals, readers, sides, form, ends, count, extra);
  UNROLLED
  for (size_t side = 0; side < sides; side++)
    store_sums(state, form, slot + side * REG_LANES, totals[side]);
}

/* A form with little to do would wait for its accumulators, so it takes two registers of lanes. */
INLINE size_t sides_for(Form form) {
  return LINE_REGS == 2 && is_first_pass(form) && !(form & HAS_MEAN) ? 2 : 1;
}

INLINE void sum_along(const Tile *tile, Form form, BatchState *state) {
  const size_t rest = tile->length % LANES, end = (tile->first_row + tile->lines) * LANES;
  const size_t sides = sides_for(form), width = sides * REG_LANES;
  const bool resume = tile->resume;
  const Ends ends = ends_of(tile->length, resume);
  const uintptr_t ahead = tile->sum_ahead;
  const reg offset = reg_splat(state->offset);
  Line line = line_of(tile, 0);
  size_t slot = tile->first_row * LANES;
  do {
    const RowScale scale = scale_of_row(state, form, slot / LANES, REG_LANES);
    size_t lane = 0;
    do {
      if (width < LANES)
        lane = aside(lane); /* or GCC would copy the body for each */
      const LaneReader readers[2] = {
          {scale, offset, from_column(line, form, lane), NULL, lane ? 0 : ahead},
          {scale, offset, from_column(line, form, lane + REG_LANES), NULL, 0}};
      const size_t extra = rest > lane ? smaller(rest - lane, width) : 0;
      sum_lanes(readers, sides, form, ends, REG_LANES, extra, resume, state, slot + lane);
      lane += width;
    } while (lane != LANES);
    advance(&line, form, tile->stride);
    slot += LANES;
  } while (slot != end);
}

/* Several sides take whole cache lines, and need a full batch. */
INLINE void sum_across(const Tile *tile, Form form, size_t sides, BatchState *state) {
  const size_t length = sides > 1 ? MAX_BATCH : tile->length;
  Ends ends = ends_of(tile->lines, tile->resume);
  Line line = line_of(tile, 0);
  for (size_t lane = 0; lane < LANES; lane++) {
    ends.whole = (tile->lines + LANES - 1 - lane) / LANES * LANES;
    for (size_t at = 0; at < length; at += sides * REG_LANES) {
      const size_t count = sides > 1 ? REG_LANES : smaller(length - at, REG_LANES);
      LaneReader readers[MAX_SIDES];
      UNROLLED
      for (size_t side = 0; side < sides; side++) {
        const size_t row = at + side * REG_LANES;
        readers[side] = (LaneReader){.scale = scale_of_row(state, form, row, REG_LANES),
                                     .line = from_column(line, form, row),
                                     .stride = tile->stride};
      }
      sum_lanes(readers, sides, form, ends, count, 0, tile->resume, state, lane * MAX_BATCH + at);
    }
    advance(&line, form, tile->stride);
  }
}

INLINE void sum_tile(const Tile *tile, Form form, BatchState *state) {
  if (!(form & ACROSS))
    sum_along(tile, form & ~ACROSS, state);
  else if (form & SPECIALIZED && !(form & HAS_MEAN) && tile->length == MAX_BATCH)
    sum_across(tile, form, MAX_SIDES, state);
  else if (HAS_FEW_REGS && form & SPECIALIZED && !(form & RECENTRED) && tile->length == MAX_BATCH)
    sum_across(tile, form, MAX_SIDES / 2, state);
  else
    sum_across(tile, form | ACROSS, 1, state);
}

#endif
