/* The statistics of rows that take a few neighbouring channels from each of many pixels, as group
 * norm's do on a channels-last tensor. Each channel is summed where it lies, and a row's channels
 * are then added in double. No other layout adds in that order, so for same bits, whether a call
 * does must follow from nothing but the layout of s's normalized axes. An s that is never
 * stored, a residual without a residual_out, keeps the common order. */
#ifndef NORMOPS_CHANNEL_SUMS_H
#define NORMOPS_CHANNEL_SUMS_H

#include "batch.h"

Groups normops_find_groups(const Plan *plan);

/* Does a sum pass's work, and adds to each row's totals. Overwrites the state's lanes. */
void normops_sum_channels(Batch *batch, const Pass *pass, RowTotals *totals);

#endif
