/* Takes blocks through their scales to their codes. */
#ifndef NORMOPS_FORMATS_QUANTIZE_H
#define NORMOPS_FORMATS_QUANTIZE_H

#include "block_scales.h"
#include "ggml.h"
#include "table.h"

/* Between these, a scale's inverse is normal, and a sum of a piece's saturated values is finite. */
#define MIN_PLAIN_SCALE 0x1p-100F
#define MAX_PLAIN_GIVEN_SCALE 0x1p100F

/* Brings values within -limit and limit, and replaces NaNs. */
OUT_OF_LINE void saturate(float *values, size_t count, float limit, float for_nan) {
  for (size_t at = 0; at < count; at += REG_LANES) {
    const size_t lanes = smaller(count - at, REG_LANES);
    const reg value = reg_load(values + at, NORMOPS_F32, lanes);
    const reg saturated = reg_max(reg_splat(-limit), reg_min(reg_splat(limit), value));
    const reg_bits is_number = MASK(reg_abs(saturated) <= limit);
    reg_store(values + at, NORMOPS_F32, reg_select(is_number, saturated, reg_splat(for_nan)),
              lanes);
  }
}

/* For any scale, even one whose inverse is not a float. */
OUT_OF_LINE void divide(float *values, size_t count, float d) {
  const float boost = fabsf(d) < MIN_PLAIN_SCALE ? 0x1p64F : 1, factor = 1 / (float)(d * boost);
  for (size_t at = 0; at < count; at += REG_LANES) {
    const size_t lanes = smaller(count - at, REG_LANES);
    reg_store(values + at, NORMOPS_F32,
              (reg)(reg_load(values + at, NORMOPS_F32, lanes) * boost) * factor, lanes);
  }
}

/* Some blocks that are quantized together. */
typedef struct {
  BlockScales scales;
  float factor[TOGETHER];
  float *values;
  char *to;
  ptrdiff_t distance; /* from one block of q to the next */
  size_t blocks;
} Group;

/* The blocks as `runs` runs of `length`. In each, `step` leads from block to block, even in q. */
typedef struct {
  StridedOutput q, scale, zero;
  size_t runs, length;
} Runs;

INLINE bool lines_abut(StridedOutput output, size_t blocks) {
  return (size_t)output.stride == (size_t)output.step * blocks;
}

/* Lines make one run if they can, so that short ones share their divides too. */
OUT_OF_LINE Runs runs_of(const Blocks *all, ptrdiff_t block_bytes) {
  Runs runs = {
      {all->q.data, all->q.stride, block_bytes}, all->scale, all->zero, all->lines, all->blocks};
  if (all->blocks == 1) {
    runs.q.step = runs.q.stride;
    runs.scale.step = runs.scale.stride;
    runs.zero.step = runs.zero.stride;
  }
  if (lines_abut(runs.q, all->blocks) && lines_abut(runs.scale, all->blocks) &&
      lines_abut(runs.zero, all->blocks)) {
    runs.length *= runs.runs;
    runs.runs = 1;
  }
  return runs;
}

INLINE char *place_of(StridedOutput output, size_t run, size_t block) {
  return output.data + (ptrdiff_t)run * output.stride + (ptrdiff_t)block * output.step;
}

OUT_OF_LINE void read_scales(Group *restrict group, const Runs *runs, size_t run, size_t first) {
  for (size_t i = 0; i < group->blocks; i += REG_LANES) {
    store_reals(group->scales.d + i, reg_splat(1));
    store_reals(group->scales.zero + i, reg_splat(0));
  }
  ROLLED
  for (size_t i = 0; i < group->blocks; i++) {
    memcpy(&group->scales.d[i], place_of(runs->scale, run, first + i), sizeof(float));
    if (runs->zero.data)
      group->scales.zero[i] = (int32_t)(int8_t)*place_of(runs->zero, run, first + i);
  }
}

OUT_OF_LINE void write_scales(const Group *restrict group, const Runs *restrict runs, size_t run,
                              size_t first) {
  ROLLED
  for (size_t i = 0; i < group->blocks; i++) {
    memcpy(place_of(runs->scale, run, first + i), &group->scales.d[i], sizeof(float));
    if (runs->zero.data)
      *(int8_t *)place_of(runs->zero, run, first + i) = (int8_t)group->scales.zero[i];
  }
}

/* Returns whether every scale is at least MIN_PLAIN_SCALE. */
INLINE bool invert_scales(Group *group) {
  const unsigned all_lanes = BIT(REG_LANES) - 1;
  unsigned plain = all_lanes;
  for (size_t i = 0; i < group->blocks; i += REG_LANES) {
    const reg d = load_reals(group->scales.d + i), least = reg_splat(MIN_PLAIN_SCALE);
    plain &= reg_at_most(least, d);
    store_reals(group->factor + i, 1.0F / reg_max(least, d));
  }
  return plain == all_lanes;
}

INLINE Encoding encoding_of(const Group *group, size_t block, const Format *format,
                            const Code *code) {
  return (Encoding){.factor = reg_splat(group->factor[block]),
                    .code = code,
                    .zero = format->scale_rule == SCALE_AND_ZERO_TENSOR ? group->scales.zero[block]
                                                                        : 0};
}

INLINE void encode_block(const Group *group, size_t block, size_t count, const Blocks *all,
                         const Format *format, const Code *code) {
  const bool given = format->scale_rule != SCALE_IN_BLOCK && all->given;
  const float d = group->scales.d[block], limit = all->zero.data ? 255 : format->limit;
  const ptrdiff_t step = format->elements > 1 ? 1 : all->q.step;
  float *values = group->values + block * count;
  char *to = group->to + (ptrdiff_t)block * group->distance + format->header;
  Encoding encoding = encoding_of(group, block, format, code);
  if (given && d >= MIN_PLAIN_SCALE && d <= MAX_PLAIN_GIVEN_SCALE) {
    reg probe = reg_splat(0);
    Encoding saturating = encoding;
    saturating.limit = reg_splat(limit * d);
    saturating.probe = &probe;
    encode(to, step, values, count, saturating);
    if (USUALLY(reg_at_most(probe, probe) == BIT(REG_LANES) - 1))
      return;
    /* The other values keep their codes, as the next block's NaN may have been the cause. */
    saturate(values, count, limit * d, code->nan * d);
  } else if (RARELY(!(d >= MIN_PLAIN_SCALE) || given)) {
    encoding.factor = reg_splat(1);
    if (d == 0 || (isnan(d) && !given)) {
      memset(values, 0, count * sizeof *values);
      encoding.zero = 0;
    } else {
      divide(values, count, d);
      saturate(values, count, limit, code->nan);
    }
  }
  encode(to, step, values, count, encoding);
}

/* Blocks of half a step go two at a time. Returns how many did. */
INLINE size_t encode_in_twos(const Group *restrict group, const Format *format, const Code *code) {
  const size_t blocks = round_down(group->blocks, 2);
  ROLLED
  for (size_t block = 0; block != blocks; block += 2)
    encode_two(group->to + (ptrdiff_t)block * group->distance + format->header, group->distance,
               group->values + block * (STEP / 2), encoding_of(group, block, format, code),
               encoding_of(group, block + 1, format, code));
  return blocks;
}

typedef void Finish(char *blocks, ptrdiff_t distance, const float *d, size_t count);

INLINE void quantize_as(normops_dtype dtype, const Code *code, Finish *finish,
                        const Blocks *restrict all) {
  const Format *format = format_of(dtype);
  const bool in_block = format->scale_rule == SCALE_IN_BLOCK, given = !in_block && all->given;
  const size_t count = in_block ? format->elements : all->block_length;
  const Runs runs =
      runs_of(all, in_block ? (ptrdiff_t)format->bytes : (ptrdiff_t)count * all->q.step);
  float *values = all->values;
  if (format->elements % STEP) /* encode reads a step past the last value */
    EACH_PART (STEP_REGS)
      store_reals(values + all->lines * all->blocks * count + part * REG_LANES, reg_splat(0));
  for (size_t run = 0, first = 0; run < runs.runs;) {
    Group group;
    group.values = values;
    group.to = place_of(runs.q, run, first);
    group.distance = runs.q.step;
    group.blocks = smaller(runs.length - first, TOGETHER);
    if (given)
      read_scales(&group, &runs, run, first);
    else if (!in_block && all->zero.data)
      find_scales_and_zeros(&group.scales, values, group.blocks, count, all->range);
    else
      find_symmetric_scales(&group.scales, values, group.blocks, count, all->range, format->limit);
    if (!in_block && !given)
      write_scales(&group, &runs, run, first);
    const bool in_twos =
        invert_scales(&group) && !given && count == STEP / 2 && (in_block || all->q.step == 1);
    for (size_t block = in_twos ? encode_in_twos(&group, format, code) : 0; block < group.blocks;
         block++)
      encode_block(&group, block, count, all, format, code);
    if (finish)
      finish(group.to, group.distance, group.scales.d, group.blocks);
    values += group.blocks * count;
    first += group.blocks;
    if (first == runs.length) {
      first = 0;
      run++;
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
