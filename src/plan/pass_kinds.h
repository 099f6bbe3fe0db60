/* The planner of each kind of pass, and what several of them share. */
#ifndef NORMOPS_PLAN_PASS_KINDS_H
#define NORMOPS_PLAN_PASS_KINDS_H

#include "access.h"

/* sum_plan.c */
void normops_plan_forward_sums(Pass *pass, const RowPlan *plan);
void normops_plan_gradient_sums(Pass *pass, const RowPlan *plan);
/* output_plan.c */
void normops_plan_output(Pass *pass, const RowPlan *plan);
/* gradient_plan.c, with a kernel from that list */
void normops_plan_gradient(Pass *pass, const RowPlan *plan, const Kernel *list);

/* How far on an operand is prefetched: some lines down a long run, or else to the next batch. */
static inline uintptr_t distance_ahead(const Pass *pass, int op, size_t lines_ahead,
                                       bool goes_down) {
  return goes_down ? lines_ahead * (uintptr_t)line_stride(&pass->route, op)
                   : pass->rows * (uintptr_t)pass->call->axes[0].stride[op];
}

/* What both of backward's kernels take. */
static inline Recipe gradient_recipe(const Pass *pass, const Call *call,
                                     unsigned uniform_operands) {
  return (Recipe){
      .type = {[OP_S] = call->type[OP_S],
               [OP_DY] = call->type[OP_DY],
               [OP_WEIGHT] = call->type[OP_WEIGHT]},
      .mean = true,
      .offset = call->weight_offset != 0,
      .across = pass->route.across,
      .uniform = !(call->present & uniform_operands & ~pass->route.constant),
  };
}

/* The limits of an elementwise pass. Pieces that start alike on a line's inner axes can share the
 * contents of their strips, so the grain is a multiple of those axes where that is small. */
static inline Limits elementwise_limits(const Route *route, size_t lanes) {
  size_t grain = route->length / route->axes[route->element_axes - 1].extent;
  while (grain % (2 * lanes) && 2 * grain <= 8 * lanes)
    grain *= 2;
  return (Limits){1, SIZE_MAX, grain <= 12 * lanes ? grain : 2 * lanes, SIZE_MAX, false};
}

/* Where lines are cut, some lines go together, so that a strip which they share is filled once. */
static inline void lay_out_elementwise(Pass *pass, Limits limits) {
  enum { SHARING_LINES = 64, SLICE_LENGTH = 256 };
  normops_lay_out_strips(pass, limits);
  pass->chunk_length = pass->piece_length;
  /* A piece that is longer than the workspace has no strip of its length. */
  const bool has_strips = (pass->needs_work || pass->own_strips) &&
                          pass->piece_length < WORKSPACE_BYTES / sizeof(float);
  pass->slice_length = has_strips ? pass->piece_length : SLICE_LENGTH;
  pass->chunk_lines =
      pass->piece_length < pass->route.length ? SHARING_LINES : pass->route.line_run;
}

static inline uintptr_t elementwise_ahead(const Pass *pass, const RowPlan *plan, int op) {
  const size_t lines_ahead = 8;
  const bool goes_down = pass->route.across && pass->route.line_run > 4 * lines_ahead;
  return plan->tuning.past_cache && pass->access[op].in_place
             ? distance_ahead(pass, op, lines_ahead, goes_down)
             : 0;
}

/* Has the pass's last kernel write y or dx where it lies if it can, and else into WORK. */
static inline void access_result(Pass *pass, const Kernel *last, bool may_write) {
  const Call *call = pass->call;
  pass->access[OP_Y].in_place = false;
  if (may_write && last->recipe.type[OP_Y] == call->type[OP_Y])
    normops_access(pass, OP_Y, call->type[OP_Y], false);
  else if (takes(call, OP_Y))
    normops_access_output(pass, OP_Y, false);
  pass->needs_work |= !pass->access[OP_Y].in_place;
}

#endif
