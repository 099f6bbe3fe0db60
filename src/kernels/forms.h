/* The forms that get a copy of their kernel compiled for them: those that models use. Any other
 * form runs the same body with the form as a variable, which gives the same bits more slowly.
 *
 * A list calls FORM(name, form) for each of its members. T is F32, F16 or BF16. */
#ifndef NORMOPS_FORMS_H
#define NORMOPS_FORMS_H

#include "kernels.h"

#define AS(operand, T) TYPED(OP_##operand, NORMOPS_##T)
#define ADD(X_T, S_T) (AS(X, X_T) | AS(RESIDUAL, S_T) | AS(S, S_T))
#define S_TO_Y(T) (AS(S, T) | AS(Y, T))
#define RMS(T) (S_TO_Y(T) | AS(WEIGHT, T))
#define LAYER(T, AFFINE_T) (S_TO_Y(T) | AS(WEIGHT, AFFINE_T) | AS(BIAS, AFFINE_T) | HAS_MEAN)
#define FROM_F32(form) (((form) & ~FIELD(OP_S)) | AS(S, F32))
#define ROUND_TO(T) TYPED(ROUNDED_Z, NORMOPS_##T)
#define Z_AND_DY(T) (AS(S, T) | AS(DY, T) | HAS_MEAN | GRADIENT)

/* avx512bf16 differs from avx512 only in how it stores bf16. It borrows the kernels that store
 * none, and those for any form. */
#if defined(NORMOPS_TIER_avx512bf16)
#define UNLESS_BORROWED(forms)
#else
#define UNLESS_BORROWED(forms) forms
#endif
#if defined(NORMOPS_TIER_avx512bf16)
#define EACH_16_BIT(LIST, FORM) LIST(FORM, BF16)
#define EACH_TYPE(LIST, FORM) LIST(FORM, BF16)
#elif defined(NORMOPS_TIER_scalar) /* its conversions cost more than the branches */
#define EACH_TYPE(LIST, FORM) LIST(FORM, F32)
#else
#define EACH_16_BIT(LIST, FORM) LIST(FORM, F16) LIST(FORM, BF16)
#define EACH_TYPE(LIST, FORM) LIST(FORM, F32) EACH_16_BIT(LIST, FORM)
#endif

/* To keep the library small, the tiers of last resort specialize the row calls only. */
#if defined(NORMOPS_TIER_scalar) || defined(NORMOPS_TIER_sse4)
#define ON_MAIN_TIERS(lists)
#else
#define ON_MAIN_TIERS(lists) lists
#endif

/* clang-format off */
#ifdef NORMOPS_TIER_avx512 /* only rows whose sums are zero come here, so it borrows avx2's */
#define MAGNIFIED_SUM(FORM, T)
#else
#define MAGNIFIED_SUM(FORM, T) FORM(sum_magnified_##T, AS(S, T) | RECENTRED | MAGNIFIED)
#endif
#define ROW_SUMS(FORM, T)                                                            \
  FORM(sum_add_##T,                 ADD(T, T))                                       \
  UNLESS_BORROWED(                                                                   \
  FORM(sum_##T,                     AS(S, T))                                        \
  FORM(sum_layer_##T,               AS(S, T) | HAS_MEAN))
#define TENSOR_SUMS(FORM, T)                                                         \
  FORM(sum_add_layer_##T,           ADD(T, T) | HAS_MEAN)                            \
  UNLESS_BORROWED(                                                                   \
  FORM(sum_recentred_##T,           AS(S, T) | HAS_MEAN | RECENTRED)                 \
  MAGNIFIED_SUM(FORM, T)                                                             \
  FORM(sum_across_##T,              AS(S, T) | ACROSS)                               \
  FORM(sum_across_layer_##T,        AS(S, T) | ACROSS | HAS_MEAN)                    \
  FORM(sum_across_recentred_##T,    AS(S, T) | ACROSS | HAS_MEAN | RECENTRED)        \
  FORM(sum_dy_##T,                  Z_AND_DY(T))                                     \
  FORM(sum_g_##T,                   Z_AND_DY(T) | AS(WEIGHT, T)))
#define MIXED_SUMS(FORM, T)                                                          \
  UNLESS_BORROWED(                                                                   \
  FORM(sum_add_##T##_to_F32,        ADD(T, F32))                                     \
  FORM(sum_add_layer_##T##_to_F32,  ADD(T, F32) | HAS_MEAN)                          \
  FORM(sum_g_##T##_by_F32,          Z_AND_DY(T) | AS(WEIGHT, F32)))
#define SUM_FORMS(FORM)                                                              \
  EACH_TYPE(ROW_SUMS, FORM)                                                          \
  ON_MAIN_TIERS(EACH_TYPE(TENSOR_SUMS, FORM) EACH_16_BIT(MIXED_SUMS, FORM))
/* These have no copy for any form, so every tier has all three. */
#define PIXEL_SUMS(FORM, T) FORM(sum_pixels_##T, AS(S, T) | CHANNELS)
#define PIXEL_SUM_FORMS(FORM)                                                        \
  UNLESS_BORROWED(PIXEL_SUMS(FORM, F32) PIXEL_SUMS(FORM, F16) PIXEL_SUMS(FORM, BF16))
#define SHORT_SUM_FORMS(FORM) ON_MAIN_TIERS(EACH_TYPE(ROW_SUMS, FORM))

#define ROW_OUTPUTS(FORM, T)                                                         \
  FORM(l2_##T,                      S_TO_Y(T))                                       \
  FORM(rms_##T,                     RMS(T))                                          \
  FORM(layer_##T,                   LAYER(T, T))
#define TENSOR_OUTPUTS(FORM, T)                                                      \
  FORM(rms_offset_##T,              RMS(T) | HAS_OFFSET)                             \
  FORM(layer_offset_##T,            LAYER(T, T) | HAS_OFFSET)                        \
  FORM(layer_bare_##T,              S_TO_Y(T) | HAS_MEAN)                            \
  FORM(layer_no_bias_##T,           S_TO_Y(T) | AS(WEIGHT, T) | HAS_MEAN)            \
  FORM(group_##T,                   LAYER(T, T) | UNIFORM)                           \
  FORM(l2_across_##T,               S_TO_Y(T) | ACROSS)                              \
  FORM(channels_##T,                LAYER(T, T) | CHANNELS)                          \
  FORM(rms_across_##T,              RMS(T) | UNIFORM | ACROSS)                       \
  FORM(layer_across_##T,            LAYER(T, T) | UNIFORM | ACROSS)                  \
  FORM(dx_bare_##T,                 Z_AND_DY(T) | AS(DX, T))                         \
  FORM(dx_##T,                      Z_AND_DY(T) | AS(DX, T) | AS(WEIGHT, T))         \
  FORM(dx_add_##T,                  Z_AND_DY(T) | AS(DX, T) | AS(WEIGHT, T) | AS(DRESIDUAL, T))
#define MIXED_OUTPUTS(FORM, T)                                                       \
  FORM(rms_round_##T,               RMS(T) | ROUND_TO(T))                            \
  FORM(rms_##T##_by_F32,            S_TO_Y(T) | AS(WEIGHT, F32))                     \
  FORM(rms_offset_##T##_by_F32,     S_TO_Y(T) | AS(WEIGHT, F32) | HAS_OFFSET)        \
  FORM(rms_round_##T##_by_F32,      S_TO_Y(T) | AS(WEIGHT, F32) | ROUND_TO(T))       \
  FORM(rms_F32_to_##T,              FROM_F32(RMS(T)))                                \
  FORM(rms_round_F32_to_##T,        FROM_F32(RMS(T)) | ROUND_TO(T))                  \
  FORM(rms_F32_to_##T##_by_F32,     AS(S, F32) | AS(Y, T) | AS(WEIGHT, F32))         \
  FORM(layer_##T##_by_F32,          LAYER(T, F32))                                   \
  FORM(layer_round_##T,             LAYER(T, T) | ROUND_TO(T))                       \
  FORM(layer_F32_to_##T,            FROM_F32(LAYER(T, T)))                           \
  FORM(dx_##T##_by_F32,             Z_AND_DY(T) | AS(DX, T) | AS(WEIGHT, F32))
#define OUTPUT_FORMS(FORM)                                                           \
  EACH_TYPE(ROW_OUTPUTS, FORM)                                                       \
  ON_MAIN_TIERS(EACH_TYPE(TENSOR_OUTPUTS, FORM) EACH_16_BIT(MIXED_OUTPUTS, FORM))

/* More forms for kernels above: one that loads its parameters once a line can ask their type. */
#define UNIFORM_BY_F32(FORM, T)                                                      \
  FORM(group_##T,                   LAYER(T, F32) | UNIFORM)                         \
  FORM(rms_across_##T,              S_TO_Y(T) | AS(WEIGHT, F32) | UNIFORM | ACROSS)  \
  FORM(layer_across_##T,            LAYER(T, F32) | UNIFORM | ACROSS)
#define OTHER_OUTPUT_FORMS(FORM) ON_MAIN_TIERS(EACH_16_BIT(UNIFORM_BY_F32, FORM))

/* These repeat forms of the lists above, where lines abreast or a pipeline measurably win. */
#define RMS_PIPELINES(FORM, T)                                                       \
  FORM(flow_l2_##T,                 S_TO_Y(T))                                       \
  FORM(flow_rms_##T,                RMS(T))                                          \
  FORM(flow_add_rms_##T,            RMS(T) | ADD(T, T))
#define GEMMA_PIPELINE(FORM)                                                         \
  FORM(flow_add_rms_offset_F32,     RMS(F32) | ADD(F32, F32) | HAS_OFFSET)
#define ROW_PIPELINES(FORM, T) RMS_PIPELINES(FORM, T) FORM(flow_layer_##T, LAYER(T, T))
#define FAR_PIPELINES(FORM, T)                                                       \
  FORM(far_l2_##T,                  S_TO_Y(T) | PREFETCHED)                          \
  FORM(far_rms_##T,                 RMS(T) | PREFETCHED)                             \
  FORM(far_layer_##T,               LAYER(T, T) | PREFETCHED)
#define SHARING_WEIGHTS(FORM, T)                                                     \
  FORM(rms_##T,                     RMS(T))                                          \
  FORM(rms_offset_##T,              RMS(T) | HAS_OFFSET)                             \
  FORM(rms_round_##T,               RMS(T) | ROUND_TO(T))                            \
  FORM(layer_##T,                   LAYER(T, T))                                     \
  FORM(layer_offset_##T,            LAYER(T, T) | HAS_OFFSET)                        \
  FORM(layer_round_##T,             LAYER(T, T) | ROUND_TO(T))                       \
  FORM(layer_##T##_by_F32,          LAYER(T, F32))
#if defined(NORMOPS_TIER_avx512bf16)
#define SHORT_OUTPUT_FORMS(FORM)    FORM(l2_BF16, S_TO_Y(BF16))
#define MANY_OUTPUT_FORMS(FORM)     SHARING_WEIGHTS(FORM, BF16)
#define PIPELINE_FORMS(FORM)                                                         \
  ROW_PIPELINES(FORM, BF16) FAR_PIPELINES(FORM, BF16)                                \
  FORM(flow_rms_round_BF16,         RMS(BF16) | ROUND_TO(BF16))
#elif defined(NORMOPS_TIER_avx512)
#define SHORT_OUTPUT_FORMS(FORM)
#define MANY_OUTPUT_FORMS(FORM)                                                      \
  SHARING_WEIGHTS(FORM, F16)                                                         \
  FORM(layer_F32,                   LAYER(F32, F32))                                 \
  FORM(layer_offset_F32,            LAYER(F32, F32) | HAS_OFFSET)
#define PIPELINE_FORMS(FORM)                                                         \
  ROW_PIPELINES(FORM, F32) FAR_PIPELINES(FORM, F32) FAR_PIPELINES(FORM, BF16)        \
  GEMMA_PIPELINE(FORM)                                                               \
  FORM(far_l2_F16,                  S_TO_Y(F16) | PREFETCHED)                        \
  FORM(flow_rms_offset_F32,         RMS(F32) | HAS_OFFSET)                           \
  FORM(flow_layer_offset_F32,       LAYER(F32, F32) | HAS_OFFSET)
#else
#define SHORT_OUTPUT_FORMS(FORM)
#define MANY_OUTPUT_FORMS(FORM)
#ifdef NORMOPS_TIER_avx2
#define PIPELINE_FORMS(FORM)                                                         \
  RMS_PIPELINES(FORM, F32) GEMMA_PIPELINE(FORM) EACH_16_BIT(FAR_PIPELINES, FORM)     \
  FORM(far_layer_F32,               LAYER(F32, F32) | PREFETCHED)
#else
#define PIPELINE_FORMS(FORM)
#endif
#endif

#define DAFFINE_ALONE(FORM, T)                                                       \
  UNLESS_BORROWED(                                                                   \
  FORM(daffine_##T,                 Z_AND_DY(T)))
#define DAFFINE_AND_DX(FORM, T)                                                      \
  FORM(daffine_and_dx_##T,          Z_AND_DY(T) | AS(DX, T) | AS(WEIGHT, T))
#if defined(NORMOPS_TIER_avx512) || defined(NORMOPS_TIER_avx512bf16)
#define DAFFINE_FORMS(FORM) EACH_TYPE(DAFFINE_AND_DX, FORM) EACH_TYPE(DAFFINE_ALONE, FORM)
#else /* narrower strips write dx more slowly than a pass of its own does */
#define DAFFINE_FORMS(FORM) ON_MAIN_TIERS(EACH_TYPE(DAFFINE_ALONE, FORM))
#endif
/* clang-format on */

#endif
