/* The vocabulary of scalar.h on baseline AArch64. */
#ifndef NORMOPS_SIMD_NEON_H
#define NORMOPS_SIMD_NEON_H

#include "intrinsics.h"
#include "prefix.h"

typedef float32x4_t floats;
typedef uint32x4_t words;
typedef int32x4_t ints;
typedef float64x2_t doubles;

#define FLOAT_LANES 4
enum {
  REGISTERS = 32,
  HAS_FMA = 1,
  HAS_F16 = 1,
  HAS_BF16 = 0,
  HAS_STREAMING = 0,
  PAIRS_KEEP_NANS = 0
};

INLINE floats floats_splat(float value) { return vdupq_n_f32(value); }
INLINE floats floats_fma(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
INLINE floats floats_sqrt(floats a) { return vsqrtq_f32(a); }
INLINE floats floats_max(floats a, floats b) { return vmaxq_f32(a, b); }
INLINE floats floats_min(floats a, floats b) { return vminq_f32(a, b); }
INLINE ints ints_max(ints a, ints b) { return vmaxq_s32(a, b); }
INLINE unsigned floats_at_most(floats a, floats b) {
  return vaddvq_u32((words)(a <= b) & (words){1, 2, 4, 8});
}
INLINE floats floats_keep(floats a, size_t count) {
  return (floats)((words)a & (words)((ints){0, 1, 2, 3} < (int32_t)count));
}
INLINE floats floats_held(floats a) { return a; }
INLINE floats floats_swap(floats a, size_t distance) {
  return distance == 2 ? vextq_f32(a, a, 2) : vrev64q_f32(a);
}
INLINE floats floats_zip(floats a, floats b, bool upper) {
  return upper ? vzip2q_f32(a, b) : vzip1q_f32(a, b);
}

INLINE doubles doubles_fma(doubles a, doubles b, doubles c) { return vfmaq_f64(c, a, b); }
INLINE doubles doubles_sqrt(doubles a) { return vsqrtq_f64(a); }
INLINE doubles doubles_of(floats a) { return vcvt_f64_f32(vget_low_f32(a)); }
INLINE floats floats_of(doubles a) { return vcombine_f32(vcvt_f32_f64(a), vdup_n_f32(0)); }

#include "bits.h"

INLINE floats floats_load(const void *from, normops_dtype dtype, size_t count) {
  if (dtype == NORMOPS_F32)
    return (floats)load_prefix(from, 4 * count);
  const uint16x4_t halves = count == FLOAT_LANES
                                ? (uint16x4_t)vld1_u8(from)
                                : vget_low_u16((uint16x8_t)load_prefix(from, 2 * (count % 4)));
  return dtype == NORMOPS_F16 ? vcvt_f32_f16((float16x4_t)halves) : (floats)vshll_n_u16(halves, 16);
}

INLINE floats floats_ready_for_bf16(floats a) {
  return vbslq_f32(vceqq_f32(a, a), a, floats_splat(NAN));
}

INLINE floats floats_round(floats a, normops_dtype dtype) {
  return dtype == NORMOPS_F16 ? vcvt_f32_f16(vcvt_f16_f32(a)) : nearest_bf16(a);
}

INLINE void floats_store(void *to, normops_dtype dtype, floats a, size_t count) {
  if (dtype == NORMOPS_F32) {
    store_prefix(to, (bytes16)a, 4 * count);
    return;
  }
  const uint16x4_t halves =
      dtype == NORMOPS_F16 ? (uint16x4_t)vcvt_f16_f32(a) : vshrn_n_u32(bf16_in_upper_half(a), 16);
  if (count == FLOAT_LANES)
    vst1_u8(to, (uint8x8_t)halves);
  else
    store_prefix(to, (bytes16)vcombine_u16(halves, halves), 2 * (count % 4));
}

#define floats_store_last floats_store

INLINE words floats_pack_bf16(floats even, floats odd) {
  return vsriq_n_u32(bf16_in_upper_half(odd), bf16_in_upper_half(even), 16);
}

/* Arm cores notice a run of whole-line stores and stream it by themselves. */
INLINE void words_store(void *to, words bits, bool stream) {
  (void)stream;
  memcpy(to, &bits, sizeof bits);
}

INLINE void floats_store_pair(char *to, normops_dtype dtype, floats a, floats b, bool stream) {
  (void)stream;
  if (dtype == NORMOPS_F32) {
    store_prefix(to, (bytes16)a, sizeof a);
    store_prefix(to + sizeof a, (bytes16)b, sizeof b);
  } else if (dtype == NORMOPS_F16) {
    store_prefix(to, (bytes16)vcvt_high_f16_f32(vcvt_f16_f32(a), b), sizeof a);
  } else {
    const uint16x8_t halves =
        vuzp2q_u16((uint16x8_t)bf16_in_upper_half(a), (uint16x8_t)bf16_in_upper_half(b));
    store_prefix(to, (bytes16)halves, sizeof a);
  }
}

INLINE void ints_store_bytes(char *to, const ints *four) {
  const int16x8_t low = vqmovn_high_s32(vqmovn_s32(four[0]), four[1]);
  const int16x8_t high = vqmovn_high_s32(vqmovn_s32(four[2]), four[3]);
  words_store(to, (words)vqmovn_high_s16(vqmovn_s16(low), high), false);
}

INLINE void stream_fence(void) {}

#endif
