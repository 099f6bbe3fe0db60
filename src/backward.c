/* Runs a checked backward call. The rows are cut into partitions by shape alone. Each sums its own
 * share of dweight and dbias in doubles, and the shares are merged in order, whoever made them. */
#include "batch.h"
#include "elements.h"
#include "exact.h"
#include <stdlib.h>

enum {
  MAX_PARTITIONS = 32,
  SUMS_PER_LINE = CACHE_LINE / sizeof(double), /* no two shares have a cache line in common */
  MIN_BATCH_ROWS = 16,                         /* they share one update of the sums */
};

typedef struct {
  Plan plan;
  const KernelTable *kernels;
  size_t partitions;
  double *scratch;
  size_t dweight_count; /* a share is dweight's sums, then dbias's */
  size_t share_size;
} Job;

/* Turns the sums of g into dx's coefficients. Returns the rows whose g is near fp32's limits. */
static uint64_t find_coefficients(Batch *batch) {
  BatchState *state = &batch->state;
  const float per_element = state->per_element / GRADIENT_GUARD;
  const bool has_mean = batch->plan->form & HAS_MEAN;
  uint64_t hard = 0;
  for (size_t row = 0; row < batch->tile.lines; row++) {
    const float size = fabsf(state->sum[row]) + fabsf(state->products[row]);
    const bool clamped = batch->plan->clamp && sqrtf(state->variance[row]) < state->clamp_eps;
    state->mean_g[row] = has_mean ? state->sum[row] * per_element : 0;
    state->mean_gz[row] = clamped ? 0 : state->products[row] * per_element;
    /* Sums of 0 nearly always mean a dy of 0. Only a large rstd could magnify what they hide. */
    if (size == 0 ? state->rstd[row] > 0x1p20F : !(size > 0x1p-64F && size < INFINITY))
      hard |= (uint64_t)1 << row;
  }
  return hard;
}

static void backward_rows(const Plan *plan, const KernelTable *kernels, size_t first, size_t end) {
  const Form sums = SUMS_OF_ROWS;
  /* Without a mean, centre and shift are zero: one form serves every kind. */
  const Form z_and_dy = (plan->form & (FIELD(OP_S) | FIELD(OP_DY))) | HAS_MEAN | GRADIENT;
  const Form z_and_g = z_and_dy | (plan->form & (FIELD(OP_WEIGHT) | HAS_OFFSET));
  Pass g_sums;
  prepare_pass(&g_sums, plan, kernels->sum, z_and_g, 0, ORDERED);
  Pass affine;
  prepare_pass(&affine, plan, kernels->daffine, z_and_dy | (plan->form & sums), sums, 0);
  Pass dx;
  prepare_pass(&dx, plan, kernels->output,
               z_and_g | (plan->form & (FIELD(OP_DX) | FIELD(OP_DRESIDUAL))), FIELD(OP_DX), 0);
  Pass both;
  prepare_pass(&both, plan, kernels->daffine, affine.form | dx.form, sums | FIELD(OP_DX), 0);
  const bool at_once =
      plan->form & sums && has(plan->form, OP_DX) && both.kernel && both.route != GATHERED;
  Batch batch;
  normops_start_batches(&batch, plan, kernels, FIELD(OP_S), first, end,
                        plan->form & sums ? MIN_BATCH_ROWS : 1);
  while (next_batch(&batch)) {
    uint64_t hard = measure(&batch).hard;
    if (hard != all_rows(batch.tile.lines)) {
      normops_reduce(&batch, &g_sums);
      hard |= find_coefficients(&batch);
    }
    if (plan->form & sums) /* first, as dx may replace dy */
      normops_run_except(plan, at_once ? &both : &affine, &batch.tile, &batch.state, hard);
    if (has(plan->form, OP_DX) && !at_once)
      normops_run_except(plan, &dx, &batch.tile, &batch.state, hard);
    for (; hard; hard &= hard - 1) {
      const Tile alone = rows_of(&batch.tile, lowest(hard), 1);
      normops_exact_gradients(plan, &alone);
    }
  }
  end_batches(&batch);
}

static void run_partition(const Job *job, size_t partition, size_t share) {
  Plan plan = job->plan;
  if (job->scratch) {
    double *sums = job->scratch + share * job->share_size;
    memset(sums, 0, job->share_size * sizeof *sums);
    plan.data[OP_DWEIGHT] = (char *)sums;
    plan.data[OP_DBIAS] = (char *)(sums + job->dweight_count);
  }
  backward_rows(&plan, job->kernels, part_start(plan.rows, job->partitions, partition, 1),
                part_start(plan.rows, job->partitions, partition + 1, 1));
}

static void NORMOPS_CALL backward_task(void *job, size_t index) {
  run_partition(job, index, index);
}

static void merge_share(const Job *job, size_t share) {
  double *total = job->scratch, *sums = total + share * job->share_size;
  for (size_t line = 0; line < job->share_size; line += SUMS_PER_LINE) {
    double merged[SUMS_PER_LINE];
    UNROLLED
    for (size_t i = 0; i < SUMS_PER_LINE; i++)
      merged[i] = total[line + i] + sums[line + i];
    memcpy(total + line, merged, sizeof merged);
  }
}

/* Writes a tensor from its sums in row-major order; without sums, from zeros. */
static void write_gradient(const normops_tensor *tensor, size_t count, double *sums) {
  if (count == 0)
    return;
  Space space = {.ndim = tensor->ndim};
  for (int axis = 0; axis < tensor->ndim; axis++) {
    const int own = tensor->ndim - 1 - axis;
    space.shape[axis] = (size_t)tensor->shape[own];
    if (space.shape[axis] > 1)
      space.stride[axis][0] =
          (ptrdiff_t)tensor->strides[own] * (ptrdiff_t)dtype_size(tensor->dtype);
  }
  double zeros[64] = {0};
  const size_t step = sums ? count : sizeof zeros / sizeof zeros[0];
  for (size_t first = 0; first < count; first += step)
    normops_move(WRITE_DOUBLES, &space, 0, tensor->dtype, tensor->data, first,
                 smaller(step, count - first), sums ? sums : zeros);
}

/* Makes a view describe its sums: row-major doubles. Returns how many there are. */
static size_t redirect_to_sums(Call *call, int op) {
  View *view = &call->views[op];
  if (!has_bit(call->present, op))
    return 0;
  size_t stride = sizeof(double);
  for (int axis = call->args->x->ndim - 1; axis >= 0; axis--) {
    if (view->stride[axis]) {
      view->stride[axis] = (ptrdiff_t)stride;
      stride *= (size_t)call->args->x->shape[axis];
    }
  }
  view->dtype = NORMOPS_F64;
  return view->count;
}

static normops_status run_partitions(Job *job, size_t sum_count) {
  const Plan *plan = &job->plan;
  const size_t elements = plan->rows * plan->cols;
  size_t most = smaller(smaller(MAX_PARTITIONS, plan->rows), elements / MIN_TASK_ELEMENTS);
  if (sum_count) {
    /* Clearing and merging a share costs a row or two, so only the first few may be small. */
    const size_t terms = elements / sum_count;
    most = smaller(most, terms >= 128 ? terms / 32 : smaller(4, terms / 4));
  }
  for (job->partitions = 1; 2 * job->partitions <= most;) /* a power of two suits most teams */
    job->partitions *= 2;

  const bool threaded = thread_count(plan) > 1 && job->partitions > 1;
  const size_t shares = threaded ? job->partitions : smaller(job->partitions, 2);
  job->share_size = (sum_count + SUMS_PER_LINE - 1) / SUMS_PER_LINE * SUMS_PER_LINE;
  size_t bytes = 0;
  if (sum_count && (__builtin_mul_overflow(job->share_size, shares * sizeof(double), &bytes) ||
                    !(job->scratch = aligned_alloc(CACHE_LINE, bytes)))) {
    normops_set_error("out of memory: dweight and dbias need scratch for %zu x %zu doubles", shares,
                      job->share_size);
    return NORMOPS_OUT_OF_MEMORY;
  }

  if (threaded)
    plan->executor->parallel_for(plan->executor->context, backward_task, job, job->partitions);
  for (size_t partition = 0; partition < job->partitions; partition++) {
    const size_t share = smaller(partition, shares - 1);
    if (!threaded)
      run_partition(job, partition, share);
    if (share > 0 && sum_count)
      merge_share(job, share);
  }
  return NORMOPS_OK;
}

normops_status normops_run_backward(Call *call, const normops_grads *grads) {
  Job job = {.kernels = normops_kernels(), .dweight_count = redirect_to_sums(call, OP_DWEIGHT)};
  const size_t dbias_count = redirect_to_sums(call, OP_DBIAS);
  if (call->rows > 0) {
    normops_plan(&job.plan, call);
    TRY(run_partitions(&job, job.dweight_count + dbias_count));
  }
  write_gradient(grads->dweight, job.dweight_count, job.scratch);
  write_gradient(grads->dbias, dbias_count, job.scratch ? job.scratch + job.dweight_count : NULL);
  free(job.scratch);
  return NORMOPS_OK;
}
