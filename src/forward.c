/* Runs a planned forward call: splits its rows into tasks, and each task into batches. */
#include "elements.h"
#include "exact.h"
#include "flow.h"

#define STATISTICS (FIELD(OP_MEAN) | FIELD(OP_VARIANCE) | FIELD(OP_RSTD) | FIELD(OP_NORM))

typedef struct {
  double mean[MAX_BATCH], variance[MAX_BATCH], rstd[MAX_BATCH], norm[MAX_BATCH];
} BatchStatistics;

static void move_statistic(Movement movement, const Batch *batch, int op, double *values) {
  const Plan *plan = batch->plan;
  if (has(plan->form, op))
    normops_move(movement, &plan->kept, op, type_of(plan->form, op), plan->data[op], batch->row,
                 batch->tile.lines, values);
}

/* Sets the scales from the caller's statistics, and returns the rows that fp32 cannot hold. */
static uint64_t take_given(Batch *batch, BatchStatistics *given) {
  const Plan *plan = batch->plan;
  const bool is_f64 = type_of(plan->form, OP_S) == NORMOPS_F64;
  uint64_t hard = 0;
  if (has(plan->form, OP_X) && !is_f64)
    normops_reduce(batch, &batch->sum); /* for its store of x + residual */
  batch->state.recentred = true;
  memset(given->mean, 0, sizeof given->mean);
  move_statistic(READ_DOUBLES, batch, OP_MEAN, given->mean);
  move_statistic(READ_DOUBLES, batch, OP_VARIANCE, given->variance);
  for (size_t row = 0; row < batch->tile.lines; row++) {
    const double mean = given->mean[row];
    const ExactStatistics of = normops_known_statistics(plan, mean, given->variance[row]);
    const double rstd = given->rstd[row] = of.rstd;
    given->norm[row] = of.norm;
    batch->state.centre[row] = (float)mean;
    batch->state.rstd[row] = (float)rstd;
    batch->state.shift[row] = (float)(((float)mean - mean) * rstd);
    if (is_f64 || !(rstd >= 0x1p-60 && rstd <= 0x1p60 && fabs(mean) * (1 + rstd) <= 0x1p100))
      hard |= (uint64_t)1 << row;
  }
  return hard;
}

/* The statistics as fp32 found them, which are good enough for all but hard and vague rows. */
static void take_found(const BatchState *state, size_t rows, BatchStatistics *all) {
  for (size_t row = 0; row < rows; row++) {
    all->mean[row] = (double)state->centre[row] + state->drift[row];
    all->variance[row] = state->variance[row];
    all->rstd[row] = state->rstd[row];
    all->norm[row] = state->rstd[row] == 0 ? 0 : 1 / state->rstd[row];
  }
}

static void finish_exactly(const Batch *batch, size_t row, bool is_hard, BatchStatistics *all) {
  const Plan *plan = batch->plan;
  const Tile alone = rows_of(&batch->tile, row, 1);
  if (type_of(plan->form, OP_X) == NORMOPS_F64)
    normops_exact_add(plan, &alone);
  const ExactStatistics of =
      plan->form & GIVEN ? normops_known_statistics(plan, all->mean[row], all->variance[row])
                         : normops_exact_statistics(plan, &alone, batch->s_form);
  all->mean[row] = of.mean;
  all->variance[row] = of.variance;
  all->rstd[row] = of.rstd;
  all->norm[row] = of.norm;
  if (is_hard && has(plan->form, OP_Y))
    normops_exact_output(plan, &alone, batch->s_form, &of);
}

/* A batch with hard rows or statistics. Those are written last, as they may replace x. */
__attribute__((noinline)) static void finish_with_care(Batch *batch, const Pass *output,
                                                       Verdict verdict) {
  const Plan *plan = batch->plan;
  BatchStatistics all;
  const bool given = plan->form & GIVEN;
  if (given)
    verdict = (Verdict){take_given(batch, &all), 0};
  else if (verdict.hard != all_rows(batch->tile.lines))
    take_found(&batch->state, batch->tile.lines, &all);
  const uint64_t exact = verdict.hard | (plan->form & STATISTICS ? verdict.vague : 0);
  for (uint64_t rows = exact; rows; rows &= rows - 1)
    finish_exactly(batch, lowest(rows), verdict.hard >> lowest(rows) & 1, &all);
  if (has(plan->form, OP_Y))
    normops_run_except(plan, output, &batch->tile, &batch->state, verdict.hard);
  if (!given) {
    move_statistic(WRITE_DOUBLES, batch, OP_MEAN, all.mean);
    move_statistic(WRITE_DOUBLES, batch, OP_VARIANCE, all.variance);
  }
  move_statistic(WRITE_DOUBLES, batch, OP_RSTD, all.rstd);
  move_statistic(WRITE_DOUBLES, batch, OP_NORM, all.norm);
}

static void start_forward(Batch *batch, Pass *output, const Plan *plan, const KernelTable *kernels,
                          size_t first, size_t end) {
  normops_start_batches(batch, plan, kernels, SUMMED, first, end, 1);
  const Form wanted = FIELD(OP_Y) | FIELD(OP_WEIGHT) | FIELD(OP_BIAS) | FIELD(ROUNDED_Z) |
                      HAS_MEAN | HAS_OFFSET | (has(plan->form, ROUNDED_Z) ? GIVEN : 0);
  prepare_pass(output, plan, kernels->output, batch->s_form | (plan->form & wanted), FIELD(OP_Y),
               ACROSS | UNIFORM | CHANNELS);
}

void normops_finish_forward(Batch *batch, const Plan *plan, const KernelTable *kernels,
                            uint64_t doubtful) {
  Pass output;
  start_forward(batch, &output, plan, kernels, 0, plan->rows);
  batch->capacity = plan->rows;
  next_batch(batch);
  finish_with_care(batch, &output, normops_review(batch, doubtful));
}

static void forward_rows(const Plan *plan, const KernelTable *kernels, size_t first, size_t end) {
  const Form form = plan->form;
  const bool only_y = has(form, OP_Y) && !(form & STATISTICS);
  Batch batch;
  Pass output;
  start_forward(&batch, &output, plan, kernels, first, end);
  Flow flow;
  flow.pipeline = NULL;
  if (only_y && batch.caching.lag)
    normops_start_flow(&flow, &batch, &output);
  while (next_batch(&batch)) {
    const Verdict found = form & GIVEN    ? (Verdict){0, 0}
                          : flow.pipeline ? normops_flow(&flow, &batch)
                                          : measure(&batch);
    if (only_y && !found.hard)
      run_pass(plan, &output, &batch.tile, &batch.state);
    else
      finish_with_care(&batch, &output, found);
  }
  end_batches(&batch);
}

typedef struct {
  const Plan *plan;
  const KernelTable *kernels;
  size_t tasks, grain;
} Split;

static void NORMOPS_CALL forward_task(void *arg, size_t index) {
  const Split *split = arg;
  const size_t rows = split->plan->rows;
  forward_rows(split->plan, split->kernels, part_start(rows, split->tasks, index, split->grain),
               part_start(rows, split->tasks, index + 1, split->grain));
}

void normops_run_forward(const Plan *plan) {
  enum { TASKS_PER_THREAD = 4, MIN_SPARE_TASK_ELEMENTS = 8 * MIN_TASK_ELEMENTS };
  const KernelTable *kernels = normops_kernels();
  const size_t threads = thread_count(plan), elements = plan->rows * plan->cols;
  size_t tasks = smaller(smaller(threads, plan->rows), elements / MIN_TASK_ELEMENTS);
  if (tasks <= 1) {
    forward_rows(plan, kernels, 0, plan->rows);
    return;
  }
  /* Spare tasks let a pool that steals work make up for a slow thread. */
  if (elements / MIN_SPARE_TASK_ELEMENTS / TASKS_PER_THREAD >= tasks &&
      plan->rows / MAX_BATCH / TASKS_PER_THREAD >= tasks)
    tasks *= TASKS_PER_THREAD;
  /* Where neighbouring rows share cache lines, as columns and statistics do, cut between lines. */
  const bool adjacent =
      has(plan->across.contiguous, OP_S) || plan->rows / tasks >= 8 * (size_t)MAX_BATCH;
  const size_t grain = adjacent ? CACHE_LINE / 2 : 1;
  Split split = {plan, kernels, smaller(tasks, (plan->rows + grain - 1) / grain), grain};
  plan->executor->parallel_for(plan->executor->context, forward_task, &split, split.tasks);
}
