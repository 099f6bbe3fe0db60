/* Sends long runs of rows through a pipeline, in place of batches, for as long as they are
 * ordinary. */
#ifndef NORMOPS_FLOW_H
#define NORMOPS_FLOW_H

#include "batch.h"

typedef struct {
  Pipeline *pipeline; /* NULL if the call does not suit one */
  Pass sum_again;     /* of rows whose s is stored already */
  size_t batch_capacity;
} Flow;

/* `output` writes y, and the call has no other output but s. */
void normops_start_flow(Flow *flow, Batch *batch, const Pass *output);

/* As measure, but it may first finish some rows and move the batch past them. */
Verdict normops_flow(const Flow *flow, Batch *batch);

#endif
