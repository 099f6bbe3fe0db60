/* The avx512bf16 tier's table for lanes of float, with its sums, stages and pipelines. */
#define TIER_PART OTHER_FLOATS
#include "avx512bf16.h"
