/* Finds each block's scale and zero point, and encodes the block. */
#ifndef NORMOPS_FORMATS_QUANTIZE_H
#define NORMOPS_FORMATS_QUANTIZE_H

#include "encode.h"
#include "ggml.h"
#include "table.h"

/* The largest of the values' bits as signed integers, once masked and flipped. In that order a NaN
 * or an infinity is above every number, so none gets lost as it would in a max of floats. */
INLINE uint32_t largest_bits(const float *values, size_t count, uint32_t mask, uint32_t flip) {
  ints largest[2] = {(ints){0}, (ints){0}};
  size_t at = 0;
  for (; at + 2 * (size_t)REG_LANES <= count; at += 2 * (size_t)REG_LANES)
    EACH_PART (2)
      largest[part] =
          ints_max(largest[part],
                   (ints)((bits_of(load_reals(values + at + part * REG_LANES)) & mask) ^ flip));
  for (; at < count; at += REG_LANES) {
    const reg rest = reg_load(values + at, NORMOPS_F32, smaller(count - at, REG_LANES));
    largest[0] = ints_max(largest[0], (ints)((bits_of(rest) & mask) ^ flip));
  }
  ints all = ints_max(largest[0], largest[1]);
  UNROLLED
  for (size_t half = REG_LANES / 2; half > 0; half /= 2)
    all = ints_max(all, (ints)bits_of(reg_swap(from_bits((words)all), half)));
  return (uint32_t)LANE(all, 0);
}

static void widen_range(const float *values, size_t count, Range *range) {
  range->above = (uint32_t)larger(range->above, largest_bits(values, count, ~0U, 0));
  range->below = (uint32_t)larger(range->below, largest_bits(values, count, ~0U, SIGN_BIT));
}

typedef struct {
  float d;
  int32_t zero;
} BlockScale;

INLINE float float_of(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINE float symmetric_scale(uint32_t largest, float limit) {
  return largest >= EXPONENT_BITS ? NAN : float_of(largest) / limit;
}

OUT_OF_LINE BlockScale scale_of_range(Range range, float limit, bool has_zero) {
  const uint32_t largest = (uint32_t)larger(range.above, range.below);
  if (!has_zero || largest >= EXPONENT_BITS)
    return (BlockScale){symmetric_scale(largest, limit), 0};
  const float low = -float_of(range.below), d = float_of(range.above) / 255 - low / 255;
  if (d == 0)
    return (BlockScale){0, 0};
  const float zero = -128 - low / d; /* a subnormal d may be far too small */
  return (BlockScale){d, (int32_t)((zero < 127 ? zero : 127) + INTEGER_SHIFTER - INTEGER_SHIFTER)};
}

INLINE BlockScale scale_of_block(const Blocks *all, const Format *format, const float *values,
                                 size_t count) {
  const bool has_zero = format->elements == 1 && all->zero.data;
  if (!has_zero && !(format->elements == 1 && all->range))
    return (BlockScale){symmetric_scale(largest_bits(values, count, ~SIGN_BIT, 0), format->limit),
                        0};
  Range range = {0, 0};
  if (!all->range)
    widen_range(values, count, &range);
  return scale_of_range(all->range ? *all->range : range, format->limit, has_zero);
}

/* For a scale that is given or extreme: replaces the values by quotients that encode can take. */
OUT_OF_LINE void divide_and_saturate(float *values, size_t count, float d, float limit,
                                     float for_nan) {
  const float boost = fabsf(d) < 0x1p-100F ? 0x1p64F : 1, factor = 1 / (d * boost);
  for (size_t at = 0; at < count; at += REG_LANES) {
    const size_t lanes = smaller(count - at, REG_LANES);
    const reg quotient = reg_load(values + at, NORMOPS_F32, lanes) * boost * factor;
    const reg saturated = reg_max(reg_splat(-limit), reg_min(reg_splat(limit), quotient));
    const reg_bits is_number = MASK(reg_abs(saturated) <= limit);
    reg_store(values + at, NORMOPS_F32, reg_select(is_number, saturated, reg_splat(for_nan)),
              lanes);
  }
}

INLINE void encode_block(const Blocks *all, normops_dtype dtype, char *to, float *values,
                         size_t count, BlockScale scale) {
  const Format *format = format_of(dtype);
  const bool is_e4m3 = dtype == NORMOPS_F8_E4M3;
  float factor = 1;
  if (USUALLY(scale.d >= 0x1p-100F && !all->given)) {
    factor = 1 / scale.d;
  } else if (scale.d == 0 || (isnan(scale.d) && !all->given)) {
    memset(values, 0, count * sizeof *values);
    scale.zero = 0;
  } else {
    divide_and_saturate(values, count, scale.d, all->zero.data ? 255 : format->limit,
                        is_e4m3 ? E4M3_NAN : 0);
  }
  encode(to + format->header, format->elements > 1 ? 1 : all->q.step, values, count,
         (Encoding){reg_splat(factor), scale.zero, is_e4m3});
  if (dtype == NORMOPS_Q8_0)
    finish_q8_0(to, scale.d);
  if (dtype == NORMOPS_Q8_K)
    finish_q8_k(to, scale.d);
}

/* Reads or writes a block's place in q_scale and q_zero. */
INLINE void exchange_scale(const Blocks *all, ptrdiff_t line, ptrdiff_t block, BlockScale *scale) {
  char *d = all->scale.data + line * all->scale.stride + block * all->scale.step;
  memcpy(all->given ? (char *)&scale->d : d, all->given ? d : (char *)&scale->d, sizeof scale->d);
  if (!all->zero.data)
    return;
  int8_t *zero = (int8_t *)all->zero.data + line * all->zero.stride + block * all->zero.step;
  if (all->given)
    scale->zero = (int32_t)*zero;
  else
    *zero = (int8_t)scale->zero;
}

/* The scales of several blocks come first, so that their divides overlap. */
INLINE void quantize_as(normops_dtype dtype, const Blocks *restrict all) {
  enum { TOGETHER = 32 };
  const Format *format = format_of(dtype);
  const size_t count = format->elements > 1 ? format->elements : all->block_length;
  const ptrdiff_t block_bytes =
      format->elements > 1 ? (ptrdiff_t)format->bytes : (ptrdiff_t)count * all->q.step;
  float *values = all->values;
  ptrdiff_t line = 0, block = 0;
  memset(values + all->lines * all->blocks * count, 0, sizeof(float[STEP]));
  for (size_t left = all->lines * all->blocks, together; left > 0; left -= together) {
    BlockScale scales[TOGETHER];
    together = smaller(left, TOGETHER);
    for (size_t i = 0; i < together; i++)
      scales[i] =
          all->given ? (BlockScale){0, 0} : scale_of_block(all, format, values + i * count, count);
    for (size_t i = 0; i < together; i++, values += count) {
      if (format->elements == 1)
        exchange_scale(all, line, block, &scales[i]);
      encode_block(all, dtype, all->q.data + line * all->q.stride + block * block_bytes, values,
                   count, scales[i]);
      if (++block == (ptrdiff_t)all->blocks) {
        block = 0;
        line++;
      }
    }
  }
}

static void quantize(normops_dtype dtype, const Blocks *blocks) {
  switch (dtype) {
  case NORMOPS_I8:
    quantize_as(NORMOPS_I8, blocks);
    break;
  case NORMOPS_F8_E4M3:
    quantize_as(NORMOPS_F8_E4M3, blocks);
    break;
  case NORMOPS_Q8_0:
    quantize_as(NORMOPS_Q8_0, blocks);
    break;
  default:
    quantize_as(NORMOPS_Q8_K, blocks);
  }
}

#endif
