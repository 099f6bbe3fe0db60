/* Chooses the size of a batch, and whether to pipeline, prefetch and stream. The sizes were
 * measured on AMD Zen 3, 4 and 5 and on Intel Skylake and Ice Lake. */
#include "tuning.h"
#include "route.h"

enum {
  NEAR_BYTES = 4 << 20, /* up to here, prefetching costs up to 15%; beyond, it gains up to 1.5x */
  NEAR_FUSED_BYTES = 12 << 20,
  /* Of all the tensors. With less, streaming y costs its consumer up to 1.3x. */
  CACHED_BYTES = 24 << 20,
  /* L3 holds only part of this much input, which makes the CPU's own fetching falter. With
   * AVX-512, prefetching both tensors then gains up to 1.8x. */
  MIN_MIXED_BYTES = 7 << 20,
  MAX_MIXED_BYTES = 48 << 20,
  L2_BATCH_BYTES = 128 << 10, /* 16-bit rows are bound by arithmetic even from L2 */
  FAR_16_BIT_BATCH_BYTES = 32 << 10,
  AHEAD_BYTES = 8192,      /* less does not cover memory's latency, */
  NEAR_AHEAD_BYTES = 3072, /* but with AVX2, whole pages slow rows of whole pages by 15% */
  PAGE_BYTES = 4096,
  MIN_ROWS_SHARING_SUMS = 16, /* they share one update of dweight and dbias */
  MIN_PIPELINE_ROWS = 6,
  FOUR_ROWS = 4,
};

/* What the choices below look at. */
typedef struct {
  const Call *call;
  Caches caches;
  Preferences prefers;
  bool is_16_bit, is_fused, in_place, gapless;
  bool converts; /* y or the weight has another type, which several rows can share the cost of */
  bool is_short, has_whole_rounds; /* a pipeline prefetches and streams only in rounds */
  size_t row_bytes;                /* that the first pass reads */
  uint64_t bytes;
} Shape;

/* The smallest step from row to row among the operands whose rows interleave, or 0. */
static size_t interleaving_step(const Call *call) {
  size_t least = 0;
  EACH_BIT (op,
            call->dense ? 0 : call->present & (BIT(OP_S) | BIT(OP_X) | BIT(OP_Y) | BIT(OP_DY))) {
    const size_t step = magnitude(call->axes[0].stride[op]);
    for (int axis = call->kept_axes; axis < call->ndim; axis++)
      if (step && step < magnitude(call->axes[axis].stride[op]) && (!least || step < least))
        least = step;
  }
  return least;
}

bool normops_rows_interleave(const Call *call) { return interleaving_step(call) != 0; }

/* Such a batch takes a page from each pixel, or less if that lets L2 hold it. */
static size_t interleaved_rows(const Shape *shape, size_t step, bool is_read_once) {
  const size_t most = (PAGE_BYTES + step - 1) / step, least = (most + 3) / 4;
  const size_t fitting = (L2_BATCH_BYTES >> (least == 1)) / shape->row_bytes;
  return is_read_once ? larger(fitting, most) : fitting >= least || least == 1 ? fitting : most;
}

/* A third of L1 leaves room for y and the parameters. */
static size_t lag_for(const Shape *shape, size_t row_bytes) {
  const size_t room = shape->caches.l1_bytes / 3;
  return 4 * row_bytes <= room ? 3 : row_bytes <= room;
}

/* As lag_for, but wide parameters count too, at a byte for each element. */
static bool crowds_l1(const Shape *shape) {
  const Call *call = shape->call;
  return !lag_for(shape,
                  shape->row_bytes + (takes(call, OP_WEIGHT) + takes(call, OP_BIAS)) * call->cols);
}

/* Lets wide rows go four at a time, and so share their parameters. */
static size_t at_least_four_rows(const Shape *shape, size_t batch_bytes) {
  const bool gains = shape->is_16_bit ? shape->prefers.four_16_bit_rows : shape->prefers.four_rows;
  const bool can = gains && shape->row_bytes <= L2_BATCH_BYTES / FOUR_ROWS;
  return can ? larger(batch_bytes, FOUR_ROWS * shape->row_bytes) : batch_bytes;
}

/* Rows too wide for a pipeline to hold two of them in L1. Returns the size of a batch. */
static size_t tune_wide(Tuning *tuning, const Shape *shape, size_t batch_bytes) {
  tuning->past_cache = false;
  tuning->sum_ahead = 0;
  if (takes(shape->call, OP_BIAS))
    return at_least_four_rows(shape, batch_bytes);
  tuning->pipeline.alternates = true;
  tuning->pipeline.lag = 1;
  return batch_bytes;
}

/* A pipeline gains 1.2 to 1.4x for rows in L2. 16-bit rows can also go four at a time. */
static size_t tune_in_cache(Tuning *tuning, const Shape *shape) {
  const size_t batch_bytes =
      shape->is_16_bit || shape->converts ? L2_BATCH_BYTES : shape->caches.l1_bytes / 2;
  const size_t run = shape->call->axes[0].extent, run_bytes = run * shape->row_bytes;
  if (run_bytes <= SMALL_BYTES || run < MIN_PIPELINE_ROWS ||
      (shape->is_16_bit && (shape->is_short || crowds_l1(shape) ||
                            (shape->has_whole_rounds && run_bytes <= 4 * (size_t)L2_BATCH_BYTES))))
    return batch_bytes;
  tuning->pipeline.lag = lag_for(shape, shape->row_bytes);
  return tuning->pipeline.lag ? batch_bytes : tune_wide(tuning, shape, batch_bytes);
}

static void tune_streamed(Tuning *tuning, const Shape *shape) {
  const Call *call = shape->call;
  const bool is_aligned =
      call->kept_axes == 1 &&
      ((uintptr_t)call->data[OP_Y] | (size_t)call->axes[0].stride[OP_Y]) % CACHE_LINE == 0;
  if (shape->has_whole_rounds && is_aligned) {
    tuning->pipeline.streams = true;
    const bool is_light = !shape->is_16_bit && call->kind != NORMOPS_LAYER;
    tuning->pipeline.ahead =
        shape->prefers.distant_prefetch ? AHEAD_BYTES : NEAR_AHEAD_BYTES >> is_light;
    tuning->pipeline.lag =
        shape->is_16_bit ? 3 : !shape->prefers.distant_prefetch || !crowds_l1(shape);
  } else if (shape->caches.skip_prefetch && shape->row_bytes <= PAGE_BYTES) {
    /* There a pipeline that does not stream is up to twice as fast as batches that do. */
    tuning->pipeline.lag = !(shape->is_16_bit && shape->is_short);
  }
}

/* Where streaming is slow, a pipeline that prefetches both s and y is 1.3 to 1.5x as fast. */
static void tune_through_cache(Tuning *tuning, const Shape *shape) {
  const bool prefetches = shape->prefers.distant_prefetch && shape->has_whole_rounds;
  const bool is_wide = !lag_for(shape, shape->row_bytes);
  tuning->pipeline.streams = prefetches && !shape->is_fused && shape->call->weight_offset == 0;
  tuning->pipeline.lag = tuning->pipeline.streams && is_wide ? 3 : 1;
  tuning->pipeline.ahead = !prefetches ? 0 : is_wide ? PAGE_BYTES : PAGE_BYTES / 2;
}

static size_t tune_past_cache(Tuning *tuning, const Shape *shape) {
  const Call *call = shape->call;
  const size_t row_bytes = shape->row_bytes;
  size_t batch_bytes = shape->caches.l1_bytes / 3;
  if (shape->is_16_bit && !shape->is_short)
    batch_bytes = takes(call, OP_WEIGHT) ? at_least_four_rows(shape, FAR_16_BIT_BATCH_BYTES)
                                         : FAR_16_BIT_BATCH_BYTES;
  /* The sum would leave memory idle. It fetches y, or else more of s. */
  if (!shape->is_fused && !tuning->stream && keeps_s(call) &&
      call->type[OP_Y] == call->type[OP_S] &&
      call->axes[0].stride[OP_Y] == call->axes[0].stride[OP_S])
    tuning->sum_ahead = (uintptr_t)call->data[OP_Y] - (uintptr_t)call->data[OP_S];
  if (!shape->gapless)
    return batch_bytes;
  if (!tuning->sum_ahead)
    tuning->sum_ahead = shape->is_fused ? AHEAD_BYTES / 2 : 2 * AHEAD_BYTES;

  const bool prefetches = shape->prefers.distant_prefetch && shape->has_whole_rounds &&
                          shape->bytes >= MIN_MIXED_BYTES && shape->bytes <= MAX_MIXED_BYTES;
  if (tuning->stream) {
    tune_streamed(tuning, shape);
  } else if (shape->is_16_bit) {
    tuning->pipeline.lag = !shape->is_fused ? 0 : shape->has_whole_rounds ? 3 : 1;
    tuning->pipeline.ahead = shape->has_whole_rounds ? AHEAD_BYTES : 0;
  } else if (shape->caches.streams_slowly) {
    tune_through_cache(tuning, shape);
  } else if (shape->is_fused && shape->prefers.separate_add) {
    tuning->pipeline.alternates = true;
    tuning->pipeline.lag = 1;
  } else if (lag_for(shape, shape->is_fused ? row_bytes + row_bytes / 2 : row_bytes) ||
             /* Wide RMS rows gain up to 1.4x there by the steady fetching. */
             (prefetches && shape->caches.skip_prefetch && !shape->in_place &&
              call->kind == NORMOPS_RMS)) {
    tuning->pipeline.lag = 1; /* with the passes close, one stream of fetches serves both */
    tuning->pipeline.streams = prefetches && !shape->is_fused && call->weight_offset == 0;
    tuning->pipeline.ahead = prefetches ? AHEAD_BYTES : 0;
  } else if (shape->bytes < CACHED_BYTES && (shape->is_fused || shape->caches.skip_prefetch)) {
    return tune_wide(tuning, shape, batch_bytes);
  }
  return batch_bytes;
}

/* Rows that add to the same elements of dweight and dbias share one update of those. */
static size_t gradient_rows(const Shape *shape) {
  const Call *call = shape->call;
  bool share = false;
  EACH_BIT (op, call->summed)
    share |= !call->axes[0].stride[op] && call->axes[call->kept_axes].stride[op];
  /* If L2 cannot hold even a few, reading them twice costs less than more updates would. */
  const size_t fitting = 2 * (size_t)L2_BATCH_BYTES / shape->row_bytes;
  const size_t sharing =
      fitting < FOUR_ROWS ? MIN_ROWS_SHARING_SUMS : smaller(MIN_ROWS_SHARING_SUMS, fitting);
  return larger(L2_BATCH_BYTES / shape->row_bytes, share ? sharing : 1);
}

/* `inputs` is how many tensors of x's shape the first pass reads. */
static Shape shape_of(const Call *call, const Kernels *kernels, Caches caches, size_t inputs) {
  const int s = source_of_s(call);
  const size_t size = (size_t)element_size(call, s), lanes = kernels->lanes;
  Shape shape = {.call = call, .caches = caches, .prefers = kernels->prefers};
  shape.is_16_bit = size == 2;
  EACH_BIT (op, call->present & (BIT(OP_Y) | PARAMETERS))
    shape.converts |= call->type[op] != call->type[s];
  shape.is_fused = call->s_storage != S_IS_X;
  EACH_BIT (op, takes(call, OP_Y) ? call->present & ELEMENTWISE & ~BIT(OP_Y) : 0)
    shape.in_place |= call->data[op] == call->data[OP_Y];
  shape.gapless = (size_t)call->axes[0].stride[s] == call->cols * size;
  shape.is_short = call->cols < MIN_BLOCKED_TERMS * lanes;
  shape.has_whole_rounds = !shape.is_short && (call->cols & (ACCUMULATORS * lanes - 1)) == 0;
  shape.row_bytes = call->cols * size * inputs;
  shape.bytes = (uint64_t)call->rows * shape.row_bytes;
  return shape;
}

static bool is_past_cache(const Shape *shape) {
  const uint64_t near_bytes = shape->is_fused ? NEAR_FUSED_BYTES : NEAR_BYTES;
  return shape->bytes > near_bytes >> shape->caches.has_slow_l3;
}

/* A pipeline takes a fold, a root and a divide for each row, and stops at every doubtful one. */
static bool is_too_narrow_to_pipeline(const Shape *shape, size_t lanes) {
  const bool batches_gain =
      shape->prefers.narrow_rows &&
      (shape->prefers.four_rows || shape->is_16_bit || shape->call->kind == NORMOPS_LAYER);
  return shape->call->cols <= lanes || (shape->call->cols < 3 * lanes && batches_gain);
}

/* Summing and writing each wide row of floats in turn, with nothing between, gains 1.1 to 1.3x.
 * Layer norm's parameters crowd L1 either way, so it gains only by the quicker start. */
static bool goes_row_by_row(const Tuning *tuning, const Shape *shape) {
  enum { MIN_COLS = 2560, MAX_COLS = 16384 };
  const size_t cols = shape->call->cols;
  if (shape->is_16_bit || cols < MIN_COLS || cols > MAX_COLS || tuning->stream)
    return false;
  return shape->call->kind == NORMOPS_LAYER ? shape->bytes <= 2 * (size_t)L2_BATCH_BYTES
                                            : !is_past_cache(shape) || shape->caches.fetches_far;
}

/* A number of rows near the wanted one that the planes hold, and that fills whole registers. */
static size_t fit_batch(const Call *call, const Kernels *kernels, size_t rows, bool interleaves) {
  const bool goes_across =
      normops_sums_go_across(call, kernels->lanes) && !takes_narrow_rows(call, kernels);
  rows = smaller(larger(rows, 1), goes_across ? plane_rows(kernels) : MAX_ROWS_ALONG);
  if (interleaves && rows >= call->axes[0].extent)
    return rows;
  return rows > 16                          ? round_down(rows, 16)
         : rows > FOUR_ROWS && !interleaves ? round_down(rows, FOUR_ROWS)
                                            : rows;
}

size_t normops_larger_batch(const Call *call, const Kernels *kernels, size_t rows) {
  return fit_batch(call, kernels, rows, normops_rows_interleave(call));
}

void normops_tune_forward(Tuning *tuning, const Call *call, const Kernels *kernels, Caches caches) {
  caches.streams_slowly &= kernels->prefers.distant_prefetch; /* or nothing is faster */
  const Shape shape = shape_of(call, kernels, caches, call->s_storage == S_IS_X ? 1 : 2);
  const size_t step = interleaving_step(call);
  const uint64_t all_bytes = (uint64_t)call->rows * call->cols *
                             (size_t)(element_size(call, OP_S) + element_size(call, OP_X) +
                                      element_size(call, OP_RESIDUAL) + element_size(call, OP_Y));
  *tuning = (Tuning){.past_cache = is_past_cache(&shape)};
  /* In place, y is in the cache already. */
  tuning->stream = all_bytes >= (uint64_t)CACHED_BYTES >> caches.has_crowded_l3 &&
                   takes(call, OP_Y) && !shape.in_place && !step &&
                   !(caches.streams_slowly && element_size(call, OP_Y) > 2);
  const size_t rows = step ? interleaved_rows(&shape, step, has_flag(call, NORMOPS_GIVEN_STATS))
                      : tuning->past_cache ? tune_past_cache(tuning, &shape) / shape.row_bytes
                                           : tune_in_cache(tuning, &shape) / shape.row_bytes;
  tuning->batch_rows = fit_batch(call, kernels, rows, step);
  if (is_too_narrow_to_pipeline(&shape, kernels->lanes))
    tuning->pipeline.lag = 0;
  tuning->stream &= kernels->streams;
  tuning->row_by_row = goes_row_by_row(tuning, &shape);
}

/* dweight's bits depend on the batches, so the machine has no say in their size. */
void normops_tune_backward(Tuning *tuning, const Call *call, const Kernels *kernels,
                           Caches caches) {
  const Shape shape = shape_of(call, kernels, caches, 2);
  const size_t step = interleaving_step(call);
  size_t rows = step ? interleaved_rows(&shape, step, false) : gradient_rows(&shape);
  /* Groups that are summed across have four totals each beside their spread scales. */
  if (normops_sums_go_by_group(call))
    rows = smaller(rows, plane_rows(kernels) / 2);
  *tuning = (Tuning){.batch_rows = fit_batch(call, kernels, rows, step),
                     .past_cache = is_past_cache(&shape)};
  /* From memory, it gains up to 1.2x if the sums along rows fetch dx, and the last pass the next
   * batch's inputs. From L3, or for batches that crowd L2, that loses as much. */
  const size_t batch_bytes = tuning->batch_rows * shape.row_bytes;
  if (shape.bytes >= 2 * (uint64_t)CACHED_BYTES / 3 && batch_bytes <= 2 * (size_t)L2_BATCH_BYTES &&
      lies_like(call, OP_DX, OP_S))
    tuning->sum_ahead = (uintptr_t)call->data[OP_DX] - (uintptr_t)call->data[OP_S];
  tuning->past_cache &= step || batch_bytes <= L2_BATCH_BYTES;
}
