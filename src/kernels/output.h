/* The elementwise pass: y = z * w + bias, or with GRADIENT, dx. */
#ifndef NORMOPS_OUTPUT_H
#define NORMOPS_OUTPUT_H

#include "line.h"

enum {
  STEP_REGS = 4,
  STEP = STEP_REGS * REG_LANES,
  MIN_ALIGNED_LENGTH = 512, /* shorter lines do not repay an extra partial store */
};

typedef struct {
  Line line;
  const BatchState *state;
  size_t row;       /* the line's, or ACROSS, its first element's */
  RowScale scale;   /* unless ACROSS */
  reg weight, bias; /* if UNIFORM */
  reg offset, mean_g, mean_gz;
} Source;

INLINE reg rounded_z(reg s, Form form, RowScale scale) {
  const normops_dtype dtype = type_of(form, ROUNDED_Z);
  if (!dtype)
    return z_of(s, form, scale);
  if (form & GIVEN) {
    const reg z = z_of(s, form, scale);
    return dtype == NORMOPS_F16 ? reg_round(z, dtype) : nearest_bf16(without_payload(z));
  }
  /* Otherwise z is far from overflow, and there is a quicker way than a conversion and back.
   * Rounding z - 2^k z to fp32 drops k of z's bits, ties to even. fp16's subnormals all have the
   * spacing that 0.75 has in fp32. */
  const float factor = dtype == NORMOPS_F16 ? 0x1p13F : 0x1p16F;
  const reg large =
      z_of(s, form, (RowScale){scale.centre, scale.rstd * factor, scale.shift * factor});
  const reg pivot = dtype == NORMOPS_F16 ? reg_away_from_zero(large, reg_splat(0.75F)) : large;
  return reg_fma(large, reg_splat(1 / factor), -pivot) + pivot;
}

INLINE reg y_at(const Source *source, Form form, size_t at, size_t count) {
  const Line *line = &source->line;
  const RowScale scale =
      form & ACROSS ? scale_of_row(source->state, form, source->row + at, count) : source->scale;
  const reg z = rounded_z(load_s(line, form, at, count), form, scale);
  reg w = source->weight, bias = source->bias;
  if (has(form, OP_WEIGHT) && !(form & UNIFORM))
    w = with_offset(load(line, form, OP_WEIGHT, at, count), form, source->offset);
  if (has(form, OP_BIAS) && !(form & UNIFORM))
    bias = load(line, form, OP_BIAS, at, count);
  if (has(form, OP_WEIGHT))
    return has(form, OP_BIAS) ? affine(z, w, bias) : z * w;
  return has(form, OP_BIAS) ? z + bias : z;
}

INLINE reg dx_at(const Source *source, Form form, size_t at, size_t count) {
  const Line *line = &source->line;
  const reg z = z_of(load(line, form, OP_S, at, count), form, source->scale);
  const reg g = times_w(load(line, form, OP_DY, at, count), line, form, source->offset, at, count);
  const reg slope = reg_fma(-z, source->mean_gz, g - source->mean_g);
  if (has(form, OP_DRESIDUAL))
    return affine(slope, source->scale.rstd, load(line, form, OP_DRESIDUAL, at, count));
  return slope * source->scale.rstd;
}

INLINE reg result_at(const Source *source, Form form, size_t at, size_t count) {
  const reg result =
      form & GRADIENT ? dx_at(source, form, at, count) : y_at(source, form, at, count);
  return ready_for(type_of(form, OP_Y), form, result);
}

INLINE void write_reg(const Source *source, Form form, size_t at, size_t count) {
  reg_store(address(&source->line, form, OP_Y, at), type_of(form, OP_Y),
            result_at(source, form, at, count), count);
}

INLINE void write_step(const Source *source, Form form, size_t at, bool stream) {
  const Form fixed = form & UNIFORM ? FIELD(OP_WEIGHT) | FIELD(OP_BIAS) : 0;
  Source step = *source;
  step.line = from_column(source->line, form & ~fixed, at);
  step.row += at;
  reg results[STEP_REGS];
  UNROLLED
  for (size_t part = 0; part < STEP_REGS; part++)
    results[part] = result_at(&step, form, part * REG_LANES, REG_LANES);
  UNROLLED
  for (size_t part = 0; part < STEP_REGS; part += 2)
    reg_store_pair(address(&step.line, form, OP_Y, part * REG_LANES), type_of(form, OP_Y),
                   results[part], results[part + 1], stream);
}

INLINE reg load_uniform(const Line *line, Form form, int op) {
  const reg first = load(line, form, op, 0, 1);
  float value;
  memcpy(&value, &first, sizeof value);
  return reg_splat(value);
}

INLINE void start_line(Source *source, Form form, size_t row) {
  if (!(form & ACROSS))
    source->scale = scale_of_row(source->state, form, row, REG_LANES);
  if (form & GRADIENT) {
    source->mean_g = reg_splat(source->state->mean_g[row]);
    source->mean_gz = reg_splat(source->state->mean_gz[row]);
  }
  if (form & UNIFORM && has(form, OP_WEIGHT))
    source->weight =
        with_offset(load_uniform(&source->line, form, OP_WEIGHT), form, source->offset);
  if (form & UNIFORM && has(form, OP_BIAS))
    source->bias = load_uniform(&source->line, form, OP_BIAS);
}

/* How a line is cut up. Short lines would spend much of their time working this out. */
typedef struct {
  size_t head, end_of_steps, end_of_regs, rest;
} Cuts;

INLINE Cuts cut_line(size_t head, size_t length) {
  const size_t rest = (length - head) % REG_LANES;
  return (Cuts){head, length - (length - head) % STEP, length - rest, rest};
}

/* Writes up to where y meets a cache line, as streaming stores need and ordinary ones prefer. */
INLINE Cuts write_head(const Source *source, Form form, size_t length) {
  const size_t gap = -(uintptr_t)source->line.data[OP_Y] % CACHE_LINE;
  const size_t head = smaller(gap / dtype_size(type_of(form, OP_Y)), length);
  ROLLED
  for (size_t at = 0; at < head; at += REG_LANES)
    write_reg(source, form, at, smaller(head - at, REG_LANES));
  return cut_line(head, length);
}

INLINE bool is_misaligned(const Tile *tile) {
  return ((uintptr_t)tile->data[OP_Y] | (size_t)tile->stride[OP_Y]) % CACHE_LINE != 0;
}

INLINE void output_tile(const Tile *tile, Form form, const BatchState *state) {
  const size_t end = tile->first_row + tile->lines;
  const uintptr_t ahead = tile->ahead;
  const bool may_align = form & SPECIALIZED && !(form & ACROSS), stream = may_align && tile->stream;
  const bool align =
      may_align && (stream || tile->length >= MIN_ALIGNED_LENGTH) && is_misaligned(tile);
  Source source = {.line = line_of(tile, 0),
                   .state = state,
                   .row = tile->first_row,
                   .offset = reg_splat(state->offset)};
  Cuts cuts = cut_line(0, tile->length);
  for (size_t row = tile->first_row; row < end; row++) {
    start_line(&source, form, row);
    if (RARELY(align))
      cuts = write_head(&source, form, tile->length);
    size_t at = cuts.head;
    for (; form & SPECIALIZED && at < cuts.end_of_steps; at += STEP) {
      if (RARELY(ahead))
        prefetch(&source.line, form, OP_S, at, STEP, ahead);
      write_step(&source, form, at, stream);
    }
    ROLLED
    for (; at < cuts.end_of_regs; at += REG_LANES) {
      prefetch(&source.line, form, OP_S, at, REG_LANES, ahead);
      write_reg(&source, form, at, REG_LANES);
    }
    if (cuts.rest)
      write_reg(&source, form, cuts.end_of_regs, cuts.rest);
    advance(&source.line, form, tile->stride);
  }
}

#endif
