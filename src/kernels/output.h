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

INLINE void output_part(const YSource *source, Form form, size_t at, size_t end) {
  ROLLED
  for (; at < end; at += REG_LANES) {
    const size_t count = smaller(end - at, REG_LANES);
    reg_store(address(&source->line, form, OP_Y, at), type_of(form, OP_Y),
              y_at(source, form, at, count), count);
  }
}

INLINE void output_step(const YSource *source, Form form, size_t at, bool stream) {
  const normops_dtype dtype = type_of(form, OP_Y);
  reg y[4];
  UNROLLED
  for (size_t part = 0; part < 4; part++)
    y[part] = y_at(source, form, at + part * REG_LANES, REG_LANES);
  char *low = address(&source->line, form, OP_Y, at);
  char *high = address(&source->line, form, OP_Y, at + OUTPUT_STEP / 2);
  if (RARELY(stream)) {
    reg_store_pair(low, dtype, y[0], y[1], true);
    reg_store_pair(high, dtype, y[2], y[3], true);
  } else {
    reg_store_pair(low, dtype, y[0], y[1], false);
    reg_store_pair(high, dtype, y[2], y[3], false);
  }
}

INLINE void output_tile(const Tile *tile, Form form, const BatchState *state) {
  const size_t length = tile->length, end = tile->first_row + tile->lines;
  const ptrdiff_t ahead = tile->ahead;
  const bool stream = tile->stream && !(form & ACROSS);
  const bool align = !(form & ACROSS) &&
                     ((uintptr_t)tile->data[OP_Y] | (size_t)tile->stride[OP_Y]) % CACHE_LINE &&
                     (stream || (HAS_MASKS && length >= MIN_ALIGNED_LENGTH));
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
    size_t at = 0;
    if (form & SPECIALIZED && REG_LANES > 1) {
      if (RARELY(align)) {
        const size_t gap = -(uintptr_t)source.line.data[OP_Y] % CACHE_LINE;
        at = smaller(gap / dtype_size(type_of(form, OP_Y)), length);
        output_part(&source, form, 0, at);
      }
      for (; at + OUTPUT_STEP <= length; at += OUTPUT_STEP) {
        prefetch_step(source.line.data[OP_S] + ahead, dtype_size(type_of(form, OP_S)), at);
        output_step(&source, form, at, stream);
      }
    }
    if (RARELY(at < length))
      output_part(&source, form, at, length);
    advance(&source.line, form, tile->stride);
  }
}

#endif
