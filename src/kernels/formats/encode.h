/* Encodes scaled floats as bytes. An encoder needs a value that is no NaN, and that only rounding
 * can take past the format's limit. */
#ifndef NORMOPS_FORMATS_ENCODE_H
#define NORMOPS_FORMATS_ENCODE_H

#include "kernels/line.h"

/* Adding this rounds a float to an integer, and leaves that in the last bits. */
#define INTEGER_SHIFTER 0x1.8p23F

static inline ints encode_int8(reg value, reg factor, int32_t zero) {
  const reg shifter = reg_splat(INTEGER_SHIFTER);
  return (ints)(bits_of(reg_fma(value, factor, shifter)) - (bits_of(shifter) - (uint32_t)zero));
}

/* Adding 2^20 times the value's binade rounds it, and leaves its 4 bits at the bottom. */
static inline ints encode_e4m3(reg value, reg factor, int32_t zero) {
  (void)zero;
  const reg scaled = value * factor;
  const reg binade = reg_max(reg_splat(0x1p-6F), from_bits(bits_of(scaled) & EXPONENT_BITS));
  const words pivot = bits_of(binade) + (20U << 23);
  const words significand = bits_of(reg_abs(scaled) + from_bits(pivot)) - pivot;
  const words exponent = (pivot >> 20) - ((127U - 6U + 20U) << 3);
  return (ints)(exponent + significand) | ((ints)bits_of(scaled) >> 24 & -128);
}

typedef struct {
  ints (*encode)(reg value, reg factor, int32_t zero);
  float nan; /* what replaces a NaN: a number whose code is the one that a NaN should get */
} Code;

static const Code int8_code = {encode_int8, 0}, e4m3_code = {encode_e4m3, 480};

typedef struct {
  reg factor;
  /* If `probe` is set, values are first brought within -limit and limit, and may be NaNs. It
   * collects their sum, which is a NaN if the codes are of no use. */
  reg limit, *probe;
  const Code *code;
  int32_t zero;
} Encoding;

/* The first half of a step takes one encoding, and the second another. */
INLINE void encode_step(char *to, const float *values, Encoding first, Encoding second) {
  reg step[STEP_REGS];
  ints codes[STEP_REGS];
  EACH_PART (STEP_REGS) {
    const Encoding own = part < STEP_REGS / 2 ? first : second;
    step[part] = load_reals(values + part * REG_LANES);
    if (own.probe)
      step[part] = reg_max(-own.limit, reg_min(own.limit, step[part]));
    codes[part] = own.code->encode(step[part], own.factor, own.zero);
  }
  if (first.probe)
    *first.probe += fold_by_halves(step, STEP_REGS);
  ints_store_bytes(to, codes);
}

OUT_OF_LINE void scatter_bytes(char *to, ptrdiff_t stride, const char *bytes, size_t count) {
  if (stride == 1) {
    memcpy(to, bytes, count);
    return;
  }
  ROLLED
  for (size_t i = 0; i < count; i++)
    to[(ptrdiff_t)i * stride] = bytes[i];
}

/* Encodes `count` values. It may read up to a step past them, and discards those results. */
INLINE void encode(char *to, ptrdiff_t stride, const float *values, size_t count,
                   Encoding encoding) {
  size_t at = 0;
  for (; stride == 1 && at + STEP <= count; at += STEP)
    encode_step(to + at, values + at, encoding, encoding);
  ROLLED
  for (; at < count; at += STEP) {
    char bytes[STEP];
    encode_step(bytes, values + at, encoding, encoding);
    scatter_bytes(to + (ptrdiff_t)at * stride, stride, bytes, smaller(count - at, STEP));
  }
}

/* Two blocks of half a step each. */
INLINE void encode_two(char *to, ptrdiff_t distance, const float *values, Encoding first,
                       Encoding second) {
  char bytes[STEP];
  encode_step(bytes, values, first, second);
  memcpy(to, bytes, STEP / 2);
  memcpy(to + distance, bytes + STEP / 2, STEP / 2);
}

#endif
