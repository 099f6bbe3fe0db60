/* The avx2 tier: x86 with AVX2, FMA and F16C. */
#define NORMOPS_TIER avx2
#define TIER_VOCABULARY "kernels/simd/avx2.h"
#define TIER_TARGET "avx2,fma,f16c"

#include "compile.h"
