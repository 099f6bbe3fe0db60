/* The recipes that get a kernel compiled for them: one list, for every tier.
 *
 * A call whose types or options are not here takes the nearest recipe, and whatever differs is
 * converted in a strip, a small buffer of reals. So each list needs its REAL recipes, and the
 * others only save a trip through L1. A list calls K(name, fields...) for each member, the most
 * wanted first. REAL is the lanes' own type, F32 or F64. */
#ifndef NORMOPS_RECIPES_H
#define NORMOPS_RECIPES_H

#include "line.h"

/* Where a tier does not improve on its base tier, its kernel is a jump to the base's. */
#ifdef TIER_BASE
#define LEAVE_TO_BASE(name)                                                                        \
  if (!TIER_IMPROVES(recipe)) {                                                                    \
    void BASE(name)(const Tile *tile);                                                             \
    BASE(name)(tile);                                                                              \
    return;                                                                                        \
  }
#else
#define LEAVE_TO_BASE(name)
#endif

/* A kernel copies its tile, or else each store of y would make it load the fields again. */
#define DEFINE_KERNEL(body, name, ...)                                                             \
  void OWN(name)(const Tile *tile);                                                                \
  void OWN(name)(const Tile *tile) {                                                               \
    static const Recipe recipe = {__VA_ARGS__};                                                    \
    LEAVE_TO_BASE(name)                                                                            \
    ASSERT(has_its_operands(tile, &recipe));                                                       \
    const Tile own = *tile;                                                                        \
    body(&own, &recipe);                                                                           \
  }
#define LIST_KERNEL(name, ...) {{__VA_ARGS__}, OWN(name)},
#define END_OF_LIST                                                                                \
  { {.mean = false}, NULL }

/* clang-format off */
#if IN_DOUBLE
#define IN_FLOAT_LANES(...)
#define IN_DOUBLE_LANES(...) __VA_ARGS__
#else
#define IN_FLOAT_LANES(...) __VA_ARGS__
#define IN_DOUBLE_LANES(...)
#endif

/* Marks the recipes that a tier with TIER_HAS_FEW_RECIPES does without. */
#ifdef TIER_HAS_FEW_RECIPES
#define FOR_SPEED(...)
#else
#define FOR_SPEED(...) __VA_ARGS__
#endif

#define EACH_16_BIT(LIST, K) FOR_SPEED(IN_FLOAT_LANES(LIST(K, BF16) LIST(K, F16)))
#define EACH_TYPE(LIST, K) LIST(K, REAL) EACH_16_BIT(LIST, K)
/* For plain rows, where every tier has bf16 too. */
#define EACH_ROW_TYPE(LIST, K) LIST(K, REAL) IN_FLOAT_LANES(LIST(K, BF16) FOR_SPEED(LIST(K, F16)))

#define AS(op, T)      .type[OP_##op] = NORMOPS_##T
#define ADD(XT, ST)    AS(X, XT), AS(RESIDUAL, ST)
#define IN_OUT(ST, YT) AS(S, ST), AS(Y, YT)
#define RMS(ST, WT, YT)   IN_OUT(ST, YT), AS(WEIGHT, WT)
#define LAYER(ST, WT, YT) RMS(ST, WT, YT), AS(BIAS, WT), MEAN
#define MEAN           .mean = true
#define OFFSET         .offset = true
#define UNIFORM        .uniform = true
#define ACROSS         .across = true
#define ROUND_TO(T)    .rounding = NORMOPS_##T
#define CENTRED(T)     AS(S, T), MEAN, .recentred = true
#define G(T)           AS(DY, T), AS(WEIGHT, REAL)

#define ROW_SUMS(K, T)                                                                             \
  K(sum_##T,                    AS(S, T))                                                          \
  K(sum_layer_##T,              AS(S, T), MEAN)                                                    \
  K(sum_add_##T,                AS(S, T), ADD(T, T))
#define OTHER_SUMS(K, T)                                                                           \
  K(sum_add_layer_##T,          AS(S, T), ADD(T, T), MEAN)                                         \
  K(sum_centred_##T,            CENTRED(T))                                                        \
  K(sum_across_##T,             AS(S, T), ACROSS)                                                  \
  K(sum_across_layer_##T,       AS(S, T), ACROSS, MEAN)                                            \
  K(sum_across_centred_##T,     CENTRED(T), ACROSS)                                                \
  K(sum_g_##T,                  CENTRED(T), G(T))                                                  \
  FOR_SPEED(K(sum_g_uniform_##T, CENTRED(T), G(T), UNIFORM))                                       \
  K(sum_g_across_##T,           CENTRED(T), G(T), ACROSS)                                          \
  FOR_SPEED(K(sum_g_across_uniform_##T, CENTRED(T), G(T), ACROSS, UNIFORM))
#define WIDENING_SUMS(K, T)                                                                        \
  K(sum_add_##T##_to_real,       AS(S, REAL), ADD(T, REAL))                                        \
  K(sum_add_layer_##T##_to_real, AS(S, REAL), ADD(T, REAL), MEAN)
#define SUM_RECIPES(K)                                                                             \
  EACH_ROW_TYPE(ROW_SUMS, K) EACH_TYPE(OTHER_SUMS, K) EACH_16_BIT(WIDENING_SUMS, K)                \
  FOR_SPEED(K(sum_add_across, AS(S, REAL), ADD(REAL, REAL), ACROSS, MEAN))

#define NARROW_SUM_RECIPES(K)                                                                      \
  K(narrow_plain,               AS(S, REAL), ACROSS)                                               \
  K(narrow_centred,             CENTRED(REAL), ACROSS)                                             \
  K(narrow_g,                   CENTRED(REAL), G(REAL), ACROSS)                                    \
  FOR_SPEED(K(narrow_g_uniform, CENTRED(REAL), G(REAL), ACROSS, UNIFORM))

#define ROW_OUTPUTS(K, T)                                                                          \
  K(rms_##T,                    RMS(T, T, T))                                                      \
  K(layer_##T,                  LAYER(T, T, T))                                                    \
  K(l2_##T,                     IN_OUT(T, T))
#define OFFSET_OUTPUTS(K, T)                                                                       \
  K(rms_offset_##T,             RMS(T, T, T), OFFSET)                                              \
  K(layer_offset_##T,           LAYER(T, T, T), OFFSET)                                            \
  K(layer_no_bias_##T,          RMS(T, T, T), MEAN)                                                \
  K(layer_bare_##T,             IN_OUT(T, T), MEAN)
#define ROUNDING_OUTPUTS(K, T)                                                                     \
  K(rms_round_##T,              RMS(T, T, T), ROUND_TO(T))                                         \
  K(layer_round_##T,            LAYER(T, T, T), ROUND_TO(T))                                       \
  K(rms_round_by_real_##T,      RMS(T, REAL, T), ROUND_TO(T))                                      \
  K(rms_round_from_real_##T,    RMS(REAL, T, T), ROUND_TO(T))                                      \
  K(rms_round_to_real_##T,      RMS(T, T, REAL), ROUND_TO(T))
#define MIX(K, ST, WT, YT)                                                                         \
  K(rms_##ST##_##WT##_##YT,     RMS(ST, WT, YT))                                                   \
  K(layer_##ST##_##WT##_##YT,   LAYER(ST, WT, YT))
#define MIXED_OUTPUTS(K, T)                                                                        \
  MIX(K, T, REAL, T) MIX(K, T, REAL, REAL) MIX(K, REAL, REAL, T) MIX(K, REAL, T, T)                \
  K(rms_to_real_##T,            RMS(T, T, REAL))                                                   \
  K(l2_to_real_##T,             IN_OUT(T, REAL))                                                   \
  K(l2_from_real_##T,           IN_OUT(REAL, T))
#define LAYOUTS(K, ST, YT)                                                                         \
  K(uniform_##ST##_##YT,        LAYER(ST, REAL, YT), UNIFORM)                                      \
  K(across_##ST##_##YT,         LAYER(ST, REAL, YT), ACROSS)
#define LAYOUT_OUTPUTS(K, T)                                                                       \
  LAYOUTS(K, T, T)                                                                                 \
  K(layer_across_##T,           LAYER(T, REAL, T), ACROSS, UNIFORM)                                \
  K(l2_across_##T,              IN_OUT(T, T), ACROSS)                                              \
  K(rms_across_##T,             RMS(T, REAL, T), ACROSS, UNIFORM)
#define MIXED_LAYOUTS(K, T)   LAYOUTS(K, T, REAL) LAYOUTS(K, REAL, T)
#define OUTPUT_RECIPES(K)                                                                          \
  EACH_ROW_TYPE(ROW_OUTPUTS, K)                                                                    \
  FOR_SPEED(IN_FLOAT_LANES(EACH_TYPE(OFFSET_OUTPUTS, K) EACH_16_BIT(ROUNDING_OUTPUTS, K)           \
                           MIX(K, F16, REAL, BF16) MIX(K, BF16, REAL, F16))                        \
            IN_DOUBLE_LANES(MIX(K, F32, REAL, F32) MIX(K, REAL, REAL, F32)                         \
                            K(l2_to_f32, IN_OUT(REAL, F32))))                                      \
  EACH_16_BIT(MIXED_OUTPUTS, K)                                                                    \
  EACH_TYPE(LAYOUT_OUTPUTS, K) EACH_16_BIT(MIXED_LAYOUTS, K)                                       \
  K(rounding,                   LAYER(REAL, REAL, REAL), .rounding = ANY_ROUNDING)                 \
  K(rounding_across,            LAYER(REAL, REAL, REAL), .rounding = ANY_ROUNDING, ACROSS)

#define DX(T)                   IN_OUT(T, T), G(T), MEAN
#define GRADIENTS_OF(K, T)                                                                         \
  K(dx_##T,                     DX(T))                                                             \
  K(dx_uniform_##T,             DX(T), UNIFORM)                                                    \
  K(dx_across_##T,              DX(T), ACROSS)                                                     \
  K(dx_across_uniform_##T,      DX(T), ACROSS, UNIFORM)
#define GRADIENT_RECIPES(K)     EACH_TYPE(GRADIENTS_OF, K)

#define WHOLE_NORMS(K, T)                                                                          \
  K(row_rms_##T,                RMS(T, T, T))                                                      \
  K(row_add_rms_##T,            RMS(T, T, T), ADD(T, T))                                           \
  K(row_layer_##T,              LAYER(T, T, T))                                                    \
  K(row_l2_##T,                 IN_OUT(T, T))
#define ROW_RECIPES(K)                                                                             \
  FOR_SPEED(IN_FLOAT_LANES(EACH_TYPE(WHOLE_NORMS, K)                                               \
  K(row_rms_round,              RMS(BF16, BF16, BF16), ROUND_TO(BF16))))

#define STREAMING_PIPELINES(K, T)                                                                  \
  K(stream_l2_##T,              IN_OUT(T, T), .streams = true)                                     \
  K(stream_rms_##T,             RMS(T, T, T), .streams = true)                                     \
  K(stream_layer_##T,           LAYER(T, T, T), .streams = true)
#define CACHED_PIPELINES(K, T)                                                                     \
  K(l2_##T,                     IN_OUT(T, T))                                                      \
  K(rms_##T,                    RMS(T, T, T))                                                      \
  K(add_rms_##T,                RMS(T, T, T), ADD(T, T))                                           \
  K(layer_##T,                  LAYER(T, T, T))
#define PIPELINE_RECIPES(K)                                                                        \
  CACHED_PIPELINES(K, REAL) STREAMING_PIPELINES(K, REAL)                                           \
  IN_FLOAT_LANES(CACHED_PIPELINES(K, BF16) EACH_16_BIT(STREAMING_PIPELINES, K)                     \
  K(rms_offset,                 RMS(F32, F32, F32), OFFSET)                                        \
  K(add_rms_offset,             RMS(F32, F32, F32), ADD(F32, F32), OFFSET)                         \
  K(layer_offset,               LAYER(F32, F32, F32), OFFSET)                                      \
  K(layer_bare,                 IN_OUT(F32, F32), MEAN)                                            \
  K(rms_round,                  RMS(BF16, BF16, BF16), ROUND_TO(BF16)))
/* clang-format on */

#endif
