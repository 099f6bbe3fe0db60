/* The sums of dweight and dbias: shares of doubles, which are merged in order and then rounded. */
#ifndef NORMOPS_RUN_SHARES_H
#define NORMOPS_RUN_SHARES_H

#include "plan/plan.h"

/* `count` shares, end to end. The first one ends up with the totals. */
typedef struct {
  const Plan *plan;
  double *data; /* NULL if nothing is summed, or if x has no elements */
  size_t count;
} Shares;

INLINE void add_doubles(const Kernels *kernels, double *totals, const double *terms, size_t count) {
  Accumulation sums = {NULL, NULL, (char *)terms, count, 1, 1, 1, 1};
  sums.totals = totals;
  kernels->in_double->accumulate(&sums);
}

/* These two use the executor if the shares are large. */
void normops_clear_first_share(const Shares *shares);
/* Adds the other shares to the first, and writes the gradients. Without data they are zeros. */
void normops_write_shares(const Shares *shares);

#endif
