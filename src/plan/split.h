/* How a call is divided among threads. */
#ifndef NORMOPS_PLAN_SPLIT_H
#define NORMOPS_PLAN_SPLIT_H

#include "pass.h"

typedef enum {
  BY_ROWS, /* each task has rows of its own */
  /* Where rows are few or lie side by side, the passes are cut into slices instead: */
  BY_SLICES,    /* the caller takes the batches, and hands out the slices of each pass */
  BY_OWN_SLICE, /* with no sums to wait for, each task takes every batch, but only its own slice */
} Division;

typedef struct {
  Division division;
  size_t tasks;
  size_t grain;  /* BY_ROWS, each task starts on a multiple of this many rows */
  bool threaded; /* the tasks, or the slices, go to the executor */
} Split;

/* These two also set the row plan's slices, and may give it larger batches for them. */
Split normops_split_forward(RowPlan *rows);
Split normops_split_backward(RowPlan *rows);

/* How many tasks an elementwise job on that many doubles is worth. */
size_t normops_tasks_for(const Call *call, size_t doubles);

/* Where part number `part` of `parts` nearly equal parts starts, on a multiple of the grain. */
INLINE size_t part_start(size_t total, size_t parts, size_t part, size_t grain) {
  if (parts <= 1)
    return part ? total : 0;
  const size_t grains = divide_up(total, grain);
  return smaller(total, (grains / parts * part + smaller(part, grains % parts)) * grain);
}

/* The number of a task's first row, and of the row after its last. */
INLINE size_t first_row_of(const Split *split, const Call *call, size_t task) {
  return split->division == BY_ROWS ? part_start(call->rows, split->tasks, task, split->grain) : 0;
}
INLINE size_t end_row_of(const Split *split, const Call *call, size_t task) {
  return split->division == BY_ROWS ? first_row_of(split, call, task + 1) : call->rows;
}

#endif
