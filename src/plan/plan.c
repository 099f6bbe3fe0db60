/* Plans a call that goes in batches: its tasks, its path and its passes. */
#include "plan.h"

static const Pipeline *find_pipeline(const Plan *plan) {
  const RowPlan *rows = &plan->ordinary;
  if (!rows->tuning.pipeline.lag || !plan->direct.sum || !plan->direct.output ||
      rows->call->stages & ~BIT(RESIDUAL) || !keeps_s(rows->call) ||
      !rows_share_parameters(rows->call))
    return NULL;
  Recipe recipe = plan->direct.output->recipe;
  add_addends(&recipe, rows->call);
  recipe.streams = rows->tuning.pipeline.streams;
  return rows->kernels->find_pipeline(&recipe);
}

/* The mean of so few normal values is over their deviation for a row of many batches. */
static const Kernel *find_centred_sum(const Plan *plan) {
  enum { MAX_COLS = 24 };
  const Call *call = plan->ordinary.call;
  if (!plan->direct.sum || !plan->direct.sum->recipe.mean || call->in_double || !keeps_s(call) ||
      call->cols > MAX_COLS)
    return NULL;
  const Recipe recipe = {.type[OP_S] = call->type[OP_S], .mean = true, .recentred = true};
  return find_kernel(plan->ordinary.kernels->lists[SUMS], &recipe);
}

/* The sum must store nothing, since it is repeated if one of the runs has a doubtful row. */
static bool joins_runs(const Plan *plan) {
  const Call *call = plan->ordinary.call;
  return plan->direct.sum && plan->direct.output && call->kept_axes > 1 &&
         2 * call->axes[0].extent <= plan->ordinary.tuning.batch_rows &&
         call->s_storage == S_IS_X && !(call->present & STATISTICS);
}

/* From memory, passes are faster for their prefetching, unless they would compute s twice. */
static bool holds_rows(Plan *plan) {
  const RowPlan *rows = &plan->ordinary;
  return !is_sliced(rows) && (!rows->tuning.past_cache || !keeps_s(rows->call)) &&
         find_held_kernels(&plan->held, rows->call, rows->kernels);
}

/* Plans the passes that no direct kernel does, for the first batch of a task. */
static void plan_passes(Plan *plan) {
  const RowPlan *ordinary = &plan->ordinary;
  const Call *call = ordinary->call;
  const size_t task_rows = end_row_of(&plan->split, call, 0);
  const size_t rows = batch_size(ordinary, smaller(task_rows, call->axes[0].extent));
  if (!plan->direct.sum)
    normops_plan_pass(&plan->sums, ordinary, ordinary->first_sums, rows);
  if (!plan->direct.output)
    normops_plan_pass(&plan->last_pass, ordinary, ordinary->last_pass, rows);
}

void normops_plan_forward_batches(Plan *plan, Caches caches) {
  RowPlan *ordinary = &plan->ordinary;
  const Call *call = ordinary->call;
  normops_tune_forward(&ordinary->tuning, call, ordinary->kernels, caches);
  plan->split = normops_split_forward(ordinary);
  if (ordinary->tuning.row_by_row && !is_sliced(ordinary))
    plan->row_kernel = find_row_kernel(call, ordinary->kernels);
  if (plan->row_kernel) {
    plan->path = ROW_BY_ROW;
    return;
  }
  const bool transposes =
      call->cols <= ordinary->kernels->lanes && !takes_narrow_rows(call, ordinary->kernels);
  if (transposes || is_sliced(ordinary)) /* which only passes can do */
    plan->direct.sum = plan->direct.output = NULL;
  plan->direct.centred_sum = find_centred_sum(plan);
  plan->direct.pipeline = find_pipeline(plan);
  plan->direct.joins_runs = joins_runs(plan);
  plan->path = plan->direct.pipeline                     ? PIPELINE
               : plan->direct.sum && plan->direct.output ? DIRECT
               : holds_rows(plan)                        ? HELD
                                                         : PASSES;
  if (plan->path == PASSES) /* the others need passes only after a doubtful row */
    plan_passes(plan);
}

void normops_plan_backward(Plan *plan, Caches caches) {
  RowPlan *ordinary = &plan->ordinary;
  const Call *call = ordinary->call;
  if (!(call->present & (BIT(OP_DX) | PARAMETER_GRADIENTS)))
    return;
  ordinary->first_sums = ordinary->second_sums = GRADIENT_SUMS;
  ordinary->last_pass = GRADIENT;
  ordinary->may_scale_rows = false;
  normops_tune_backward(&ordinary->tuning, call, ordinary->kernels, caches);
  plan->split = normops_split_backward(ordinary);
  plan->path = PASSES;
  plan_passes(plan);
}
