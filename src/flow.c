#include "flow.h"

void normops_start_flow(Flow *flow, Batch *batch, const Pass *output) {
  const Plan *plan = batch->plan;
  if (batch->sum.route != WHOLE_ROWS || output->route != WHOLE_ROWS || plan->cols > CHUNK ||
      batch->tile.stride[OP_WEIGHT] || batch->tile.stride[OP_BIAS])
    return;
  const Form options = batch->caching.flow_options;
  flow->pipeline = batch->kernels->pipeline(batch->sum.form | output->form | options);
  if (!flow->pipeline)
    return;
  prepare_pass(&flow->sum_again, plan, batch->kernels->sum, batch->s_form | (plan->form & HAS_MEAN),
               0, ORDERED);
  if (!(options & STREAMED))
    batch->tile.stream = NULL;
  batch->tile.sum_ahead = batch->caching.flow_ahead;
  flow->batch_capacity = batch->capacity;
  batch->capacity = flow->lag = batch->caching.lag;
}

Verdict normops_flow(const Flow *flow, Batch *batch) {
  Tile *tile = &batch->tile;
  uint64_t doubtful = find_scales(batch, &batch->sum);
  if (!doubtful && tile->lines == flow->lag && batch->run > flow->lag) {
    const size_t written = flow->pipeline(tile, &batch->state, batch->run - flow->lag);
    batch->row += written;
    move_cursor(&batch->plan->kept, &batch->cursor, written);
    for (int op = OP_S; op <= OP_Y; op++)
      tile->data[op] += (ptrdiff_t)written * tile->stride[op];
    doubtful = flow->lag == 1
                   ? batch->kernels->scale(1, flow->sum_again.form | FOLDED, &batch->state)
                   : find_scales(batch, &flow->sum_again);
  }
  /* One doubtful row foretells more, and those are quicker in batches. */
  batch->capacity = doubtful ? flow->batch_capacity : flow->lag;
  return verdict_on(batch, doubtful);
}
