/* Finds direct kernels: those that take whole rows as they lie, in place of a pass. */
#ifndef NORMOPS_PLAN_DIRECT_H
#define NORMOPS_PLAN_DIRECT_H

#include "pass.h"

/* Each may be NULL. */
typedef struct {
  const Kernel *sum, *output;
  const Pipeline *pipeline;
  const Kernel *centred_sum; /* for rows so short that chance often leaves their mean in doubt */
  bool joins_runs;           /* a batch has room for several runs of rows */
} DirectKernels;

/* Whether kernels can take some operands of whole rows where they lie. */
INLINE bool lie_as_rows(const Call *call, unsigned operands) {
  EACH_BIT (op, call->dense ? 0 : call->present & operands)
    if (call->ndim != call->kept_axes + 1 ||
        call->axes[call->kept_axes].stride[op] != element_size(call, op))
      return false;
  return true;
}

/* Whether all the rows lie at even strides, and are for one caller. */
INLINE bool is_one_run(const Call *call) {
  return call->kept_axes == 1 && (call->parts <= 1 || call->rows == 1);
}

INLINE bool rows_share_parameters(const Call *call) {
  EACH_BIT (op, call->present & PARAMETERS)
    if (call->axes[0].stride[op])
      return false;
  return true;
}

INLINE void add_addends(Recipe *recipe, const Call *call) {
  recipe->type[OP_X] = call->type[OP_X];
  recipe->type[OP_RESIDUAL] = call->type[OP_RESIDUAL];
}

/* A direct sum's stages are a residual and the input bias before it, and s has a tensor. */
INLINE const Kernel *find_direct_sum(const Call *call, const Kernels *kernels) {
  const unsigned operands = BIT(OP_S) | BIT(OP_X) | BIT(OP_RESIDUAL) | BIT(OP_INPUT_BIAS);
  if (call->stages & BEFORE_NORM & ~(BIT(INPUT_BIAS) | BIT(RESIDUAL)) ||
      call->s_storage == S_RECOMPUTED || has_flag(call, NORMOPS_GIVEN_STATS) ||
      call->cols > TERMS_PER_CHUNK * kernels->lanes || !lie_as_rows(call, operands))
    return NULL;
  Recipe recipe = {
      .type = {[OP_S] = call->type[OP_S], [TILE_INPUT_BIAS] = call->type[OP_INPUT_BIAS]},
      .operation = keeps_s(call) ? CONVERT : ADD,
      .mean = call->kind == NORMOPS_LAYER};
  add_addends(&recipe, call);
  return find_kernel(kernels->lists[SUMS], &recipe);
}

/* A direct output kernel can do one stage: one after the norm, or an add whose sum it stores. The
 * call has no other, as a small call's kernels share a tile, and stages share its places. */
INLINE bool add_direct_stage(Recipe *recipe, const Call *call) {
  if (!call->stages || call->stages & (call->stages - 1) || has_stage(call, QUANTIZE) ||
      !rows_share_parameters(call))
    return false;
  const Stage stage = (Stage)__builtin_ctz(call->stages);
  recipe->operation = (uint8_t)operation_of(stage, call->flags);
  if (stage == RESIDUAL) {
    add_addends(recipe, call);
  } else if (call->stages & ROTARY) {
    recipe->type[TILE_COS] = call->type[OP_COS];
    recipe->type[TILE_SIN] = call->type[OP_SIN];
  } else if (call->stages & AFTER_NORM) {
    recipe->type[OP_GATE] = call->type[OP_GATE];
  } else {
    return false;
  }
  return lie_as_rows(call, BIT(OP_X) | stage_table[stage].operands);
}

INLINE const Kernel *find_direct_output(const Call *call, const Kernels *kernels) {
  if (call->s_storage == S_RECOMPUTED || !takes(call, OP_Y) ||
      has_flag(call, NORMOPS_GIVEN_STATS) || !lie_as_rows(call, BIT(OP_S) | BIT(OP_Y) | PARAMETERS))
    return NULL;
  Recipe recipe = {.type = {[OP_S] = call->type[OP_S], [OP_Y] = call->type[OP_Y]}};
  if (RARELY(call->stages & AFTER_NORM || !keeps_s(call)) && !add_direct_stage(&recipe, call))
    return NULL;
  add_output_options(&recipe, call);
  return find_kernel(kernels->lists[OUTPUTS], &recipe);
}

/* A few rows gain nothing from sharing their folds and roots, and are too few for threads. */
INLINE bool has_few_rows(const Call *call) {
  enum { MAX_ROWS = 3, MAX_ELEMENTS = 3 * 8192 };
  return call->rows <= MAX_ROWS && call->rows * call->cols <= MAX_ELEMENTS && is_one_run(call);
}

INLINE const RowKernel *find_row_kernel(const Call *call, const Kernels *kernels) {
  const unsigned operands = BIT(OP_S) | BIT(OP_X) | BIT(OP_RESIDUAL) | BIT(OP_Y) | PARAMETERS;
  if (call->kept_axes != 1 || call->stages & ~BIT(RESIDUAL) ||
      call->present & ~(operands | BIT(OP_RSTD)) || !keeps_s(call) || !lie_as_rows(call, operands))
    return NULL;
  if (takes(call, OP_RSTD) && (call->type[OP_RSTD] != NORMOPS_F32 ||
                               (call->rows > 1 && call->axes[0].stride[OP_RSTD] != sizeof(float))))
    return NULL;
  Recipe recipe = {.type = {[OP_S] = call->type[OP_S], [OP_Y] = call->type[OP_Y]}};
  add_output_options(&recipe, call);
  add_addends(&recipe, call);
  for (const RowKernel *kernel = kernels->row_kernels; kernel->run; kernel++)
    if (is_wanted(&kernel->recipe, &recipe))
      return kernel;
  return NULL;
}

/* L1 holds such a call, so neither batches nor a pipeline would have any waits to hide. */
INLINE bool is_small(const Call *call, const Kernels *kernels) {
  enum { MAX_NARROW_ROWS = 32 };
  const size_t max_bytes = call->s_storage == S_IS_X ? SMALL_BYTES : SMALL_BYTES / 2;
  return is_one_run(call) &&
         call->rows <= (call->cols <= kernels->lanes ? MAX_NARROW_ROWS : MAX_ROWS_ALONG) &&
         call->rows * call->cols * dtype_size(call->type[OP_S]) <= max_bytes;
}

#endif
