/* Clears and merges shares, and rounds them into dweight and dbias. */
#include "shares.h"
#include "piece.h"
#include "tasks.h"

typedef struct {
  const Shares *shares;
  size_t tasks;
} Job;

static void run_job(const Shares *shares, void (*run)(const void *job, size_t task)) {
  const Call *call = shares->plan->ordinary.call;
  /* Sums that the caller makes alone are in its cache alone. */
  const size_t doubles = shares->plan->split.threaded ? call->share_size * shares->count : 0;
  const Job job = {shares, normops_tasks_for(call, doubles)};
  if (job.tasks > 1)
    run_tasks(call, (Tasks){run, &job}, job.tasks);
  else
    run(&job, 0);
}

/* Where a task's part of a share starts. */
static size_t start_of(const Job *job, size_t task) {
  return part_start(job->shares->plan->ordinary.call->share_size, job->tasks, task, CACHE_LINE);
}

static void clear_part(const void *job_pointer, size_t task) {
  const Job *job = job_pointer;
  const size_t first = start_of(job, task);
  memset(job->shares->data + first, 0, (start_of(job, task + 1) - first) * sizeof(double));
}

void normops_clear_first_share(const Shares *shares) {
  if (shares->data)
    run_job(shares, clear_part);
}

static bool is_contiguous(const SummedGradient *gradient) {
  return gradient->spans[0].to == gradient->spans[0].from && !gradient->spans[1].count;
}

/* It also writes its part of each gradient that is contiguous. */
static void merge_part(const void *job_pointer, size_t task) {
  const Job *job = job_pointer;
  const Shares *shares = job->shares;
  const Call *call = shares->plan->ordinary.call;
  const Kernels *kernels = shares->plan->ordinary.kernels->in_double;
  const size_t first = start_of(job, task), end = start_of(job, task + 1);
  for (size_t share = 1; share < shares->count; share++)
    add_doubles(kernels, shares->data + first, shares->data + share * call->share_size + first,
                end - first);
  EACH_BIT (op, call->summed) {
    const SummedGradient *gradient = &call->gradients[op - OP_DWEIGHT];
    const size_t from = larger(first, gradient->start);
    const size_t to = smaller(end, gradient->start + gradient->count);
    if (from < to && is_contiguous(gradient))
      normops_convert(
          kernels,
          (Lines){call->data[op] + (from - gradient->start) * dtype_size(gradient->dtype), 0},
          gradient->dtype, (Lines){(char *)(shares->data + from), 0}, NORMOPS_F64, 1, to - from);
  }
}

/* Rounds a gradient's sums where they lie, and copies them out. Without sums it writes zeros. */
static void scatter_gradient(const Shares *shares, int op) {
  enum { BOX_SPANS = 3 };
  static const double zero = 0;
  const Call *call = shares->plan->ordinary.call;
  SummedGradient gradient = call->gradients[op - OP_DWEIGHT];
  const Lines sums = {shares->data ? (char *)(shares->data + gradient.start) : (char *)&zero, 0};
  if (shares->data)
    normops_convert(shares->plan->ordinary.kernels->in_double, sums, gradient.dtype, sums,
                    NORMOPS_F64, 1, gradient.count);
  size_t boxes = 1;
  for (int axis = 0; axis < NORMOPS_MAX_DIMS; axis++) {
    Span *span = &gradient.spans[axis];
    *span = (Span){larger(span->count, 1), span->to, shares->data ? span->from : 0};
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

void normops_write_shares(const Shares *shares) {
  const Call *call = shares->plan->ordinary.call;
  if (shares->data)
    run_job(shares, merge_part);
  EACH_BIT (op, call->summed)
    if (!shares->data || !is_contiguous(&call->gradients[op - OP_DWEIGHT]))
      scatter_gradient(shares, op);
}
