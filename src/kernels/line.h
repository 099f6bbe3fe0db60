/* One line of a tile, and the terms of the formula that several passes load from it. */
#ifndef NORMOPS_LINE_H
#define NORMOPS_LINE_H

#include "kernels.h"

#include NORMOPS_VOCABULARY

enum { LINE_REGS = LANES / REG_LANES, STEP_REGS = 4, STEP = STEP_REGS * REG_LANES };

typedef struct {
  reg sum, products;
} Sums;

typedef struct {
  char *data[TILE_OPERANDS];
} Line;

/* z = (s - centre) * rstd + shift */
typedef struct {
  reg centre, rstd, shift;
} RowScale;

INLINE Line line_of(const Tile *tile, size_t index) {
  Line line;
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++)
    line.data[op] = tile->data[op] + (ptrdiff_t)index * tile->stride[op];
  return line;
}

/* Moves each operand that the form uses by its own stride. */
INLINE void advance(Line *line, Form form, const ptrdiff_t *stride) {
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++)
    if (has(form, op))
      line->data[op] += stride[op];
}

INLINE char *address(const Line *line, Form form, int op, size_t at) {
  return line->data[op] + at * dtype_size(type_of(form, op));
}

/* The rest of a line, so that a few registers from there lie at constant offsets. */
INLINE Line from_column(Line line, Form moved, size_t at) {
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++)
    if (has(moved, op))
      line.data[op] = address(&line, moved, op, at);
  return line;
}

/* Whether no operand is F32 or F16. */
INLINE bool is_all_bf16(Form form) {
  _Static_assert(NORMOPS_F32 == 1 && NORMOPS_F16 == 2 && NORMOPS_BF16 == 3,
                 "the other types are those whose two low bits differ");
  const Form low_bit_of_each_field = TILE_FIELDS / 15;
  return !((form ^ form >> 1) & low_bit_of_each_field);
}

/* The form for whole twos of registers. */
INLINE Form in_pairs(Form form) {
  const bool pays =
      REG_LANES > 1 && form & SPECIALIZED && !(form & (ACROSS | CHANNELS)) && is_all_bf16(form);
  return pays ? form | PAIRED : form;
}

INLINE ureg load_bits(const void *from) {
  return bits_of(reg_held(reg_load(from, NORMOPS_F32, REG_LANES)));
}

/* If PAIRED, `at` counts from the start of a pair, and is a constant. */
INLINE reg load(const Line *line, Form form, int op, size_t at, size_t count) {
  if (!(form & PAIRED))
    return reg_load(address(line, form, op, at), type_of(form, op), count);
  const size_t within = at % (2 * (size_t)REG_LANES);
  const ureg packed = load_bits(address(line, form, op, at - within));
  return within ? odd_bf16(packed) : even_bf16(packed);
}

/* `regs` registers of `count` elements, which start `spacing` elements apart. */
typedef struct {
  size_t at, regs, spacing, count;
} Span;

/* The terms of the formula are computed a span at a time. A form that is a variable then branches
 * once for several registers. */
typedef struct {
  reg parts[STEP_REGS];
} Step;

/* The span of such a form. Where conversions are long, it is kept short to save space. */
enum { ANY_REGS = HAS_F16 ? STEP_REGS : 1 };

#define EACH_PART(span)                                                                            \
  UNROLLED                                                                                         \
  for (size_t part = 0; part < (span).regs; part++)

INLINE Span one_reg(size_t at, size_t count) { return (Span){at, 1, 0, count}; }
INLINE size_t start_of(Span span, size_t part) { return span.at + part * span.spacing; }

INLINE Step load_as(const Line *line, Form form, int op, Span span) {
  Step step;
  EACH_PART (span)
    step.parts[part] = load(line, form, op, start_of(span, part), span.count);
  return step;
}

INLINE Step load_step(const Line *line, Form form, int op, Span span) {
  if (type_of(form, op) == NORMOPS_F32)
    return load_as(line, TYPED(op, NORMOPS_F32), op, span);
  if (type_of(form, op) == NORMOPS_F16)
    return load_as(line, TYPED(op, NORMOPS_F16), op, span);
  return load_as(line, TYPED(op, NORMOPS_BF16) | (form & PAIRED), op, span);
}

INLINE Step plus(Step step, const Line *line, Form form, int op, Span span) {
  const Step other = load_step(line, form, op, span);
  EACH_PART (span)
    step.parts[part] += other.parts[part];
  return step;
}

/* A loop's counter, for a branch that is seldom taken. GCC would otherwise give each address in
 * that branch a counter of its own, and update them all on every turn. */
INLINE size_t aside(size_t counter) {
  __asm__ volatile("" : "+r"(counter));
  return counter;
}

/* What lies `ahead` bytes after some elements. */
INLINE void prefetch(const Line *line, Form form, int op, size_t at, size_t count,
                     uintptr_t ahead) {
  const uintptr_t start = (uintptr_t)address(line, form, op, at) + ahead;
  UNROLLED
  for (size_t byte = 0; byte < count * dtype_size(type_of(form, op)); byte += CACHE_LINE)
    prefetch_address(start + byte);
}

INLINE reg load_floats(const float *from) { return reg_load(from, NORMOPS_F32, REG_LANES); }
INLINE void store_floats(float *to, reg value) { reg_store(to, NORMOPS_F32, value, REG_LANES); }

/* A NaN computed from bf16 alone is already safe to store as bf16. */
INLINE Step ready_for(int op, Form form, Step step, Span span) {
  if (type_of(form, op) == NORMOPS_BF16 && !is_all_bf16(form))
    EACH_PART (span)
      step.parts[part] = reg_ready_for_bf16(step.parts[part]);
  return step;
}

INLINE Step load_s(const Line *line, Form form, Span span) {
  const Step s = load_step(line, form, OP_S, span);
  return has(form, OP_RESIDUAL) && !(form & GRADIENT) ? plus(s, line, form, OP_RESIDUAL, span) : s;
}

INLINE reg with_offset(reg weight, Form form, reg offset) {
  return form & HAS_OFFSET ? weight + offset : weight;
}

INLINE Step load_w(const Line *line, Form form, reg offset, Span span) {
  Step w = load_step(line, form, OP_WEIGHT, span);
  if (form & HAS_OFFSET)
    EACH_PART (span)
      w.parts[part] += offset;
  return w;
}

INLINE Step times_w(Step step, const Line *line, Form form, reg offset, Span span) {
  if (has(form, OP_WEIGHT)) {
    const Step w = load_w(line, form, offset, span);
    EACH_PART (span)
      step.parts[part] *= w.parts[part];
  }
  return step;
}

/* One row's value in every lane; ACROSS, the values of the rows from that one on. */
INLINE reg of_row(const float *values, Form form, size_t row, size_t count) {
  return form & ACROSS ? reg_load(values + row, NORMOPS_F32, count) : reg_splat(values[row]);
}

INLINE RowScale scale_of_row(const BatchState *state, Form form, size_t row, size_t count) {
  return (RowScale){of_row(state->centre, form, row, count), of_row(state->rstd, form, row, count),
                    of_row(state->shift, form, row, count)};
}

INLINE RowScale scale_of_channel(const BatchState *state, size_t channel, size_t count) {
  return (RowScale){of_row(state->channels.centre, ACROSS, channel, count),
                    of_row(state->channels.rstd, ACROSS, channel, count),
                    of_row(state->channels.shift, ACROSS, channel, count)};
}

INLINE reg centred(reg s, Form form, RowScale scale) {
  return form & HAS_MEAN ? s - scale.centre : s;
}

INLINE reg scaled(reg d, Form form, RowScale scale) {
  return form & HAS_MEAN ? reg_fma(d, scale.rstd, scale.shift) : d * scale.rstd;
}

INLINE reg z_of(reg s, Form form, RowScale scale) {
  return scaled(centred(s, form, scale), form, scale);
}

INLINE reg affine(reg z, reg w, reg bias) {
  if (HAS_FMA)
    return reg_fma(z, w, bias);
  /* z * w alone may overflow where the sum does not. */
  const reg half = z * 0.5F * w;
  return half + bias + half;
}

#endif
