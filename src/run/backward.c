/* The rows are cut into partitions by their layout alone. Each sums its own share of dweight and
 * dbias in doubles, and the shares are merged in order, whoever made them. */
#include "gradient.h"
#include "platform/memory.h"
#include "run.h"
#include "tasks.h"
#include "walk.h"

enum { MAX_PARTITIONS = 32, SUMS_PER_LINE = CACHE_LINE / sizeof(double) };

/* dweight or dbias, as the caller has it, and the place of its sums in a share. */
typedef struct {
  char *data;
  normops_dtype dtype;
  size_t start, count;
  size_t extent[NORMOPS_MAX_DIMS];
  ptrdiff_t stride[NORMOPS_MAX_DIMS];
} Gradient;

typedef struct {
  const Call *call;
  const Kernels *kernels;
  size_t partitions, grain;
  double *scratch;
  size_t share_size; /* whole cache lines, so that no two shares have one in common */
  int ndim;
  Gradient gradients[2];
} Job;

/* Makes an operand describe its sums, dense doubles, unless each has only one term. */
static void redirect_to_sums(Job *job, Call *call, int op) {
  Gradient *gradient = &job->gradients[op - OP_DWEIGHT];
  *gradient = (Gradient){call->data[op], call->type[op], job->share_size, 1, {0}, {0}};
  for (int axis = 0; axis < call->ndim; axis++) {
    gradient->stride[axis] = call->axes[axis].stride[op];
    gradient->extent[axis] = gradient->stride[axis] ? call->axes[axis].extent : 1;
    gradient->count *= gradient->extent[axis];
  }
  if (gradient->count == call->rows * call->cols)
    return;
  size_t stride = sizeof(double);
  for (int axis = call->ndim - 1; axis >= 0; stride *= gradient->extent[axis--])
    call->axes[axis].stride[op] = gradient->stride[axis] ? (ptrdiff_t)stride : 0;
  call->type[op] = NORMOPS_F64;
  call->summed |= BIT(op);
  job->share_size += round_up(gradient->count, SUMS_PER_LINE);
}

static void run_partition(const Job *job, size_t partition, size_t share) {
  char *sums[2] = {NULL, NULL};
  if (job->scratch) {
    double *own = job->scratch + share * job->share_size;
    memset(own, 0, job->share_size * sizeof *own);
    EACH_BIT (op, job->call->summed)
      sums[op - OP_DWEIGHT] = (char *)(own + job->gradients[op - OP_DWEIGHT].start);
  }
  const size_t rows = job->call->rows;
  normops_run_rows(
      job->call, job->kernels, part_start(rows, job->partitions, partition, job->grain),
      part_start(rows, job->partitions, partition + 1, job->grain), normops_backward_step, sums);
}

static void run_own_partition(const void *job, size_t index) { run_partition(job, index, index); }

/* Interleaved rows are cut in whole pixels, or else in enough of each that little of what is
 * fetched goes to waste: halving 512 bytes of columns costs one thread up to 1.5x. */
static size_t partition_grain(const Call *call) {
  enum { PAGE_BYTES = 4096, LEAST_OF_COLUMNS = 1024, LEAST_OF_GROUPS = 256 };
  const size_t run = call->axes[0].extent, step = magnitude(call->axes[0].stride[OP_S]);
  if (!normops_rows_interleave(call))
    return 1;
  if (step == 0 || (call->rows > run && run * step <= PAGE_BYTES))
    return run;
  const size_t least = step == (size_t)element_size(call, OP_S)
                           ? LEAST_OF_COLUMNS
                           : smaller(larger(run / 2 * step, LEAST_OF_GROUPS), LEAST_OF_COLUMNS);
  return smaller(run, (least + step - 1) / step);
}

static void count_partitions(Job *job) {
  const Call *call = job->call;
  const size_t elements = call->rows * call->cols;
  job->grain = partition_grain(call);
  size_t most =
      smaller(smaller(MAX_PARTITIONS, call->rows / job->grain), elements / MIN_TASK_ELEMENTS);
  if (job->share_size) {
    /* Clearing and merging a share costs a row or two, so only the first few may be small. */
    const size_t terms = elements / job->share_size;
    most = smaller(most, terms >= 128 ? terms / 64 : smaller(2, terms / 8));
  }
  for (job->partitions = 1; 2 * job->partitions <= most;) /* a power of two suits most teams */
    job->partitions *= 2;
}

static bool run_partitions(Job *job, size_t *scratch_bytes) {
  count_partitions(job);
  const bool threaded = thread_count(job->call) > 1 && job->partitions > 1;
  const size_t shares = threaded ? job->partitions : smaller(job->partitions, 2);
  if (__builtin_mul_overflow(job->share_size, shares * sizeof(double), scratch_bytes))
    *scratch_bytes = round_down(SIZE_MAX, CACHE_LINE);
  if (*scratch_bytes && !(job->scratch = allocate_lines(*scratch_bytes)))
    return false;
  if (threaded)
    run_tasks(job->call, (Tasks){run_own_partition, job}, job->partitions);
  for (size_t partition = 0; partition < job->partitions; partition++) {
    const size_t share = smaller(partition, shares - 1);
    if (!threaded)
      run_partition(job, partition, share);
    if (share > 0 && job->scratch) {
      const Accumulation merge = {job->scratch,
                                  NULL,
                                  (char *)(job->scratch + share * job->share_size),
                                  job->share_size,
                                  1,
                                  1,
                                  1,
                                  1};
      job->kernels->in_double->accumulate(&merge);
    }
  }
  return true;
}

static void copy_piece(const Batch *batch, Piece *piece) {
  (void)batch;
  normops_store(piece, OP_Y, fetch(piece, OP_S));
}

/* Writes a gradient from its sums, or from zeros, as the one row of a call that only converts. */
OUT_OF_LINE void write_gradient(const Job *job, const Gradient *gradient, Call *call) {
  static const double zero = 0;
  call->present = BIT(OP_S) | BIT(OP_Y);
  call->summed = call->flags = 0;
  call->type[OP_S] = NORMOPS_F64;
  call->type[OP_Y] = (uint8_t)gradient->dtype;
  call->ndim = job->ndim;
  call->normalized = ~0U;
  call->cols = gradient->count;
  size_t stride = job->scratch ? sizeof(double) : 0;
  for (int axis = job->ndim - 1; axis >= 0; stride *= gradient->extent[axis--])
    call->axes[axis] = (Axis){gradient->extent[axis],
                              {[OP_S] = (ptrdiff_t)stride, [OP_Y] = gradient->stride[axis]}};
  normops_arrange(call);

  Workspace workspace;
  const Rows row = {
      .data = {[OP_S] = job->scratch ? (char *)(job->scratch + gradient->start) : (char *)&zero,
               [OP_Y] = gradient->data},
      .count = 1};
  Pass pass = {.call = call, .kernels = job->kernels->in_double};
  normops_route_output(&pass.route, call, 1, call->present, OP_Y);
  normops_reach(&pass, OP_S, NORMOPS_F64, false);
  normops_reach_output(&pass, OP_Y, false);
  normops_lay_out(&pass, workspace.bytes, &workspace,
                  (Limits){1, SIZE_MAX, CACHE_LINE, SIZE_MAX, false, 0});
  walk(NULL, &pass, &row, copy_piece);
}

bool normops_run_backward(Call *call, size_t *scratch_bytes) {
  Job job = {.call = call, .kernels = kernels_for(call), .ndim = call->ndim};
  EACH_BIT (op, call->present & PARAMETER_GRADIENTS)
    redirect_to_sums(&job, call, op);
  if (call->rows && call->cols && call->present & (BIT(OP_DX) | PARAMETER_GRADIENTS)) {
    normops_arrange(call);
    if (!run_partitions(&job, scratch_bytes))
      return false;
  }
  EACH_BIT (op, call->summed)
    write_gradient(&job, &job.gradients[op - OP_DWEIGHT], call);
  free_lines(job.scratch);
  return true;
}
