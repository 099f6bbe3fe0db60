/* How a call uses the caches. The sizes are measured, not queried: see docs/performance.md. */
#ifndef NORMOPS_CACHING_H
#define NORMOPS_CACHING_H

#include "plan.h"

typedef struct {
  size_t batch_bytes;
  uintptr_t sum_ahead; /* as in a Tile */
  bool prefetch_next;  /* the output pass prefetches the next batch */
  bool stream;
  size_t lag; /* rows from the one that a pipeline writes to the one it sums; 0 for no pipeline */
} Caching;

enum {
  NEAR_BYTES = 4 << 20, /* up to here, prefetching costs more than it saves */
  NEAR_BATCH_BYTES = 24 << 10,
  NARROW_BATCH_BYTES = 128 << 10, /* 16-bit rows are bound by arithmetic even from L2 */
  FAR_BATCH_BYTES = 16 << 10,     /* L1 has to hold the next one too */
  STREAMED_BYTES = 24 << 20, /* of all the tensors: with less, y's consumer finds it in a cache */
  SMALL_BYTES = 32 << 10,    /* L1 holds these, so a pipeline has no waits to hide */
  FLOWING_BYTES = 16 << 10,  /* of the rows in a pipeline */
  ADD_AHEAD_BYTES = 4096,
};

/* Whether an operand's rows lie just as s's do. */
static inline bool is_parallel_to_s(const Plan *plan, int op) {
  for (int axis = 0; axis < plan->kept.ndim; axis++)
    if (plan->kept.stride[axis][op] != plan->kept.stride[axis][OP_S])
      return false;
  return type_of(plan->form, op) == type_of(plan->form, OP_S);
}

static inline bool should_stream(const Plan *plan) {
  uint64_t bytes = 0;
  for (int op = OP_S; op <= OP_Y; op++)
    bytes += (uint64_t)plan->rows * plan->cols * dtype_size(type_of(plan->form, op));
  const char *y = plan->data[OP_Y];
  const bool in_place =
      y == plan->data[OP_S] || y == plan->data[OP_X] || y == plan->data[OP_RESIDUAL];
  return bytes >= STREAMED_BYTES && !in_place; /* in place, y is in the cache already */
}

/* For a first pass of that form, which reads row_bytes of each row. */
INLINE void choose_caching(Caching *caching, const Plan *plan, Form sum_form, size_t row_bytes) {
  const bool is_narrow = dtype_size(type_of(sum_form, OP_S)) == 2;
  *caching =
      (Caching){is_narrow ? NARROW_BATCH_BYTES : NEAR_BATCH_BYTES, 0, sum_form & ACROSS, false, 0};
  if (sum_form & ACROSS)
    return;
  if (plan->rows * row_bytes <= (has(sum_form, OP_X) ? 3 : 1) * (size_t)NEAR_BYTES) {
    const size_t run_bytes = plan->kept.shape[0] * row_bytes;
    const bool suits =
        !is_narrow || (plan->cols > MAX_SHORT && (plan->cols % 64 || run_bytes > 512 << 10));
    if (suits && run_bytes > SMALL_BYTES && plan->kept.shape[0] >= 6 && row_bytes <= FLOWING_BYTES)
      caching->lag = 4 * row_bytes <= FLOWING_BYTES ? 3 : 1;
    return;
  }
  caching->batch_bytes = FAR_BATCH_BYTES;
  caching->stream = should_stream(plan);
  const bool gapless =
      (size_t)plan->kept.stride[0][OP_S] == plan->cols * dtype_size(type_of(sum_form, OP_S));
  caching->prefetch_next = true;
  if (caching->stream && gapless)
    caching->lag = row_bytes <= 4096 ? 3 : 1;
  if (has(sum_form, OP_X) && gapless) /* a fused add has most of its traffic in that pass */
    caching->sum_ahead = ADD_AHEAD_BYTES;
  /* Other sums leave memory idle, so what the next pass needs can come in meanwhile. */
  const bool is_backward = has(plan->form, OP_DY) && !has(sum_form, OP_X);
  const int next = is_backward ? OP_DY : OP_Y;
  if (!has(sum_form, OP_X) && (is_backward || !caching->stream) && is_parallel_to_s(plan, next))
    caching->sum_ahead = (uintptr_t)plan->data[next] - (uintptr_t)plan->data[OP_S];
}

#endif
