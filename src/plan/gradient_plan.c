/* Plans backward's last pass, which writes the gradients. */
#include "pass_kinds.h"

void normops_plan_gradient(Pass *pass, const RowPlan *plan, const Kernel *list) {
  enum { SUMMED_LINES = 32 }; /* dweight's bound allows this many terms in reals */
  const Call *call = pass->call;
  const normops_dtype real = pass->kernels->real;
  normops_route_output(&pass->route, call, pass->rows, call->present & ELEMENTWISE,
                       takes(call, OP_DX) ? OP_DX : OP_S, false);
  const bool may_write_dx = takes(call, OP_DX) && lies_in_lines(pass, OP_DX);
  Recipe wanted = gradient_recipe(pass, call, BIT(OP_WEIGHT) | PARAMETER_GRADIENTS);
  wanted.type[OP_DX] = may_write_dx         ? call->type[OP_DX]
                       : takes(call, OP_DX) ? (uint8_t)real
                                            : call->type[OP_S];
  if (takes(call, OP_DRESIDUAL) && call->type[OP_DRESIDUAL] != wanted.type[OP_DX])
    wanted.type[OP_DX] = (uint8_t)real;
  pass->kernel = normops_choose(list, &wanted, real);
  const Recipe *recipe = &pass->kernel->recipe;
  normops_access_inputs(pass);
  if (takes(call, OP_DRESIDUAL))
    normops_access(pass, OP_DRESIDUAL, recipe->type[OP_DX], false);
  access_result(pass, pass->kernel, may_write_dx);
  EACH_BIT (op, PARAMETER_GRADIENTS)
    normops_access_output(pass, op, recipe->uniform);
  if (pass->kind == EXTENDED_SUMS)
    pass->outputs = 0;

  Limits limits = elementwise_limits(&pass->route, pass->kernels->lanes);
  if (recipe->uniform && call->present & PARAMETER_GRADIENTS) /* for the bound on a line's sums */
    limits.max_length = TERMS_PER_BLOCK * pass->kernels->lanes;
  pass->scale_planes = MEAN_GZ + 1;
  start_layout(&pass->layout, FORWARD_PLANES); /* an extended row still needs its sums of d */
  lay_out_elementwise(pass, limits);
  if (call->summed && !recipe->uniform)
    pass->slices.unit_lines = pass->chunk_lines = SUMMED_LINES;
  pass->ahead =
      pass->route.across || plan->tuning.sum_ahead ? elementwise_ahead(pass, plan, OP_S) : 0;
  pass->y_ahead = pass->route.across ? elementwise_ahead(pass, plan, OP_DX) : 0;
}
