/* A tier's vocabulary is the types and operations that the kernels are written in. This one has one
 * lane, and says what each word means for all tiers. + - * / are C's own operators. */
#ifndef NORMOPS_SIMD_SCALAR_H
#define NORMOPS_SIMD_SCALAR_H

#include "kernels/kernels.h"
#include "platform/fma.h"

typedef float floats;
typedef uint32_t words;
typedef int32_t ints;
typedef double doubles;

#define FLOAT_LANES 1
enum {
  REGISTERS = 16,
  HAS_FMA = 1,         /* floats_fma and doubles_fma round once */
  HAS_F16 = 0,         /* instructions convert fp16 */
  HAS_BF16 = 0,        /* instructions round to bf16 */
  HAS_STREAMING = 0,   /* a store can bypass the cache */
  PAIRS_KEEP_NANS = 0, /* floats_store_pair keeps quiet NaNs without floats_ready_for_bf16 */
};

INLINE floats floats_splat(float value) { return value; }
INLINE floats floats_fma(floats a, floats b, floats c) { return fused_float(a, b, c); }
INLINE floats floats_sqrt(floats a) { return sqrtf(a); }
/* The maximum and the minimum are NaN if b is, and unspecified if a is. */
INLINE floats floats_max(floats a, floats b) { return a > b ? a : b; }
INLINE floats floats_min(floats a, floats b) { return a < b ? a : b; }
INLINE ints ints_max(ints a, ints b) { return a > b ? a : b; }
/* One bit for each lane, set where a <= b. */
INLINE unsigned floats_at_most(floats a, floats b) { return a <= b; }
/* Zeroes the lanes from count on. */
INLINE floats floats_keep(floats a, size_t count) { return count ? a : 0; }
/* The same value, which the compiler may not load again for each use. */
INLINE floats floats_held(floats a) { return a; }
/* Exchanges each lane with the one `distance` away, a constant power of two. */
INLINE floats floats_swap(floats a, size_t distance) { return distance ? 0 : a; }
/* Interleaves the lower halves of two registers, or the upper ones. */
INLINE floats floats_zip(floats a, floats b, bool upper) { return upper ? b : a; }

INLINE doubles doubles_fma(doubles a, doubles b, doubles c) { return fused_double(a, b, c); }
INLINE doubles doubles_sqrt(doubles a) { return sqrt(a); }
/* A register of doubles corresponds to the first lanes of a register of floats. */
INLINE doubles doubles_of(floats a) { return a; }
INLINE floats floats_of(doubles a) {
  volatile const float rounded = (float)a; /* GCC 12's vectorizer drops a trip to float and back */
  return rounded;
}

#include "bits.h"

/* The fp16 conversions are too long to repeat in every kernel. */
OUT_OF_LINE float widen_f16(words half) { return from_f16(half); }
OUT_OF_LINE words narrow_f16(float value) { return to_f16(value); }

/* A load or store touches count elements, 1 to FLOAT_LANES, at any alignment. Other lanes load
 * as 0. */
INLINE floats floats_load(const void *from, normops_dtype dtype, size_t count) {
  (void)count;
  if (dtype == NORMOPS_F32) {
    float value;
    memcpy(&value, from, sizeof value);
    return value;
  }
  uint16_t half;
  memcpy(&half, from, sizeof half);
  return dtype == NORMOPS_F16 ? widen_f16(half) : from_bits((words)half << 16);
}

/* Makes any NaN, even a signalling one, safe to round or store as bf16. Rounding by itself would
 * carry some payloads into the sign, and cut others down to an infinity. */
INLINE floats floats_ready_for_bf16(floats a) { return isnan(a) ? NAN : a; }

/* Rounds to a 16-bit type and back. */
INLINE floats floats_round(floats a, normops_dtype dtype) {
  return dtype == NORMOPS_F16 ? widen_f16(narrow_f16(a)) : nearest_bf16(a);
}

INLINE void floats_store(void *to, normops_dtype dtype, floats a, size_t count) {
  (void)count;
  if (dtype == NORMOPS_F32) {
    memcpy(to, &a, sizeof a);
    return;
  }
  const uint16_t half =
      (uint16_t)(dtype == NORMOPS_F16 ? narrow_f16(a) : bf16_in_upper_half(a) >> 16);
  memcpy(to, &half, sizeof half);
}

/* As floats_store, for when the memory just after these elements is about to be loaded. */
#define floats_store_last floats_store

/* Rounds to bf16, and interleaves. */
INLINE words floats_pack_bf16(floats even, floats odd) {
  return bf16_in_upper_half(even) >> 16 | bits_of(nearest_bf16(odd));
}

/* With stream, this store and the next may bypass the cache, and must be aligned to their size. */
INLINE void words_store(void *to, words bits, bool stream) {
  (void)stream;
  memcpy(to, &bits, sizeof bits);
}

INLINE void floats_store_pair(char *to, normops_dtype dtype, floats a, floats b, bool stream) {
  (void)stream;
  floats_store(to, dtype, a, 1);
  floats_store(to + dtype_size(dtype), dtype, b, 1);
}

/* Four registers as signed bytes, saturated. */
INLINE void ints_store_bytes(char *to, const ints *four) {
  for (size_t i = 0; i < 4; i++)
    to[i] = (char)(four[i] < INT8_MIN ? INT8_MIN : four[i] > INT8_MAX ? INT8_MAX : four[i]);
}

INLINE void stream_fence(void) {}

#endif
