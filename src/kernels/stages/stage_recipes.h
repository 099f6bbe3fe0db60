/* The recipes that get a stage's kernel compiled for them. recipes.h explains the notation. */
#ifndef NORMOPS_STAGES_STAGE_RECIPES_H
#define NORMOPS_STAGES_STAGE_RECIPES_H

#include "../recipes.h"

/* clang-format off */
#define CONVERSIONS(K, T)                                                                          \
  K(add_offset_##T,             IN_OUT(T, REAL), .stage = ADD_OFFSET)                              \
  K(from_##T,                   IN_OUT(T, REAL))                                                   \
  K(to_##T,                     IN_OUT(REAL, T))
#define BINARY(K, STAGE, op, ST, OT, YT)                                                           \
  K(STAGE##_##ST##_##OT##_##YT, IN_OUT(ST, YT), AS(op, OT), .stage = (STAGE))
#define BINARIES(K, ST, OT, YT)                                                                    \
  BINARY(K, ADD_RESIDUAL, RESIDUAL, ST, OT, YT) BINARY(K, GATE, GATE, ST, OT, YT)                  \
  BINARY(K, SILU_GATE, GATE, ST, OT, YT)        BINARY(K, SIGMOID_GATE, GATE, ST, OT, YT)
#define STAGES_OF(K, T)                                                                            \
  BINARIES(K, REAL, T, T)                                                                          \
  K(add_uniform_##T,        IN_OUT(T, REAL), AS(RESIDUAL, REAL), UNIFORM, .stage = ADD_RESIDUAL)   \
  K(silu_##T,                   IN_OUT(REAL, T), .stage = SILU)                                    \
  K(sigmoid_##T,                IN_OUT(REAL, T), .stage = SIGMOID)
#define WIDENING_STAGES(K, T)   BINARIES(K, T, T, REAL) BINARIES(K, REAL, T, REAL)
#define STAGE_RECIPES(K)                                                                           \
  K(copy,                       IN_OUT(REAL, REAL))                                                \
  K(add_offset,                 IN_OUT(REAL, REAL), .stage = ADD_OFFSET)                           \
  CONVERSIONS(K, BF16) CONVERSIONS(K, F16) IN_DOUBLE_LANES(CONVERSIONS(K, F32))                    \
  EACH_TYPE(STAGES_OF, K) EACH_16_BIT(WIDENING_STAGES, K)
/* clang-format on */

#endif
