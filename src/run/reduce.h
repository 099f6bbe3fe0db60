/* The sum pass. */
#ifndef NORMOPS_REDUCE_H
#define NORMOPS_REDUCE_H

#include "batch.h"

/* Leaves each row's sums in the planes, and stores a computed s that the call keeps. */
void normops_sum(Batch *batch);

/* The same for d = s * scale - centre, and without that store. */
void normops_sum_again(Batch *batch);

#endif
