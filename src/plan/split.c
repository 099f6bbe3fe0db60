/* Chooses between giving each task rows of its own and cutting the passes into slices, by an
 * estimate of the time that each would take. Times are counted in elements. */
#include "split.h"

enum {
  MIN_TASK_ELEMENTS = 16384, /* with fewer, handing a task to a spinning thread gains nothing */
  HANDOUT = 12288,           /* the time of one call of the executor */
  /* Fetching a run of memory costs as much as this many more bytes of it, where the runs are far
   * apart: the CPU's own prefetching then fetches what lies between them too. */
  RUN_START_BYTES = 768,
};

static size_t thread_count(const Call *call) {
  return call->parts ? call->parts : call->executor ? larger(call->executor->threads, 1) : 1;
}

size_t normops_tasks_for(const Call *call, size_t doubles) {
  return larger(smaller(thread_count(call), doubles / (MIN_TASK_ELEMENTS / 2)), 1);
}

/* The time of the longest of some tasks that start on multiples of `grain` rows. */
static double time_by_rows(const Call *call, size_t tasks, size_t grain) {
  const size_t rows =
      smaller(divide_up(divide_up(call->rows, grain), larger(tasks, 1)) * grain, call->rows);
  const size_t run = call->axes[0].extent;
  const size_t bytes = smaller(rows, run) * magnitude(call->axes[0].stride[source_of_s(call)]);
  const bool cuts_pixels = normops_rows_interleave(call) && rows % run && rows < 2 * run && bytes;
  return (double)rows * (double)call->cols *
         (cuts_pixels ? 1 + RUN_START_BYTES / (double)bytes : 1);
}

/* `per_batch` is the time that each batch takes to call the executor. */
static double time_by_slices(const Call *call, size_t batch_rows, size_t threads,
                             double per_batch) {
  const size_t run = call->axes[0].extent, elements = smaller(batch_rows, run) * call->cols;
  const size_t slices = larger(smaller(threads, elements / MIN_SLICE_ELEMENTS), 1);
  const size_t batches = call->rows / run * divide_up(run, batch_rows);
  return (double)call->rows * (double)call->cols / (double)slices + (double)batches * per_batch;
}

/* Where neighbouring rows share cache lines, as columns and statistics do, cut between lines; and
 * where they share pixels, between images if that is faster. */
static size_t forward_grain(const Call *call, size_t tasks) {
  const int s = source_of_s(call);
  const bool adjacent =
      call->axes[0].stride[s] == element_size(call, s) || call->rows / tasks >= 512;
  const size_t grain = adjacent ? CACHE_LINE / 2 : 1, run = call->axes[0].extent;
  return run < call->rows && time_by_rows(call, tasks, run) <= time_by_rows(call, tasks, grain)
             ? run
             : grain;
}

static Split split_forward_by_rows(const Call *call, size_t tasks) {
  enum { TASKS_PER_THREAD = 4, MIN_SPARE_ELEMENTS = 1 << 18, MIN_SPARE_ROWS = 64 };
  if (call->parts)
    return (Split){BY_ROWS, smaller(call->parts, call->rows), 1, false};
  /* Spare tasks let a pool that steals work make up for a slow thread. */
  if (call->rows * call->cols / MIN_SPARE_ELEMENTS / TASKS_PER_THREAD >= tasks &&
      call->rows / MIN_SPARE_ROWS / TASKS_PER_THREAD >= tasks && !normops_rows_interleave(call))
    tasks *= TASKS_PER_THREAD;
  const size_t grain = forward_grain(call, tasks);
  tasks = smaller(tasks, divide_up(call->rows, grain));
  return (Split){BY_ROWS, tasks, grain, tasks > 1};
}

Split normops_split_forward(RowPlan *rows) {
  const Call *call = rows->call;
  const size_t tasks = smaller(thread_count(call), call->rows * call->cols / MIN_TASK_ELEMENTS);
  if (tasks <= 1)
    return (Split){BY_ROWS, call->parts ? smaller(call->parts, call->rows) : 1, 1, false};
  const Split by_rows = split_forward_by_rows(call, tasks);
  const bool has_sums = rows->first_sums != NO_PASS;
  if (has_sums && call->parts) /* which have no barrier */
    return by_rows;
  /* A thread has only its slice of a batch in its cache, so a batch can be that much larger. */
  const size_t batch_rows = normops_larger_batch(
      call, rows->kernels, rows->tuning.batch_rows * smaller(tasks, MAX_BATCH));
  /* 16-bit elements take less time, and a team takes about as long to start as a handout. */
  const double handout = element_size(call, source_of_s(call)) == 2 ? 1.5 * HANDOUT : HANDOUT;
  const double with_rows = time_by_rows(call, smaller(by_rows.tasks, tasks), by_rows.grain);
  const double with_slices =
      1.1 * time_by_slices(call, batch_rows, tasks, has_sums ? 2 * handout : 0);
  const double least = with_rows < with_slices ? with_rows : with_slices;
  /* The margin is for cores that share no cache, between which a handout takes longer. */
  if (!call->parts && least + handout > 0.8 * (double)call->rows * (double)call->cols)
    return (Split){BY_ROWS, 1, 1, false};
  if (with_rows <= with_slices)
    return by_rows;
  rows->tuning.batch_rows = (uint16_t)batch_rows;
  rows->slices = tasks;
  return has_sums ? (Split){BY_SLICES, 1, 1, true} : (Split){BY_OWN_SLICE, tasks, 1, !call->parts};
}

/* Interleaved rows are cut in whole pixels, or else in enough of each that little of what is
 * fetched goes to waste: halving 512 bytes of columns costs one thread up to 1.5x. */
static size_t backward_grain(const Call *call) {
  enum { PAGE_BYTES = 4096, LEAST_BYTES = 1024 };
  const size_t run = call->axes[0].extent, step = magnitude(call->axes[0].stride[OP_S]);
  if (!normops_rows_interleave(call))
    return 1;
  if (step == 0 || (call->rows > run && run * step <= PAGE_BYTES))
    return run;
  return smaller(run, divide_up(LEAST_BYTES, step));
}

/* Whether threads repay their start, and the sums that they then pass to each other. */
static bool threads_repay_backward(const Call *call, Division division) {
  const size_t start = 3 * (size_t)MIN_TASK_ELEMENTS;
  const size_t passing = division == BY_SLICES ? start : 8 * call->share_size;
  return thread_count(call) > 1 && call->rows * call->cols >= start + passing;
}

/* Each task sums its own share of dweight and dbias, and the shares are merged in order. For the
 * same bits at any thread count, the division follows from the layout alone. */
Split normops_split_backward(RowPlan *rows) {
  const Call *call = rows->call;
  const size_t elements = call->rows * call->cols, threads = thread_count(call);
  Split split = {BY_ROWS, 1, backward_grain(call), false};
  size_t most = smaller((call->rows + split.grain / 2) / split.grain, elements / MIN_TASK_ELEMENTS);
  if (call->share_size) { /* clearing and merging a share costs a row or two */
    const size_t terms = elements / call->share_size;
    most = smaller(smaller(most, MAX_SHARES), larger(terms / 16, smaller(terms / 8, 16)));
  }
  while (2 * split.tasks <= smaller(most, 4 * (size_t)MAX_SHARES)) /* a power of two suits teams */
    split.tasks *= 2;
  /* Across rows, a slice's own share has two sums for each channel. */
  const size_t slices = call->share_size && normops_sums_go_across(call, 1)
                            ? smaller(call->cols / TERMS_PER_SHARE / 2, MAX_SHARES)
                            : MAX_SHARES;
  if (elements >= 4 * (size_t)MIN_TASK_ELEMENTS &&
      1.25 * time_by_slices(call, rows->tuning.batch_rows, slices, HANDOUT) <
          (double)elements / (double)split.tasks) {
    rows->slices = threads;
    rows->has_fixed_slices = true;
    return (Split){BY_SLICES, 1, 1, threads_repay_backward(call, BY_SLICES)};
  }
  split.threaded = split.tasks > 1 && threads_repay_backward(call, BY_ROWS);
  if (!call->share_size) /* then no bits depend on the tasks */
    split.tasks = smaller(split.tasks, threads);
  return split;
}
