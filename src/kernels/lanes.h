/* Defines `reg`, the register that kernels compute in, and `real`, one lane of it: floats or
 * doubles as NORMOPS_LANE_BITS says. Its operations come from the tier's vocabulary, and
 * simd/scalar.h says what each means. */
#ifndef NORMOPS_LANES_H
#define NORMOPS_LANES_H

#include TIER_VOCABULARY

/* A tier that sets this computes on `words` of 16-bit elements as they lie, with these words:
 *
 *   halves_fma(a, b, c, dtype, second)  a * b + c in floats, for the first or second half of fp16
 *                                       elements, or for the even or odd ones of bf16
 *   halves_add(a, b, dtype)             a + b, rounded to that type
 *   halves_of_one(dtype)                1 in every element
 *
 * Its floats_round keeps subnormals and any NaN. */
#ifndef HAS_HALF_ARITHMETIC
#define HAS_HALF_ARITHMETIC 0
#endif

/* A tier that sets this converts fp16 on only some of its pipes. It has floats_load_shrunk_f16,
 * which uses the others to load a register of finite fp16 times 2^-112. */
#ifndef HAS_SLOW_F16
#define HAS_SLOW_F16 0
#endif

/* A symbol's name for this tier and kind of lane: OWN(fold) may be normops_avx2_32_fold. */
#define OWN(name) OWN_OF(NORMOPS_TIER, NORMOPS_LANE_BITS, name)
#define OWN_OF(tier, bits, name) JOINED(tier, bits, name)
#define JOINED(tier, bits, name) normops_##tier##_##bits##_##name

/* The tier whose kernels this one uses wherever it has none of its own. */
#ifdef TIER_BASE
#define BASE_TIER TIER_BASE
#else
#define BASE_TIER NORMOPS_TIER
#endif
#define BASE(name) OWN_OF(BASE_TIER, NORMOPS_LANE_BITS, name)

#define IN_DOUBLE (NORMOPS_LANE_BITS == 64)
#define REG_LANES (IN_DOUBLE && FLOAT_LANES > 1 ? FLOAT_LANES / 2 : FLOAT_LANES)

#if IN_DOUBLE
#define NORMOPS_REAL NORMOPS_F64
typedef double real;
typedef doubles reg;
typedef uint64_t lane_bits;
#else
#define NORMOPS_REAL NORMOPS_F32
typedef float real;
typedef floats reg;
typedef uint32_t lane_bits;
#endif

/* MASK is all ones in the lanes where a comparison holds. */
#if FLOAT_LANES > 1
typedef lane_bits reg_bits __attribute__((vector_size(sizeof(reg))));
#define MASK(comparison) ((reg_bits)(comparison))
#define LANE(value, index) ((value)[index])
#else
typedef lane_bits reg_bits;
#define MASK(comparison) (-(reg_bits)(comparison))
#define LANE(value, index) (value)
#endif

enum {
  LANES = CACHE_LINE / sizeof(real), /* logical lanes, as many on every tier */
  LINE_REGS = LANES / REG_LANES,     /* how many registers hold them */
};

typedef union {
  reg value;
  reg_bits bits;
} RegView;

INLINE reg_bits to_bits(reg value) { return (RegView){.value = value}.bits; }
INLINE reg to_reg(reg_bits bits) { return (RegView){.bits = bits}.value; }

INLINE reg reg_select(reg_bits mask, reg yes, reg no) {
  return to_reg((to_bits(yes) & mask) | (to_bits(no) & ~mask));
}

INLINE reg reg_abs(reg a) { return to_reg(to_bits(a) & ((lane_bits)-1 >> 1)); }

#if IN_DOUBLE
#include "simd/doubles.h"
#else
#define reg_splat floats_splat
#define reg_fma floats_fma
#define reg_sqrt floats_sqrt
#define reg_max floats_max
#define reg_min floats_min
#define reg_at_most floats_at_most
#define reg_keep floats_keep
#define reg_held floats_held
#define reg_swap floats_swap
#define reg_zip floats_zip
#define reg_ready_for_bf16 floats_ready_for_bf16
#define reg_round floats_round
#define reg_load floats_load
#define reg_store floats_store
#define reg_store_last floats_store_last
#define reg_store_pair floats_store_pair
#endif

/* Adds the upper half of each register to its lower half, and interleaves the two results. */
INLINE reg reg_zip_add(reg a, reg b) { return reg_zip(a, b, false) + reg_zip(a, b, true); }

INLINE reg load_reals(const void *from) { return reg_load(from, NORMOPS_REAL, REG_LANES); }
INLINE void store_reals(void *to, reg value) { reg_store(to, NORMOPS_REAL, value, REG_LANES); }

/* Adds the upper half of the lanes to the lower half, until one is left, and splats that. */
INLINE reg reg_total(reg a) {
  UNROLLED
  for (size_t half = REG_LANES / 2; half > 0; half /= 2)
    a += reg_swap(a, half);
  return a;
}

/* Adds the upper half of `count` registers to the lower half, until one is left. */
INLINE reg fold_by_halves(reg *parts, size_t count) {
  UNROLLED
  for (size_t half = count / 2; half > 0; half /= 2) {
    UNROLLED
    for (size_t part = 0; part < half; part++)
      parts[part] += parts[part + half];
  }
  return parts[0];
}

#endif
