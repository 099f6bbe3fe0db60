/* The recipes that get a stage's kernel compiled for them. recipes.h explains the notation. */
#ifndef NORMOPS_STAGES_STAGE_RECIPES_H
#define NORMOPS_STAGES_STAGE_RECIPES_H

#include "../recipes.h"

/* clang-format off */
#define CONVERSIONS(K, T)                                                                          \
  K(add_offset_##T,             IN_OUT(T, REAL), .operation = ADD_OFFSET)                          \
  K(from_##T,                   IN_OUT(T, REAL))                                                   \
  K(to_##T,                     IN_OUT(REAL, T))
#define BINARY(K, name, OPERATION, op, ST, OT, YT)                                                 \
  K(name##_##ST##_##OT##_##YT,  IN_OUT(ST, YT), AS(op, OT), .operation = (OPERATION))
#define GATED(NAME, function, K, ST, OT, YT)                                                       \
  BINARY(K, function##_gate, MULTIPLY_BY_##NAME, GATE, ST, OT, YT)
#define ALONE(NAME, function, K, T)                                                                \
  K(function##_##T,             IN_OUT(REAL, T), .operation = APPLY_##NAME)
#define GATES(K, ST, OT, YT)                                                                       \
  BINARY(K, gate, MULTIPLY, GATE, ST, OT, YT) EACH_ACTIVATION(GATED, K, ST, OT, YT)
#define BINARIES(K, ST, OT, YT) BINARY(K, add, ADD, RESIDUAL, ST, OT, YT) GATES(K, ST, OT, YT)
#define STAGES_OF(K, T)                                                                            \
  GATES(K, REAL, T, T) EACH_ACTIVATION(ALONE, K, T)                                                \
  K(add_uniform_##T,            IN_OUT(T, REAL), AS(RESIDUAL, REAL), UNIFORM, .operation = ADD)
#define WIDENING_STAGES(K, T)   BINARIES(K, T, T, REAL) BINARIES(K, REAL, T, REAL)
#define STAGE_RECIPES(K)                                                                           \
  K(copy,                       IN_OUT(REAL, REAL))                                                \
  K(add_offset,                 IN_OUT(REAL, REAL), .operation = ADD_OFFSET)                       \
  CONVERSIONS(K, BF16) CONVERSIONS(K, F16) IN_DOUBLE_LANES(CONVERSIONS(K, F32))                    \
  BINARY(K, add, ADD, RESIDUAL, REAL, REAL, REAL)                                                  \
  EACH_TYPE(STAGES_OF, K) EACH_16_BIT(WIDENING_STAGES, K)
/* clang-format on */

#endif
