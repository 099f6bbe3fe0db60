/* How a call's rows are cut into tasks. */
#ifndef NORMOPS_PLAN_SPLIT_H
#define NORMOPS_PLAN_SPLIT_H

#include "call.h"

typedef struct {
  size_t tasks;
  size_t grain;  /* each task starts on a multiple of this many rows */
  bool threaded; /* the tasks go to the executor */
  size_t shares; /* backward's sets of sums of dweight and dbias in scratch */
} Split;

Split normops_split_forward(const Call *call);
Split normops_split_backward(const Call *call);

/* Where part number `part` of `parts` nearly equal parts starts, on a multiple of the grain. */
INLINE size_t part_start(size_t total, size_t parts, size_t part, size_t grain) {
  if (parts == 1)
    return part ? total : 0;
  const size_t grains = (total + grain - 1) / grain;
  return smaller(total, (grains / parts * part + smaller(part, grains % parts)) * grain);
}

#endif
