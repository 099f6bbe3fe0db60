/* Forward's elementwise pass: y, q, and an s that the first pass did not store. */
#ifndef NORMOPS_OUTPUT_H
#define NORMOPS_OUTPUT_H

#include "batch.h"

void normops_write_output(Batch *batch, const Rows *rows);

/* What the call's options add to a recipe for y. */
INLINE void add_output_options(Recipe *recipe, const Call *call) {
  recipe->type[OP_WEIGHT] = call->type[OP_WEIGHT];
  recipe->type[OP_BIAS] = call->type[OP_BIAS];
  recipe->rounding = (uint8_t)call->rounding;
  recipe->mean = call->kind == NORMOPS_LAYER;
  recipe->offset = call->weight_offset != 0;
}

#endif
