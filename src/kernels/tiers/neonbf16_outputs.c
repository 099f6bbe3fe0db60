/* The neonbf16 tier's kernels that write y or dx from lanes of float. */
#define TIER_PART FLOAT_OUTPUTS
#include "neonbf16.h"
