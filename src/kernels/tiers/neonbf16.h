/* The neonbf16 tier: neon, with FEAT_FHM's and FEAT_BF16's arithmetic on 16-bit elements. */
#define NORMOPS_TIER neonbf16
#define HAS_BF16 1
#define HAS_HALF_ARITHMETIC 1

/* Older assemblers take these extensions only with Armv8.2, which may be less than the flags ask
 * for. GCC inlines no function into one with a lesser target, so this comes before them all. */
#if defined(__clang__)
#define TIER_TARGET "fp16fml,bf16"
#elif defined(__aarch64__) && __ARM_ARCH > 8 /* where GCC 12 warns about a return to Armv8 */
#pragma GCC target("+fp16fml+bf16")
#elif defined(__aarch64__) && __GNUC__ >= 10
#pragma GCC target("arch=armv8.2-a+fp16fml+bf16")
#endif

/* It gains wherever bf16 is rounded, and in forward along rows of either 16-bit type. */
#define TIER_BASE neon
#define TIER_IMPROVES(recipe)                                                                      \
  ((recipe).type[OP_Y] == NORMOPS_BF16 || (recipe).rounding == NORMOPS_BF16 ||                     \
   (dtype_size((recipe).type[OP_S]) == 2 && (recipe).type[OP_Y] != NORMOPS_F32 &&                  \
    !(recipe).type[OP_DY] && !(recipe).across && !(recipe).recentred))

#include "neon.h"
