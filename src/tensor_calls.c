/* normops_forward and normops_backward: which tensors each takes, and in which roles. */
#include "plan.h"

#define ANY_OUTPUT (~0U)

#define FORWARD_ROLES(statistics_written)                                                          \
  {                                                                                                \
    [OP_X] = {"x", LIKE_X, false, ANY_OUTPUT},                                                     \
    [OP_RESIDUAL] = {"residual", LIKE_X, false, ANY_OUTPUT},                                       \
    [OP_S] = {"residual_out", LIKE_X, true, 0}, [OP_Y] = {"y", LIKE_X, true, 0},                   \
    [OP_WEIGHT] = {"weight", AFFINE, false, 0}, [OP_BIAS] = {"bias", AFFINE, false, 0},            \
    [OP_MEAN] = {"mean", PER_ROW, statistics_written, 0},                                          \
    [OP_VARIANCE] = {"variance", PER_ROW, statistics_written, 0},                                  \
    [OP_RSTD] = {"rstd", PER_ROW, true, 0}, [OP_NORM] = {"norm", PER_ROW, true, 0},                \
  }

static const Role forward_roles[OPERANDS] = FORWARD_ROLES(true);
static const Role given_roles[OPERANDS] = FORWARD_ROLES(false);

static const Role backward_roles[OPERANDS] = {
    [OP_S] = {"x", LIKE_X, false, ANY_OUTPUT},
    [OP_WEIGHT] = {"weight", AFFINE, false, 0},
    [OP_DY] = {"dy", LIKE_X, false, 1U << OP_DX},
    [OP_DRESIDUAL] = {"dresidual_out", LIKE_X, false, 1U << OP_DX},
    [OP_DX] = {"dx", LIKE_X, true, 0},
    [OP_DWEIGHT] = {"dweight", AFFINE, true, 0},
    [OP_DBIAS] = {"dbias", AFFINE, true, 0},
};

/* Not inlined, so that the checks' stack is free again when the passes run. */
__attribute__((noinline)) static normops_status plan_forward(Plan *plan, const normops_args *args) {
  Call call;
  TRY(normops_check_args(&call, args));
  const bool given = args->flags & NORMOPS_GIVEN_STATS;
  if (args->mean && args->kind != NORMOPS_LAYER)
    return INVALID("mean is given, but kind is not NORMOPS_LAYER");
  if (args->residual_out && !args->residual)
    return INVALID("residual_out is given, but there is no residual");
  if (given && (!args->variance || (args->kind == NORMOPS_LAYER && !args->mean)))
    return INVALID("%s is NULL, but NORMOPS_GIVEN_STATS reads it",
                   args->variance ? "mean" : "variance");
  const normops_tensor *const tensors[OPERANDS] = {
      [OP_X] = args->x,       [OP_RESIDUAL] = args->residual, [OP_S] = args->residual_out,
      [OP_Y] = args->y,       [OP_WEIGHT] = args->weight,     [OP_BIAS] = args->bias,
      [OP_MEAN] = args->mean, [OP_VARIANCE] = args->variance, [OP_RSTD] = args->rstd,
      [OP_NORM] = args->norm};
  TRY(normops_check_tensors(&call, given ? given_roles : forward_roles, tensors));
  if (!args->residual_out) {
    call.views[OP_S] = call.views[OP_X];
    call.present ^= 1U << OP_S | 1U << OP_X;
  }
  plan->rows = 0;
  if (call.rows > 0)
    normops_plan(plan, &call);
  return NORMOPS_OK;
}

normops_status normops_forward(const normops_args *args) {
  if (normops_forward_as_rows(args))
    return NORMOPS_OK;
  Plan plan;
  TRY(plan_forward(&plan, args));
  if (plan.rows > 0)
    normops_run_forward(&plan);
  return NORMOPS_OK;
}

normops_status normops_backward(const normops_args *args, const normops_grads *grads) {
  Call call;
  TRY(normops_check_args(&call, args));
  TRY(normops_check_size("grads", grads, sizeof *grads));
  if (grads->flags)
    return UNSUPPORTED("grads.flags 0x%x are unknown to this library", (unsigned)grads->flags);
  if (args->flags & NORMOPS_GIVEN_STATS)
    return UNSUPPORTED("flags has NORMOPS_GIVEN_STATS, which backward does not support");
  if (args->residual)
    return INVALID("residual is given; backward takes x + residual as x, and no residual");
  if (!grads->dy)
    return INVALID("dy is NULL");
  if (grads->dweight && !args->weight)
    return INVALID("dweight is given, but there is no weight");
  const normops_tensor *const tensors[OPERANDS] = {[OP_S] = args->x,
                                                   [OP_WEIGHT] = args->weight,
                                                   [OP_DY] = grads->dy,
                                                   [OP_DX] = grads->dx,
                                                   [OP_DWEIGHT] = grads->dweight,
                                                   [OP_DBIAS] = grads->dbias,
                                                   [OP_DRESIDUAL] = grads->dresidual_out};
  TRY(normops_check_tensors(&call, backward_roles, tensors));
  if (grads->dweight)
    TRY(normops_check_same_shape("dweight", grads->dweight, "weight", args->weight));
  return normops_run_backward(&call, grads);
}
