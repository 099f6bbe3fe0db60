#include "aligned.h"
#include "output.h"
#include "reduce.h"
#include "run.h"
#include "scales.h"
#include "tasks.h"

/* The recipe for y, if kernels can take every operand of the call's rows where it lies. */
INLINE bool describe_whole_rows(const Call *call, Recipe *recipe) {
  const unsigned allowed =
      BIT(OP_S) | BIT(OP_Y) | PARAMETERS | BIT(OP_X) | BIT(OP_RESIDUAL) | STATISTICS;
  if (!takes(call, OP_Y) || call->present & ~allowed || !keeps_s(call) ||
      has_flag(call, NORMOPS_GIVEN_STATS | NORMOPS_SILU | NORMOPS_SIGMOID))
    return false;
  EACH_BIT (op, call->dense ? 0 : call->present & ~STATISTICS)
    if (call->ndim != call->kept_axes + 1 ||
        call->axes[call->kept_axes].stride[op] != element_size(call, op) ||
        (has_bit(PARAMETERS, op) && call->axes[0].stride[op]))
      return false;
  *recipe = (Recipe){.type = {[OP_S] = call->type[OP_S], [OP_Y] = call->type[OP_Y]}};
  add_output_options(recipe, call);
  return true;
}

INLINE void add_addends(Recipe *recipe, const Call *call) {
  recipe->type[OP_X] = call->type[OP_X];
  recipe->type[OP_RESIDUAL] = call->type[OP_RESIDUAL];
}

INLINE void tile_of_whole_rows(Tile *tile, const Call *call, char *const *data, size_t rows,
                               const char *planes) {
  UNROLLED
  for (int op = 0; op <= OP_RESIDUAL; op++) { /* absent or not, which is quicker */
    tile->data[op] = data[op];
    tile->stride[op] = call->axes[0].stride[op];
  }
  tile->lines = rows;
  tile->length = call->cols;
  tile->scales = planes;
  tile->scale_stride = 1;
  tile->offset = call->weight_offset == 0 ? 0 : working_offset(call);
  tile->rounding = call->rounding;
  tile->ahead = tile->y_ahead = 0;
  tile->recentred = tile->resume = tile->stream = tile->alternates = false;
}

INLINE const Kernel *find_sum(const Call *call, const Kernels *kernels) {
  Recipe recipe = {.type = {[OP_S] = call->type[OP_S]}, .mean = call->kind == NORMOPS_LAYER};
  add_addends(&recipe, call);
  return find_kernel(kernels->lists[SUMS], &recipe);
}

/* Whole rows need no passes if there are kernels for just their recipe. */
static void find_direct_kernels(Batch *batch) {
  const Call *call = batch->call;
  const Kernels *kernels = batch->kernels;
  Recipe recipe;
  batch->direct.known = true;
  batch->direct.sum = batch->direct.output = NULL;
  batch->direct.pipeline = NULL;
  if (batch->is_redo || call->cols <= kernels->lanes || !describe_whole_rows(call, &recipe))
    return;
  batch->direct.output = find_kernel(kernels->lists[OUTPUTS], &recipe);
  if (call->cols > TERMS_PER_CHUNK * kernels->lanes)
    return;
  batch->direct.sum = find_sum(call, kernels);
  add_addends(&recipe, call);
  recipe.streams = batch->tuning.pipeline.streams;
  if (batch->tuning.pipeline.lag)
    batch->direct.pipeline = kernels->find_pipeline(&recipe);
}

INLINE void sum_directly(const Kernels *kernels, const Kernel *sum, Tile *tile) {
  tile->sums = plane(tile->scales, SUM + 1);
  sum->run(tile);
  kernels->fold(tile->sums, tile->lines, 1 + sum->recipe.mean, plane(tile->scales, SQUARES));
}

/* Sends the run through the pipeline for as long as its rows are ordinary, and leaves the batch at
 * the few that are summed but not yet written. The batch has as many now, with trusted scales. */
OUT_OF_LINE void run_pipeline(Batch *batch) {
  const Call *call = batch->call;
  const size_t lag = batch->rows.count, plane_rows = PLANE_BYTES / batch->kernels->real_size;
  const bool has_statistics = call->present & STATISTICS;
  Tile tile;
  tile_of_whole_rows(&tile, call, batch->rows.data, lag, batch->rows.planes);
  tile.sums = plane(batch->rows.planes, SQUARES);
  tile.ahead = batch->tuning.pipeline.ahead;
  tile.alternates = batch->tuning.pipeline.alternates;
  tile.stream = batch->tuning.stream;
  const size_t turns = (has_statistics ? smaller(batch->run, plane_rows) : batch->run) - lag;
  const size_t written = batch->direct.pipeline->run(&tile, &batch->constants, turns);

  const int sums = 1 + batch->constants.mean;
  double last[2][3];
  for (int sum = 0; sum < sums; sum++)
    for (size_t row = 0; row < lag; row++)
      last[sum][row] = get(batch, SQUARES + sum, (written + row) & (plane_rows - 1));
  if (has_statistics) {
    RowSet none;
    batch->rows.count = written;
    normops_pad_planes(batch, SQUARES, sums);
    scale_rows(batch, &none);
    normops_write_statistics(batch, &batch->rows);
  }
  normops_find_rows(batch, batch->position + written, batch->position + written + lag);
  batch->rows.count = lag;
  for (int sum = 0; sum < sums; sum++)
    for (size_t row = 0; row < lag; row++)
      put(batch, SQUARES + sum, row, last[sum][row]);
  normops_pad_planes(batch, SQUARES, sums);
}

/* Statistics come last, as they may replace x. */
INLINE void write_rows(Batch *batch, const Rows *rows) {
  const Call *call = batch->call;
  if (batch->direct.output) {
    Tile tile;
    tile_of_whole_rows(&tile, call, rows->data, rows->count, rows->planes);
    tile.recentred = rows->recentred;
    tile.stream = batch->tuning.stream;
    tile.ahead = batch->tuning.far ? batch->rows.count * (uintptr_t)tile.stride[OP_S] : 0;
    write_aligned(batch->kernels, batch->direct.output, &tile,
                  plane(batch->workspace->bytes, VARIANCE + 1));
  } else {
    normops_write_output(batch, rows);
  }
  if (call->present & STATISTICS)
    normops_write_statistics(batch, rows);
}

OUT_OF_LINE void write_ordinary_rows(Batch *batch, const RowSet *hard) {
  EACH_RANGE (first, end, hard, false, batch->rows.count) {
    Rows rows;
    normops_select_rows(&rows, batch, first, end - first);
    write_rows(batch, &rows);
  }
}

INLINE void find_scales(Batch *batch, RowSet *hard) {
  /* One doubtful row foretells more, and those are quicker in batches. */
  const size_t lag = batch->tuning.pipeline.lag;
  const bool pipelines = batch->direct.pipeline && batch->run > lag && !batch->had_doubts;
  if (pipelines)
    batch->rows.count = lag;
  if (batch->direct.sum) {
    Tile tile;
    tile_of_whole_rows(&tile, batch->call, batch->rows.data, batch->rows.count, batch->rows.planes);
    tile.ahead = batch->tuning.sum_ahead;
    sum_directly(batch->kernels, batch->direct.sum, &tile);
  } else {
    normops_sum(batch);
  }
  batch->had_doubts = scale_rows(batch, hard);
  if (pipelines && !batch->had_doubts) {
    run_pipeline(batch);
    batch->had_doubts = scale_rows(batch, hard);
  }
  if (batch->had_doubts)
    normops_review(batch, hard);
}

static void forward_step(Batch *batch, RowSet *hard) {
  const Call *call = batch->call;
  if (!batch->direct.known)
    find_direct_kernels(batch);
  if (has_flag(call, NORMOPS_GIVEN_STATS)) {
    if (takes(call, OP_X) && keeps_s(call) && !batch->is_redo)
      normops_sum(batch); /* for its store of s */
    normops_take_given(batch, hard);
  } else {
    find_scales(batch, hard);
  }
  if (is_empty(hard))
    write_rows(batch, &batch->rows);
  else
    write_ordinary_rows(batch, hard);
}

OUT_OF_LINE void finish_small_call(const Call *call, const Kernels *kernels, Workspace *workspace,
                                   RowSet *doubtful) {
  Batch batch;
  normops_start_batches(&batch, call, kernels, workspace);
  normops_find_rows(&batch, 0, call->rows);
  batch.rows.count = call->rows;
  find_direct_kernels(&batch);
  if (!is_empty(doubtful))
    normops_review(&batch, doubtful);
  write_ordinary_rows(&batch, doubtful);
  if (!is_empty(doubtful))
    normops_redo_rows(&batch, doubtful, forward_step);
}

/* A call of a few whole rows goes straight to its kernels, if there are such: preparing passes
 * would take as long as they do. */
OUT_OF_LINE bool run_small_call(const Call *call, const Kernels *kernels) {
  Recipe recipe;
  if (!describe_whole_rows(call, &recipe))
    return false;
  const Kernel *sum = find_sum(call, kernels);
  const Kernel *output = find_kernel(kernels->lists[OUTPUTS], &recipe);
  if (!sum || !output)
    return false;
  Workspace workspace;
  RowSet doubtful;
  Tile tile;
  tile_of_whole_rows(&tile, call, call->data, call->rows, workspace.bytes);
  const Constants constants = constants_of(call);
  sum_directly(kernels, sum, &tile);
  if (kernels->scale(workspace.bytes, call->rows, &constants, false, &doubtful) ||
      call->present & STATISTICS)
    finish_small_call(call, kernels, &workspace, &doubtful);
  else
    write_aligned(kernels, output, &tile, NULL);
  return true;
}

INLINE bool is_small(const Call *call, const Kernels *kernels) {
  enum { MAX_NARROW_ROWS = 32 };
  return call->kept_axes == 1 && call->cols <= TERMS_PER_CHUNK * kernels->lanes &&
         call->rows <= (call->cols <= kernels->lanes ? MAX_NARROW_ROWS : MAX_ROWS_ALONG) &&
         call->rows * call->cols * dtype_size(call->type[OP_S]) <= (size_t)SMALL_BYTES >>
             takes(call, OP_X);
}

typedef struct {
  const Call *call;
  const Kernels *kernels;
  size_t parts, grain;
} Split;

static void run_part(const void *job, size_t part) {
  const Split *split = job;
  const size_t rows = split->call->rows;
  normops_run_rows(split->call, split->kernels, part_start(rows, split->parts, part, split->grain),
                   part_start(rows, split->parts, part + 1, split->grain), forward_step, NULL);
}

void normops_run_forward_part(const Call *call, size_t part, size_t parts) {
  const Split split = {call, kernels_for(call), parts, 1};
  if (part < call->rows && !(part == 0 && (parts == 1 || call->rows == 1) &&
                             is_small(call, split.kernels) && run_small_call(call, split.kernels)))
    run_part(&split, part);
}

void normops_run_forward(const Call *call) {
  enum {
    TASKS_PER_THREAD = 4,
    MIN_SPARE_TASK_ELEMENTS = 8 * MIN_TASK_ELEMENTS,
    MIN_SPARE_TASK_ROWS = 64
  };
  const Kernels *kernels = kernels_for(call);
  if (is_small(call, kernels) && run_small_call(call, kernels))
    return;
  const size_t elements = call->rows * call->cols;
  size_t tasks = smaller(smaller(thread_count(call), call->rows), elements / MIN_TASK_ELEMENTS);
  if (tasks <= 1) {
    normops_run_rows(call, kernels, 0, call->rows, forward_step, NULL);
    return;
  }
  /* Spare tasks let a pool that steals work make up for a slow thread. */
  if (elements / MIN_SPARE_TASK_ELEMENTS / TASKS_PER_THREAD >= tasks &&
      call->rows / MIN_SPARE_TASK_ROWS / TASKS_PER_THREAD >= tasks)
    tasks *= TASKS_PER_THREAD;
  /* Where neighbouring rows share cache lines, as columns and statistics do, cut between lines. */
  const int s = source_of_s(call);
  const bool adjacent =
      call->axes[0].stride[s] == element_size(call, s) || call->rows / tasks >= 512;
  const size_t grain = adjacent ? CACHE_LINE / 2 : 1;
  const Split split = {call, kernels, smaller(tasks, (call->rows + grain - 1) / grain), grain};
  run_tasks(call, (Tasks){run_part, &split}, split.parts);
}
