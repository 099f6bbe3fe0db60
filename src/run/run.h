/* Executes a plan, in the default floating-point modes. */
#ifndef NORMOPS_RUN_RUN_H
#define NORMOPS_RUN_RUN_H

#include "plan/plan.h"
#include "platform/stack.h"

/* Comes before any function that holds a workspace, as those have frames of many pages.
 * The rest is for the batch beside it. */
INLINE void probe_for_workspace(void) { probe_stack(sizeof(Workspace) + 2560); }

/* held_rows.c: writes rows for as long as they are ordinary, and returns where it stopped. */
size_t normops_write_held_rows(const Plan *plan, size_t first, size_t end);

/* forward.c. Those with a workspace stay out of line, so that their frames follow the probe. */
__attribute__((noinline)) void normops_run_small_call(const Plan *plan);
void normops_run_batches(const void *plan, size_t task);
void normops_run_row_by_row(const void *plan, size_t task);
void normops_run_on_threads(const Plan *plan);

INLINE void run_forward_task(const Plan *plan, size_t task) {
  if (plan->path == ROW_BY_ROW) {
    normops_run_row_by_row(plan, task);
    return;
  }
  probe_for_workspace();
  if (plan->path == SMALL)
    normops_run_small_call(plan);
  else if (plan->path != EMPTY)
    normops_run_batches(plan, task);
}

INLINE void run_forward(const Plan *plan) {
  if (plan->split.threaded) {
    probe_for_workspace();
    normops_run_on_threads(plan);
  } else {
    run_forward_task(plan, 0);
  }
}

/* backward.c: returns false, with nothing written, if the bytes of scratch that it needs cannot be
 * had. */
bool normops_run_backward(const Plan *plan, size_t *scratch_bytes);

#endif
