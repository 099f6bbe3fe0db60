/* The avx512 tier's kernels and table for lanes of double. */
#define TIER_PART DOUBLES
#include "avx512.h"
