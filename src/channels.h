/* The output pass of group and instance norm on channels-last tensors. A pixel has only a few
 * elements of each row, but the rows' lie end to end, and so make one long line together. */
#ifndef NORMOPS_CHANNELS_H
#define NORMOPS_CHANNELS_H

#include "plan.h"

/* Whether all the form's operands lie that way. */
bool normops_has_channels_last(const Plan *plan, Form form);

/* Gives each of some channels its row's scale, in state->channels. */
void normops_spread_scales(BatchState *state, size_t first_row, size_t group, size_t first,
                           size_t count);

/* Overwrites the state's lanes. */
void normops_walk_pixels(const Plan *plan, TileKernel *kernel, Form form, const Tile *batch,
                         BatchState *state);

#endif
