/* Encodes scaled floats as bytes. The caller ensures that no value is a NaN, and that only rounding
 * can take one past the format's limit. */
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
  const Code *code;
  int32_t zero;
} Encoding;

INLINE void encode_step(char *to, const float *values, Encoding encoding) {
  ints codes[STEP_REGS];
  EACH_PART (STEP_REGS) {
    const reg value = load_reals(values + part * REG_LANES);
    codes[part] = encoding.code->encode(value, encoding.factor, encoding.zero);
  }
  ints_store_bytes(to, codes);
}

/* Encodes `count` values. It may read up to a step past them, and discards those results. */
INLINE void encode(char *to, ptrdiff_t stride, const float *values, size_t count,
                   Encoding encoding) {
  size_t at = 0;
  for (; stride == 1 && at + STEP <= count; at += STEP)
    encode_step(to + at, values + at, encoding);
  for (; at < count; at += STEP) {
    char bytes[STEP];
    encode_step(bytes, values + at, encoding);
    if (stride == 1 && STEP > 32 && count - at == 32)
      memcpy(to + at, bytes, 32);
    else if (stride == 1)
      memcpy(to + at, bytes, count - at);
    else
      for (size_t i = at; i < smaller(count, at + STEP); i++)
        to[(ptrdiff_t)i * stride] = bytes[i - at];
  }
}

#endif
