/* Takes a range of rows a cache-sized batch at a time, and finds each row's scale in fp32. */
#ifndef NORMOPS_BATCH_H
#define NORMOPS_BATCH_H

#include "caching.h"
#include "dispatch.h"
#include "walk.h"

/* See channel_sums.h. */
typedef struct {
  size_t channels; /* of a row in each pixel, or 0 if rows are not summed by channel */
  int pixel_axis;  /* the first normalized axis after theirs */
} Groups;

typedef struct {
  double sum[MAX_BATCH], products[MAX_BATCH];
} RowTotals;

typedef struct {
  BatchState state;
  const Plan *plan;
  const KernelTable *kernels;
  Pass sum;
  Form s_form;     /* how to read s after the first pass */
  Tile tile;       /* the current rows, whole */
  size_t row, end; /* the number of its first row, and the end of the range */
  size_t run;      /* rows from its first on that lie at even strides */
  size_t capacity;
  Groups groups;
  Caching caching;
  Cursor cursor;
} Batch;

INLINE void set_constants(BatchState *state, normops_kind kind, bool clamp, double eps,
                          double weight_offset, size_t cols) {
  state->per_element = kind == NORMOPS_L2 ? 1 : 1 / (float)(ptrdiff_t)cols;
  state->added_eps = clamp ? 0 : (float)eps;
  state->clamp_eps = clamp ? (float)eps : 0;
  /* A NaN's payload must not reach the bf16 rounding: see ready_for. */
  state->offset = isnan(weight_offset) ? NAN : (float)weight_offset;
}

/* `summed` are the fields that the first pass reads. A batch has at least min_rows if it can. */
void normops_start_batches(Batch *batch, const Plan *plan, const KernelTable *kernels, Form summed,
                           size_t first, size_t end, size_t min_rows);

INLINE bool next_batch(Batch *batch) {
  const Space *kept = &batch->plan->kept;
  Tile *tile = &batch->tile;
  batch->row += tile->lines;
  const size_t left = batch->end - batch->row;
  if (left == 0)
    return false;
  batch->run = smaller(left, run_at(kept, &batch->cursor));
  tile->lines = smaller(batch->run, batch->capacity);
  place_tile(tile, batch->plan->data, kept, &batch->cursor);
  tile->ahead = tile->stream ? CACHE_LINE : 0;
  if (left == tile->lines)
    return true;
  move_cursor(kept, &batch->cursor, tile->lines);
  if (batch->caching.prefetch_next)
    tile->ahead = (uintptr_t)(batch->plan->data[OP_S] + offset_at(kept, &batch->cursor, OP_S)) -
                  (uintptr_t)tile->data[OP_S];
  return true;
}

INLINE void end_batches(const Batch *batch) {
  if (batch->tile.stream)
    batch->kernels->fence();
}

/* A later pass over s, which by then is stored if it is a sum. */
static inline Pass another_sum(const Batch *batch, Form options) {
  Pass pass;
  prepare_pass(&pass, batch->plan, batch->kernels->sum, batch->s_form | options, 0,
               ORDERED | ACROSS);
  return pass;
}

/* Leaves each row's sum and products in the state. */
void normops_reduce(Batch *batch, const Pass *pass);

/* Returns the rows whose scales are in doubt. */
INLINE uint64_t find_scales(Batch *batch, const Pass *pass) {
  const bool in_chunks = batch->plan->cols > CHUNK || batch->groups.channels;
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

INLINE Verdict verdict_on(Batch *batch, uint64_t doubtful) {
  return doubtful ? normops_review(batch, doubtful) : (Verdict){0, 0};
}

INLINE Verdict measure(Batch *batch) {
  if (type_of(batch->s_form, OP_S) == NORMOPS_F64)
    return (Verdict){all_rows(batch->tile.lines), 0};
  return verdict_on(batch, find_scales(batch, &batch->sum));
}

/* Finishes a forward call of one batch, whose state is as the scale pass left it. */
void normops_finish_forward(Batch *batch, const Plan *plan, const KernelTable *kernels,
                            uint64_t doubtful);

#endif
