/* Counts the tasks of a call. */
#include "split.h"
#include "tuning.h"

enum {
  MIN_TASK_ELEMENTS = 32768, /* waking a thread costs about as much as this many elements */
  MAX_SHARES = 32,
};

static size_t thread_count(const Call *call) {
  return call->executor && call->executor->threads > 1 ? call->executor->threads : 1;
}

Split normops_split_forward(const Call *call) {
  enum { TASKS_PER_THREAD = 4, MIN_SPARE_ELEMENTS = 8 * MIN_TASK_ELEMENTS, MIN_SPARE_ROWS = 64 };
  if (call->parts)
    return (Split){.tasks = smaller(call->parts, call->rows), .grain = 1};
  const size_t elements = call->rows * call->cols;
  size_t tasks = smaller(smaller(thread_count(call), call->rows), elements / MIN_TASK_ELEMENTS);
  if (tasks <= 1)
    return (Split){.tasks = 1, .grain = 1};
  /* Spare tasks let a pool that steals work make up for a slow thread. */
  if (elements / MIN_SPARE_ELEMENTS / TASKS_PER_THREAD >= tasks &&
      call->rows / MIN_SPARE_ROWS / TASKS_PER_THREAD >= tasks)
    tasks *= TASKS_PER_THREAD;
  /* Where neighbouring rows share cache lines, as columns and statistics do, cut between lines. */
  const int s = source_of_s(call);
  const bool adjacent =
      call->axes[0].stride[s] == element_size(call, s) || call->rows / tasks >= 512;
  const size_t grain = adjacent ? CACHE_LINE / 2 : 1;
  return (Split){smaller(tasks, (call->rows + grain - 1) / grain), grain, true, 0};
}

/* Interleaved rows are cut in whole pixels, or else in enough of each that little of what is
 * fetched goes to waste: halving 512 bytes of columns costs one thread up to 1.5x. */
static size_t backward_grain(const Call *call) {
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

/* Each task sums its own share of dweight and dbias, and the shares are merged in order. For the
 * same bits at any thread count, the tasks follow from the layout alone. */
Split normops_split_backward(const Call *call) {
  const size_t elements = call->rows * call->cols;
  Split split = {.tasks = 1, .grain = backward_grain(call)};
  size_t most =
      smaller(smaller(MAX_SHARES, call->rows / split.grain), elements / MIN_TASK_ELEMENTS);
  if (call->share_size) {
    /* Clearing and merging a share costs a row or two, so only the first few may be small. */
    const size_t terms = elements / call->share_size;
    most = smaller(most, terms >= 128 ? terms / 64 : smaller(2, terms / 8));
  }
  while (2 * split.tasks <= most) /* a power of two suits most teams */
    split.tasks *= 2;
  split.threaded = thread_count(call) > 1 && split.tasks > 1;
  split.shares = split.threaded ? split.tasks : smaller(split.tasks, 2);
  return split;
}
