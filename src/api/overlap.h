/* Whether strided views share a byte. The answer is exact for any slices, steps, flips and
 * transposes of one buffer. Other strides get a bounded search, which may give up. */
#ifndef NORMOPS_OVERLAP_H
#define NORMOPS_OVERLAP_H

#include <normops.h>

/* Every extent is at least 1, and the span from the lowest to the highest byte fits ptrdiff_t. */
typedef struct {
  uintptr_t start; /* the address of index 0 */
  size_t element_bytes;
  int ndim;
  size_t shape[NORMOPS_MAX_DIMS];
  ptrdiff_t stride[NORMOPS_MAX_DIMS]; /* in bytes */
} Region;

typedef enum { APART, OVERLAPPING, UNDECIDED } Overlap;

/* The two spans must intersect. */
Overlap normops_overlap(const Region *a, const Region *b);

/* Whether two of a region's own elements share a byte. */
Overlap normops_self_overlap(const Region *region);

#endif
