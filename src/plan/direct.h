/* Finds direct kernels: those that take whole rows as they lie, in place of a pass. */
#ifndef NORMOPS_PLAN_DIRECT_H
#define NORMOPS_PLAN_DIRECT_H

#include "pass.h"

/* Each may be NULL. */
typedef struct {
  const Kernel *sum, *output;
  const Pipeline *pipeline;
} DirectKernels;

/* Whether kernels can take some operands of whole rows where they lie. */
INLINE bool lie_as_rows(const Call *call, unsigned operands) {
  EACH_BIT (op, call->dense ? 0 : call->present & operands)
    if (call->ndim != call->kept_axes + 1 ||
        call->axes[call->kept_axes].stride[op] != element_size(call, op) ||
        (has_bit(PARAMETERS, op) && call->axes[0].stride[op]))
      return false;
  return true;
}

INLINE void add_addends(Recipe *recipe, const Call *call) {
  recipe->type[OP_X] = call->type[OP_X];
  recipe->type[OP_RESIDUAL] = call->type[OP_RESIDUAL];
}

/* The direct kernels have one stage: a residual whose sum is stored. */
INLINE const Kernel *find_direct_sum(const Call *call, const Kernels *kernels) {
  if (call->stages & BEFORE_NORM & ~BIT(RESIDUAL) || !keeps_s(call) ||
      has_flag(call, NORMOPS_GIVEN_STATS) || call->cols > TERMS_PER_CHUNK * kernels->lanes ||
      !lie_as_rows(call, BIT(OP_S) | BIT(OP_X) | BIT(OP_RESIDUAL)))
    return NULL;
  Recipe recipe = {.type[OP_S] = call->type[OP_S], .mean = call->kind == NORMOPS_LAYER};
  add_addends(&recipe, call);
  return find_kernel(kernels->lists[SUMS], &recipe);
}

INLINE const Kernel *find_direct_output(const Call *call, const Kernels *kernels) {
  if (call->stages & AFTER_NORM || !keeps_s(call) || !takes(call, OP_Y) ||
      has_flag(call, NORMOPS_GIVEN_STATS) || !lie_as_rows(call, BIT(OP_S) | BIT(OP_Y) | PARAMETERS))
    return NULL;
  Recipe recipe = {.type = {[OP_S] = call->type[OP_S], [OP_Y] = call->type[OP_Y]}};
  add_output_options(&recipe, call);
  return find_kernel(kernels->lists[OUTPUTS], &recipe);
}

/* L1 holds such a call, so neither batches nor a pipeline would have any waits to hide. */
INLINE bool is_small(const Call *call, const Kernels *kernels) {
  enum { MAX_NARROW_ROWS = 32 };
  const size_t max_bytes = call->s_storage == S_IS_X ? SMALL_BYTES : SMALL_BYTES / 2;
  return call->kept_axes == 1 && (call->parts <= 1 || call->rows == 1) &&
         call->rows <= (call->cols <= kernels->lanes ? MAX_NARROW_ROWS : MAX_ROWS_ALONG) &&
         call->rows * call->cols * dtype_size(call->type[OP_S]) <= max_bytes;
}

#endif
