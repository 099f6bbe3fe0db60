/* The simd128 tier's kernels and table for lanes of double. */
#define TIER_PART DOUBLES
#include "simd128.h"
