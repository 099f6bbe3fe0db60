/* Has an output kernel write y in whole cache lines, as streaming stores need and others prefer. */
#ifndef NORMOPS_ALIGNED_H
#define NORMOPS_ALIGNED_H

#include "kernels.h"

enum {
  STAGING_BYTES = 4096, /* for short lines of y on their way past the cache */
  /* Shorter lines do not repay a cut, made for all of a tile's lines at once or for each in turn.
   */
  MIN_CUT_TOGETHER = 512,
  MIN_CUT_ALONE = 2048,
};

void normops_write_misaligned(const Kernels *kernels, const Kernel *kernel, const Tile *tile,
                              char *staging);

/* A tile that streams needs STAGING_BYTES on a cache line. */
INLINE void write_aligned(const Kernels *kernels, const Kernel *kernel, const Tile *tile,
                          char *staging) {
  const size_t drift = (size_t)tile->stride[OP_Y] % CACHE_LINE;
  if (RARELY((uintptr_t)tile->data[OP_Y] % CACHE_LINE || drift) &&
      (tile->stream || tile->length >= (drift ? MIN_CUT_ALONE : MIN_CUT_TOGETHER)))
    normops_write_misaligned(kernels, kernel, tile, staging);
  else
    kernel->run(tile);
}

#endif
