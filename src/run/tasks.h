/* Hands tasks to the host's threads. */
#ifndef NORMOPS_RUN_TASKS_H
#define NORMOPS_RUN_TASKS_H

#include "run.h"

typedef struct {
  void (*run)(const void *job, size_t index);
  const void *job;
} Tasks;

static inline void NORMOPS_CALL run_task(void *arg, size_t index) {
  const Tasks *tasks = arg;
  probe_for_workspace();
  const FpModes own = enter_default_modes();
  tasks->run(tasks->job, index);
  restore_modes(own);
}

/* The executor is the host's code, and any thread that it starts inherits the floating-point modes.
 * So it runs in the caller's. */
static inline void run_tasks(const Call *call, Tasks tasks, size_t count) {
  restore_modes(call->caller_modes);
  call->executor->parallel_for(call->executor->context, run_task, &tasks, count);
  (void)enter_default_modes();
}

#endif
