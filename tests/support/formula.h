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

/* A value rounded to the type that the call computes in. */
static inline double working(const problem *p, double value) {
  return p->in_double ? value : (float)value;
}

static inline double working_sum(const problem *p, double a, double b) {
  return working(p, working(p, a) + working(p, b));
}

static inline double weight_at(const problem *p, int64_t row, int64_t col) {
  return has(p, WEIGHT) ? working_sum(p, input(p, WEIGHT, row, col), p->args.weight_offset) : 1;
}

/* a(t) for these flags, in double: within a quarter of the bound on the library's in double. */
double activation(uint32_t flags, double t);

/* That bound, as documented, where a is a(t). */
double activation_bound(uint32_t flags, bool in_double, double t, double a);

/* The m of the error bound. */
static inline double magnitude(const problem *p, wide z) {
  return fabs(z.high) + (p->args.kind == NORMOPS_LAYER);
}

#endif
