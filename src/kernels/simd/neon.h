/* The vocabulary of scalar.h on AArch64, with or without FEAT_FHM and FEAT_BF16. */
#ifndef NORMOPS_SIMD_NEON_H
#define NORMOPS_SIMD_NEON_H

#include "intrinsics.h"
#include "prefix.h"

#ifndef HAS_BF16 /* the neonbf16 tier defines it */
#define HAS_BF16 0
#endif

typedef float32x4_t floats;
typedef uint32x4_t words;
typedef int32x4_t ints;
typedef float64x2_t doubles;

#define FLOAT_LANES 4
#ifndef __APPLE__ /* whose cores convert as fast as they shift */
#define HAS_SLOW_F16 1
#endif
enum { REGISTERS = 32, HAS_FMA = 1, HAS_F16 = 1, HAS_STREAMING = 0, PAIRS_KEEP_NANS = 0 };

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

#if HAS_BF16
/* These are in assembly, as before version 16 Clang has their intrinsics only by a flag. With FPCR
 * at 0, where every call puts it, they round to nearest even and keep subnormals and NaNs. Not so
 * BFDOT and BFMMLA, which round to odd and flush. */
#define ACCUMULATE(instruction, arrangement, sum, a, b)                                            \
  __asm__(instruction " %0.4s, %1." arrangement ", %2." arrangement : "+w"(sum) : "w"(a), "w"(b))

INLINE floats halves_fma(words a, words b, floats c, normops_dtype dtype, bool second) {
  if (dtype == NORMOPS_F16 && second)
    ACCUMULATE("fmlal2", "4h", c, a, b);
  else if (dtype == NORMOPS_F16)
    ACCUMULATE("fmlal", "4h", c, a, b);
  else if (second)
    ACCUMULATE("bfmlalt", "8h", c, a, b);
  else
    ACCUMULATE("bfmlalb", "8h", c, a, b);
  return c;
}

INLINE words halves_of_one(normops_dtype dtype) {
  return (words)vdupq_n_u16(dtype == NORMOPS_F16 ? 0x3C00 : 0x3F80);
}

INLINE uint16x8_t narrow_bf16_to_low(floats a) {
  uint16x8_t halves;
  __asm__("bfcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(a));
  return halves;
}

INLINE uint16x4_t narrow_bf16(floats a) { return vget_low_u16(narrow_bf16_to_low(a)); }

INLINE uint16x8_t narrow_bf16_pair(floats a, floats b) {
  uint16x8_t halves = narrow_bf16_to_low(a);
  __asm__("bfcvtn2 %0.8h, %1.4s" : "+w"(halves) : "w"(b));
  return halves;
}

INLINE words floats_pack_bf16(floats even, floats odd) {
  return (words)vzip1q_u16(narrow_bf16_to_low(even), narrow_bf16_to_low(odd));
}

INLINE floats floats_ready_for_bf16(floats a) { return a; }
INLINE floats round_bf16(floats a) { return (floats)vshll_n_u16(narrow_bf16(a), 16); }

/* A float has over twice fp16's digits, so a sum that is rounded to it first ends the same. */
INLINE words halves_add(words a, words b, normops_dtype dtype) {
  if (dtype == NORMOPS_BF16)
    return floats_pack_bf16(halves_fma(b, halves_of_one(dtype), even_bf16(a), dtype, false),
                            halves_fma(b, halves_of_one(dtype), odd_bf16(a), dtype, true));
  words sum;
  __asm__("fadd %0.8h, %1.8h, %2.8h" : "=w"(sum) : "w"(a), "w"(b));
  return sum;
}
#else
/* Rounds eight floats at once, given their halves. The lower half's top bit is the carry, once an
 * even upper half has taken 1 from it to break a tie. */
INLINE uint16x8_t round_halves(uint16x8_t lower, uint16x8_t upper) {
  return vsraq_n_u16(upper, vqsubq_u16(lower, vbicq_u16(vdupq_n_u16(1), upper)), 15);
}

INLINE uint16x4_t narrow_bf16(floats a) { return vshrn_n_u32(bf16_in_upper_half(a), 16); }

INLINE uint16x8_t narrow_bf16_pair(floats a, floats b) {
  return round_halves(vuzp1q_u16((uint16x8_t)a, (uint16x8_t)b),
                      vuzp2q_u16((uint16x8_t)a, (uint16x8_t)b));
}

INLINE words floats_pack_bf16(floats even, floats odd) {
  return (words)round_halves(vtrn1q_u16((uint16x8_t)even, (uint16x8_t)odd),
                             vtrn2q_u16((uint16x8_t)even, (uint16x8_t)odd));
}

INLINE floats floats_ready_for_bf16(floats a) {
  return vbslq_f32(vceqq_f32(a, a), a, floats_splat(NAN));
}
INLINE floats round_bf16(floats a) { return nearest_bf16(a); }
#endif

INLINE floats floats_load(const void *from, normops_dtype dtype, size_t count) {
  if (dtype == NORMOPS_F32)
    return (floats)load_prefix(from, 4 * count);
  const uint16x4_t halves = count == FLOAT_LANES
                                ? (uint16x4_t)vld1_u8(from)
                                : vget_low_u16((uint16x8_t)load_prefix(from, 2 * (count % 4)));
  return dtype == NORMOPS_F16 ? vcvt_f32_f16((float16x4_t)halves) : (floats)vshll_n_u16(halves, 16);
}

/* The bits move to a float's places, but the exponent keeps its bias. */
INLINE floats floats_load_shrunk_f16(const void *from) {
  return (floats)((words)vshll_n_s16((int16x4_t)vld1_u8(from), 13) & 0x8FFFFFFFU);
}

INLINE floats floats_round(floats a, normops_dtype dtype) {
  return dtype == NORMOPS_F16 ? vcvt_f32_f16(vcvt_f16_f32(a)) : round_bf16(a);
}

INLINE void floats_store(void *to, normops_dtype dtype, floats a, size_t count) {
  if (dtype == NORMOPS_F32) {
    store_prefix(to, (bytes16)a, 4 * count);
    return;
  }
  const uint16x4_t halves = dtype == NORMOPS_F16 ? (uint16x4_t)vcvt_f16_f32(a) : narrow_bf16(a);
  if (count == FLOAT_LANES)
    vst1_u8(to, (uint8x8_t)halves);
  else
    store_prefix(to, (bytes16)vcombine_u16(halves, halves), 2 * (count % 4));
}

#define floats_store_last floats_store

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
    store_prefix(to, (bytes16)narrow_bf16_pair(a, b), sizeof a);
  }
}

INLINE void ints_store_bytes(char *to, const ints *four) {
  const int16x8_t low = vqmovn_high_s32(vqmovn_s32(four[0]), four[1]);
  const int16x8_t high = vqmovn_high_s32(vqmovn_s32(four[2]), four[3]);
  words_store(to, (words)vqmovn_high_s16(vqmovn_s16(low), high), false);
}

INLINE void stream_fence(void) {}

#endif
