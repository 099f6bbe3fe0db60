/* Splitting rows among the host's threads. */
#ifndef NORMOPS_TASKS_H
#define NORMOPS_TASKS_H

#include "kernels/dispatch.h"
#include "plan/call.h"

/* Waking a thread costs about as much as this many elements. */
enum { MIN_TASK_ELEMENTS = 32768 };

INLINE size_t thread_count(const Call *call) {
  return call->executor && call->executor->threads > 1 ? call->executor->threads : 1;
}

INLINE const Kernels *kernels_for(const Call *call) {
  const Kernels *kernels = normops_kernels();
  return call->in_double ? kernels->in_double : kernels;
}

/* Where part number `part` of `parts` nearly equal parts starts, on a multiple of the grain. */
INLINE size_t part_start(size_t total, size_t parts, size_t part, size_t grain) {
  const size_t grains = (total + grain - 1) / grain;
  return smaller(total, (grains / parts * part + smaller(part, grains % parts)) * grain);
}

typedef struct {
  void (*run)(const void *job, size_t index);
  const void *job;
} Tasks;

static inline void NORMOPS_CALL run_task(void *arg, size_t index) {
  const Tasks *tasks = arg;
  const FpModes own = enter_default_modes();
  tasks->run(tasks->job, index);
  restore_modes(own);
}

/* The executor is the host's code, and any thread that it starts inherits the modes. So it runs in
 * the caller's. */
static inline void run_tasks(const Call *call, Tasks tasks, size_t count) {
  restore_modes(call->caller_modes);
  call->executor->parallel_for(call->executor->context, run_task, &tasks, count);
  (void)enter_default_modes();
}

#endif
