/* Gradients of the rare row whose terms leave even the range of doubles, though its results need
 * not. Each number carries an exponent of its own. */
#ifndef NORMOPS_EXTENDED_H
#define NORMOPS_EXTENDED_H

#include "kernels.h"

typedef struct {
  double fraction;
  int exponent;
} Extended;

/* `lost` collects the rounding errors, at the same exponent. */
typedef struct {
  Extended value;
  double lost;
} ExtendedSum;

/* These kernels' tiles point to one of these, in place of planes. */
typedef struct {
  Extended centre, drift, rstd;
  ExtendedSum g, gz;
  double per_g, per_gz; /* from each sum to its mean, or 0 where dx has no such term */
} ExtendedRow;

/* From the row's place in planes of doubles. Frozen statistics are constants that were given. */
void normops_start_extended(ExtendedRow *row, const Constants *constants, bool frozen,
                            const char *planes);

/* Lists of one kernel. The first adds to the row's sums, and the second is as a tier's. */
extern const Kernel normops_extended_sums[], normops_extended_gradients[];

#endif
