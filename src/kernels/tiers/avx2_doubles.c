/* The avx2 tier's kernels and table for lanes of double. */
#define TIER_PART DOUBLES
#include "avx2.h"
