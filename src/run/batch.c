/* Finds each batch's rows in the tensors, and switches between ordinary and hard rows. */
#include "batch.h"

static void use_row_plan(Batch *batch, const RowPlan *row_plan, DirectKernels direct) {
  batch->row_plan = row_plan;
  batch->kernels = row_plan->kernels;
  batch->direct = direct;
}

void normops_start_task(Batch *batch, const Plan *plan, size_t task, Workspace *workspace) {
  const Call *call = plan->ordinary.call;
  batch->plan = plan;
  batch->call = call;
  use_row_plan(batch, &plan->ordinary, plan->direct);
  batch->workspace = workspace;
  batch->team = NULL;
  batch->task = task;
  batch->share = batch->slice_share = NULL;
  batch->rows.planes = workspace->bytes;
  batch->rows.count = 0;
  batch->position = first_row_of(&plan->split, call, task);
  batch->end = end_row_of(&plan->split, call, task);
  batch->hard = (RowSet){{0}};
  batch->had_doubts = false;
  batch->other_sums.kind = batch->other_last_pass.kind = NO_PASS;
}

bool normops_next_batch(Batch *batch) {
  size_t next = batch->position + batch->rows.count;
  if (RARELY(!is_empty(&batch->hard))) {
    ASSERT(!has_double_lanes(batch));
    batch->redo.rows = batch->hard;
    batch->redo.position = next = batch->position;
    batch->redo.count = batch->rows.count;
    batch->hard = (RowSet){{0}};
    batch->hard_plan = plan_hard_rows(&batch->plan->ordinary);
    use_row_plan(batch, &batch->hard_plan, (DirectKernels){.sum = NULL});
  }
  if (RARELY(batch->row_plan == &batch->hard_plan)) {
    const size_t start = batch->redo.position, count = batch->redo.count;
    const size_t first = next_row(&batch->redo.rows, true, next - start, count);
    if (first < count) {
      normops_find_rows(batch, start + first,
                        start + next_row(&batch->redo.rows, false, first, count));
      return true;
    }
    next = start + count;
    batch->had_doubts = true;
    use_row_plan(batch, &batch->plan->ordinary, batch->plan->direct);
  }
  if (next == batch->end)
    return false;
  normops_find_rows(batch, next, batch->end);
  return true;
}

void normops_find_rows(Batch *batch, size_t position, size_t end) {
  const Call *call = batch->call;
  const Axis *kept = call->axes;
  size_t rest = call->kept_axes == 1 ? 0 : position / kept->extent;
  const size_t index = position - rest * kept->extent;
  batch->run = smaller(end - position, kept->extent - index);
  EACH_BIT (op, call->present & ~call->summed)
    batch->rows.data[op] = call->data[op] + (ptrdiff_t)index * kept->stride[op];
  EACH_BIT (op, call->summed)
    batch->rows.data[op] = (char *)(batch->share + call->gradients[op - OP_DWEIGHT].start) +
                           (ptrdiff_t)index * kept->stride[op];
  while (rest) { /* a division can take as long as a short row, so there are none to spare */
    kept++;
    const size_t outer = rest < kept->extent ? 0 : rest / kept->extent;
    EACH_BIT (op, call->present)
      batch->rows.data[op] += (ptrdiff_t)(rest - outer * kept->extent) * kept->stride[op];
    rest = outer;
  }
  batch->position = position;
  batch->rows.count = batch_size(batch->row_plan, batch->run);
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
  const size_t rows = batch->rows.count, lanes = batch->kernels->lanes;
  for (int which = first; which < first + count; which++) {
    const double last = get(batch, which, rows - 1);
    for (size_t row = rows; row & (lanes - 1); row++)
      put(batch, which, row, last);
  }
}
