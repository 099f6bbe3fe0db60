/* Finds the scales of a batch's rows, and picks out the hard ones: those that its lanes cannot be
 * trusted with. Double lanes have hard rows only in backward. */
#ifndef NORMOPS_SCALES_H
#define NORMOPS_SCALES_H

#include "batch.h"

/* From the sums in the planes. Returns whether any row is in doubt. */
INLINE bool scale_rows(const Batch *batch, RowSet *doubtful) {
  return batch->kernels->scale(batch->rows.planes, batch->rows.count, &batch->constants,
                               batch->rows.recentred, doubtful);
}

/* Takes a second look at the doubtful rows, and leaves only the hard ones in the set. */
void normops_review(Batch *batch, RowSet *doubtful);

/* From the caller's statistics instead. */
void normops_take_given(Batch *batch, RowSet *hard);

/* Those that the call asks for. */
void normops_write_statistics(const Batch *batch, const Rows *rows);

#endif
