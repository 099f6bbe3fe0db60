/* Compiles one part of one tier, or nothing if this build does not have that tier.
 *
 * A source defines TIER_PART, and includes its tier's header, which defines these and ends here:
 *
 *   NORMOPS_TIER           its name
 *   TIER_VOCABULARY        its header in simd/
 *   TIER_TARGET            the CPU features that it needs, if any, for the `target` attribute
 *   TIER_HAS_FEW_RECIPES   if its size matters more than its speed with 16-bit and mixed types
 *   TIER_BASE              if it shares another tier's kernels, that tier. It then has no DOUBLES,
 *   TIER_IMPROVES(recipe)  and compiles only the recipes for which this holds. */
#include "list.h"

/* The parts take about equally long to compile. */
#define FLOAT_OUTPUTS 1 /* for lanes of float, the kernels that write y or dx */
#define OTHER_FLOATS 2  /* the other kernels for lanes of float, and their table */
#define DOUBLES 3       /* everything for lanes of double */

#if IS_BUILT(NORMOPS_TIER)

#ifndef __OPTIMIZE__
#error "normops's kernels keep their limit on the stack only if optimized: add -O2"
#endif

#if TIER_PART == DOUBLES
#define NORMOPS_LANE_BITS 64
#else
#define NORMOPS_LANE_BITS 32
#endif

/* These come before the target: the intrinsics state their own, and the others need none. */
#include "kernels/kernels.h"
#ifdef TIER_TARGET
#include "kernels/simd/intrinsics.h"
#endif

/* An emulation of the intrinsics, which the tests have, must not use the real instructions. */
#if defined(TIER_TARGET) && !defined(NORMOPS_INTRINSICS)
#ifdef __clang__
#define SET_TARGET(features)                                                                       \
  PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#else
#define SET_TARGET(features) PRAGMA(GCC target(features))
#endif
SET_TARGET(TIER_TARGET)
#endif

#if TIER_PART != OTHER_FLOATS
#include "kernels/outputs.h"
#endif
#if TIER_PART != FLOAT_OUTPUTS
#include "kernels/sums.h"
#include "kernels/tier_table.h"
#endif

#if defined(SET_TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif

#endif
