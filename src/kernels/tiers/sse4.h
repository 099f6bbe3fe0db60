/* The sse4 tier: x86 with SSE4.1. */
#define NORMOPS_TIER sse4
#define TIER_VOCABULARY "kernels/simd/sse4.h"
#define TIER_TARGET "sse4.1"
#define TIER_HAS_FEW_RECIPES

#include "compile.h"
