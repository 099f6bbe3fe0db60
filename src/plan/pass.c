/* Starts the plan of a pass, and hands it to the planner of its kind. */
#include "kernels/extended.h"
#include "pass_kinds.h"

void normops_plan_pass(Pass *pass, const RowPlan *plan, PassKind kind, size_t rows) {
  ASSERT(rows > 0 && rows <= plane_rows(plan->kernels));
  pass->kind = kind;
  pass->call = plan->call;
  pass->kernels = plan->kernels;
  pass->rows = rows;
  pass->before.count = pass->after.count = 0;
  pass->kernel = NULL;
  pass->operands = pass->own_strips = pass->inputs = pass->outputs = pass->screened = 0;
  pass->stores_s = pass->quantizes = pass->cuts_blocks = pass->streams = pass->needs_work = false;
  pass->cuts_pairs = false;
  pass->take_turns = 0;
  pass->ahead = pass->y_ahead = 0;
  pass->slices = (Slices){1, 1, 1, 0};
  pass->access[OP_S] = (Access){0};
  if (kind == FIRST_SUMS || kind == STORED_SUMS || kind == CENTRED_SUMS)
    normops_plan_forward_sums(pass, plan);
  else if (kind == GRADIENT_SUMS || kind == SCREENED_SUMS)
    normops_plan_gradient_sums(pass, plan);
  else if (kind == OUTPUT)
    normops_plan_output(pass, plan);
  else if (kind == GRADIENT)
    normops_plan_gradient(pass, plan, plan->kernels->lists[GRADIENTS]);
  else if (kind == EXTENDED_SUMS)
    normops_plan_gradient(pass, plan, normops_extended_sums);
  else if (kind == EXTENDED_GRADIENTS)
    normops_plan_gradient(pass, plan, normops_extended_gradients);
  if (kind != NO_PASS && is_sliced(plan))
    normops_plan_slices(pass, plan);
}
