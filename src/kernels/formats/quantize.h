/* Finds each block's scale and zero point, and encodes the block. */
#ifndef NORMOPS_FORMATS_QUANTIZE_H
#define NORMOPS_FORMATS_QUANTIZE_H

#include "encode.h"
#include "ggml.h"
#include "table.h"

/* In each lane, the largest of the values' bits as signed integers, once masked and flipped. In
 * that order a NaN or an infinity is above every number, so none gets lost as in a max of floats.
 */
INLINE ints largest_in_lanes(const float *values, size_t count, uint32_t mask, uint32_t flip) {
  ints all = {0};
  size_t at = 0;
  for (; at + STEP <= count; at += STEP) {
    ints step[STEP_REGS];
    EACH_PART (STEP_REGS)
      step[part] = (ints)((bits_of(load_reals(values + at + part * REG_LANES)) & mask) ^ flip);
    all = ints_max(all, ints_max(ints_max(step[0], step[1]), ints_max(step[2], step[3])));
  }
  for (; at < count; at += REG_LANES) {
    const reg rest = reg_load(values + at, NORMOPS_F32, smaller(count - at, REG_LANES));
    all = ints_max(all, (ints)((bits_of(rest) & mask) ^ flip));
  }
  return all;
}

INLINE uint32_t largest_bits(const float *values, size_t count, uint32_t flip) {
  ints all = largest_in_lanes(values, count, ~0U, flip);
  UNROLLED
  for (size_t half = REG_LANES / 2; half > 0; half /= 2)
    all = ints_max(all, (ints)bits_of(reg_swap(from_bits((words)all), half)));
  return (uint32_t)LANE(all, 0);
}

void OWN(widen_range)(const float *values, size_t count, Range *range) {
  ASSERT(values && range);
  range->above = (uint32_t)larger(range->above, largest_bits(values, count, 0));
  range->below = (uint32_t)larger(range->below, largest_bits(values, count, SIGN_BIT));
}

/* The scales of several blocks are found together, so that they share their divides. */
enum { TOGETHER = REG_LANES < 16 ? 32 : 16 };

typedef struct {
  float d[TOGETHER], factor[TOGETHER];
  int32_t zero[TOGETHER];
} BlockScales;

INLINE float float_of(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Finds the scales of up to a register of blocks, from largest_in_lanes of each. */
OUT_OF_LINE void symmetric_scales(float *d, const ints *largest, size_t blocks, float limit) {
  reg parts[REG_LANES];
  EACH_PART (REG_LANES)
    parts[part] = from_bits((words)largest[smaller(part, blocks - 1)]);
  UNROLLED
  for (size_t half = REG_LANES / 2; half > 0; half /= 2)
    EACH_PART (half)
      parts[part] = from_bits(
          (words)ints_max((ints)bits_of(floats_zip(parts[part], parts[part + half], false)),
                          (ints)bits_of(floats_zip(parts[part], parts[part + half], true))));
  store_reals(d, reg_select(MASK(parts[0] < INFINITY), parts[0] / limit, reg_splat(NAN)));
}

OUT_OF_LINE void scale_of_range(BlockScales *scales, size_t block, Range range, float limit,
                                bool has_zero) {
  const float largest = float_of((uint32_t)larger(range.above, range.below)),
              low = -float_of(range.below);
  /* Without volatile, Clang joins both divides in a vector, whose spare lanes raise FE_INVALID. */
  volatile const float top = float_of(range.above) / 255;
  const float d = !(largest < INFINITY) ? NAN
                  : has_zero            ? top - (float)(low / 255)
                                        : largest / limit;
  scales->d[block] = d;
  if (has_zero && d > 0) {
    const float zero = -128 - (float)(low / d); /* a subnormal d may be far too small */
    const float shifted = (zero < 127 ? zero : 127) + INTEGER_SHIFTER;
    scales->zero[block] = (int32_t)(shifted - INTEGER_SHIFTER);
  }
}

INLINE void find_scales(BlockScales *scales, const Blocks *all, const Format *format,
                        const float *values, size_t blocks, size_t count) {
  if (format->elements == 1 && (all->zero.data || all->range)) {
    for (size_t block = 0; block < blocks; block++) {
      Range range = {0, 0};
      if (!all->range)
        OWN(widen_range)(values + block * count, count, &range);
      scale_of_range(scales, block, all->range ? *all->range : range, format->limit,
                     all->zero.data);
    }
    return;
  }
  ints largest[TOGETHER];
  for (size_t block = 0; block < blocks; block++)
    largest[block] = largest_in_lanes(values + block * count, count, ~SIGN_BIT, 0);
  for (size_t block = 0; block < blocks; block += REG_LANES)
    symmetric_scales(scales->d + block, largest + block, blocks - block, format->limit);
}

#define MIN_PLAIN_SCALE 0x1p-100F

/* For a scale that is given or extreme: replaces the values by quotients that encode can take. */
OUT_OF_LINE void divide_and_saturate(float *values, size_t count, float d, float limit,
                                     float for_nan) {
  const float boost = fabsf(d) < MIN_PLAIN_SCALE ? 0x1p64F : 1, factor = 1 / (float)(d * boost);
  for (size_t at = 0; at < count; at += REG_LANES) {
    const size_t lanes = smaller(count - at, REG_LANES);
    const reg quotient = (reg)(reg_load(values + at, NORMOPS_F32, lanes) * boost) * factor;
    const reg saturated = reg_max(reg_splat(-limit), reg_min(reg_splat(limit), quotient));
    const reg_bits is_number = MASK(reg_abs(saturated) <= limit);
    reg_store(values + at, NORMOPS_F32, reg_select(is_number, saturated, reg_splat(for_nan)),
              lanes);
  }
}

INLINE void encode_block(const Blocks *all, normops_dtype dtype, const Code *code, char *to,
                         float *values, size_t count, const BlockScales *scales, size_t block) {
  const Format *format = format_of(dtype);
  const bool given = format->elements == 1 && all->given;
  const float d = scales->d[block];
  Encoding encoding = {reg_splat(scales->factor[block]), code,
                       format->elements == 1 ? scales->zero[block] : 0};
  if (RARELY(!(d >= MIN_PLAIN_SCALE) || given)) {
    encoding.factor = reg_splat(1);
    if (d == 0 || (isnan(d) && !given)) {
      memset(values, 0, count * sizeof *values);
      encoding.zero = 0;
    } else {
      divide_and_saturate(values, count, d, all->zero.data ? 255 : format->limit, code->nan);
    }
  }
  encode(to + format->header, format->elements > 1 ? 1 : all->q.step, values, count, encoding);
}

/* Reads a block's scale and zero point if they are given, and otherwise writes them. */
INLINE void exchange_scale(const Blocks *all, ptrdiff_t line, ptrdiff_t block, float *d,
                           int32_t *zero) {
  char *own_d = all->scale.data + line * all->scale.stride + block * all->scale.step;
  memcpy(all->given ? (char *)d : own_d, all->given ? own_d : (char *)d, sizeof *d);
  if (!all->zero.data)
    return;
  int8_t *own_zero = (int8_t *)all->zero.data + line * all->zero.stride + block * all->zero.step;
  if (all->given)
    *zero = (int32_t)*own_zero;
  else
    *own_zero = (int8_t)*zero;
}

INLINE void quantize_as(normops_dtype dtype, const Code *code, void (*finish)(char *block, float d),
                        const Blocks *restrict all) {
  const Format *format = format_of(dtype);
  const size_t count = format->elements > 1 ? format->elements : all->block_length;
  const ptrdiff_t block_bytes =
      format->elements > 1 ? (ptrdiff_t)format->bytes : (ptrdiff_t)count * all->q.step;
  float *values = all->values;
  char *to = all->q.data;
  ptrdiff_t line = 0, block = 0;
  if (format->elements % STEP) /* encode reads a step past the last value */
    EACH_PART (STEP_REGS)
      store_reals(values + all->lines * all->blocks * count + part * REG_LANES, reg_splat(0));
  for (size_t left = all->lines * all->blocks, together; left > 0; left -= together) {
    BlockScales scales;
    together = smaller(left, TOGETHER);
    for (size_t i = 0; i < together && format->elements == 1; i += REG_LANES) {
      store_reals(scales.d + i, reg_splat(1));
      store_reals(scales.zero + i, reg_splat(0));
    }
    if (format->elements > 1 || !all->given)
      find_scales(&scales, all, format, values, together, count);
    for (size_t i = 0; i < together; i += REG_LANES)
      store_reals(scales.factor + i,
                  1.0F / reg_max(reg_splat(MIN_PLAIN_SCALE), load_reals(scales.d + i)));
    for (size_t i = 0; i < together; i++, values += count) {
      if (format->elements == 1)
        exchange_scale(all, line, block, &scales.d[i], &scales.zero[i]);
      encode_block(all, dtype, code, to + block * block_bytes, values, count, &scales, i);
      if (finish)
        finish(to + block * block_bytes, scales.d[i]);
      if (++block == (ptrdiff_t)all->blocks && ++line < (ptrdiff_t)all->lines) {
        block = 0;
        to += all->q.stride;
      }
    }
  }
}

#define QUANTIZE_AS(name, elements, bytes, header, limit, code, finish, ...)                       \
  if (dtype == NORMOPS_##name)                                                                     \
    quantize_as(NORMOPS_##name, &code##_code, finish, blocks);

void OWN(quantize)(normops_dtype dtype, const Blocks *blocks) {
  ASSERT(is_format(dtype) && blocks->values && blocks->q.data);
  ASSERT(format_of(dtype)->elements == 1 ? blocks->scale.data != NULL
                                         : blocks->block_length == format_of(dtype)->elements);
  ASSERT(!blocks->zero.data || dtype == NORMOPS_I8);
  EACH_FORMAT(QUANTIZE_AS)
}

#endif
