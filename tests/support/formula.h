/* The header's formula for one row, in double-double. */
#ifndef TESTS_FORMULA_H
#define TESTS_FORMULA_H

#include "problem.h"
#include "wide.h"

typedef struct {
  double *s; /* in */
  wide *z;
  wide mean, variance, norm, rstd; /* infinite or zero beyond double's range */
  double deviation;                /* sqrt(variance), which may be in range when variance is not */
  wide scaled_rstd;                /* rstd * 2^shift, which always is */
  int shift;
  bool finite, constant, clamped;
} normalized_row;

/* Fills in everything but s. */
void normalize(const problem *p, int64_t row, normalized_row *out);

/* An addition in fp32, or in double for F64 data. */
static inline double working_sum(const problem *p, double a, double b) {
  return dtype_of(p, X) == NORMOPS_F64 ? a + b : (float)a + (float)b;
}

static inline double weight_at(const problem *p, int64_t row, int64_t col) {
  return has(p, WEIGHT) ? working_sum(p, input(p, WEIGHT, row, col), p->args.weight_offset) : 1;
}

/* The m of the error bound. */
static inline double magnitude(const problem *p, wide z) {
  return fabs(z.high) + (p->args.kind == NORMOPS_LAYER);
}

#endif
