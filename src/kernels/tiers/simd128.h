/* The simd128 tier: WebAssembly's 128-bit vectors, onto which SIMDe maps the words of sse4. */
#define NORMOPS_TIER simd128
#define TIER_VOCABULARY "kernels/simd/sse4.h"
#define TIER_TARGET "simd128"
#define TIER_HAS_FEW_RECIPES

#include "compile.h"
