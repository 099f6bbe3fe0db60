/* Large problems that cannot be divided by rows: theirs are few, or lie side by side. */
#ifndef TESTS_UNDIVIDED_H
#define TESTS_UNDIVIDED_H

#include "executors.h"

typedef enum {
  ONE_LONG_ROW,
  FEW_WIDE_ROWS,
  ONE_GROUP,         /* NCHW */
  THREE_CHANNELS,    /* batch norm of NCHW, in long segments */
  SHORT_SEGMENTS,    /* the same, in short ones */
  COLUMNS,           /* of a table, or batch norm of NHWC */
  GROUPS_OF_PIXELS,  /* group norm of NHWC */
  CROPPED_PIXELS,    /* batch norm of NHWC, in runs with gaps between them */
  STRIDED_LONG_ROWS, /* which go through strips */
  UNDIVIDED
} undivided;

/* It has a weight, and in forward statistics too. */
static inline problem undivided_problem(entry_point entry, normops_kind kind, normops_dtype dtype,
                                        undivided which) {
  const dims usual = {0};
  const struct {
    dims shape, axes, weight, strides;
  } forms[UNDIVIDED] = {
      {DIMS(1, 200003), DIMS(1), DIMS(1, 200003), usual},
      {DIMS(2, 100001), DIMS(1), DIMS(1, 100001), usual},
      {DIMS(1, 6, 33333), DIMS(1, 2), DIMS(1, 6, 1), usual},
      {DIMS(7, 2, 15001), DIMS(0, 2), DIMS(1, 2, 1), usual},
      {DIMS(1100, 2, 100), DIMS(0, 2), DIMS(1, 2, 1), usual},
      {DIMS(2900, 70), DIMS(0), DIMS(1, 70), usual},
      {DIMS(1, 700, 30, 10), DIMS(1, 3), DIMS(1, 1, 30, 10), usual},
      {DIMS(13, 401, 40), DIMS(0, 1), DIMS(1, 1, 40), DIMS(17000, 40, 1)},
      {DIMS(2, 100001), DIMS(1), DIMS(1, 100001), DIMS(-300000, 2)},
  };
  problem p = begin(entry, kind, dtype, forms[which].shape);
  p.seed = 1 + which;
  set_axes(&p, forms[which].axes);
  if (forms[which].strides.ndim)
    set_strides(&p, X, forms[which].strides);
  const normops_dtype wider = dtype == NORMOPS_F64 ? dtype : NORMOPS_F32;
  add_shaped(&p, WEIGHT, dtype, forms[which].weight);
  if (entry == BACKWARD) {
    add(&p, DY, dtype);
    add(&p, DX, dtype);
    add_shaped(&p, DWEIGHT, wider, forms[which].weight);
    add_shaped(&p, DBIAS, wider, forms[which].weight);
  } else {
    add(&p, Y, dtype);
    add(&p, RSTD, wider);
    add(&p, VARIANCE, NORMOPS_F64); /* which shows any change in the order of the sums */
  }
  return p;
}

static inline problem with_given_statistics(problem p) {
  p.args.flags |= NORMOPS_GIVEN_STATS;
  add(&p, VARIANCE, NORMOPS_F32);
  if (p.args.kind == NORMOPS_LAYER)
    add(&p, MEAN, NORMOPS_F32);
  return p;
}

#endif
