/* The vocabulary of scalar.h on SSE4.1, which has neither FMA nor fp16 conversions. Through SIMDe,
 * it is also that of WebAssembly's 128-bit vectors. */
#ifndef NORMOPS_SIMD_SSE4_H
#define NORMOPS_SIMD_SSE4_H

#include "intrinsics.h"
#include "prefix.h"

/* SIMDe chooses native code by the compiler's feature macros, which a pragma does not define. */
#ifdef NORMOPS_USE_SIMDE
#ifdef __wasm__
#define SIMDE_WASM_SIMD128_NATIVE
#else
#define SIMDE_X86_SSE4_1_NATIVE
#endif
#define SIMDE_ENABLE_NATIVE_ALIASES
BEGIN_SYSTEM_HEADERS
#include <simde/x86/sse4.1.h>
END_SYSTEM_HEADERS
#endif

typedef float floats __attribute__((vector_size(16)));
typedef uint32_t words __attribute__((vector_size(16)));
typedef int32_t ints __attribute__((vector_size(16)));
typedef double doubles __attribute__((vector_size(16)));

#define FLOAT_LANES 4
enum { REGISTERS = 16, HAS_FMA = 0, HAS_F16 = 0, HAS_BF16 = 0, PAIRS_KEEP_NANS = 0 };
#ifdef __wasm__
enum { HAS_STREAMING = 0 };
#else
enum { HAS_STREAMING = 1 };
#endif

INLINE floats floats_splat(float value) { return _mm_set1_ps(value); }
INLINE floats floats_fma(floats a, floats b, floats c) { return a * b + c; }
INLINE floats floats_sqrt(floats a) { return _mm_sqrt_ps(a); }
INLINE floats floats_max(floats a, floats b) { return _mm_max_ps(a, b); }
INLINE floats floats_min(floats a, floats b) { return _mm_min_ps(a, b); }
INLINE ints ints_max(ints a, ints b) { return (ints)_mm_max_epi32((__m128i)a, (__m128i)b); }
INLINE unsigned floats_at_most(floats a, floats b) {
  return (unsigned)_mm_movemask_ps((floats)(a <= b));
}
INLINE floats floats_keep(floats a, size_t count) {
  return (floats)((ints)a & ((ints){0, 1, 2, 3} < (int32_t)count));
}
INLINE floats floats_held(floats a) { return a; }
INLINE floats floats_swap(floats a, size_t distance) {
  return distance == 2 ? (floats){a[2], a[3], a[0], a[1]} : (floats){a[1], a[0], a[3], a[2]};
}
INLINE floats floats_zip(floats a, floats b, bool upper) {
  return upper ? _mm_unpackhi_ps(a, b) : _mm_unpacklo_ps(a, b);
}

INLINE doubles doubles_fma(doubles a, doubles b, doubles c) { return a * b + c; }
INLINE doubles doubles_sqrt(doubles a) { return (doubles)_mm_sqrt_pd((__m128d)a); }
INLINE doubles doubles_of(floats a) { return (doubles)_mm_cvtps_pd(a); }
INLINE floats floats_of(doubles a) { return (floats)_mm_cvtpd_ps((__m128d)a); }

#include "bits.h"

/* The fp16 conversions are too long to repeat in every kernel. */
OUT_OF_LINE floats widen_f16(__m128i halves) { return from_f16((words)_mm_cvtepu16_epi32(halves)); }

OUT_OF_LINE __m128i narrow_f16(floats a, floats b) {
  return _mm_packus_epi32((__m128i)to_f16(a), (__m128i)to_f16(b));
}

INLINE floats floats_load(const void *from, normops_dtype dtype, size_t count) {
  if (dtype == NORMOPS_F32)
    return (floats)load_prefix(from, 4 * count);
  const __m128i halves = (__m128i)load_prefix(from, 2 * count);
  if (dtype == NORMOPS_F16)
    return widen_f16(halves);
  return (floats)_mm_unpacklo_epi16(_mm_setzero_si128(), halves);
}

INLINE floats floats_ready_for_bf16(floats a) {
  return _mm_blendv_ps(a, floats_splat(NAN), _mm_cmpunord_ps(a, a));
}

INLINE floats floats_round(floats a, normops_dtype dtype) {
  return dtype == NORMOPS_F16 ? widen_f16(narrow_f16(a, a)) : nearest_bf16(a);
}

INLINE __m128i narrow(floats a, floats b, normops_dtype dtype) {
  if (dtype == NORMOPS_F16)
    return narrow_f16(a, b);
  return _mm_packus_epi32((__m128i)(bf16_in_upper_half(a) >> 16),
                          (__m128i)(bf16_in_upper_half(b) >> 16));
}

INLINE void floats_store(void *to, normops_dtype dtype, floats a, size_t count) {
  if (dtype == NORMOPS_F32)
    store_prefix(to, (bytes16)a, 4 * count);
  else
    store_prefix(to, (bytes16)narrow(a, a, dtype), 2 * count);
}

#define floats_store_last floats_store

INLINE words floats_pack_bf16(floats even, floats odd) {
  return (words)_mm_blend_epi16((__m128i)(bf16_in_upper_half(even) >> 16),
                                (__m128i)bf16_in_upper_half(odd), 0xAA);
}

INLINE void words_store(void *to, words bits, bool stream) {
  if (HAS_STREAMING && RARELY(stream))
    _mm_stream_si128(to, (__m128i)bits);
  else
    _mm_storeu_si128(to, (__m128i)bits);
}

INLINE void floats_store_pair(char *to, normops_dtype dtype, floats a, floats b, bool stream) {
  words_store(to, dtype == NORMOPS_F32 ? (words)a : (words)narrow(a, b, dtype), stream);
  if (dtype == NORMOPS_F32)
    words_store(to + sizeof a, (words)b, stream);
}

INLINE void ints_store_bytes(char *to, const ints *four) {
  const __m128i low = _mm_packs_epi32((__m128i)four[0], (__m128i)four[1]);
  const __m128i high = _mm_packs_epi32((__m128i)four[2], (__m128i)four[3]);
  words_store(to, (words)_mm_packs_epi16(low, high), false);
}

INLINE void stream_fence(void) { _mm_sfence(); }

#endif
