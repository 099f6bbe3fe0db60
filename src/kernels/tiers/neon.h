/* The neon tier: any little-endian AArch64. */
#ifndef NORMOPS_TIER /* neonbf16 shares the rest */
#define NORMOPS_TIER neon
#endif
#define TIER_VOCABULARY "kernels/simd/neon.h"

/* GCC's first scheduling pass hoists a loop's loads, and then spills its accumulators. */
#if defined(__aarch64__) && !defined(__clang__)
#pragma GCC optimize("no-schedule-insns")
#endif

#include "compile.h"
