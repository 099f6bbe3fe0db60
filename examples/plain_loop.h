/* The norms as anyone would write them, for demo.c to time beside normops. */
#ifndef PLAIN_LOOP_H
#define PLAIN_LOOP_H

#include <normops.h>
#include <stdbool.h>

typedef enum { RMS, FUSED_ADD_RMS, LAYER, L2, NORM_COUNT } norm;

/* The fused add writes the sum to residual and its result to x, and the others theirs to y. */
typedef struct {
  norm op;
  normops_dtype dtype;
  size_t rows, cols;
  void *x, *residual, *weight, *bias, *y;
  float eps;
} job;

/* Returns false if this compiler lacks the type. */
bool run_plain_loop(const job *j);

#endif
