/* Backward: for each batch, find its rows' scales and the means of g, and then write the gradients.
 * Each task sums its own share of dweight and dbias. Without the memory for threads, the same
 * tasks run in turn. */
#include "platform/memory.h"
#include "shares.h"
#include "steps.h"
#include "tasks.h"
#include "team.h"

static void run_batch(Batch *batch) {
  const bool frozen = has_flag(batch->call, NORMOPS_GIVEN_STATS);
  if (frozen)
    normops_take_given(batch);
  normops_sum(batch); /* if frozen, only to see that all is within range */
  if (!frozen && scale_rows(batch))
    normops_review(batch);
  normops_find_means_of_g(batch);
  EACH_RANGE (first, end, &batch->hard, batch->rows.count) {
    Rows ordinary;
    normops_select_rows(&ordinary, batch, first, end - first);
    normops_write_gradients(batch, &ordinary);
  }
  if (has_double_lanes(batch)) { /* there are no wider ones to redo these in */
    EACH_ROW (row, &batch->hard, batch->rows.count)
      normops_write_extended(batch, row);
    batch->hard = (RowSet){{0}};
  }
}

static void run_batches(Batch *batch) {
  while (normops_next_batch(batch))
    run_batch(batch);
}

/* With only two shares, the tasks after the first take turns in the second. */
OUT_OF_LINE void run_backward_task(const void *shares_pointer, size_t task) {
  const Shares *shares = shares_pointer;
  const size_t size = shares->plan->ordinary.call->share_size;
  Workspace workspace;
  Batch batch;
  normops_start_task(&batch, shares->plan, task, &workspace);
  if (shares->data) {
    batch.share =
        memset(shares->data + smaller(task, shares->count - 1) * size, 0, size * sizeof(double));
    batch.slice_share = shares->data + size;
  }
  run_batches(&batch);
}

/* `extra` doubles follow the shares. */
static bool allocate_shares(Shares *shares, size_t count, size_t extra, size_t *bytes) {
  const size_t size = shares->plan->ordinary.call->share_size;
  shares->count = count;
  if (__builtin_mul_overflow(size, count, bytes) || __builtin_add_overflow(*bytes, extra, bytes) ||
      __builtin_mul_overflow(*bytes, sizeof(double), bytes))
    *bytes = round_down(SIZE_MAX, CACHE_LINE);
  return !size || (shares->data = allocate_lines(*bytes));
}

/* These three return false if they cannot have their memory. */
static bool run_rows_on_threads(Shares *shares, size_t *bytes) {
  const Plan *plan = shares->plan;
  if (!allocate_shares(shares, plan->split.tasks, 0, bytes))
    return false;
  run_tasks(plan->ordinary.call, (Tasks){run_backward_task, shares}, plan->split.tasks);
  return true;
}

static bool run_slices_on_threads(Shares *shares, size_t *bytes) {
  Team *team = normops_start_team(shares->plan);
  const bool has_memory = team && allocate_shares(shares, 1, 0, bytes);
  if (has_memory) {
    normops_clear_first_share(shares);
    team->batch.share = shares->data;
    run_batches(&team->batch);
  }
  free_lines(team);
  return has_memory;
}

static bool run_in_turn(Shares *shares, size_t *bytes) {
  const Plan *plan = shares->plan;
  const Call *call = plan->ordinary.call;
  const size_t size = call->share_size, most_of_slice = call->rows * call->cols / TERMS_PER_SHARE;
  const size_t slice_size = plan->split.division == BY_SLICES ? smaller(size, most_of_slice) : 0;
  if (!allocate_shares(shares, smaller(plan->split.tasks, 2),
                       round_up(slice_size, CACHE_LINE / sizeof(double)), bytes))
    return false;
  for (size_t task = 0; task < plan->split.tasks; task++) {
    run_backward_task(shares, task);
    if (task > 0 && shares->data)
      add_doubles(plan->ordinary.kernels, shares->data, shares->data + size, size);
  }
  shares->count = 1;
  return true;
}

bool normops_run_backward(const Plan *plan, size_t *scratch_bytes) {
  Shares shares = {plan, NULL, 0};
  const bool ran_on_threads =
      plan->split.threaded &&
      (plan->split.division == BY_SLICES ? run_slices_on_threads(&shares, scratch_bytes)
                                         : run_rows_on_threads(&shares, scratch_bytes));
  if (plan->path != EMPTY && !ran_on_threads && !run_in_turn(&shares, scratch_bytes))
    return false;
  normops_write_shares(&shares);
  free_lines(shares.data);
  return true;
}
