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
/* Every activation has kernels on reals. Those that most models use have some for 16 bits too. */
#define USUAL_GATES(K, ST, OT, YT)                                                                 \
  BINARY(K, gate, MULTIPLY, GATE, ST, OT, YT) GATED(SILU, silu, K, ST, OT, YT)
#define ADDITION(K, ST, OT)     BINARY(K, add, ADD, RESIDUAL, ST, OT, REAL)
#define TABLES(T)               .type[TILE_COS] = NORMOPS_##T, .type[TILE_SIN] = NORMOPS_##T
#define ROTATIONS(K, name, ...)                                                                    \
  K(halves_##name,              __VA_ARGS__, .operation = ROTATE_HALVES)                           \
  K(adjacent_##name,            __VA_ARGS__, .operation = ROTATE_ADJACENT)
#define STAGES_OF(K, T)                                                                            \
  ROTATIONS(K, to_##T, IN_OUT(REAL, T), TABLES(REAL))                                              \
  K(add_uniform_##T,            IN_OUT(T, REAL), AS(RESIDUAL, REAL), UNIFORM, .operation = ADD)
#define STAGES_OF_16_BIT(K, T)                                                                     \
  USUAL_GATES(K, REAL, T, T) USUAL_GATES(K, T, T, REAL) USUAL_GATES(K, REAL, T, REAL)              \
  GATED(SIGMOID, sigmoid, K, REAL, T, T) ALONE(SILU, silu, K, T)                                   \
  ADDITION(K, T, T) ADDITION(K, REAL, T)
#define STAGE_RECIPES(K)                                                                           \
  K(copy,                       IN_OUT(REAL, REAL))                                                \
  K(add_offset,                 IN_OUT(REAL, REAL), .operation = ADD_OFFSET)                       \
  CONVERSIONS(K, BF16) CONVERSIONS(K, F16) IN_DOUBLE_LANES(CONVERSIONS(K, F32))                    \
  ADDITION(K, REAL, REAL) BINARY(K, gate, MULTIPLY, GATE, REAL, REAL, REAL)                        \
  EACH_ACTIVATION(ALONE, K, REAL) EACH_ACTIVATION(GATED, K, REAL, REAL, REAL)                      \
  EACH_TYPE(STAGES_OF, K) EACH_16_BIT(STAGES_OF_16_BIT, K)

/* Sums and outputs that do a stage on their way. Each is only a faster way to the same bits. */
#define BIASED(T)               AS(S, T), ADD(T, T), .type[TILE_INPUT_BIAS] = NORMOPS_##T
#define UNROUNDED(T)            ADD(T, T), .operation = ADD
#define BIASED_SUMS(K, T)                                                                          \
  K(sum_biased_##T,             BIASED(T))                                                         \
  K(sum_biased_layer_##T,       BIASED(T), MEAN)
#define UNROUNDED_SUMS(K, T)                                                                       \
  K(sum_unrounded_##T,          AS(S, T), UNROUNDED(T))
#define STAGED_SUM_RECIPES(K)                                                                      \
  FOR_SPEED(IN_FLOAT_LANES(BIASED_SUMS(K, F32) BIASED_SUMS(K, BF16) EACH_16_BIT(UNROUNDED_SUMS, K)))

#define WITH_RELU               .operation = APPLY_RELU
#define SILU_GATE(T)            AS(GATE, T), .operation = MULTIPLY_BY_SILU
#define USUAL_STAGED_OUTPUTS(K, T)                                                                 \
  ROTATIONS(K, rms_##T,         RMS(T, T, T), TABLES(T))                                           \
  K(rms_silu_gate_##T,          RMS(T, T, T), SILU_GATE(T))                                        \
  K(rms_relu_##T,               RMS(T, T, T), WITH_RELU)                                           \
  K(layer_relu_##T,             LAYER(T, T, T), WITH_RELU)                                         \
  K(uniform_relu_##T,           LAYER(T, REAL, T), UNIFORM, WITH_RELU)                             \
  K(across_relu_##T,            LAYER(T, REAL, T), ACROSS, WITH_RELU)
#define UNROUNDED_OUTPUTS(K, T)                                                                    \
  K(rms_unrounded_##T,          RMS(T, T, T), UNROUNDED(T))
#define STAGED_OUTPUT_RECIPES(K)                                                                   \
  FOR_SPEED(IN_FLOAT_LANES(                                                                        \
  USUAL_STAGED_OUTPUTS(K, F32) USUAL_STAGED_OUTPUTS(K, BF16) EACH_16_BIT(UNROUNDED_OUTPUTS, K)     \
  ROTATIONS(K, rms_by_real,     RMS(BF16, BF16, BF16), TABLES(REAL))                               \
  K(halves_rms_round,           RMS(BF16, BF16, BF16), ROUND_TO(BF16), TABLES(BF16),               \
                                .operation = ROTATE_HALVES)                                        \
  K(rms_round_silu_gate,        RMS(BF16, BF16, BF16), ROUND_TO(BF16), SILU_GATE(BF16))))
/* clang-format on */

#endif
