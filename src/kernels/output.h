/* The elementwise pass: y = z * w + bias, or with GRADIENT, dx. */
#ifndef NORMOPS_OUTPUT_H
#define NORMOPS_OUTPUT_H

#include "line.h"

typedef struct {
  Line line;
  const BatchState *state;
  size_t row;       /* the line's, or if ACROSS or CHANNELS, its first element's */
  bool by_f32;      /* UNIFORM parameters are stored in fp32, whatever the form says */
  RowScale scale;   /* unless ACROSS or CHANNELS */
  reg weight, bias; /* if UNIFORM */
  reg offset, mean_g, mean_gz;
} Source;

INLINE RowScale scale_at(const Source *source, Form form, Span span, size_t part) {
  if (!(form & (ACROSS | CHANNELS)))
    return source->scale;
  const size_t at = source->row + start_of(span, part);
  return form & CHANNELS ? scale_of_channel(source->state, at, span.count)
                         : scale_of_row(source->state, form, at, span.count);
}

INLINE Step centred_at(const Source *source, Form form, Step s, Span span) {
  if (form & HAS_MEAN)
    EACH_PART (span)
      s.parts[part] -= scale_at(source, form, span, part).centre;
  return s;
}

/* z times a power of two. */
INLINE Step scaled_at(const Source *source, Form form, Step d, Span span, float factor) {
  RowScale scales[STEP_REGS];
  EACH_PART (span) {
    scales[part] = scale_at(source, form, span, part);
    scales[part].rstd *= factor;
    scales[part].shift *= factor;
  }
  if (form & HAS_MEAN)
    EACH_PART (span)
      d.parts[part] = scaled(d.parts[part], HAS_MEAN, scales[part]);
  else
    EACH_PART (span)
      d.parts[part] = scaled(d.parts[part], 0, scales[part]);
  return d;
}

__attribute__((noinline, unused)) static reg round_any(reg z, normops_dtype dtype) {
  return dtype == NORMOPS_F16 ? reg_round(z, NORMOPS_F16) : nearest_bf16(without_payload(z));
}

/* Unless z is GIVEN it is far from overflow, and there is a quicker way to round it than a
 * conversion and back. Rounding z - 2^k z to fp32 drops k of z's bits, ties to even. fp16's
 * subnormals all have the spacing that 0.75 has in fp32. */
INLINE Step rounded_z(const Source *source, Form form, Step d, Span span) {
  const normops_dtype dtype = type_of(form, ROUNDED_Z);
  const float to_f16 = 0x1p13F, to_bf16 = 0x1p16F;
  const float factor = !dtype || form & GIVEN ? 1 : dtype == NORMOPS_F16 ? to_f16 : to_bf16;
  Step z = scaled_at(source, form, d, span, factor);
  if (!dtype)
    return z;
  if (form & GIVEN)
    EACH_PART (span)
      z.parts[part] = round_any(z.parts[part], dtype);
  else if (dtype == NORMOPS_BF16)
    EACH_PART (span)
      z.parts[part] = z.parts[part] * (1 / to_bf16 - 1) + z.parts[part];
  else
    EACH_PART (span) {
      const reg pivot = reg_pivot(z.parts[part], reg_splat(0.75F));
      z.parts[part] = reg_fma(z.parts[part], reg_splat(1 / to_f16), -pivot) + pivot;
    }
  return z;
}

INLINE Step repeated(reg value) { return (Step){{value, value, value, value}}; }

INLINE Step bias_at(const Source *source, Form form, Span span) {
  return form & UNIFORM ? repeated(source->bias) : load_step(&source->line, form, OP_BIAS, span);
}

INLINE Step y_at(const Source *source, Form form, Step d, Span span) {
  Step y = rounded_z(source, form, d, span);
  if (!has(form, OP_WEIGHT) && !has(form, OP_BIAS))
    return y;
  const Step w = !has(form, OP_WEIGHT) ? repeated(reg_splat(1))
                 : form & UNIFORM      ? repeated(source->weight)
                                       : load_w(&source->line, form, source->offset, span);
  if (has(form, OP_BIAS)) {
    const Step bias = bias_at(source, form, span);
    EACH_PART (span)
      y.parts[part] = affine(y.parts[part], w.parts[part], bias.parts[part]);
  } else {
    EACH_PART (span)
      y.parts[part] *= w.parts[part];
  }
  return y;
}

INLINE Step dx_at(const Source *source, Form form, Step d, Span span) {
  const Line *line = &source->line;
  Step dx = times_w(load_step(line, form, OP_DY, span), line, form, source->offset, span);
  EACH_PART (span) {
    const reg z = scaled(d.parts[part], HAS_MEAN, source->scale);
    dx.parts[part] = reg_fma(-z, source->mean_gz, dx.parts[part] - source->mean_g);
  }
  if (has(form, OP_DRESIDUAL)) {
    const Step dresidual = load_step(line, form, OP_DRESIDUAL, span);
    EACH_PART (span)
      dx.parts[part] = affine(dx.parts[part], source->scale.rstd, dresidual.parts[part]);
  } else {
    EACH_PART (span)
      dx.parts[part] *= source->scale.rstd;
  }
  return dx;
}

INLINE Step result_at(const Source *source, Form form, Step d, Span span) {
  return form & GRADIENT ? dx_at(source, form, d, span) : y_at(source, form, d, span);
}

INLINE Step result_for_pairs(const Source *source, Form form, Step d, Span span) {
  const Step result = result_at(source, form, d, span);
  return PAIRS_KEEP_NANS ? result : ready_for(OP_Y, form, result, span);
}

INLINE reg reg_at(const Source *source, Form form, size_t at, size_t count, bool recentred) {
  const Span span = one_reg(at, count);
  const Step s = load_s(&source->line, form, span);
  const Step d = recentred ? centred_at(source, form, s, span) : s;
  return ready_for(OP_Y, form, result_at(source, form, d, span), span).parts[0];
}

INLINE void write_reg(const Source *source, Form form, size_t at, size_t count, bool recentred) {
  reg_store(address(&source->line, form, OP_Y, at), type_of(form, OP_Y),
            reg_at(source, form, at, count, recentred), count);
}

INLINE Step step_at(const Source *source, Form form, size_t at, size_t regs, bool recentred) {
  const Form fixed = form & UNIFORM ? FIELD(OP_WEIGHT) | FIELD(OP_BIAS) : 0;
  Source from = *source;
  Span span = {at, regs, REG_LANES, REG_LANES};
  if (form & SPECIALIZED) {
    from.line = from_column(source->line, form & ~fixed, at);
    from.row += at;
    span.at = 0;
    form = in_pairs(form);
  }
  Step step = load_s(&from.line, form, span);
  if (form & HAS_MEAN && RARELY(recentred))
    step = centred_at(&from, form, step, span);
  if (!(form & SPECIALIZED))
    return result_for_pairs(&from, form, step, span);
  EACH_PART (span) /* one at a time, which takes fewer registers */
    step.parts[part] = result_for_pairs(&from, form, (Step){{step.parts[part]}},
                                        one_reg(start_of(span, part), REG_LANES))
                           .parts[0];
  return step;
}

INLINE void store_as(const Source *source, Form form, size_t at, const Step *step, size_t regs,
                     bool stream) {
  const Line line = from_column(source->line, form & FIELD(OP_Y), at);
  if (regs == 1)
    reg_store(line.data[OP_Y], type_of(form, OP_Y), step->parts[0], REG_LANES);
  UNROLLED
  for (size_t part = 0; part + 1 < regs; part += 2) {
    char *to = address(&line, form, OP_Y, part * REG_LANES);
    const reg a = step->parts[part], b = step->parts[part + 1];
    if (in_pairs(form) & PAIRED)
      reg_store_bits(to, reg_pack_bf16(a, b), stream);
    else
      reg_store_pair(to, type_of(form, OP_Y), a, b, stream);
  }
}

INLINE void store_step(const Source *source, Form form, size_t at, const Step *step, size_t regs,
                       bool stream) {
  if (form & SPECIALIZED)
    store_as(source, form, at, step, regs, stream);
  else if (type_of(form, OP_Y) == NORMOPS_F32)
    store_as(source, TYPED(OP_Y, NORMOPS_F32), at, step, regs, stream);
  else if (type_of(form, OP_Y) == NORMOPS_F16)
    store_as(source, TYPED(OP_Y, NORMOPS_F16), at, step, regs, stream);
  else
    store_as(source, TYPED(OP_Y, NORMOPS_BF16), at, step, regs, stream);
}

INLINE reg load_uniform(const Source *source, Form form, int op) {
  float value;
  if (source->by_f32 || type_of(form, op) == NORMOPS_F32) {
    memcpy(&value, source->line.data[op], sizeof value);
  } else {
    const reg first = load(&source->line, form, op, 0, 1);
    memcpy(&value, &first, sizeof value);
  }
  /* ready_for goes by the form, and so trusts these to be bf16's. */
  return source->by_f32 && is_all_bf16(form) ? reg_ready_for_bf16(reg_splat(value))
                                             : reg_splat(value);
}

INLINE void start_line(Source *source, Form form, size_t row) {
  if (!(form & (ACROSS | CHANNELS)))
    source->scale = scale_of_row(source->state, form, row, REG_LANES);
  if (form & GRADIENT) {
    source->mean_g = reg_splat(source->state->mean_g[row]);
    source->mean_gz = reg_splat(source->state->mean_gz[row]);
  }
  if (form & UNIFORM && has(form, OP_WEIGHT))
    source->weight = with_offset(load_uniform(source, form, OP_WEIGHT), form, source->offset);
  if (form & UNIFORM && has(form, OP_BIAS))
    source->bias = load_uniform(source, form, OP_BIAS);
}

INLINE size_t row_of_line(const Tile *tile, Form form, size_t row) {
  return form & UNIFORM && tile->is_one_row ? tile->first_row : row;
}

INLINE Source source_at(const Tile *tile, const BatchState *state) {
  return (Source){.line = line_of(tile, 0),
                  .state = state,
                  .row = tile->first_row,
                  .offset = reg_splat(state->offset)};
}

/* Conversions in integer arithmetic need so many registers that a whole step spills badly. */
INLINE size_t regs_per_step(Form form) {
  return !HAS_F16 && type_of(form, OP_Y) == NORMOPS_F16 ? 2 : STEP_REGS;
}

INLINE void write_lines(const Tile *tile, Form form, bool by_f32, const BatchState *state,
                        size_t length) {
  const size_t end = tile->first_row + tile->lines;
  const size_t regs = regs_per_step(form), width = regs * REG_LANES;
  const size_t end_of_steps = length - length % width;
  const size_t rest = length % REG_LANES;
  const uintptr_t ahead = tile->ahead;
  /* ACROSS, lines are too short to stream. Narrow stores gain from a prefetch at any size. */
  const bool has_short_steps = (int)STEP < MAX_BATCH, fetches_y = has_short_steps || tile->stream;
  const uintptr_t y_ahead = has_short_steps ? 6 * (uintptr_t)tile->stride[OP_Y]
                                            : MAX_BATCH * dtype_size(type_of(form, OP_Y));
  Source source = source_at(tile, state);
  source.by_f32 = by_f32;
  size_t row = tile->first_row;
  do {
    start_line(&source, form, row_of_line(tile, form, row));
    for (size_t at = 0; at != end_of_steps; at += width) {
      const Step step = step_at(&source, form, at, regs, form & GRADIENT || state->recentred);
      if (form & ACROSS) { /* the cache line in which the next batch starts is here already */
        prefetch(&source.line, form, OP_S, at, width, ahead + CACHE_LINE - 1);
        if (RARELY(fetches_y))
          prefetch(&source.line, form, OP_Y, has_short_steps ? at : aside(at), width,
                   y_ahead + CACHE_LINE - 1);
      } else if (RARELY(ahead)) {
        const size_t here = aside(at);
        prefetch(&source.line, form, OP_S, here, width, ahead);
        if (tile->stream) {
          store_step(&source, form, here, &step, regs, true);
          continue;
        }
      }
      store_step(&source, form, at, &step, regs, false);
    }
    if (end_of_steps != length) {
      if (RARELY(ahead))
        prefetch(&source.line, form, OP_S, aside(end_of_steps), width, ahead);
      ROLLED
      for (size_t at = end_of_steps; at != length - rest; at += REG_LANES)
        write_reg(&source, form, at, REG_LANES, true);
      if (rest)
        write_reg(&source, form, length - rest, rest, true);
    }
    advance(&source.line, form, tile->stride);
  } while (++row != end);
}

/* For the forms that are not specialized: two copies of all the branches. */
INLINE void write_any_lines(const Tile *tile, Form form, const BatchState *state) {
  const size_t length = tile->length, width = (size_t)ANY_REGS * REG_LANES;
  Source source = source_at(tile, state);
  for (size_t row = tile->first_row; row < tile->first_row + tile->lines; row++) {
    start_line(&source, form, row_of_line(tile, form, row));
    size_t at = 0;
    for (; at != length - length % width; at += width) {
      const Step step = step_at(&source, form, at, ANY_REGS, state->recentred);
      if (RARELY(tile->ahead))
        prefetch(&source.line, form, OP_S, at, width, tile->ahead);
      store_step(&source, form, at, &step, ANY_REGS, false);
    }
    for (; REG_LANES > 1 && at < length; at += REG_LANES)
      write_reg(&source, form, at, smaller(length - at, REG_LANES), true);
    advance(&source.line, form, tile->stride);
  }
}

/* `actual` may differ from the form in the type of UNIFORM parameters. */
INLINE void output_tile(const Tile *tile, Form form, Form actual, BatchState *state) {
  const bool by_f32 = type_of(actual, OP_WEIGHT) == NORMOPS_F32;
  if (form & ACROSS && (int)STEP == MAX_BATCH) {
    if (tile->length == STEP) /* the scales then stay in registers */
      write_lines(tile, form, by_f32, state, STEP);
    else
      write_lines(tile, form, by_f32, state, tile->length % STEP);
  } else {
    write_lines(tile, form, by_f32, state, tile->length);
  }
}

#endif
