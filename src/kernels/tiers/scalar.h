/* The scalar tier: plain C, for any CPU. */
#define NORMOPS_TIER scalar
#define TIER_VOCABULARY "kernels/simd/scalar.h"
#define TIER_HAS_FEW_RECIPES

#include "compile.h"
