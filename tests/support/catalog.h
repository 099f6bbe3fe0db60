/* Ready-made problems, described but not yet prepared. */
#ifndef TESTS_CATALOG_H
#define TESTS_CATALOG_H

#include "problem.h"

typedef enum { RMS_NORM, FUSED_ADD, LAYER_NORM, L2_NORM, OPERATIONS } operation;
#define EACH_OPERATION(op) for (operation op = RMS_NORM; (op) < OPERATIONS; (op)++)

/* A row call, with the weight and bias that it takes if affine. */
problem row_problem(operation op, normops_dtype dtype, int64_t rows, int64_t cols, bool affine);

/* Backward over the rows of a matrix, with a weight and every gradient. */
problem matrix_problem(normops_kind kind, normops_dtype dtype, int64_t rows, int64_t cols);

/* Between them these reach every kernel family, and every way to split work among threads. */
typedef enum {
  DENSE_ROWS,
  SHORT_ROWS,
  FEW_LONG_ROWS,
  HEADS,        /* inside a wider buffer, with a weight for each head */
  GROUPS,       /* group norm of NCHW */
  GROUPS_LAST,  /* group norm of NHWC */
  CHANNELS,     /* over the C of NCHW */
  BATCH,        /* over the N, H and W of NCHW */
  LEADING_AXIS, /* over the first axis of a matrix */
  SCATTERED,    /* no stride is 1 */
  LAYOUTS
} layout;
#define EACH_LAYOUT(l) for (layout l = DENSE_ROWS; (l) < LAYOUTS; (l)++)

/* A tensor call of about that many elements, with parameters and every output that applies. */
problem layout_problem(entry_point entry, normops_kind kind, normops_dtype dtype, layout l,
                       int64_t elements);

/* Any legal tensor call of at most that many elements. */
problem random_problem(generator *random, entry_point entry, int64_t elements);

/* Zero, the usual values, or anything that a double holds. */
double random_eps(generator *random);

#endif
