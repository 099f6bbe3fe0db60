/* Allocates a team, and hands slices to its threads. */
#include "team.h"
#include "platform/memory.h"
#include "tasks.h"

/* Enough for the chunks' sums of a full batch, also in double and centred, and for the slices'
 * shares; but in all within a byte for each element of x. A pass that needs more runs in turn. */
static size_t spare_bytes_for(const Plan *plan) {
  const Call *call = plan->ordinary.call;
  const size_t elements = call->rows * call->cols;
  const size_t shares = smaller((MAX_SHARES - 1) * call->share_size, elements / TERMS_PER_SHARE);
  const size_t wanted = larger(8 * chunk_sums_bytes(&plan->sums), shares * sizeof(double));
  return round_down(smaller(wanted + CACHE_LINE, elements / 4), CACHE_LINE);
}

Team *normops_start_team(const Plan *plan) {
  const size_t spare_bytes = spare_bytes_for(plan);
  Team *team = allocate_lines(sizeof *team + spare_bytes);
  if (!team)
    return NULL;
  team->spare_bytes = spare_bytes;
  normops_start_task(&team->batch, plan, 0, &team->workspace);
  team->batch.team = team;
  return team;
}

typedef struct {
  const PassJob *job;
  SliceStep *step;
} Handout;

OUT_OF_LINE void run_slice(const void *handout_pointer, size_t slice) {
  const Handout *handout = handout_pointer;
  Workspace workspace;
  handout->step(handout->job, slice, &workspace);
  if (handout->job->pass->streams)
    handout->job->pass->kernels->fence();
}

void normops_hand_out_slices(const PassJob *job, SliceStep *step) {
  const Handout handout = {job, step};
  run_tasks(job->batch->call, (Tasks){run_slice, &handout}, job->pass->slices.count);
}
