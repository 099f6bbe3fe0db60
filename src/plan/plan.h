/* The plan: everything that is decided about a call before any element is read. */
#ifndef NORMOPS_PLAN_PLAN_H
#define NORMOPS_PLAN_PLAN_H

#include "held.h"
#include "split.h"

typedef enum {
  EMPTY,      /* there are no elements to go through */
  ROW_BY_ROW, /* a few rows or wide ones, which one kernel takes through the whole norm */
  SMALL,      /* one batch of whole rows, straight to its direct kernels */
  DIRECT,     /* batches of whole rows, whose kernels take every operand as it lies */
  PIPELINE,   /* the same, but one loop sums a row while it writes an earlier one */
  HELD,       /* whole rows that stay in L1 as floats, between their stage, their norm and q */
  PASSES,     /* batches in passes, whose operands may go through strips. It can do any call. */
} Path;

typedef struct {
  Path path;
  Split split;
  const RowKernel *row_kernel; /* only for ROW_BY_ROW */
  HeldKernels held;            /* only for HELD */
  DirectKernels direct;
  RowPlan ordinary;
  Pass sums, last_pass; /* of a full batch of ordinary rows, where no direct kernel does that */
} Plan;

/* The rest of make_plan, for calls that are not small. */
void normops_plan_forward_batches(Plan *plan, Caches caches);
void normops_plan_backward(Plan *plan, Caches caches);

INLINE void plan_forward(Plan *plan, Caches caches) {
  RowPlan *ordinary = &plan->ordinary;
  const Call *call = ordinary->call;
  /* With given statistics, the first pass is only for its store of s. */
  const bool sums = !has_flag(call, NORMOPS_GIVEN_STATS) || call->s_storage == S_STORED;
  const bool writes = call->present & (BIT(OP_Y) | BIT(OP_Q)) || call->s_storage == S_STORED_LAST;
  ordinary->first_sums = sums ? FIRST_SUMS : NO_PASS;
  ordinary->second_sums = CENTRED_SUMS;
  ordinary->last_pass = writes ? OUTPUT : NO_PASS;
  ordinary->may_scale_rows = true;
  plan->row_kernel = has_few_rows(call) ? find_row_kernel(call, ordinary->kernels) : NULL;
  if (USUALLY(plan->row_kernel)) {
    plan->path = ROW_BY_ROW;
    ordinary->tuning = (Tuning){.batch_rows = MAX_ROWS_ALONG}; /* for after a doubtful row */
    return;
  }
  plan->direct.sum = find_direct_sum(call, ordinary->kernels);
  plan->direct.output = find_direct_output(call, ordinary->kernels);
  if (USUALLY(plan->direct.sum && plan->direct.output && is_small(call, ordinary->kernels))) {
    plan->path = SMALL;
    ordinary->tuning = (Tuning){.batch_rows = MAX_ROWS_ALONG};
  } else {
    normops_plan_forward_batches(plan, caches);
  }
}

/* A row's drift may be half its deviation. A short row's sums have half the roundings, so its drift
 * may be the whole deviation, which chance alone seldom exceeds. */
INLINE Constants constants_of(const Call *call) {
  enum { SHORT_ROW = 64 };
  const bool clamps = has_flag(call, NORMOPS_L2_CLAMP);
  return (Constants){call->kind == NORMOPS_L2 ? 1 : 1 / (double)(ptrdiff_t)call->cols,
                     clamps ? 0 : call->eps, clamps ? call->eps : 0, call->kind == NORMOPS_LAYER,
                     call->cols <= SHORT_ROW ? 1 : 4};
}

/* The one function that decides. `tier` has float lanes, and the call is arranged. It is inline so
 * that a row call's constants fold into it. */
INLINE void make_plan(Plan *plan, const Call *call, const Kernels *tier, Caches caches) {
  plan->path = EMPTY;
  plan->split = (Split){.tasks = 1, .grain = 1};
  plan->direct = (DirectKernels){.sum = NULL};
  plan->sums.kind = plan->last_pass.kind = NO_PASS;
  plan->ordinary.slices = 1;
  plan->ordinary.has_fixed_slices = false;
  plan->ordinary.call = call;
  plan->ordinary.kernels = call->in_double ? tier->in_double : tier;
  if (RARELY(call->rows == 0))
    return;
  plan->ordinary.constants = constants_of(call);
  if (call->is_backward)
    normops_plan_backward(plan, caches);
  else
    plan_forward(plan, caches);
}

/* Only the data shows which rows are hard. They go through passes, in double. */
INLINE RowPlan plan_hard_rows(const RowPlan *ordinary) {
  RowPlan hard = *ordinary;
  hard.kernels = ordinary->kernels->in_double;
  hard.tuning.batch_rows = smaller(ordinary->tuning.batch_rows, plane_rows(hard.kernels));
  hard.tuning.pipeline.lag = 0;
  hard.tuning.stream = false;
  if (hard.first_sums == FIRST_SUMS)
    hard.first_sums = has_flag(hard.call, NORMOPS_GIVEN_STATS) ? NO_PASS : STORED_SUMS;
  return hard;
}

/* How many of `run` evenly spaced rows make a batch. Narrow rows go in whole registers. */
INLINE size_t batch_size(const RowPlan *plan, size_t run) {
  const size_t rows = smaller(run, plan->tuning.batch_rows), lanes = plan->kernels->lanes;
  return plan->call->cols <= lanes && rows > lanes ? rows & ~(lanes - 1) : rows;
}

#endif
