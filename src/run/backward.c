/* Backward: for each batch, find its rows' scales and the means of g, and then write the gradients.
 * Each task sums its own share of dweight and dbias in doubles. The shares are merged in order,
 * whichever thread made them. */
#include "platform/memory.h"
#include "steps.h"
#include "tasks.h"

/* Whether a row that its lanes have doubts about needs wider ones. Doubles hold all that floats can
 * give, unless frozen statistics make z absurd. A row whose s has a NaN has nothing left to lose,
 * but for a frozen one's dx. */
static bool needs_more_range(const Batch *batch, size_t row, bool frozen) {
  const double squares = get(batch, SQUARES, row);
  if (!has_double_lanes(batch))
    return true;
  if (batch->call->in_double)
    return frozen || isfinite(squares);
  return frozen && !(sqrt(squares) * get(batch, RSTD, row) < 0x1p500);
}

static void find_means_of_g(Batch *batch, bool frozen) {
  RowSet doubtful = {{0}};
  batch->kernels->coefficients(batch->rows.planes, batch->rows.count, batch->call->cols,
                               &batch->row_plan->constants, frozen, &doubtful);
  EACH_ROW (row, &doubtful, batch->rows.count)
    if (needs_more_range(batch, row, frozen))
      add_row(&batch->hard, row);
}

static void run_batch(Batch *batch) {
  const bool frozen = has_flag(batch->call, NORMOPS_GIVEN_STATS);
  if (frozen)
    normops_take_given(batch);
  normops_sum(batch); /* if frozen, only to see that all is within range */
  if (!frozen && scale_rows(batch))
    normops_review(batch);
  find_means_of_g(batch, frozen);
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

typedef struct {
  const Plan *plan;
  double *scratch; /* the shares, or NULL if nothing is summed */
} Job;

static double *share_of(const Job *job, size_t task) {
  const size_t share = smaller(task, job->plan->split.shares - 1);
  return job->scratch ? job->scratch + share * job->plan->ordinary.call->share_size : NULL;
}

OUT_OF_LINE void run_backward_task(const void *job_pointer, size_t task) {
  const Job *job = job_pointer;
  Workspace workspace;
  Batch batch;
  normops_start_task(&batch, job->plan, task, &workspace);
  batch.share = share_of(job, task);
  if (batch.share)
    memset(batch.share, 0, batch.call->share_size * sizeof(double));
  while (normops_next_batch(&batch))
    run_batch(&batch);
}

static void run_and_merge_tasks(const Job *job) {
  const Plan *plan = job->plan;
  const Call *call = plan->ordinary.call;
  if (plan->split.threaded)
    run_tasks(call, (Tasks){run_backward_task, job}, plan->split.tasks);
  for (size_t task = 0; task < plan->split.tasks; task++) {
    if (!plan->split.threaded)
      run_backward_task(job, task);
    const Accumulation merge = {
        job->scratch, NULL, (char *)share_of(job, task), call->share_size, 1, 1, 1, 1};
    if (task > 0 && job->scratch)
      plan->ordinary.kernels->in_double->accumulate(&merge);
  }
}

/* Rounds a gradient's sums where they lie, and copies them out. Without sums it writes zeros. */
OUT_OF_LINE void write_summed_gradient(const Job *job, int op) {
  enum { BOX_SPANS = 3 };
  static const double zero = 0;
  const Call *call = job->plan->ordinary.call;
  SummedGradient gradient = call->gradients[op - OP_DWEIGHT];
  const Lines sums = {job->scratch ? (char *)(job->scratch + gradient.start) : (char *)&zero, 0};
  if (job->scratch)
    normops_convert(job->plan->ordinary.kernels->in_double, sums, gradient.dtype, sums, NORMOPS_F64,
                    1, gradient.count);
  size_t boxes = 1;
  for (int axis = 0; axis < NORMOPS_MAX_DIMS; axis++) {
    Span *span = &gradient.spans[axis];
    *span = (Span){larger(span->count, 1), span->to, job->scratch ? span->from : 0};
    boxes *= axis < BOX_SPANS ? 1 : span->count;
  }
  const Span *spans = gradient.spans;
  for (size_t number = 0; number < boxes; number++) {
    Box box = {call->data[op], sums.data, {spans[0], spans[1], spans[2]}};
    for (size_t axis = BOX_SPANS, rest = number; rest > 0; rest /= spans[axis++].count) {
      box.to += (ptrdiff_t)(rest % spans[axis].count) * spans[axis].to;
      box.from += (ptrdiff_t)(rest % spans[axis].count) * spans[axis].from;
    }
    normops_copy(&box, dtype_size(gradient.dtype), false);
  }
}

bool normops_run_backward(const Plan *plan, size_t *scratch_bytes) {
  const Call *call = plan->ordinary.call;
  Job job = {plan, NULL};
  if (__builtin_mul_overflow(call->share_size, plan->split.shares * sizeof(double), scratch_bytes))
    *scratch_bytes = round_down(SIZE_MAX, CACHE_LINE);
  if (*scratch_bytes && !(job.scratch = allocate_lines(*scratch_bytes)))
    return false;
  if (plan->path != EMPTY)
    run_and_merge_tasks(&job);
  EACH_BIT (op, call->summed)
    write_summed_gradient(&job, op);
  free_lines(job.scratch);
  return true;
}
