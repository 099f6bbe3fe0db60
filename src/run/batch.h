/* Takes a range of rows a cache-sized batch at a time. Forward and backward share all of this but
 * the step that a batch takes. */
#ifndef NORMOPS_BATCH_H
#define NORMOPS_BATCH_H

#include "pass.h"
#include "plan/tuning.h"

typedef struct {
  const Call *call;
  const Kernels *kernels;
  Workspace *workspace;
  char *const *sums;
  Constants constants;
  Tuning tuning;
  Rows rows;
  size_t position; /* the number of its first row */
  size_t run;      /* rows from there on that lie at even strides, as far as they are ours */
  bool is_redo;    /* of rows that float lanes could not be trusted with; any s is stored already */
  bool had_doubts; /* about the last batch, which foretells more */
  struct {
    bool known;
    const Kernel *sum, *output; /* NULL unless they take all operands as they lie */
    const Pipeline *pipeline;
  } direct; /* forward's, for whole rows */
  Pass sum, sum_again, output;
} Batch;

/* Finishes batch->rows, but for the hard ones, which it adds to an empty set. It may move on within
 * the run, and leave other rows in their place. */
typedef void BatchStep(Batch *batch, RowSet *hard);

void normops_start_batches(Batch *batch, const Call *call, const Kernels *kernels,
                           Workspace *workspace);

/* Points the batch at its rows from `position` on, up to `end`. */
void normops_find_rows(Batch *batch, size_t position, size_t end);

/* Takes the step on the hard rows again, with double lanes. */
void normops_redo_rows(Batch *batch, const RowSet *hard, BatchStep *step);

/* `sums` has the data of dweight and dbias, for those that the call sums. */
void normops_run_rows(const Call *call, const Kernels *kernels, size_t first, size_t end,
                      BatchStep *step, char *const *sums);

/* Some of a batch's rows. */
void normops_select_rows(Rows *rows, const Batch *batch, size_t first, size_t count);

INLINE Constants constants_of(const Call *call) {
  const bool clamps = has_flag(call, NORMOPS_L2_CLAMP);
  return (Constants){call->kind == NORMOPS_L2 ? 1 : 1 / (double)(ptrdiff_t)call->cols,
                     clamps ? 0 : call->eps, clamps ? call->eps : 0, call->kind == NORMOPS_LAYER};
}

INLINE double value_in(const Kernels *kernels, const char *planes, int which, size_t row) {
  const void *values = plane(planes, which);
  return kernels->real == NORMOPS_F64 ? ((const double *)values)[row]
                                      : ((const float *)values)[row];
}

INLINE double get(const Batch *batch, int which, size_t row) {
  return value_in(batch->kernels, batch->rows.planes, which, row);
}

INLINE void put(const Batch *batch, int which, size_t row, double value) {
  void *values = plane(batch->rows.planes, which);
  if (batch->kernels->real == NORMOPS_F64)
    ((double *)values)[row] = value;
  else
    ((float *)values)[row] = (float)value;
}

/* Kernels take whole registers of rows, so those past the last get its values in some planes. */
void normops_pad_planes(const Batch *batch, int first, int count);

INLINE void add_row(RowSet *set, size_t row) { set->words[row / 64] |= (uint64_t)1 << row % 64; }
INLINE void remove_row(RowSet *set, size_t row) {
  set->words[row / 64] &= ~((uint64_t)1 << row % 64);
}
INLINE bool is_empty(const RowSet *set) {
  return !(set->words[0] | set->words[1] | set->words[2] | set->words[3]);
}

/* The first row from `row` on that is in the set, or that is not; `rows` if there is none. */
INLINE size_t next_row(const RowSet *set, bool member, size_t row, size_t rows) {
  for (; row < rows; row = round_down(row, 64) + 64) {
    const uint64_t word = (member ? set->words[row / 64] : ~set->words[row / 64]) >> row % 64;
    if (word)
      return smaller(row + (size_t)__builtin_ctzll(word), rows);
  }
  return rows;
}

#define EACH_ROW(row, set, count)                                                                  \
  for (size_t row = next_row(set, true, 0, count); (row) < (count);                                \
       (row) = next_row(set, true, (row) + 1, count))

/* Declares `first` and `end`, and runs them through the ranges of rows in the set, or not in it. */
#define EACH_RANGE(first, end, set, member, count)                                                 \
  for (size_t first = next_row(set, member, 0, count), (end) = 0;                                  \
       (first) < (count) && ((end) = next_row(set, !(member), first, count), true);                \
       (first) = next_row(set, member, end, count))

#endif
