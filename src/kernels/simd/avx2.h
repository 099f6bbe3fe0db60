/* The vocabulary of scalar.h on AVX2 with FMA and F16C. */
#ifndef NORMOPS_SIMD_AVX2_H
#define NORMOPS_SIMD_AVX2_H

#include "intrinsics.h"
#include "prefix.h"

typedef float floats __attribute__((vector_size(32)));
typedef uint32_t words __attribute__((vector_size(32)));
typedef int32_t ints __attribute__((vector_size(32)));
typedef double doubles __attribute__((vector_size(32)));

#define FLOAT_LANES 8
enum {
  REGISTERS = 16,
  HAS_FMA = 1,
  HAS_F16 = 1,
  HAS_BF16 = 0,
  HAS_STREAMING = 1,
  PAIRS_KEEP_NANS = 1
};

INLINE floats floats_splat(float value) { return _mm256_set1_ps(value); }
INLINE floats floats_fma(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE floats floats_sqrt(floats a) { return _mm256_sqrt_ps(a); }
INLINE floats floats_max(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats floats_min(floats a, floats b) { return _mm256_min_ps(a, b); }
INLINE ints ints_max(ints a, ints b) { return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE unsigned floats_at_most(floats a, floats b) {
  return (unsigned)_mm256_movemask_ps((floats)(a <= b));
}
INLINE floats floats_keep(floats a, size_t count) {
  return (floats)((ints)a & ((ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}
INLINE floats floats_held(floats a) {
  __asm__("" : "+v"(a));
  return a;
}
INLINE floats floats_swap(floats a, size_t distance) {
  return distance == 4   ? _mm256_permute2f128_ps(a, a, 1)
         : distance == 2 ? _mm256_permute_ps(a, _MM_SHUFFLE(1, 0, 3, 2))
                         : _mm256_permute_ps(a, _MM_SHUFFLE(2, 3, 0, 1));
}
INLINE floats floats_zip(floats a, floats b, bool upper) {
  const floats low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
  return upper ? _mm256_permute2f128_ps(low, high, 0x31) : _mm256_permute2f128_ps(low, high, 0x20);
}

/* GCC has _mm256_zextps128_ps256 only from version 10. */
#if defined(__clang__) || __GNUC__ >= 10
INLINE floats zero_extended(__m128 a) { return _mm256_zextps128_ps256(a); }
#else
INLINE floats zero_extended(__m128 a) { return _mm256_set_m128(_mm_setzero_ps(), a); }
#endif

INLINE doubles doubles_fma(doubles a, doubles b, doubles c) { return _mm256_fmadd_pd(a, b, c); }
INLINE doubles doubles_sqrt(doubles a) { return _mm256_sqrt_pd(a); }
INLINE doubles doubles_of(floats a) { return _mm256_cvtps_pd(_mm256_castps256_ps128(a)); }
INLINE floats floats_of(doubles a) { return zero_extended(_mm256_cvtpd_ps(a)); }

#include "bits.h"

/* Fewer floats than a register holds move as four, two and one, as count's bits say. vmaskmov would
 * be shorter, but AMD's manual lets it fault on lanes that are masked off. These two functions call
 * no other, which would cost them a stack frame. */
OUT_OF_LINE floats load_few_floats(const char *from, size_t count) {
  __m128 rest = count & 1 ? (__m128)load_prefix(from + 4 * (count - 1), 4) : _mm_setzero_ps();
  if (count & 2)
    rest = _mm_movelh_ps((__m128)load_prefix(from + 4 * (count & 4), 8), rest);
  return count & 4 ? _mm256_set_m128(rest, (__m128)load_prefix(from, 16))
                   : _mm256_set_m128(_mm_setzero_ps(), rest);
}

OUT_OF_LINE void store_few_floats(char *to, floats a, size_t count) {
  __m128 rest = _mm256_castps256_ps128(a);
  if (count & 4) {
    store_prefix(to, (bytes16)rest, 16);
    rest = _mm256_extractf128_ps(a, 1);
  }
  if (count & 2) {
    store_prefix(to + 4 * (count & 4), (bytes16)rest, 8);
    rest = _mm_movehl_ps(rest, rest);
  }
  if (count & 1)
    store_prefix(to + 4 * (count - 1), (bytes16)rest, 4);
}

/* Loads part of a register. Exactly half, which widths such as 100 and 300 leave, needs no call. */
INLINE floats load_tail(const void *from, size_t count) {
  return count == FLOAT_LANES / 2 ? zero_extended(_mm_loadu_ps(from))
                                  : load_few_floats(from, count);
}

INLINE floats floats_load(const void *from, normops_dtype dtype, size_t count) {
  if (dtype == NORMOPS_F32)
    return count == FLOAT_LANES ? (floats)_mm256_loadu_ps(from) : load_tail(from, count);
  const __m128i halves = (__m128i)load_prefix(from, 2 * count);
  if (dtype == NORMOPS_F16)
    return _mm256_cvtph_ps(halves);
  /* The load broadcasts for free, which leaves one shuffle instead of a widen and a shift. */
  const words upper_halves = ((words){0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000U) + 0x01008080U;
  return (floats)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(halves), (__m256i)upper_halves);
}

INLINE floats floats_ready_for_bf16(floats a) {
  return _mm256_blendv_ps(a, floats_splat(NAN), _mm256_cmp_ps(a, a, _CMP_UNORD_Q));
}

INLINE __m128i narrow_f16(floats a) { return _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT); }

/* Rounds 16 floats at once, given their upper and their lower halves. The lower half's top bit
 * carries; an even upper half first takes one from it, so that a tie does not. */
INLINE __m256i bf16_of_halves(__m256i upper, __m256i lower) {
  const __m256i is_even = _mm256_andnot_si256(upper, _mm256_set1_epi16(1));
  return _mm256_adds_epu16(upper, _mm256_srli_epi16(_mm256_subs_epu16(lower, is_even), 15));
}

INLINE __m128i narrow_bf16(floats a) {
  const __m256i bits = (__m256i)(bf16_in_upper_half(a) >> 16);
  return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
}

INLINE __m256i narrow_bf16_pair(floats a, floats b) {
  const __m256i lower_halves_first =
      _mm256_broadcastsi128_si256(_mm_set_epi64x(0x0F0E0B0A07060302, 0x0D0C090805040100));
  const __m256i of_a = _mm256_shuffle_epi8((__m256i)a, lower_halves_first);
  const __m256i of_b = _mm256_shuffle_epi8((__m256i)b, lower_halves_first);
  /* A carry would destroy two NaNs: 0x7FFF, and 0xFFFF if it did not saturate. */
  const __m256i upper =
      _mm256_min_epi16(_mm256_unpackhi_epi64(of_a, of_b), _mm256_set1_epi16(0x7FFE));
  const __m256i quarters = bf16_of_halves(upper, _mm256_unpacklo_epi64(of_a, of_b));
  return _mm256_permute4x64_epi64(quarters, 0xD8);
}

INLINE floats floats_round(floats a, normops_dtype dtype) {
  return dtype == NORMOPS_F16 ? (floats)_mm256_cvtph_ps(narrow_f16(a)) : nearest_bf16(a);
}

INLINE void floats_store(void *to, normops_dtype dtype, floats a, size_t count) {
  if (dtype == NORMOPS_F16) {
    store_prefix(to, (bytes16)narrow_f16(a), 2 * count);
  } else if (dtype == NORMOPS_BF16) {
    store_prefix(to, (bytes16)narrow_bf16(a), 2 * count);
  } else if (count == FLOAT_LANES) {
    _mm256_storeu_ps(to, a);
  } else if (count == FLOAT_LANES / 2) {
    _mm_storeu_ps(to, _mm256_castps256_ps128(a));
  } else {
    store_few_floats(to, a, count);
  }
}

#define floats_store_last floats_store

INLINE words floats_pack_bf16(floats even, floats odd) {
  return (words)bf16_of_halves(
      _mm256_blend_epi16((__m256i)((words)even >> 16), (__m256i)odd, 0xAA),
      _mm256_blend_epi16((__m256i)even, (__m256i)((words)odd << 16), 0xAA));
}

INLINE void words_store(void *to, words bits, bool stream) {
  if (RARELY(stream))
    _mm256_stream_si256(to, (__m256i)bits);
  else
    _mm256_storeu_si256(to, (__m256i)bits);
}

INLINE void floats_store_pair(char *to, normops_dtype dtype, floats a, floats b, bool stream) {
  if (dtype == NORMOPS_F32) {
    words_store(to, (words)a, stream);
    words_store(to + sizeof a, (words)b, stream);
  } else if (dtype == NORMOPS_F16) {
    words_store(to, (words)_mm256_set_m128i(narrow_f16(b), narrow_f16(a)), stream);
  } else {
    words_store(to, (words)narrow_bf16_pair(a, b), stream);
  }
}

INLINE void ints_store_bytes(char *to, const ints *four) {
  const __m256i low = _mm256_packs_epi32((__m256i)four[0], (__m256i)four[1]);
  const __m256i high = _mm256_packs_epi32((__m256i)four[2], (__m256i)four[3]);
  const __m256i in_order = (__m256i)(ints){0, 4, 1, 5, 2, 6, 3, 7};
  words_store(to, (words)_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), in_order),
              false);
}

INLINE void stream_fence(void) { _mm_sfence(); }

#endif
