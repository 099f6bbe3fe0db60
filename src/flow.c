#include "flow.h"

void normops_start_flow(Flow *flow, Batch *batch, const Pass *output) {
  const Plan *plan = batch->plan;
  if (batch->sum.route != WHOLE_ROWS || output->route != WHOLE_ROWS || plan->cols > CHUNK ||
      batch->tile.stride[OP_WEIGHT] || batch->tile.stride[OP_BIAS])
    return;
  const Form form = batch->sum.form | output->form, options = batch->caching.flow_options;
  flow->pipeline = batch->kernels->pipeline(form | options);
  if (!flow->pipeline && options && !batch->caching.stream) /* an ordinary one will do */
    flow->pipeline = batch->kernels->pipeline(form);
  if (!flow->pipeline)
    return;
  flow->sum_again = another_sum(batch, plan->form & HAS_MEAN);
  if (!(options & PREFETCHED))
    batch->tile.stream = NULL;
  batch->tile.sum_ahead = batch->caching.flow_ahead;
  flow->batch_capacity = batch->capacity;
  batch->capacity = batch->caching.lag;
}

Verdict normops_flow(const Flow *flow, Batch *batch) {
  Tile *tile = &batch->tile;
  const size_t lag = batch->caching.lag;
  uint64_t doubtful = find_scales(batch, &batch->sum);
  if (!doubtful && tile->lines == lag && batch->run > lag) {
    const size_t written = flow->pipeline(tile, &batch->state, batch->run - lag);
    batch->row += written;
    move_cursor(&batch->plan->kept, &batch->cursor, written);
    for (int op = OP_S; op <= OP_Y; op++)
      tile->data[op] += (ptrdiff_t)written * tile->stride[op];
    doubtful = lag == 1 ? batch->kernels->scale(1, flow->sum_again.form | FOLDED, &batch->state)
                        : find_scales(batch, &flow->sum_again);
  }
  /* One doubtful row foretells more, and those are quicker in batches. */
  batch->capacity = doubtful ? flow->batch_capacity : lag;
  return verdict_on(batch, doubtful);
}
