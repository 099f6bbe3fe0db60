/* Chooses the tier whose kernels run, and describes the CPU's caches. */
#ifndef NORMOPS_DISPATCH_H
#define NORMOPS_DISPATCH_H

#include "kernels.h"

/* The tier in use, with float lanes. A call reads it once, so it cannot change halfway. */
const Kernels *normops_kernels(void);

/* The tier of that name, or the best one for NULL. NULL if the build or the CPU lacks it. */
const Kernels *normops_find_tier(const char *name);

/* NULL restores the choice made at load time. */
void normops_use_tier(const Kernels *kernels);

/* What the CPU's caches are like. It is known once a tier is chosen, and must not affect bits.
 * It fits one register, or every call would stall on its trip through memory. */
typedef struct {
  uint32_t l1_bytes;
  bool skip_prefetch : 1;  /* distant prefetches slow its own fetching from memory */
  bool has_slow_l3 : 1;    /* so data needs prefetching as soon as it leaves L2 */
  bool has_crowded_l3 : 1; /* many cores share a small one, so y leaves it sooner */
  bool streams_slowly : 1; /* one core writes memory faster through the cache than past it */
  bool fetches_far : 1;    /* its own prefetching keeps up with a wide row from memory */
} Caches;

Caches normops_caches(void);

#endif
