#include "batch.h"

static void use_kernels(Batch *batch, const Kernels *kernels) {
  batch->kernels = batch->sum.kernels = batch->sum_again.kernels = batch->output.kernels = kernels;
  batch->direct.known = false;
  batch->sum.rows = batch->sum_again.rows = batch->output.rows = 0;
}

void normops_start_batches(Batch *batch, const Call *call, const Kernels *kernels,
                           Workspace *workspace) {
  batch->call = batch->sum.call = batch->sum_again.call = batch->output.call = call;
  use_kernels(batch, kernels);
  batch->workspace = workspace;
  batch->rows.planes = workspace->bytes;
  batch->constants = constants_of(call);
  batch->is_redo = batch->had_doubts = false;
  batch->sums = NULL;
  normops_tune(&batch->tuning, call, normops_caches(), kernels->one_register, kernels->real_size);
  batch->tuning.stream &= kernels->streams;
}

void normops_find_rows(Batch *batch, size_t position, size_t end) {
  const Call *call = batch->call;
  const Axis *kept = call->axes;
  const size_t index = call->kept_axes == 1 ? position : position % kept->extent;
  batch->run = smaller(end - position, kept->extent - index);
  EACH_BIT (op, call->present & ~call->summed)
    batch->rows.data[op] = call->data[op] + (ptrdiff_t)index * kept->stride[op];
  EACH_BIT (op, call->summed)
    batch->rows.data[op] = batch->sums[op - OP_DWEIGHT] + (ptrdiff_t)index * kept->stride[op];
  for (size_t rest = position; ++kept != call->axes + call->kept_axes;) {
    rest /= kept[-1].extent;
    EACH_BIT (op, call->present)
      batch->rows.data[op] += (ptrdiff_t)(rest % kept->extent) * kept->stride[op];
  }
  batch->position = position;
  batch->rows.count = smaller(batch->run, batch->tuning.batch_rows);
  if (call->cols <= batch->kernels->lanes &&
      batch->rows.count > batch->kernels->lanes) /* narrow rows go in whole registers */
    batch->rows.count &= ~(batch->kernels->lanes - 1);
  batch->rows.recentred = false;
}

void normops_select_rows(Rows *rows, const Batch *batch, size_t first, size_t count) {
  EACH_BIT (op, batch->call->present)
    rows->data[op] = batch->rows.data[op] + (ptrdiff_t)first * batch->call->axes[0].stride[op];
  rows->planes = batch->rows.planes + first * batch->kernels->real_size;
  rows->count = count;
  rows->recentred = batch->rows.recentred;
}

void normops_pad_planes(const Batch *batch, int first, int count) {
  const size_t rows = batch->rows.count, end = round_up(rows, batch->kernels->lanes);
  for (int which = first; which < first + count; which++) {
    void *values = plane(batch->rows.planes, which);
    if (batch->kernels->real == NORMOPS_F64)
      for (size_t row = rows; row < end; row++)
        ((double *)values)[row] = ((double *)values)[rows - 1];
    else
      for (size_t row = rows; row < end; row++)
        ((float *)values)[row] = ((float *)values)[rows - 1];
  }
}

/* The batch itself serves, as the stack has no room for a second one. */
void normops_redo_rows(Batch *batch, const RowSet *hard, BatchStep *step) {
  const Kernels *kernels = batch->kernels;
  const Tuning tuning = batch->tuning;
  const size_t position = batch->position, count = batch->rows.count;
  use_kernels(batch, kernels->in_double);
  batch->is_redo = true;
  batch->tuning.batch_rows = smaller(count, PLANE_BYTES / sizeof(double));
  batch->tuning.pipeline.lag = 0;
  batch->tuning.stream = false;
  EACH_RANGE (first, end, hard, true, count) {
    for (size_t row = first; row < end; row += batch->rows.count) {
      RowSet none = {{0}}; /* double lanes finish every row */
      normops_find_rows(batch, position + row, position + end);
      step(batch, &none);
    }
  }
  use_kernels(batch, kernels);
  batch->is_redo = false;
  batch->had_doubts = true;
  batch->tuning = tuning;
  batch->position = position;
  batch->rows.count = count;
}

void normops_run_rows(const Call *call, const Kernels *kernels, size_t first, size_t end,
                      BatchStep *step, char *const *sums) {
  Workspace workspace;
  Batch batch;
  normops_start_batches(&batch, call, kernels, &workspace);
  batch.sums = sums;
  for (size_t row = first; row < end; row = batch.position + batch.rows.count) {
    RowSet hard = {{0}};
    normops_find_rows(&batch, row, end);
    step(&batch, &hard);
    if (!is_empty(&hard))
      normops_redo_rows(&batch, &hard, step);
  }
  if (batch.tuning.stream)
    kernels->fence();
}
