/* Takes a range of rows a cache-sized batch at a time, and finds each row's scale in fp32. */
#ifndef NORMOPS_BATCH_H
#define NORMOPS_BATCH_H

#include "dispatch.h"
#include "walk.h"

typedef struct {
  BatchState state;
  const Plan *plan;
  const KernelTable *kernels;
  Pass sum;
  Form s_form;     /* how to read s after the first pass */
  Tile tile;       /* the current rows, whole */
  size_t row, end; /* the number of its first row, and the end of the range */
  size_t capacity;
  Cursor cursor;
} Batch;

/* `summed` are the fields that the first pass reads. A batch has at least min_rows if it can. */
INLINE void start_batches(Batch *batch, const Plan *plan, const KernelTable *kernels, Form summed,
                          size_t first, size_t end, size_t min_rows) {
  enum { BATCH_BYTES = 8192 };
  const Form form = plan->form & (summed | HAS_MEAN);
  batch->plan = plan;
  batch->kernels = kernels;
  batch->sum =
      make_pass(plan, kernels->sum, form, has(form, OP_X) ? FIELD(OP_S) : 0, ORDERED | ACROSS);
  batch->s_form = form & s_fields(form);
  const size_t fitting = BATCH_BYTES / (plan->cols * dtype_size(type_of(form, OP_S)));
  batch->capacity = batch->sum.form & ACROSS || fitting > MAX_BATCH ? MAX_BATCH
                    : fitting < min_rows                            ? min_rows
                                                                    : fitting;
  batch->row = first;
  batch->end = end;
  batch->cursor = cursor_at(&plan->kept, first);
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++)
    batch->tile.stride[op] = plan->kept.stride[0][op];
  batch->tile.lines = batch->tile.first_row = 0;
  batch->tile.length = plan->cols;
  batch->tile.resume = batch->tile.stream = false;
  batch->state.per_element = plan->kind == NORMOPS_L2 ? 1 : 1 / (float)plan->cols;
  batch->state.added_eps = plan->clamp ? 0 : (float)plan->eps;
  batch->state.clamp_eps = plan->clamp ? (float)plan->eps : 0;
  batch->state.offset = (float)plan->weight_offset;
}

INLINE bool next_batch(Batch *batch) {
  const Space *kept = &batch->plan->kept;
  Tile *tile = &batch->tile;
  batch->row += tile->lines;
  if (batch->row == batch->end)
    return false;
  const size_t available = smaller(batch->end - batch->row, run_at(kept, &batch->cursor));
  tile->lines = smaller(available, batch->capacity);
  tile->ahead = (ptrdiff_t)smaller(tile->lines, available - tile->lines) * tile->stride[OP_S];
  place_tile(tile, batch->plan->data, kept, &batch->cursor);
  move_cursor(kept, &batch->cursor, tile->lines);
  return true;
}

/* Leaves each row's sum and products in the state. */
void normops_reduce(Batch *batch, const Pass *pass);

/* Returns the rows whose scales are in doubt. */
INLINE uint64_t find_scales(Batch *batch, const Pass *pass) {
  const bool in_chunks = batch->plan->cols > CHUNK;
  if (in_chunks)
    normops_reduce(batch, pass);
  else
    run_pass(batch->plan, pass, &batch->tile, &batch->state);
  return batch->kernels->scale(batch->tile.lines, pass->form | (in_chunks ? FOLDED : 0),
                               &batch->state);
}

/* Sets of rows that need the exact path. */
typedef struct {
  uint64_t hard;  /* for everything */
  uint64_t vague; /* for their statistics only: eps hides what fp32 has lost of them */
} Verdict;

Verdict normops_review(Batch *batch, uint64_t doubtful);

INLINE Verdict measure(Batch *batch) {
  const size_t rows = batch->tile.lines;
  if (type_of(batch->s_form, OP_S) == NORMOPS_F64)
    return (Verdict){all_rows(rows), 0};
  const uint64_t doubtful = find_scales(batch, &batch->sum);
  return doubtful ? normops_review(batch, doubtful) : (Verdict){0, 0};
}

#endif
