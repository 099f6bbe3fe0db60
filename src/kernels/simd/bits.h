/* Conversions in integer arithmetic, for tiers that lack an instruction. The includer defines
 * floats, the integer types words and ints of the same width, FLOAT_LANES, floats_splat and
 * floats_max. */
#ifndef NORMOPS_SIMD_BITS_H
#define NORMOPS_SIMD_BITS_H

#define SIGN_BIT 0x80000000U
#define EXPONENT_BITS 0x7F800000U

INLINE words bits_of(floats value) {
  words bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE floats from_bits(words bits) {
  floats value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* All ones in the lanes where a non-negative number exceeds the limit. */
INLINE words lanes_above(words number, uint32_t limit) {
  return (words)((ints)(limit - number) >> 31);
}

/* The nearest bf16 is in the upper half. The carry would destroy a NaN that has payload in the
 * lower half: see without_payload. */
INLINE words bf16_in_upper_half(floats value) {
  const words bits = bits_of(value);
  return bits + 0x7FFFU + (bits >> 16 & 1U);
}

INLINE floats nearest_bf16(floats value) {
  return from_bits(bf16_in_upper_half(value) & 0xFFFF0000U);
}

/* Two registers of bf16 that lie together widen and narrow without a shuffle, as long as one takes
 * the even elements and the other the odd ones. Little-endian. */
INLINE floats even_bf16(words packed) { return from_bits(packed << 16); }
INLINE floats odd_bf16(words packed) { return from_bits(packed & 0xFFFF0000U); }

/* Clears a NaN's lower half. It is only for results of arithmetic, whose NaNs are quiet: a
 * signalling one could become an infinity. floats_ready_for_bf16 takes any value. */
INLINE floats without_payload(floats value) {
  /* NOLINTNEXTLINE(misc-redundant-expression): isnan takes no vector */
  const words is_nan = (words)(value != value); /* all ones in a vector, but 1 in a scalar */
  return from_bits(bits_of(value) & ~(FLOAT_LANES > 1 ? is_nan >> 16 : is_nan * 0xFFFFU));
}

/* Neither direction computes on an fp32 subnormal, which is slow on some CPUs. */
INLINE floats from_f16(words half) {
  const words magnitude = half & 0x7FFFU;
  const words rebiased = (magnitude << 13) + ((127U - 15U) << 23);
  const floats normal = from_bits(rebiased | (lanes_above(magnitude, 0x7BFFU) & EXPONENT_BITS));
  /* A subnormal has just been given an implicit one that it does not have. */
  const floats excess = floats_max(floats_splat(0x1p-14F) - normal, floats_splat(0));
  return from_bits(bits_of(normal - excess) | (half ^ magnitude) << 16);
}

INLINE words to_f16(floats value) {
  const words sign = bits_of(value) & SIGN_BIT, magnitude = bits_of(value) ^ sign;
  const words too_big = lanes_above(magnitude, 0x477FFFFFU);
  const words capped = (magnitude & ~too_big) | (too_big & 0x47800000U);
  /* Adding 2^13 times the value's binade rounds it and leaves its 11 bits at the bottom. */
  const floats pivot =
      floats_max(from_bits(capped & EXPONENT_BITS), floats_splat(0x1p-14F)) * 0x1p13F;
  const words significand = bits_of(from_bits(capped) + pivot) - bits_of(pivot);
  const words exponent = (bits_of(pivot) >> 13) - ((127U - 1U) << 10);
  return (exponent + significand) | (lanes_above(magnitude, EXPONENT_BITS) & 0x200U) | sign >> 16;
}

#endif
