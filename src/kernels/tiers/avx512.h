/* The avx512 tier: x86 with AVX-512 F, BW, DQ and VL. */
#define NORMOPS_TIER avx512
#define TIER_VOCABULARY "kernels/simd/avx512.h"
#define TIER_TARGET "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"

#include "compile.h"
