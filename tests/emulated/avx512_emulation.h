/* AVX-512's intrinsics on any x86 CPU, for tests: SIMDe's, and here those that it lacks or that
 * differ from Intel's manual. SIMDe's fixupimm is right only for tables that treat all NaNs alike
 * and keep every number. */
#ifndef TESTS_AVX512_EMULATION_H
#define TESTS_AVX512_EMULATION_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>

#include <string.h>

#ifdef __AVX512F__
#error "this would run the CPU's own AVX-512"
#endif

#define EMULATED static inline
#define EACH_LANE(count) for (unsigned lane = 0; lane < (count); lane++)

#define __mmask16 uint16_t
typedef uint32_t u32x16 __attribute__((vector_size(64)));
typedef uint16_t u16x16 __attribute__((vector_size(32)));
typedef union {
  simde__m512 whole;
  simde__m256 halves[2];
} ps_halves;
typedef union {
  simde__m512i whole;
  simde__m256i halves[2];
} si512_halves;
typedef union {
  simde__m256i whole;
  simde__m128i halves[2];
} si256_halves;

/* SIMDe's FMA rounds twice. */

EMULATED simde__m512 emulated_fmadd_ps(simde__m512 a, simde__m512 b, simde__m512 c) {
  EACH_LANE (16)
    c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  return c;
}

EMULATED simde__m512d emulated_fmadd_pd(simde__m512d a, simde__m512d b, simde__m512d c) {
  EACH_LANE (8)
    c[lane] = __builtin_fma(a[lane], b[lane], c[lane]);
  return c;
}

#undef _mm512_fmadd_ps
#undef _mm512_fmadd_pd
#undef _mm512_fnmadd_ps
#undef _mm512_fnmadd_pd
#define _mm512_fmadd_ps emulated_fmadd_ps
#define _mm512_fmadd_pd emulated_fmadd_pd
#define _mm512_fnmadd_ps(a, b, c) emulated_fmadd_ps(-(a), b, c)
#define _mm512_fnmadd_pd(a, b, c) emulated_fmadd_pd(-(a), b, c)

/* Masked moves touch no byte of the other lanes, which may lie on an unmapped page. */

EMULATED void move_lanes(void *to, const void *from, uint64_t mask, size_t bytes, size_t size) {
  if (mask == UINT64_MAX >> (64 - bytes / size)) {
    memcpy(to, from, bytes);
    return;
  }
  EACH_LANE (bytes / size)
    if (mask >> lane & 1)
      memcpy((char *)to + lane * size, (const char *)from + lane * size, size);
}

#define MASKED_MOVES(width, suffix, vector, mask_type, size)                                       \
  EMULATED vector emulated_load##width##_##suffix(mask_type mask, const void *from) {              \
    vector result = {0};                                                                           \
    move_lanes(&result, from, mask, sizeof result, size);                                          \
    return result;                                                                                 \
  }                                                                                                \
  EMULATED void emulated_store##width##_##suffix(void *to, mask_type mask, vector a) {             \
    move_lanes(to, &a, mask, sizeof a, size);                                                      \
  }
MASKED_MOVES(512, ps, simde__m512, uint16_t, 4)
MASKED_MOVES(256, epi16, simde__m256i, uint16_t, 2)

#undef _mm512_maskz_loadu_ps
#undef _mm256_maskz_loadu_epi16
#define _mm512_maskz_loadu_ps emulated_load512_ps
#define _mm256_maskz_loadu_epi16 emulated_load256_epi16
#define _mm512_mask_storeu_ps emulated_store512_ps
#define _mm256_mask_storeu_epi16 emulated_store256_epi16

/* A streaming store faults unless it is aligned to its own size. */

EMULATED void emulated_stream(void *to, const void *from, size_t bytes) {
  if ((uintptr_t)to % bytes)
    __builtin_trap();
  memcpy(to, from, bytes);
}

#undef _mm256_stream_si256
#define _mm512_stream_si512(to, a) emulated_stream(to, (simde__m512i[]){a}, 64)
#define _mm256_stream_si256(to, a) emulated_stream(to, (simde__m256i[]){a}, 32)

/* Conversions. */

EMULATED simde__m512 emulated_cvtph_ps(simde__m256i a) {
  const si256_halves in = {a};
  return (ps_halves){
      .halves = {simde_mm256_cvtph_ps(in.halves[0]), simde_mm256_cvtph_ps(in.halves[1])}}
      .whole;
}

EMULATED simde__m256i emulated_cvtps_ph(simde__m512 a, int rounding) {
  if ((rounding & ~SIMDE_MM_FROUND_NO_EXC) != SIMDE_MM_FROUND_TO_NEAREST_INT)
    __builtin_trap();
  const ps_halves in = {a};
  return (si256_halves){
      .halves = {simde_mm256_cvtps_ph(in.halves[0], 0), simde_mm256_cvtps_ph(in.halves[1], 0)}}
      .whole;
}

/* Subnormals become zeros of the same sign, and NaNs are cut short and made quiet. */
EMULATED simde__m256i emulated_cvtneps_pbh(simde__m512 a) {
  u16x16 result;
  EACH_LANE (16) {
    const uint32_t bits = ((u32x16)a)[lane], magnitude = bits & 0x7FFFFFFF;
    result[lane] = magnitude < 0x00800000   ? bits >> 16 & 0x8000
                   : magnitude > 0x7F800000 ? bits >> 16 | 0x40
                                            : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
  return (simde__m256i)result;
}

EMULATED simde__m512i emulated_cvtne2ps_pbh(simde__m512 high, simde__m512 low) {
  return (si512_halves){.halves = {emulated_cvtneps_pbh(low), emulated_cvtneps_pbh(high)}}.whole;
}

#define _mm512_cvtph_ps emulated_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph emulated_cvtps_ph
#define _mm512_cvtneps_pbh emulated_cvtneps_pbh
#define _mm512_cvtne2ps_pbh emulated_cvtne2ps_pbh
#define _mm512_cvtps_pd(a) __builtin_convertvector(a, simde__m512d)
#define _mm512_cvtpd_ps(a) __builtin_convertvector(a, simde__m256)
#define _mm512_zextps256_ps512(a) ((ps_halves){.halves = {a}}.whole)
#define _mm512_cvtepi32_epi16(a) ((simde__m256i) __builtin_convertvector((u32x16)(a), u16x16))

/* Permutations. */

EMULATED simde__m512 emulated_permute_ps(simde__m512 a, int order) {
  simde__m512 result;
  EACH_LANE (16)
    result[lane] = a[lane / 4 * 4 + (order >> lane % 4 * 2 & 3)];
  return result;
}

#undef _mm512_permute_ps
#undef _mm512_shuffle_f32x4
#define _mm512_permute_ps emulated_permute_ps
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4

#endif
