/* What the reduction pass adds up, a and a * b, and how it reads them. For statistics
 * a = b = s - centre; for gradients a = g = dy * w and b = z. */
#ifndef NORMOPS_ADDENDS_H
#define NORMOPS_ADDENDS_H

#include "line.h"

/* One register of lanes. Its elements are at 0, LANES, 2 LANES and so on. */
typedef struct {
  RowScale scale;
  reg offset;
  Line line;
  const ptrdiff_t *stride; /* ACROSS, from one element to the next */
  uintptr_t ahead;
} LaneReader;

INLINE Sums no_sums(void) { return (Sums){reg_splat(0), reg_splat(0)}; }

INLINE void add_sums(Sums *into, const Sums *other) {
  into->sum += other->sum;
  into->products += other->products;
}

INLINE bool adds_x(Form form) { return has(form, OP_X) && !(form & GRADIENT); }

INLINE Step x_plus_residual(const Line *line, Form form, Span span) {
  const Step s = plus(load_step(line, form, OP_X, span), line, form, OP_RESIDUAL, span);
  return ready_for(OP_S, form, s, span);
}

/* Returns s as it was stored. */
INLINE Step store_s(const Line *line, normops_dtype dtype, Step s, Span span) {
  EACH_PART (span) {
    reg_store_last(address(line, TYPED(OP_S, dtype), OP_S, start_of(span, part)), dtype,
                   s.parts[part], span.count);
    if (dtype != NORMOPS_F32)
      s.parts[part] = reg_round(s.parts[part], dtype);
  }
  return s;
}

INLINE Step add_and_store_s(const Line *line, Form form, Span span) {
  const Step s = x_plus_residual(line, form, span);
  if (type_of(form, OP_S) == NORMOPS_F32)
    return store_s(line, NORMOPS_F32, s, span);
  if (type_of(form, OP_S) == NORMOPS_F16)
    return store_s(line, NORMOPS_F16, s, span);
  return store_s(line, NORMOPS_BF16, s, span);
}

/* Each register goes to an accumulator of its own. */
INLINE void accumulate(Sums *into, const LaneReader *reader, const Line *line, Form form, Step a,
                       Span span) {
  if (form & RECENTRED)
    EACH_PART (span)
      a.parts[part] = reg_keep(a.parts[part] - reader->scale.centre, span.count);
  if (form & MAGNIFIED)
    EACH_PART (span)
      a.parts[part] *= 0x1p100F;
  Step b = a;
  if (form & GRADIENT) {
    a = load_step(line, form, OP_DY, span);
    EACH_PART (span) {
      b.parts[part] = reg_keep(z_of(b.parts[part], HAS_MEAN, reader->scale), span.count);
      a.parts[part] *= GRADIENT_GUARD;
    }
    a = times_w(a, line, form, reader->offset, span);
    EACH_PART (span)
      a.parts[part] = reg_keep(a.parts[part], span.count);
  } else if (form & HAS_MEAN) {
    EACH_PART (span)
      a.parts[part] = b.parts[part] = reg_held(a.parts[part]);
  }
  EACH_PART (span) {
    if (form & HAS_MEAN || !(form & SPECIALIZED)) /* which is quicker than a branch */
      into[part].sum += a.parts[part];
    into[part].products = reg_fma(a.parts[part], b.parts[part], into[part].products);
  }
}

INLINE Line line_from(const LaneReader *reader, Line line, Form form, size_t at) {
  if (!(form & ACROSS))
    return from_column(line, form, at);
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++)
    if (has(form, op))
      line.data[op] += (ptrdiff_t)at * reader->stride[op];
  return line;
}

INLINE void take(Sums *into, const LaneReader *reader, const Line *line, Form form, Span span) {
  const Step s = adds_x(form) ? add_and_store_s(line, form, span) : load_s(line, form, span);
  accumulate(into, reader, line, form, s, span);
}

/* Takes the first two registers of a line into two accumulators. */
INLINE void take_pair(Sums *into, const LaneReader *reader, const Line *line, Form form) {
  const Span even = one_reg(0, REG_LANES), odd = one_reg(REG_LANES, REG_LANES);
  ureg s;
  if (adds_x(form)) {
    s = reg_pack_bf16(x_plus_residual(line, form, even).parts[0],
                      x_plus_residual(line, form, odd).parts[0]);
    reg_store_bits(line->data[OP_S], s, false);
  } else {
    s = load_bits(line->data[OP_S]);
  }
  accumulate(&into[0], reader, line, form, (Step){{even_bf16(s)}}, even);
  accumulate(&into[1], reader, line, form, (Step){{odd_bf16(s)}}, odd);
}

/* For the forms that are not specialized: one copy of take and all its branches. */
__attribute__((noinline, unused)) static void
take_any(Sums *into, const LaneReader *reader, Form form, size_t at, size_t ways, size_t count) {
  form &= ~(PAIRED | SPECIALIZED);
  ROLLED
  for (size_t way = 0; way < ways; way++, at += LANES) {
    const Line line = form & ACROSS ? line_from(reader, reader->line, (form & SUMMED) | ACROSS, at)
                                    : reader->line;
    take(&into[way], reader, &line, form, one_reg(form & ACROSS ? 0 : at, count));
  }
}

/* Deals one element to each of `ways` accumulators. */
INLINE void take_round(Sums *into, const LaneReader *reader, Form form, size_t at, size_t ways,
                       size_t count) {
  if (!(form & SPECIALIZED)) {
    if (ANY_REGS > 1 && !(form & ACROSS))
      take(into, reader, &reader->line, form, (Span){at, ways, LANES, count});
    else
      take_any(into, reader, form, at, ways, count);
    return;
  }
  const Line first = line_from(reader, reader->line, form, at);
  UNROLLED
  for (size_t way = 0; way < ways; way += form & PAIRED ? 2 : 1) {
    const Line line = line_from(reader, first, form, way * LANES);
    if (form & PAIRED)
      take_pair(&into[way], reader, &line, form);
    else
      take(&into[way], reader, &line, form, one_reg(0, count));
  }
}

INLINE bool is_first_pass(Form form) {
  return form & SPECIALIZED && !(form & (ACROSS | RECENTRED | GRADIENT));
}

INLINE void prefetch_round(const LaneReader *reader, Form form, size_t at) {
  if (!is_first_pass(form) || !RARELY(reader->ahead))
    return;
  at = aside(at);
  prefetch(&reader->line, form, OP_S, at, ROUND, reader->ahead);
  if (has(form, OP_X))
    prefetch(&reader->line, form, OP_X, at, ROUND, reader->ahead);
}

#endif
