/* Finds the kernels for held rows: whole rows that stay in L1 as floats, from the stage before the
 * norm to the quantizing after it. Passes would compute such an s twice, and take long to plan. */
#ifndef NORMOPS_PLAN_HELD_H
#define NORMOPS_PLAN_HELD_H

#include "direct.h"

enum { HELD_FLOATS = 4096 };

typedef struct {
  const Kernel *stage; /* NULL if none comes before the norm */
  const Kernel *sum, *output;
} HeldKernels;

/* The stage's operand beside x. */
INLINE int operand_before_norm(const Call *call) {
  return __builtin_ctz(operands_of(call->stages & BEFORE_NORM));
}

/* Nothing may be stored until a row's scale is trusted: a doubtful row starts over in passes. */
static inline bool can_hold_rows(const Call *call, const Kernels *kernels) {
  const unsigned before = call->stages & BEFORE_NORM, after = call->stages & AFTER_NORM;
  return call->stages && !(before & (before - 1)) &&
         after == (takes(call, OP_Y) ? 0 : BIT(QUANTIZE)) && call->s_storage != S_STORED &&
         !call->in_double && !(call->present & STATISTICS) && call->kept_axes == 1 &&
         call->cols > kernels->lanes && call->cols <= HELD_FLOATS && lie_as_rows(call, ELEMENTWISE);
}

/* Returns whether the call's rows can be held, and the tier has kernels for just their recipes. */
static inline bool find_held_kernels(HeldKernels *held, const Call *call, const Kernels *kernels) {
  if (!can_hold_rows(call, kernels))
    return false;
  const unsigned before = call->stages & BEFORE_NORM;
  held->stage = NULL;
  if (before) {
    Recipe stage = {.type = {[OP_S] = call->type[OP_X], [OP_Y] = NORMOPS_F32},
                    .operation = (uint8_t)operation_of((Stage)__builtin_ctz(before), call->flags)};
    stage.type[second_operand(stage.operation)] = call->type[operand_before_norm(call)];
    held->stage = find_kernel(kernels->lists[STAGES], &stage);
  }
  Recipe recipe = {.type[OP_S] = before ? NORMOPS_F32 : call->type[OP_S],
                   .mean = call->kind == NORMOPS_LAYER};
  held->sum = find_kernel(kernels->lists[SUMS], &recipe);
  recipe.type[OP_Y] = takes(call, OP_Y) ? call->type[OP_Y] : NORMOPS_F32;
  add_output_options(&recipe, call);
  held->output = find_kernel(kernels->lists[OUTPUTS], &recipe);
  return (held->stage || !before) && held->sum && held->output;
}

#endif
