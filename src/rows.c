#include "rows.h"
#include "batch.h"

INLINE void plan_rows(Plan *plan, const Rows *call) {
  plan->kind = call->kind;
  plan->clamp = call->clamp;
  plan->eps = call->eps;
  plan->weight_offset = call->weight_offset;
  plan->executor = call->executor;
  plan->form = call->form;
  plan->rows = plan->kept.shape[0] = call->tile.lines;
  plan->cols = plan->normalized.shape[0] = call->tile.length;
  plan->kept.ndim = plan->normalized.ndim = 1;
  plan->along = (InnerAxis){.contiguous = TILE_FIELDS};
  plan->across = (InnerAxis){0, 0};
  plan->even = TILE_FIELDS;
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++) {
    plan->data[op] = call->tile.data[op];
    plan->kept.stride[0][op] = call->tile.stride[op];
    plan->normalized.stride[0][op] = (ptrdiff_t)dtype_size(type_of(call->form, op));
  }
}

void normops_run_planned(const Rows *call) {
  Plan plan;
  plan_rows(&plan, call);
  normops_run_forward(&plan);
}

void normops_run_one_batch(const Rows *call) {
  const KernelTable *kernels = normops_kernels();
  const Tile *tile = &call->tile;
  const Form sum = summing(call->form), output = writing(call->form);
  Batch batch;
  set_constants(&batch.state, call->kind, call->clamp, call->eps, call->weight_offset,
                tile->length);
  const Form hints = hints_for(tile->lines, tile->length);
  kernels->sum(sum | hints)(tile, sum, &batch.state);
  const uint64_t doubtful = kernels->scale(tile->lines, sum, &batch.state);
  if (!doubtful) {
    run_kernel(kernels->output(output | hints), tile, output, &batch.state);
    return;
  }
  Plan plan;
  plan_rows(&plan, call);
  normops_finish_forward(&batch, &plan, kernels, doubtful);
}
