/* The intrinsics of the ISA being compiled for, under their native names. */
#ifndef NORMOPS_SIMD_INTRINSICS_H
#define NORMOPS_SIMD_INTRINSICS_H

#include "kernels/kernels.h"

#if defined(NORMOPS_INTRINSICS) /* an emulation, for tests */
#include NORMOPS_INTRINSICS
#elif defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__AVX2__)
#include <immintrin.h>
#elif defined(NORMOPS_USE_SIMDE) /* which maps the 128-bit vocabulary to other ISAs */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/sse4.1.h>
#else
#include <smmintrin.h>
#endif

#endif
