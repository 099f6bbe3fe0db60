/* Forward: for each batch, find its rows' scales, and then write the rows. */
#include "direct.h"
#include "platform/memory.h"
#include "steps.h"
#include "tasks.h"
#include "team.h"

INLINE void sum_and_scale(Batch *batch) {
  /* One doubtful row foretells more, and those are quicker in batches than in a pipeline. */
  const size_t lag = batch->row_plan->tuning.pipeline.lag;
  const bool pipelines = batch->direct.pipeline && batch->run > lag && !batch->had_doubts;
  if (pipelines)
    batch->rows.count = lag;
  if (batch->direct.sum)
    sum_directly(batch);
  else
    normops_sum(batch);
  batch->had_doubts = scale_rows(batch);
  if (batch->had_doubts && batch->direct.centred_sum) {
    normops_recentre_directly(batch);
    batch->had_doubts = scale_rows(batch);
  } else if (pipelines && !batch->had_doubts) {
    normops_run_pipeline(batch);
    batch->had_doubts = scale_rows(batch);
  }
  if (batch->had_doubts)
    normops_review(batch);
}

INLINE void take_given_scales(Batch *batch) {
  if (batch->row_plan->first_sums != NO_PASS)
    normops_sum(batch); /* for its store of s */
  normops_take_given(batch);
}

/* Statistics come last, as they may replace x. */
INLINE void write_rows(Batch *batch, const Rows *rows) {
  if (batch->direct.output)
    write_directly(batch, rows);
  else if (batch->row_plan->last_pass != NO_PASS)
    normops_write_output(batch, rows);
  const bool is_ours = batch->plan->split.division != BY_OWN_SLICE || batch->task == 0;
  if (batch->call->present & STATISTICS && is_ours)
    normops_write_statistics(batch, rows);
}

static void write_ordinary_rows(Batch *batch) {
  const bool has_hard_rows = !is_empty(&batch->hard);
  EACH_RANGE (first, end, &batch->hard, batch->rows.count) {
    Rows range;
    if (has_hard_rows)
      normops_select_rows(&range, batch, first, end - first);
    write_rows(batch, has_hard_rows ? &range : &batch->rows);
  }
}

static void run_batches(Batch *batch) {
  while (normops_next_batch(batch)) {
    if (batch->direct.joins_runs && !batch->had_doubts && normops_write_runs_together(batch))
      continue;
    if (has_flag(batch->call, NORMOPS_GIVEN_STATS))
      take_given_scales(batch);
    else
      sum_and_scale(batch);
    write_ordinary_rows(batch);
  }
  if (batch->plan->ordinary.tuning.stream)
    batch->kernels->fence();
}

OUT_OF_LINE void run_batches_from(const Plan *plan, size_t task, size_t first) {
  Workspace workspace;
  Batch batch;
  normops_start_task(&batch, plan, task, &workspace);
  batch.position = first;
  run_batches(&batch);
}

void normops_run_batches(const void *plan_pointer, size_t task) {
  const Plan *plan = plan_pointer;
  size_t first = first_row_of(&plan->split, plan->ordinary.call, task);
  const size_t end = end_row_of(&plan->split, plan->ordinary.call, task);
  if (plan->path == HELD)
    first = normops_write_held_rows(plan, first, end);
  if (first != end)
    run_batches_from(plan, task, first);
}

/* Takes over a small call that has its scales, but also statistics or doubtful rows. */
OUT_OF_LINE void finish_small_call(const Plan *plan, Workspace *workspace, const RowSet *doubtful) {
  Batch batch;
  normops_start_task(&batch, plan, 0, workspace);
  normops_find_rows(&batch, 0, batch.end);
  batch.rows.count = batch.end;
  batch.hard = *doubtful;
  if (!is_empty(doubtful))
    normops_review(&batch);
  write_ordinary_rows(&batch);
  run_batches(&batch); /* of its hard rows */
}

/* Takes over from a row kernel, which has stopped at a doubtful row with these sums. */
OUT_OF_LINE void finish_rows(const Plan *plan, size_t task, size_t doubtful, const float *sums) {
  Workspace workspace;
  Batch batch;
  normops_start_task(&batch, plan, task, &workspace);
  normops_find_rows(&batch, doubtful, doubtful + 1);
  batch.direct.output = find_direct_output(batch.call, batch.kernels);
  put(&batch, SQUARES, 0, sums[0]);
  put(&batch, SUM, 0, sums[1]);
  normops_pad_planes(&batch, SQUARES, 2);
  scale_rows(&batch);
  normops_review(&batch);
  write_ordinary_rows(&batch);
  run_batches(&batch);
}

/* It needs no workspace, and so no probe, as long as the rows are ordinary. */
void normops_run_row_by_row(const void *plan_pointer, size_t task) {
  const Plan *plan = plan_pointer;
  const Call *call = plan->ordinary.call;
  char *rstd = takes(call, OP_RSTD) ? call->data[OP_RSTD] : NULL;
  float sums[2];
  Tile tile;
  tile_of_rows(&tile, call, call->data, call->rows, NULL);
  tile.sums = (char *)sums;
  size_t first = 0;
  if (RARELY(plan->split.tasks > 1)) {
    first = first_row_of(&plan->split, call, task);
    tile.lines = end_row_of(&plan->split, call, task) - first;
    EACH_BIT (op, call->present & ELEMENTWISE)
      tile.data[op] += (ptrdiff_t)first * tile.stride[op];
    rstd = rstd ? rstd + first * sizeof(float) : NULL;
  }
  const size_t written = plan->row_kernel->run(&tile, &plan->ordinary.constants, rstd);
  if (RARELY(written != tile.lines)) {
    probe_for_workspace();
    finish_rows(plan, task, first + written, sums);
  }
}

/* The steps of a batch without a Batch, whose bookkeeping would take as long as the kernels. */
void normops_run_small_call(const Plan *plan) {
  const Call *call = plan->ordinary.call;
  const Kernels *kernels = plan->ordinary.kernels;
  Workspace workspace;
  RowSet doubtful;
  Tile tile;
  tile_of_rows(&tile, call, call->data, call->rows, NULL);
  tile.scales = workspace.bytes;
  sum_tile_directly(kernels, plan->direct.sum, &tile, &workspace);
  if (kernels->scale(workspace.bytes, call->rows, &plan->ordinary.constants, false, &doubtful) ||
      call->present & STATISTICS)
    finish_small_call(plan, &workspace, &doubtful);
  else
    write_aligned(kernels, plan->direct.output, &tile, NULL);
}

void normops_run_on_threads(const Plan *plan) {
  if (plan->split.division != BY_SLICES) {
    run_tasks(
        plan->ordinary.call,
        (Tasks){plan->path == ROW_BY_ROW ? normops_run_row_by_row : normops_run_batches, plan},
        plan->split.tasks);
    return;
  }
  Team *team = normops_start_team(plan);
  if (team)
    run_batches(&team->batch);
  else
    normops_run_batches(plan, 0);
  free_lines(team);
}
