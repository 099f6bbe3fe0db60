/* How a call uses the caches. docs/performance.md says how the sizes were measured. */
#ifndef NORMOPS_CACHING_H
#define NORMOPS_CACHING_H

#include "dispatch.h"
#include "plan.h"

typedef struct {
  size_t batch_bytes;
  size_t abreast;      /* as in the KernelTable */
  uintptr_t sum_ahead; /* as in a Tile */
  bool prefetch_next;  /* the output pass prefetches the next batch */
  bool stream;
  size_t lag; /* rows from the one that a pipeline writes to the one it sums; 0 for no pipeline */
  bool alternates; /* as in a Tile */
  /* For a pipeline, if the tier has it. Only a PREFETCHED one heeds `stream`. */
  Form flow_options;
  uintptr_t flow_ahead; /* replaces sum_ahead */
} Caching;

enum {
  SMALL_BYTES = 32 << 10, /* L1 holds these, so a pipeline has no waits to hide */
  L2_BYTES = 1 << 20,
  NEAR_BYTES = 4 << 20, /* up to here, prefetching costs more than it saves */
  NEAR_FUSED_BYTES = 12 << 20,
  MIN_MIXED_BYTES = 7 << 20,    /* from here, L3 holds only part of an fp32 pipeline's input, */
  MAX_MIXED_BYTES = 48 << 20,   /* and up to here, that makes the CPU's own fetching falter */
  CACHED_BYTES = 24 << 20,      /* of all the tensors: with less, y's consumer finds it cached */
  MAX_BATCH_BYTES = 128 << 10,  /* 16-bit rows are bound by arithmetic even from L2, */
  NARROW_RUN_BYTES = 512 << 10, /* but not beyond it */
  FAR_NARROW_BATCH_BYTES = 32 << 10,
  MAX_UNSTREAMED_ROW_BYTES = 4096, /* wider rows repay streaming on any CPU */
  MIN_FLOWING_ROWS = 6,
  AHEAD_BYTES = 8192,      /* less does not cover memory's latency, */
  AVX2_AHEAD_BYTES = 3072, /* but there, whole pages slow rows of whole pages */
};

/* Whether an operand's rows lie just as s's do. */
static inline bool is_parallel_to_s(const Plan *plan, int op) {
  for (int axis = 0; axis < plan->kept.ndim; axis++)
    if (plan->kept.stride[axis][op] != plan->kept.stride[axis][OP_S])
      return false;
  return type_of(plan->form, op) == type_of(plan->form, OP_S);
}

static inline bool is_backward(const Plan *plan, Form sum_form) {
  return has(plan->form, OP_DY) && !has(sum_form, OP_X);
}

static inline bool is_in_place(const Plan *plan) {
  const char *y = plan->data[OP_Y];
  return y == plan->data[OP_S] || y == plan->data[OP_X] || y == plan->data[OP_RESIDUAL];
}

static inline bool should_stream(const Plan *plan, Caches caches) {
  uint64_t bytes = 0;
  for (int op = OP_S; op <= OP_Y; op++)
    bytes += (uint64_t)plan->rows * plan->cols * dtype_size(type_of(plan->form, op));
  /* In place, y is in the cache already. */
  return bytes >= (uint64_t)CACHED_BYTES >> caches.has_crowded_l3 && !is_in_place(plan);
}

/* A third of L1 leaves room for y and the parameters. */
static inline size_t lag_for(size_t row_bytes, Caches caches) {
  const size_t room = caches.l1_bytes / 3;
  return 4 * row_bytes <= room ? 3 : row_bytes <= room;
}

/* As lag_for, but wide parameters count too, at a byte for each element. */
static inline bool crowds_l1(const Plan *plan, size_t row_bytes, Caches caches) {
  const size_t parameters = has(plan->form, OP_WEIGHT) + has(plan->form, OP_BIAS);
  return !lag_for(row_bytes + parameters * plan->cols, caches);
}

/* Lets wide rows go abreast, and so share their parameters. */
static inline void widen_batches(Caching *caching, size_t row_bytes) {
  if (row_bytes <= MAX_BATCH_BYTES / ABREAST && caching->batch_bytes < caching->abreast * row_bytes)
    caching->batch_bytes = caching->abreast * row_bytes;
}

/* fp32 rows that are too wide for a pipeline to hold two of them in L1. */
static inline void choose_wide(Caching *caching, const Plan *plan, size_t row_bytes) {
  caching->prefetch_next = false;
  if (has(plan->form, OP_BIAS)) {
    widen_batches(caching, row_bytes);
  } else {
    caching->alternates = true;
    caching->lag = 1;
  }
}

INLINE void choose_near(Caching *caching, const Plan *plan, bool is_narrow, size_t row_bytes,
                        Caches caches) {
  const size_t run = plan->kept.shape[0], run_bytes = run * row_bytes;
  const bool is_ragged = plan->cols % ROUND != 0;
  /* 16-bit rows have the choice of going abreast. */
  if (is_narrow && (plan->cols <= MAX_SHORT || crowds_l1(plan, row_bytes, caches) ||
                    !(is_ragged || run_bytes > NARROW_RUN_BYTES)))
    return;
  if (run_bytes > SMALL_BYTES && run >= MIN_FLOWING_ROWS) {
    caching->lag = lag_for(row_bytes, caches);
    if (!caching->lag)
      choose_wide(caching, plan, row_bytes);
  }
}

/* A pipeline prefetches and streams only in rounds. */
static inline bool has_whole_rounds(const Plan *plan) {
  return plan->cols > MAX_SHORT && plan->cols % ROUND == 0;
}

/* Whether y's rows are one run of whole rounds and cache lines, as a pipeline needs to stream. */
static inline bool has_whole_lines(const Plan *plan) {
  const size_t y_stride = (size_t)plan->kept.stride[0][OP_Y];
  return has_whole_rounds(plan) && plan->kept.ndim == 1 &&
         ((uintptr_t)plan->data[OP_Y] | y_stride) % CACHE_LINE == 0;
}

/* Of the tiers with pipelines, only AVX2 has no lines abreast. */
static inline bool flows_on_avx2(const Caching *caching) { return caching->abreast == 1; }

/* For gapless rows, here and below. */
static inline void choose_streamed_flow(Caching *caching, const Plan *plan, bool is_narrow,
                                        size_t row_bytes, Caches caches) {
  if (has_whole_lines(plan)) {
    caching->flow_options = PREFETCHED;
    caching->flow_ahead = flows_on_avx2(caching) ? AVX2_AHEAD_BYTES : AHEAD_BYTES;
    const bool fits = caches.fetches_best_alone ? !crowds_l1(plan, row_bytes, caches)
                                                : lag_for(row_bytes, caches);
    caching->lag = is_narrow ? 3 : flows_on_avx2(caching) || fits;
  } else { /* a pipeline that does not stream, against batches that do */
    caching->lag = caches.fetches_best_alone && row_bytes <= MAX_UNSTREAMED_ROW_BYTES &&
                   (!is_narrow || plan->cols > MAX_SHORT);
  }
}

static inline void choose_narrow_flow(Caching *caching, const Plan *plan, bool is_fused) {
  const bool prefetches = has_whole_rounds(plan);
  caching->lag = !is_fused ? 0 : prefetches ? 3 : 1;
  caching->flow_ahead = prefetches ? AHEAD_BYTES : 0;
}

/* RMS rows that overflow L1 in a pipeline, but gain more by its steady fetching. */
static inline bool flows_though_wide(const Plan *plan, Caches caches) {
  const Form rms =
      TYPED(OP_S, NORMOPS_F32) | TYPED(OP_Y, NORMOPS_F32) | TYPED(OP_WEIGHT, NORMOPS_F32);
  return caches.fetches_best_alone && plan->form == rms && !is_in_place(plan);
}

static inline void choose_f32_flow(Caching *caching, const Plan *plan, bool is_fused,
                                   size_t row_bytes, Caches caches) {
  const size_t bytes = plan->rows * row_bytes;
  /* AVX2's PREFETCHED pipelines always stream, which this y may not be aligned for. */
  const bool prefetches = bytes >= MIN_MIXED_BYTES && bytes <= MAX_MIXED_BYTES &&
                          has_whole_rounds(plan) && !flows_on_avx2(caching);
  if (lag_for(is_fused ? row_bytes + row_bytes / 2 : row_bytes, caches) ||
      (prefetches && flows_though_wide(plan, caches))) {
    caching->lag = 1; /* with the passes close, one stream of fetches serves both */
    caching->flow_ahead = prefetches ? AHEAD_BYTES : 0;
    caching->flow_options = prefetches ? PREFETCHED : 0;
    caching->alternates = is_fused && caches.fetches_best_alone && bytes > MAX_MIXED_BYTES;
  } else if (bytes < CACHED_BYTES && (is_fused || caches.fetches_best_alone)) {
    choose_wide(caching, plan, row_bytes);
    caching->sum_ahead = 0;
  }
  if (is_fused && flows_on_avx2(caching)) {
    caching->alternates = true;
    caching->lag = 1;
  }
}

static inline void choose_far(Caching *caching, const Plan *plan, Form sum_form, size_t row_bytes,
                              Caches caches) {
  const size_t element_size = dtype_size(type_of(sum_form, OP_S));
  const bool is_narrow = element_size == 2, is_fused = has(sum_form, OP_X);
  const bool backward = is_backward(plan, sum_form);
  const bool gapless = (size_t)plan->kept.stride[0][OP_S] == plan->cols * element_size;
  caching->batch_bytes = caches.l1_bytes / 3;
  caching->prefetch_next = true;
  caching->stream = should_stream(plan, caches);
  /* The sum pass would leave memory idle. It fetches for the next pass, or else more of s. */
  const int next = backward ? OP_DY : OP_Y;
  if (!is_fused && (backward || !caching->stream) && is_parallel_to_s(plan, next))
    caching->sum_ahead = (uintptr_t)plan->data[next] - (uintptr_t)plan->data[OP_S];
  if (backward)
    return;
  if (is_narrow && plan->cols > MAX_SHORT) {
    caching->batch_bytes = FAR_NARROW_BATCH_BYTES;
    if (has(plan->form, OP_WEIGHT))
      widen_batches(caching, row_bytes);
  }
  if (!gapless)
    return;
  if (!caching->sum_ahead)
    caching->sum_ahead = is_fused ? AHEAD_BYTES / 2 : 2 * AHEAD_BYTES;
  if (caching->stream)
    choose_streamed_flow(caching, plan, is_narrow, row_bytes, caches);
  else if (is_narrow)
    choose_narrow_flow(caching, plan, is_fused);
  else
    choose_f32_flow(caching, plan, is_fused, row_bytes, caches);
}

/* For a first pass of that form, which reads row_bytes of each row. */
INLINE void choose_caching(Caching *caching, const Plan *plan, const KernelTable *kernels,
                           Form sum_form, size_t row_bytes) {
  /* dweight's bits depend on the size of a batch, so that must be the same on every CPU. */
  const Caches caches =
      is_backward(plan, sum_form) ? (Caches){.l1_bytes = USUAL_L1_BYTES} : normops_caches();
  const bool is_narrow = dtype_size(type_of(sum_form, OP_S)) == 2;
  *caching = (Caching){.batch_bytes = is_narrow ? MAX_BATCH_BYTES : caches.l1_bytes / 2,
                       .abreast = kernels->abreast,
                       .prefetch_next = sum_form & ACROSS};
  const size_t bytes = plan->rows * row_bytes;
  const size_t near_bytes = has(sum_form, OP_X) ? NEAR_FUSED_BYTES : NEAR_BYTES;
  if (sum_form & ACROSS) /* columns prefetch y where rows would stream it */
    caching->stream = should_stream(plan, caches) || (caches.has_slow_l3 && bytes > L2_BYTES);
  else if (bytes <= near_bytes >> caches.has_slow_l3)
    choose_near(caching, plan, is_narrow, row_bytes, caches);
  else
    choose_far(caching, plan, sum_form, row_bytes, caches);
}

#endif
