/* Which tiers exist, and which of them this build has.
 *
 * A tier is the kernels compiled for one instruction set. NAME.h in this folder describes it, and
 * NAME_*.c compile it. -DNORMOPS_TIERS=sse4,avx2 builds only those, any whose kernels they share,
 * and scalar. It may name the tiers of other CPUs too. */
#ifndef NORMOPS_TIERS_LIST_H
#define NORMOPS_TIERS_LIST_H

#include "platform/compiler.h"

/* A bit for each tier, joined to that of the tier whose kernels it shares. */
#define TIER_SET_scalar 0x01
#define TIER_SET_sse4 0x02
#define TIER_SET_avx2 0x04
#define TIER_SET_avx512 0x08
#define TIER_SET_avx512bf16 (0x10 | TIER_SET_avx512)
#define TIER_SET_neon 0x20
#define TIER_SET_neonbf16 (0x40 | TIER_SET_neon)
#define TIER_SET_simd128 0x80

/* EACH_TIER has this architecture's tiers in the order of Cpu.level: each needs all the features of
 * those before it. POSSIBLE_TIERS are the vector tiers that this compiler can build. */
#if defined(__x86_64__) || defined(__i386__)
#define EACH_TIER(TIER) TIER(scalar) TIER(sse4) TIER(avx2) TIER(avx512) TIER(avx512bf16)
/* On Windows, GCC spills AVX registers with aligned moves to a stack that is not aligned (its bug
 * 54412). The macro promises -Wa,-muse-unaligned-vector-move, which makes those moves safe. */
#if (defined(_WIN32) || defined(__CYGWIN__)) && !defined(__clang__) &&                             \
    !defined(NORMOPS_UNALIGNED_VECTOR_MOVES)
#define POSSIBLE_TIERS TIER_SET_sse4
#elif !defined(__clang__) && __GNUC__ < 10
#define POSSIBLE_TIERS (TIER_SET_sse4 | TIER_SET_avx2 | TIER_SET_avx512)
#else
#define POSSIBLE_TIERS (TIER_SET_sse4 | TIER_SET_avx2 | TIER_SET_avx512bf16)
#endif
#elif defined(__aarch64__) && defined(__ARM_NEON) && !defined(__AARCH64EB__)
#define EACH_TIER(TIER) TIER(scalar) TIER(neon) TIER(neonbf16)
/* platform/cpu.c knows how to ask only these two systems for neonbf16's features. */
#if (defined(__linux__) || defined(__APPLE__)) &&                                                  \
    (defined(__clang__) ? __clang_major__ >= 14 : __GNUC__ >= 10)
#define POSSIBLE_TIERS TIER_SET_neonbf16
#else
#define POSSIBLE_TIERS TIER_SET_neon
#endif
#elif defined(__wasm__) && defined(NORMOPS_USE_SIMDE)
#define EACH_TIER(TIER) TIER(scalar) TIER(simd128)
#define POSSIBLE_TIERS TIER_SET_simd128
#else
#define EACH_TIER(TIER) TIER(scalar)
#define POSSIBLE_TIERS 0
#endif

/* Joins the sets of up to eight named tiers with an operator. An unknown name's set is 0. */
#define JOIN_TIERS(op, ...)                                                                        \
  JOIN_EIGHT(op, __VA_ARGS__, scalar, scalar, scalar, scalar, scalar, scalar, scalar, scalar)
#define JOIN_EIGHT(op, a, b, c, d, e, f, g, h, ...)                                                \
  (TIER_SET_##a op TIER_SET_##b op TIER_SET_##c op TIER_SET_##d op TIER_SET_##e op TIER_SET_##f op \
       TIER_SET_##g op TIER_SET_##h)

#if !COMPILER_IS_SUPPORTED /* so that no errors from the kernels follow compiler.h's message */
#define BUILT_TIERS 0
#elif !defined(NORMOPS_TIERS)
#define BUILT_TIERS (TIER_SET_scalar | POSSIBLE_TIERS)
#elif JOIN_TIERS(&&, NORMOPS_TIERS)
#define BUILT_TIERS (TIER_SET_scalar | (POSSIBLE_TIERS & JOIN_TIERS(|, NORMOPS_TIERS)))
#else
#define BUILT_TIERS 0
#error "NORMOPS_TIERS takes names with commas between, such as sse4,avx2: see kernels/tiers/list.h"
#endif

#define IS_BUILT(tier) ((JOIN_TIERS(|, tier) & ~BUILT_TIERS) == 0)

#endif
