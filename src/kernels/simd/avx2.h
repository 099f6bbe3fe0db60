/* The vocabulary of scalar.h on AVX2 with FMA and F16C. */
#ifndef NORMOPS_SIMD_AVX2_H
#define NORMOPS_SIMD_AVX2_H

#include "../kernels.h"
#include "prefix.h"
#include <simde/x86/avx2.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

#if !defined(SIMDE_X86_AVX2_NATIVE) || !defined(SIMDE_X86_FMA_NATIVE) || !defined(__F16C__)
#error "the avx2 tier needs -mavx2 -mfma -mf16c"
#endif

typedef float reg __attribute__((vector_size(32)));
typedef uint32_t ureg __attribute__((vector_size(32)));
typedef int32_t ireg __attribute__((vector_size(32)));

/* vmaskmov has no 16-bit form, and AMD's manual lets it fault on lanes that are masked off. */
enum { REG_LANES = 8, HAS_FMA = 1, HAS_F16 = 1, HAS_STREAMING = 1, PAIRS_KEEP_NANS = 1 };

INLINE reg reg_splat(float value) { return simde_mm256_set1_ps(value); }
INLINE reg reg_fma(reg a, reg b, reg c) { return simde_mm256_fmadd_ps(a, b, c); }
INLINE reg reg_sqrt(reg a) { return simde_mm256_sqrt_ps(a); }
INLINE reg reg_max(reg a, reg b) { return simde_mm256_max_ps(a, b); }
INLINE unsigned reg_at_most(reg a, reg b) {
  return (unsigned)simde_mm256_movemask_ps((reg)(a <= b));
}
INLINE reg reg_keep(reg a, size_t count) {
  return (reg)((ireg)a & ((ireg){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}
INLINE reg reg_held(reg a) {
  __asm__("" : "+v"(a));
  return a;
}
INLINE reg reg_total(reg a) {
  a += simde_mm256_permute2f128_ps(a, a, 1);
  a += simde_mm256_permute_ps(a, SIMDE_MM_SHUFFLE(1, 0, 3, 2));
  return a + simde_mm256_permute_ps(a, SIMDE_MM_SHUFFLE(2, 3, 0, 1));
}
INLINE reg reg_zip_add(reg a, reg b) {
  const reg low = simde_mm256_unpacklo_ps(a, b), high = simde_mm256_unpackhi_ps(a, b);
  return simde_mm256_permute2f128_ps(low, high, 0x20) +
         simde_mm256_permute2f128_ps(low, high, 0x31);
}

#include "bits.h"

/* Four, two and one, as count's bits say. A call from these two would cost them a stack frame. */
__attribute__((noinline)) static reg load_few_floats(const float *from, size_t count) {
  simde__m128 rest = count & 1 ? simde_mm_load_ss(from + count - 1) : simde_mm_setzero_ps();
  if (count & 2)
    rest =
        simde_mm_movelh_ps((simde__m128)load_prefix((const char *)(from + (count & 4)), 8), rest);
  return count & 4 ? simde_mm256_set_m128(rest, simde_mm_loadu_ps(from))
                   : simde_mm256_set_m128(simde_mm_setzero_ps(), rest);
}

__attribute__((noinline)) static void store_few_floats(float *to, reg a, size_t count) {
  simde__m128 rest = simde_mm256_castps256_ps128(a);
  if (count & 4) {
    simde_mm_storeu_ps(to, rest);
    rest = simde_mm256_extractf128_ps(a, 1);
  }
  if (count & 2) {
    store_prefix((char *)(to + (count & 4)), (bytes16)rest, 8);
    rest = simde_mm_movehl_ps(rest, rest);
  }
  if (count & 1)
    simde_mm_store_ss(to + count - 1, rest);
}

/* Half a register, which widths such as 100 and 300 leave, moves without a call. */
INLINE reg load_tail(const float *from, size_t count) {
  return count == REG_LANES / 2 ? (reg)_mm256_zextps128_ps256(simde_mm_loadu_ps(from))
                                : load_few_floats(from, count);
}

INLINE reg reg_load(const void *from, normops_dtype dtype, size_t count) {
  if (dtype == NORMOPS_F32)
    return count == REG_LANES ? (reg)simde_mm256_loadu_ps(from) : load_tail(from, count);
  const simde__m128i halves = (simde__m128i)load_prefix(from, 2 * count);
  if (dtype == NORMOPS_F16)
    return simde_mm256_cvtph_ps(halves);
  /* The load broadcasts for free, which leaves one shuffle instead of a widen and a shift. */
  const ureg upper_halves = ((ureg){0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000U) + 0x01008080U;
  return (reg)simde_mm256_shuffle_epi8(simde_mm256_broadcastsi128_si256(halves),
                                       (simde__m256i)upper_halves);
}

INLINE reg reg_ready_for_bf16(reg a) { return without_payload(a); }

INLINE simde__m128i narrow_f16(reg a) { return _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT); }

/* Rounds 16 floats at once, given their upper and their lower halves. The lower half's top bit
 * carries; an even upper half first takes one from it, so that a tie does not. */
INLINE simde__m256i bf16_of_halves(simde__m256i upper, simde__m256i lower) {
  const simde__m256i is_even = simde_mm256_andnot_si256(upper, simde_mm256_set1_epi16(1));
  return simde_mm256_adds_epu16(upper,
                                simde_mm256_srli_epi16(simde_mm256_subs_epu16(lower, is_even), 15));
}

INLINE simde__m128i narrow_bf16(reg a) {
  const simde__m256i bits = (simde__m256i)(bf16_in_upper_half(a) >> 16);
  return simde_mm_packus_epi32(simde_mm256_castsi256_si128(bits),
                               simde_mm256_extracti128_si256(bits, 1));
}

INLINE simde__m256i narrow_bf16_pair(reg a, reg b) {
  const simde__m256i lower_halves_first =
      simde_mm256_broadcastsi128_si256(simde_mm_set_epi64x(0x0F0E0B0A07060302, 0x0D0C090805040100));
  const simde__m256i of_a = simde_mm256_shuffle_epi8((simde__m256i)a, lower_halves_first);
  const simde__m256i of_b = simde_mm256_shuffle_epi8((simde__m256i)b, lower_halves_first);
  /* A carry would destroy two NaNs: 0x7FFF, and 0xFFFF if it did not saturate. */
  const simde__m256i upper =
      simde_mm256_min_epi16(simde_mm256_unpackhi_epi64(of_a, of_b), simde_mm256_set1_epi16(0x7FFE));
  const simde__m256i quarters = bf16_of_halves(upper, simde_mm256_unpacklo_epi64(of_a, of_b));
  return simde_mm256_permute4x64_epi64(quarters, 0xD8);
}

INLINE reg reg_pivot(reg a, reg least) { return even_pivot(a, least); }

INLINE reg reg_round(reg a, normops_dtype dtype) {
  return dtype == NORMOPS_F16 ? (reg)simde_mm256_cvtph_ps(narrow_f16(a)) : nearest_bf16(a);
}

INLINE void reg_store(void *to, normops_dtype dtype, reg a, size_t count) {
  if (dtype == NORMOPS_F16) {
    store_prefix(to, (bytes16)narrow_f16(a), 2 * count);
  } else if (dtype == NORMOPS_BF16) {
    store_prefix(to, (bytes16)narrow_bf16(a), 2 * count);
  } else if (count == REG_LANES) {
    simde_mm256_storeu_ps(to, a);
  } else if (count == REG_LANES / 2) {
    simde_mm_storeu_ps(to, simde_mm256_castps256_ps128(a));
  } else {
    store_few_floats(to, a, count);
  }
}

#define reg_store_last reg_store

INLINE ureg reg_pack_bf16(reg even, reg odd) {
  return (ureg)bf16_of_halves(
      simde_mm256_blend_epi16((simde__m256i)((ureg)even >> 16), (simde__m256i)odd, 0xAA),
      simde_mm256_blend_epi16((simde__m256i)even, (simde__m256i)((ureg)odd << 16), 0xAA));
}

INLINE void reg_store_bits(void *to, ureg bits, bool stream) {
  if (RARELY(stream))
    _mm256_stream_si256(to, (simde__m256i)bits);
  else
    simde_mm256_storeu_si256(to, (simde__m256i)bits);
}

INLINE void reg_store_pair(char *to, normops_dtype dtype, reg a, reg b, bool stream) {
  if (dtype == NORMOPS_F32) {
    reg_store_bits(to, (ureg)a, stream);
    reg_store_bits(to + sizeof a, (ureg)b, stream);
  } else if (dtype == NORMOPS_F16) {
    reg_store_bits(to, (ureg)simde_mm256_set_m128i(narrow_f16(b), narrow_f16(a)), stream);
  } else {
    reg_store_bits(to, (ureg)narrow_bf16_pair(a, b), stream);
  }
}

INLINE void stream_fence(void) { simde_mm_sfence(); }

#endif
