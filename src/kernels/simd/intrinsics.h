/* The compiler's intrinsics for this architecture, whichever features its flags turn on. */
#ifndef NORMOPS_SIMD_INTRINSICS_H
#define NORMOPS_SIMD_INTRINSICS_H

#include "kernels/kernels.h"

BEGIN_SYSTEM_HEADERS
#if defined(NORMOPS_INTRINSICS) /* an emulation, for tests */
#include NORMOPS_INTRINSICS
#elif defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__wasm__)
#include <wasm_simd128.h>
#else
#include <immintrin.h>
#endif

/* For the MSVC ABI, Clang's immintrin.h leaves out the features that no flag turns on. */
#if defined(_MSC_VER) && defined(__IMMINTRIN_H)
/* clang-format off */
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlbwintrin.h>
#include <avx512bf16intrin.h>
/* clang-format on */
#endif
END_SYSTEM_HEADERS

#endif
