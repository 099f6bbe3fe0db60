/* The avx512bf16 tier: avx512, with the instructions that round floats to bf16. */
#define NORMOPS_TIER avx512bf16
#define TIER_VOCABULARY "kernels/simd/avx512.h"
#define TIER_TARGET "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512bf16"
#define HAS_BF16 1

/* The instructions flush subnormals, which the statistics must keep. Those are stored from lanes of
 * double, which are avx512's. */
#define TIER_BASE avx512
#define TIER_IMPROVES(recipe)                                                                      \
  ((recipe).type[OP_Y] == NORMOPS_BF16 ||                                                          \
   ((recipe).type[OP_X] && (recipe).type[OP_S] == NORMOPS_BF16))

#include "compile.h"
