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
/* Every activation gates reals. Those that models gate with have these for 16-bit types too. */
#define USUAL_GATES(K, ST, OT, YT)                                                                 \
  BINARY(K, gate, MULTIPLY, GATE, ST, OT, YT)                                                      \
  GATED(SILU, silu, K, ST, OT, YT) GATED(SIGMOID, sigmoid, K, ST, OT, YT)
#define ADDITION(K, ST, OT)     BINARY(K, add, ADD, RESIDUAL, ST, OT, REAL)
/* A rotation to any type needs its twin to reals, with the same tables, for long lines. */
#define ROTATIONS(K, TT, YT)                                                                       \
  BINARY(K, rotate_halves, ROTATE_HALVES, GATE, REAL, TT, YT)                                      \
  BINARY(K, rotate_adjacent, ROTATE_ADJACENT, GATE, REAL, TT, YT)
#define STAGES_OF(K, T)                                                                            \
  EACH_ACTIVATION(ALONE, K, T) ROTATIONS(K, REAL, T)                                               \
  K(add_uniform_##T,            IN_OUT(T, REAL), AS(RESIDUAL, REAL), UNIFORM, .operation = ADD)
#define STAGES_OF_16_BIT(K, T)                                                                     \
  USUAL_GATES(K, REAL, T, T) USUAL_GATES(K, T, T, REAL) USUAL_GATES(K, REAL, T, REAL)              \
  ADDITION(K, T, T) ADDITION(K, REAL, T)
#define STAGE_RECIPES(K)                                                                           \
  K(copy,                       IN_OUT(REAL, REAL))                                                \
  K(add_offset,                 IN_OUT(REAL, REAL), .operation = ADD_OFFSET)                       \
  CONVERSIONS(K, BF16) CONVERSIONS(K, F16) IN_DOUBLE_LANES(CONVERSIONS(K, F32))                    \
  ADDITION(K, REAL, REAL) BINARY(K, gate, MULTIPLY, GATE, REAL, REAL, REAL)                        \
  EACH_ACTIVATION(GATED, K, REAL, REAL, REAL)                                                      \
  EACH_TYPE(STAGES_OF, K) EACH_16_BIT(STAGES_OF_16_BIT, K)
/* clang-format on */

#endif
