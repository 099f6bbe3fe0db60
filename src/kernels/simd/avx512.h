/* The vocabulary of scalar.h on AVX-512 F, BW, DQ and VL, with or without the bf16 conversions. */
#ifndef NORMOPS_SIMD_AVX512_H
#define NORMOPS_SIMD_AVX512_H

#include "intrinsics.h"

#ifndef HAS_BF16 /* the avx512bf16 tier defines it */
#define HAS_BF16 0
#endif

typedef float floats __attribute__((vector_size(64)));
typedef uint32_t words __attribute__((vector_size(64)));
typedef int32_t ints __attribute__((vector_size(64)));
typedef double doubles __attribute__((vector_size(64)));

#define FLOAT_LANES 16
enum { REGISTERS = 32, HAS_FMA = 1, HAS_F16 = 1, HAS_STREAMING = 1, PAIRS_KEEP_NANS = 0 };

#define LANE_NUMBERS ((words){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

INLINE __mmask16 first_lanes(size_t count) { return (__mmask16)((1U << count) - 1); }

INLINE floats floats_splat(float value) { return _mm512_set1_ps(value); }
INLINE floats floats_fma(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE floats floats_sqrt(floats a) { return _mm512_sqrt_ps(a); }
INLINE floats floats_max(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE floats floats_min(floats a, floats b) { return _mm512_min_ps(a, b); }
INLINE ints ints_max(ints a, ints b) { return (ints)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE unsigned floats_at_most(floats a, floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
INLINE floats floats_keep(floats a, size_t count) {
  return _mm512_maskz_mov_ps(first_lanes(count), a);
}
INLINE floats floats_held(floats a) {
#ifndef NORMOPS_INTRINSICS /* an emulation has no such register */
  __asm__("" : "+v"(a));
#endif
  return a;
}
INLINE floats floats_swap(floats a, size_t distance) {
  return distance == 8   ? _mm512_shuffle_f32x4(a, a, _MM_SHUFFLE(1, 0, 3, 2))
         : distance == 4 ? _mm512_shuffle_f32x4(a, a, _MM_SHUFFLE(2, 3, 0, 1))
         : distance == 2 ? _mm512_permute_ps(a, _MM_SHUFFLE(1, 0, 3, 2))
                         : _mm512_permute_ps(a, _MM_SHUFFLE(2, 3, 0, 1));
}
INLINE floats floats_zip(floats a, floats b, bool upper) {
  const words low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
  return _mm512_permutex2var_ps(a, (__m512i)(low + (upper ? 8U : 0U)), b);
}

INLINE doubles doubles_fma(doubles a, doubles b, doubles c) { return _mm512_fmadd_pd(a, b, c); }
INLINE doubles doubles_sqrt(doubles a) { return _mm512_sqrt_pd(a); }
INLINE doubles doubles_of(floats a) { return _mm512_cvtps_pd(_mm512_castps512_ps256(a)); }
INLINE floats floats_of(doubles a) {
#if defined(__clang__) || __GNUC__ >= 10
  return _mm512_zextps256_ps512(_mm512_cvtpd_ps(a));
#else /* older versions of GCC lack that intrinsic */
  return _mm512_insertf32x8(_mm512_setzero_ps(), _mm512_cvtpd_ps(a), 0);
#endif
}

#include "bits.h"

INLINE floats widen(__m256i halves, normops_dtype dtype) {
  if (dtype == NORMOPS_F16)
    return _mm512_cvtph_ps(halves);
  return (floats)_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, (__m512i)(LANE_NUMBERS << 16),
                                                _mm512_castsi256_si512(halves));
}

#if HAS_BF16
INLINE floats floats_ready_for_bf16(floats a) { return a; }
INLINE __m256i narrow_bf16(floats a) { return (__m256i)_mm512_cvtneps_pbh(a); }
INLINE __m512i narrow_bf16_pair(floats a, floats b) { return (__m512i)_mm512_cvtne2ps_pbh(b, a); }
INLINE floats round_bf16(floats a) { return widen(narrow_bf16(a), NORMOPS_BF16); }
INLINE words floats_pack_bf16(floats even, floats odd) {
  const words alternating = LANE_NUMBERS * 0x00010001U + 0x00100000U;
  return (words)_mm512_permutexvar_epi16((__m512i)alternating, narrow_bf16_pair(even, odd));
}
#else
INLINE floats floats_ready_for_bf16(floats a) {
  enum { NANS_TO_DEFAULT_NAN = 0x33 };
  return _mm512_fixupimm_ps(a, a, _mm512_set1_epi32(NANS_TO_DEFAULT_NAN), 0);
}
/* bf16_in_upper_half in two operations: add a half, except to a tie above an even number. */
INLINE words rounded_bits(floats a) {
  const __m512i bits = (__m512i)a;
  const __mmask16 adds = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x17FFF));
  return (words)_mm512_mask_add_epi32(bits, adds, bits, _mm512_set1_epi32(0x8000));
}
INLINE __m256i narrow_bf16(floats a) {
  return _mm512_cvtepi32_epi16((__m512i)(rounded_bits(a) >> 16));
}
INLINE __m512i narrow_bf16_pair(floats a, floats b) {
  const words odd_halves = LANE_NUMBERS * 0x00040004U + 0x00030001U;
  return _mm512_permutex2var_epi16((__m512i)rounded_bits(a), (__m512i)odd_halves,
                                   (__m512i)rounded_bits(b));
}
INLINE floats round_bf16(floats a) { return from_bits(rounded_bits(a) & 0xFFFF0000U); }
INLINE words floats_pack_bf16(floats even, floats odd) {
  return rounded_bits(even) >> 16 | bits_of(round_bf16(odd));
}
#endif

INLINE __m256i narrow_f16(floats a) { return _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT); }

INLINE floats floats_round(floats a, normops_dtype dtype) {
  return dtype == NORMOPS_F16 ? widen(narrow_f16(a), dtype) : round_bf16(a);
}

/* A count that varies takes the mask even when it is full, which is cheaper than a branch. */
#define IS_WHOLE(count) (__builtin_constant_p(count) && (count) == FLOAT_LANES)

INLINE floats floats_load(const void *from, normops_dtype dtype, size_t count) {
  if (dtype == NORMOPS_F32)
    return IS_WHOLE(count) ? _mm512_loadu_ps(from)
                           : _mm512_maskz_loadu_ps(first_lanes(count), from);
  return widen(IS_WHOLE(count) ? _mm256_loadu_si256(from)
                               : _mm256_maskz_loadu_epi16(first_lanes(count), from),
               dtype);
}

INLINE void floats_store(void *to, normops_dtype dtype, floats a, size_t count) {
  if (dtype == NORMOPS_F32) {
    if (IS_WHOLE(count))
      _mm512_storeu_ps(to, a);
    else
      _mm512_mask_storeu_ps(to, first_lanes(count), a);
    return;
  }
  const __m256i halves = dtype == NORMOPS_F16 ? narrow_f16(a) : narrow_bf16(a);
  if (IS_WHOLE(count))
    _mm256_storeu_si256(to, halves);
  else
    _mm256_mask_storeu_epi16(to, first_lanes(count), halves);
}

/* A load waits for an earlier masked store that it overlaps, even in lanes that are masked off. So
 * the data goes in the last lanes of a store that starts earlier. */
INLINE void floats_store_last(void *to, normops_dtype dtype, floats a, size_t count) {
  if (IS_WHOLE(count)) {
    floats_store(to, dtype, a, count);
    return;
  }
  const size_t unused = FLOAT_LANES - count;
  void *start =
      (void *)((uintptr_t)to - unused * dtype_size(dtype)); // NOLINT(performance-no-int-to-ptr)
  const __mmask16 last_lanes = (__mmask16)(0xFFFFU << unused);
  a = _mm512_permutexvar_ps((__m512i)(LANE_NUMBERS + (uint32_t)count), a);
  if (dtype == NORMOPS_F32)
    _mm512_mask_storeu_ps(start, last_lanes, a);
  else
    _mm256_mask_storeu_epi16(start, last_lanes,
                             dtype == NORMOPS_F16 ? narrow_f16(a) : narrow_bf16(a));
}

INLINE void words_store(void *to, words bits, bool stream) {
  if (RARELY(stream))
    _mm512_stream_si512(to, (__m512i)bits);
  else
    _mm512_storeu_si512(to, (__m512i)bits);
}

INLINE void floats_store_pair(char *to, normops_dtype dtype, floats a, floats b, bool stream) {
  if (dtype == NORMOPS_F32) {
    words_store(to, (words)a, stream);
    words_store(to + sizeof a, (words)b, stream);
  } else if (dtype == NORMOPS_BF16) {
    words_store(to, (words)narrow_bf16_pair(a, b), stream);
  } else if (RARELY(stream)) {
    _mm256_stream_si256((void *)to, narrow_f16(a));
    _mm256_stream_si256((void *)(to + sizeof a / 2), narrow_f16(b));
  } else {
    floats_store(to, dtype, a, FLOAT_LANES);
    floats_store(to + sizeof a / 2, dtype, b, FLOAT_LANES);
  }
}

INLINE void ints_store_bytes(char *to, const ints *four) {
  const __m512i low = _mm512_packs_epi32((__m512i)four[0], (__m512i)four[1]);
  const __m512i high = _mm512_packs_epi32((__m512i)four[2], (__m512i)four[3]);
  const __m512i in_order = (__m512i)((LANE_NUMBERS & 3U) << 2 | LANE_NUMBERS >> 2);
  words_store(to, (words)_mm512_permutexvar_ps(in_order, (floats)_mm512_packs_epi16(low, high)),
              false);
}

INLINE void stream_fence(void) { _mm_sfence(); }

#endif
