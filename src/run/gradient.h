/* Backward's step on a batch: two passes, for the sums and then for the gradients. */
#ifndef NORMOPS_GRADIENT_H
#define NORMOPS_GRADIENT_H

#include "batch.h"

void normops_backward_step(Batch *batch, RowSet *hard);

#endif
