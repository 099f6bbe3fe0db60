/* Runs the slices of a pass: on the executor's threads, or else in turn. */
#ifndef NORMOPS_RUN_TEAM_H
#define NORMOPS_RUN_TEAM_H

#include "batch.h"

/* The memory of a call that is divided BY_SLICES. The executor may run a slice on the caller's
 * thread, whose stack has room for only one workspace, so the caller's own is here. */
typedef struct Team {
  Workspace workspace;
  Batch batch;
  size_t spare_bytes;
  _Alignas(CACHE_LINE) char spare[]; /* for the slices' sums */
} Team;

/* Starts the call's only task in a new team, to be freed with free_lines. NULL without memory. */
Team *normops_start_team(const Plan *plan);

/* What a pass's slices have in common. */
typedef struct {
  const Batch *batch;
  const Pass *pass;
  const Rows *rows;
} PassJob;

typedef void SliceStep(const PassJob *job, size_t slice, Workspace *workspace);

void normops_hand_out_slices(const PassJob *job, SliceStep *step);

INLINE void run_slices(const PassJob *job, SliceStep *step) {
  const Batch *batch = job->batch;
  const size_t count = job->pass->slices.count;
  const bool has_own_slice = batch->plan->split.division == BY_OWN_SLICE;
  if (batch->team && count > 1) {
    normops_hand_out_slices(job, step);
    return;
  }
  for (size_t slice = has_own_slice ? batch->task : 0; slice < count;
       slice = has_own_slice ? count : slice + 1)
    step(job, slice, batch->workspace);
}

#endif
