/* The output pass: y = z * w + bias. */
#ifndef NORMOPS_OUTPUT_H
#define NORMOPS_OUTPUT_H

#include "line.h"

enum {
  OUTPUT_STEP = 4 * REG_LANES,
  MIN_ALIGNED_LENGTH = 32 * REG_LANES, /* shorter lines do not repay an extra partial store */
};

typedef struct {
  Line line;
  const BatchState *state;
  size_t first_row;
  RowScale scale;   /* unless ACROSS */
  reg weight, bias; /* if UNIFORM */
  reg offset;
} YSource;

INLINE reg rounded_z(reg z, Form form) {
  const normops_dtype dtype = type_of(form, OPERANDS);
  if (dtype == NORMOPS_F16)
    return reg_round(z, dtype);
  if (dtype != NORMOPS_BF16)
    return z;
  if (form & GIVEN)
    return nearest_bf16(without_payload(z));
  /* Veltkamp's split rounds to 8 bits, ties to even, for |z| < 2^111. It treats subnormals alike on
   * every tier, which the bf16 instruction would not. */
  const reg spread = z * 65537.0F;
  return spread - (spread - z);
}

INLINE reg y_at(const YSource *source, Form form, size_t at, size_t count) {
  const Line *line = &source->line;
  const RowScale scale = form & ACROSS
                             ? scale_of_row(source->state, form, source->first_row + at, count)
                             : source->scale;
  reg y = rounded_z(z_of(load_s(line, form, at, count), form, scale), form);
  reg w = source->weight, bias = source->bias;
  if (has(form, OP_WEIGHT) && !(form & UNIFORM))
    w = with_offset(load(line, form, OP_WEIGHT, at, count), form, source->offset);
  if (has(form, OP_BIAS) && !(form & UNIFORM))
    bias = load(line, form, OP_BIAS, at, count);
  if (has(form, OP_WEIGHT))
    y = has(form, OP_BIAS) ? affine(y, w, bias) : y * w;
  else if (has(form, OP_BIAS))
    y += bias;
  return ready_for(type_of(form, OP_Y), form, y);
}

INLINE reg load_uniform(const Line *line, Form form, int op) {
  const reg first = load(line, form, op, 0, 1);
  float value;
  memcpy(&value, &first, sizeof value);
  return reg_splat(value);
}

INLINE void prefetch_step(const char *from, size_t element_size, size_t at) {
  UNROLLED
  for (size_t byte = 0; byte < OUTPUT_STEP * element_size; byte += CACHE_LINE)
    __builtin_prefetch(from + at * element_size + byte);
}

/* Writes whole steps from `at` on, while the next rows come into the cache. Returns where it ends.
 */
INLINE size_t output_steps(const YSource *source, Form form, size_t at, size_t length,
                           const char *upcoming, bool stream) {
  const normops_dtype dtype = type_of(form, OP_Y);
  for (; at + OUTPUT_STEP <= length; at += OUTPUT_STEP) {
    if (!__builtin_constant_p(form)) {
      ROLLED
      for (size_t part = at; part < at + OUTPUT_STEP; part += REG_LANES)
        reg_store(address(&source->line, form, OP_Y, part), dtype,
                  y_at(source, form, part, REG_LANES), REG_LANES);
      continue;
    }
    prefetch_step(upcoming, dtype_size(type_of(form, OP_S)), at);
    reg y[4];
    UNROLLED
    for (size_t part = 0; part < 4; part++)
      y[part] = y_at(source, form, at + part * REG_LANES, REG_LANES);
    reg_store_pair(address(&source->line, form, OP_Y, at), dtype, y[0], y[1], stream);
    reg_store_pair(address(&source->line, form, OP_Y, at + OUTPUT_STEP / 2), dtype, y[2], y[3],
                   stream);
  }
  return at;
}

INLINE void output_tile(const Tile *tile, Form form, const BatchState *state) {
  const normops_dtype dtype = type_of(form, OP_Y);
  const size_t length = tile->length, end = tile->first_row + tile->lines;
  const ptrdiff_t ahead = tile->ahead;
  const bool stream = tile->stream && !(form & ACROSS);
  const bool align = stream || (HAS_MASKS && !(form & ACROSS) && length >= MIN_ALIGNED_LENGTH);
  YSource source = {.line = line_of(tile, 0),
                    .state = state,
                    .first_row = tile->first_row,
                    .offset = reg_splat(state->offset)};
  for (size_t row = tile->first_row; row < end; row++) {
    if (!(form & ACROSS))
      source.scale = scale_of_row(state, form, row, REG_LANES);
    if (form & UNIFORM && has(form, OP_WEIGHT))
      source.weight = with_offset(load_uniform(&source.line, form, OP_WEIGHT), form, source.offset);
    if (form & UNIFORM && has(form, OP_BIAS))
      source.bias = load_uniform(&source.line, form, OP_BIAS);
    const size_t gap = -(uintptr_t)source.line.data[OP_Y] % CACHE_LINE / dtype_size(dtype);
    const size_t head = align ? smaller(gap, length) : 0;
    /* The head, whole steps, then the tail; head and tail share one copy of the code. */
    for (size_t at = 0; at < length;) {
      if (at == head)
        at = output_steps(&source, form, at, length, source.line.data[OP_S] + ahead, stream);
      if (at == length)
        break;
      const size_t count = smaller((at < head ? head : length) - at, REG_LANES);
      reg_store(address(&source.line, form, OP_Y, at), dtype, y_at(&source, form, at, count),
                count);
      at += count;
    }
    advance(&source.line, form, tile->stride);
  }
}

#define RMS(s, y, weight) (TYPED(OP_S, s) | TYPED(OP_Y, y) | TYPED(OP_WEIGHT, weight))
#define LAYER(type, affine) (RMS(type, type, affine) | TYPED(OP_BIAS, affine) | HAS_MEAN)

#define ROW_OUTPUT_FORMS(FORM, type)                                                               \
  FORM(RMS(type, type, 0))                                                                         \
  FORM(RMS(type, type, type))                                                                      \
  FORM(LAYER(type, type))

#define TENSOR_OUTPUT_FORMS(FORM, type)                                                            \
  FORM(RMS(type, type, 0) | ACROSS)                                                                \
  FORM(RMS(type, type, type) | HAS_OFFSET)                                                         \
  FORM(RMS(type, type, type) | HAS_MEAN)                                                           \
  FORM(RMS(type, type, type) | UNIFORM | ACROSS)                                                   \
  FORM(LAYER(type, 0))                                                                             \
  FORM(LAYER(type, type) | UNIFORM)                                                                \
  FORM(LAYER(type, type) | UNIFORM | ACROSS)

#define MIXED_OUTPUT_FORMS(FORM, type)                                                             \
  FORM(RMS(type, type, type) | ROUND_Z(type))                                                      \
  FORM(RMS(type, type, NORMOPS_F32))                                                               \
  FORM(RMS(type, type, NORMOPS_F32) | HAS_OFFSET)                                                  \
  FORM(RMS(type, type, NORMOPS_F32) | ROUND_Z(type))                                               \
  FORM(RMS(NORMOPS_F32, type, type))                                                               \
  FORM(RMS(NORMOPS_F32, type, type) | ROUND_Z(type))                                               \
  FORM(RMS(NORMOPS_F32, type, NORMOPS_F32))                                                        \
  FORM(LAYER(type, NORMOPS_F32))                                                                   \
  FORM(LAYER(type, NORMOPS_F32) | UNIFORM)                                                         \
  FORM(LAYER(type, NORMOPS_F32) | UNIFORM | ACROSS)

static void output_kernel(const Tile *tile, Form form, BatchState *state) {
#define FORM(constant) SPECIALIZE(output_tile, constant)
  switch (form) {
    EACH_TYPE(ROW_OUTPUT_FORMS, FORM)
    ON_MAIN_TIERS(EACH_TYPE(TENSOR_OUTPUT_FORMS, FORM) EACH_16_BIT_TYPE(MIXED_OUTPUT_FORMS, FORM))
  default:
    output_tile(tile, form, state);
  }
#undef FORM
}

#endif
