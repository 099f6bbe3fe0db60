/* Takes a task through its rows, a batch at a time. Forward and backward are loops over these. */
#ifndef NORMOPS_RUN_BATCH_H
#define NORMOPS_RUN_BATCH_H

#include "piece.h"
#include "plan/plan.h"
#include "row_set.h"

typedef struct {
  const Plan *plan;
  const RowPlan *row_plan; /* the plan's ordinary one, or hard_plan */
  const Call *call;
  const Kernels *kernels; /* row_plan's */
  DirectKernels direct;   /* none for hard rows */
  Workspace *workspace;
  struct Team *team; /* or NULL, if slices run in turn */
  size_t task;
  double *share;       /* of the sums of dweight and dbias */
  double *slice_share; /* room for one more, for slices that run in turn */

  Rows rows;
  size_t position, end; /* the numbers of its first row, and of the row after the task's last */
  size_t run;           /* how many of the task's rows lie at even strides from its first on */
  RowSet hard;          /* the rows that its lanes cannot be trusted with */
  bool had_doubts;      /* about a row of the last batch, which foretells more */

  /* While hard rows are redone: which they are, among which rows. */
  RowPlan hard_plan;
  struct {
    RowSet rows;
    size_t position, count;
  } redo;
  Pass other_sums, other_last_pass; /* see pass_for */
} Batch;

void normops_start_task(Batch *batch, const Plan *plan, size_t task, Workspace *workspace);

/* Moves on to the next rows, or returns false. The hard rows that a batch has left come next, in
 * batches with double lanes. */
bool normops_next_batch(Batch *batch);

/* Points the batch at its rows from `position` on, up to `end`. */
void normops_find_rows(Batch *batch, size_t position, size_t end);

/* Some of a batch's rows. */
void normops_select_rows(Rows *rows, const Batch *batch, size_t first, size_t count);

/* The plan has the passes of a full batch of ordinary rows. Rows that are fewer, doubtful or hard
 * get a pass planned for them, which is kept in `other` for the next such rows. */
INLINE const Pass *pass_for(const Batch *batch, const Pass *planned, Pass *other, PassKind kind,
                            size_t rows) {
  if (USUALLY(pass_fits(planned, batch->row_plan, kind, rows)))
    return planned;
  if (!pass_fits(other, batch->row_plan, kind, rows))
    normops_plan_pass(other, batch->row_plan, kind, rows);
  return other;
}

INLINE const Pass *last_pass_for(Batch *batch, PassKind kind, const Rows *rows) {
  return pass_for(batch, &batch->plan->last_pass, &batch->other_last_pass, kind, rows->count);
}

INLINE bool has_double_lanes(const Batch *batch) { return batch->kernels->real == NORMOPS_F64; }

/* A row's value in one of the planes. */
INLINE double value_in(const Batch *batch, const Rows *rows, int which, size_t row) {
  const void *values = plane(rows->planes, which);
  return has_double_lanes(batch) ? ((const double *)values)[row] : ((const float *)values)[row];
}

INLINE double get(const Batch *batch, int which, size_t row) {
  return value_in(batch, &batch->rows, which, row);
}

INLINE void put(const Batch *batch, int which, size_t row, double value) {
  void *values = plane(batch->rows.planes, which);
  if (has_double_lanes(batch))
    ((double *)values)[row] = value;
  else
    ((float *)values)[row] = (float)value;
}

/* Kernels take whole registers of rows, so those past the last get its values in some planes. */
void normops_pad_planes(const Batch *batch, int first, int count);

#endif
