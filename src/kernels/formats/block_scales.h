/* Finds the scales and zero points of blocks, several at once so that they share their divides. */
#ifndef NORMOPS_FORMATS_BLOCK_SCALES_H
#define NORMOPS_FORMATS_BLOCK_SCALES_H

#include "encode.h"

/* Several registers of blocks, so that one's divides need not wait for another's. */
enum { TOGETHER = REG_LANES < 8 ? 32 : 64, USUAL_BLOCK = 32 };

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

/* Reduces each of up to a register of blocks to one lane. Spare lanes repeat the last block. */
OUT_OF_LINE void reduce_lanes(float *result, ints *largest, size_t blocks) {
  for (size_t spare = blocks; spare < REG_LANES; spare++)
    largest[spare] = largest[blocks - 1];
  reg parts[REG_LANES];
  EACH_PART (REG_LANES)
    parts[part] = from_bits((words)largest[part]);
  UNROLLED
  for (size_t half = REG_LANES / 2; half > 0; half /= 2)
    EACH_PART (half)
      parts[part] = from_bits(
          (words)ints_max((ints)bits_of(floats_zip(parts[part], parts[part + half], false)),
                          (ints)bits_of(floats_zip(parts[part], parts[part + half], true))));
  store_reals(result, parts[0]);
}

/* The same order's largest of each block, in whole registers. */
INLINE void largest_of_each(float *result, const float *values, size_t blocks, size_t count,
                            uint32_t mask, uint32_t flip) {
  for (size_t first = 0; first < blocks; first += REG_LANES, values += REG_LANES * count) {
    const size_t some = smaller(blocks - first, REG_LANES);
    ints largest[REG_LANES];
    if (some == REG_LANES && count == USUAL_BLOCK) {
      EACH_PART (REG_LANES)
        largest[part] = largest_in_lanes(values + part * USUAL_BLOCK, USUAL_BLOCK, mask, flip);
    } else {
      for (size_t block = 0; block < some; block++)
        largest[block] = largest_in_lanes(values + block * count, count, mask, flip);
    }
    reduce_lanes(result + first, largest, some);
  }
}

typedef struct {
  float d[TOGETHER];
  int32_t zero[TOGETHER];
} BlockScales;

INLINE reg splat_bits(uint32_t bits) { return from_bits((words){0} + bits); }

OUT_OF_LINE void find_symmetric_scales(BlockScales *scales, const float *values, size_t blocks,
                                       size_t count, const Range *range, float limit) {
  if (range)
    store_reals(scales->d, splat_bits((uint32_t)larger(range->above, range->below)));
  else
    largest_of_each(scales->d, values, blocks, count, ~SIGN_BIT, 0);
  for (size_t block = 0; block < blocks; block += REG_LANES) {
    const reg largest = load_reals(scales->d + block);
    store_reals(scales->d + block,
                reg_select(MASK(largest < INFINITY), largest / limit, reg_splat(NAN)));
    store_reals(scales->zero + block, reg_splat(0));
  }
}

OUT_OF_LINE void find_scales_and_zeros(BlockScales *scales, const float *values, size_t blocks,
                                       size_t count, const Range *range) {
  float depths[TOGETHER]; /* below zero */
  if (range) {
    store_reals(scales->d, splat_bits(range->above));
    store_reals(depths, splat_bits(range->below));
  } else {
    largest_of_each(scales->d, values, blocks, count, ~0U, 0);
    largest_of_each(depths, values, blocks, count, ~0U, SIGN_BIT);
  }
  for (size_t block = 0; block < blocks; block += REG_LANES) {
    const reg depth = load_reals(depths + block);
    /* Or Clang makes one vector divide of the two, and its spare lanes raise FE_INVALID. */
    volatile const reg top = load_reals(scales->d + block) / 255.0F;
    const reg d = top + (reg)(depth / 255.0F);
    const reg_bits is_finite = MASK(d < INFINITY), has_zero = is_finite & MASK(d > 0);
    const reg steps = depth / reg_select(has_zero, d, reg_splat(1));
    /* A subnormal d may be far too small. */
    const reg zero = reg_select(has_zero, reg_min(reg_splat(127), steps - 128.0F), reg_splat(0));
    store_reals(scales->d + block, reg_select(is_finite, d, reg_splat(NAN)));
    const ints rounded = encode_int8(zero, reg_splat(1), 0);
    memcpy(scales->zero + block, &rounded, sizeof rounded);
  }
}

#endif
