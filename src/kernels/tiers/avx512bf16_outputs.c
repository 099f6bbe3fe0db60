/* The avx512bf16 tier's kernels that write y or dx from lanes of float. */
#define TIER_PART FLOAT_OUTPUTS
#include "avx512bf16.h"
