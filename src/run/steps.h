/* The steps that a batch takes, in the order of a call. They hand each other the planes. */
#ifndef NORMOPS_RUN_STEPS_H
#define NORMOPS_RUN_STEPS_H

#include "batch.h"

/* sum_pass.c: leaves each row's sums in the planes. */
void normops_sum(Batch *batch);
/* The same for d = s * scale - centre, with the scale and centre that the planes have. */
void normops_sum_again(Batch *batch);
/* Backward's sums again, of inputs that went through the kernel `screen`. */
void normops_sum_screened(Batch *batch);

/* From the sums to each row's rstd. Sets batch->hard to the doubtful rows; returns whether any. */
INLINE bool scale_rows(Batch *batch) {
  return batch->kernels->scale(batch->rows.planes, batch->rows.count, &batch->row_plan->constants,
                               batch->rows.recentred, &batch->hard);
}

/* review.c: takes a second look at the doubtful rows, and leaves only hard ones in batch->hard. */
void normops_review(Batch *batch);

/* statistics.c: in place of all the above, scales from the caller's statistics. */
void normops_take_given(Batch *batch);

/* gradient_review.c: from the sums to the means of g and g * z. Adds to batch->hard the rows whose
 * gradients need more range. */
void normops_find_means_of_g(Batch *batch);

/* output_pass.c: writes y, q, and an s that is stored last. */
void normops_write_output(Batch *batch, const Rows *rows);

/* statistics.c: writes those that the call asks for. */
void normops_write_statistics(const Batch *batch, const Rows *rows);

/* gradient_pass.c: writes dx, and adds to the sums of dweight and dbias. */
void normops_write_gradients(Batch *batch, const Rows *rows);
/* The same for one row whose terms leave the range of doubles. */
void normops_write_extended(Batch *batch, size_t row);

/* A power of two for a row of doubles, with which rstd is normal and s - centre cannot overflow. */
INLINE double scale_for_output(double norm, bool is_zero, double centre) {
  return norm > 0x1p900 || fabs(centre) > 0x1p900 ? 0x1p-64
         : norm < 0x1p-900 && !is_zero            ? 0x1p640
                                                  : 1;
}

INLINE double rstd_of(double norm) { return norm == 0 ? 0 : 1 / norm; }

#endif
