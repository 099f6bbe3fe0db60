/* Backward's sums down the rows: dweight += dy * z and dbias += dy. If the form has OP_DX, this
 * writes dx on the way, which saves the output pass its loads. */
#ifndef NORMOPS_DAFFINE_H
#define NORMOPS_DAFFINE_H

#include "output.h"

INLINE void add_to_doubles(char *to, const float *values, size_t count) {
  double *totals = (double *)(void *)to;
  for (size_t i = 0; i < count; i++)
    totals[i] += values[i];
}

/* Adds a strip's sums to one operand's, if the form has that. */
__attribute__((noinline)) static void add_strip(const Tile *tile, Form wanted, int op, size_t line,
                                                size_t at, const float *sums, size_t count) {
  if (!has(wanted, op))
    return;
  char *to = tile->data[op] + (ptrdiff_t)line * tile->stride[op] + at * sizeof(double);
  if (count == STEP)
    add_to_doubles(to, sums, STEP);
  else
    add_to_doubles(to, sums, count);
}

/* Some lines of a tile, and `regs` registers of `count` columns from column `at` on. */
typedef struct {
  size_t first, lines, at, regs, count;
} Strip;

/* Sums a strip in fp32, then adds that to the doubles that `wanted` has. */
INLINE void sum_strip(const Tile *tile, Form form, Form wanted, const BatchState *state,
                      Strip strip) {
  reg dweight[STEP_REGS], dbias[STEP_REGS];
  UNROLLED
  for (size_t part = 0; part < STEP_REGS; part++)
    dweight[part] = dbias[part] = reg_splat(0);
  form &= ~SPECIALIZED; /* the sums keep their lanes in order */
  const Line top = line_of(tile, strip.first);
  const bool stream = tile->stream && !is_misaligned(tile);
  const size_t first_row = tile->first_row + strip.first;
  /* Both uses of z address it alike, so the compiler computes it once. */
  Source source = {
      .line = from_column(top, form, strip.at), .state = state, .offset = reg_splat(state->offset)};
  ptrdiff_t stride[TILE_OPERANDS]; /* a copy, which the stores cannot alias */
  memcpy(stride, tile->stride, sizeof stride);
  for (size_t row = first_row; row < first_row + strip.lines; row++) {
    start_line(&source, form, row);
    UNROLLED
    for (size_t part = 0; part < strip.regs; part++) {
      const size_t at = part * REG_LANES;
      const reg dy = load(&source.line, form, OP_DY, at, strip.count);
      const reg z = z_of(load(&source.line, form, OP_S, at, strip.count), form, source.scale);
      dweight[part] = reg_fma(dy, z, dweight[part]);
      dbias[part] += dy;
    }
    if (has(form, OP_DX) && strip.regs == STEP_REGS) {
      const Step step = step_at(&source, form, 0, STEP_REGS, true);
      store_step(&source, form, 0, &step, STEP_REGS, stream);
    } else if (has(form, OP_DX)) {
      write_reg(&source, form, 0, strip.count, true);
    }
    advance(&source.line, form, stride);
  }
  float dweights[STEP], dbiases[STEP];
  UNROLLED
  for (size_t part = 0; part < strip.regs; part++) {
    store_floats(dweights + part * REG_LANES, dweight[part]);
    store_floats(dbiases + part * REG_LANES, dbias[part]);
  }
  add_strip(tile, wanted, OP_DWEIGHT, strip.first, strip.at, dweights, strip.regs * strip.count);
  add_strip(tile, wanted, OP_DBIAS, strip.first, strip.at, dbiases, strip.regs * strip.count);
}

INLINE void daffine_tile(const Tile *tile, Form form, Form wanted, const BatchState *state) {
  const bool shared = !(has(wanted, OP_DWEIGHT) && tile->stride[OP_DWEIGHT]) &&
                      !(has(wanted, OP_DBIAS) && tile->stride[OP_DBIAS]);
  const size_t lines = shared ? tile->lines : 1;
  for (size_t first = 0; first < tile->lines; first += lines) {
    size_t at = 0;
    for (; form & SPECIALIZED && at + STEP <= tile->length; at += STEP)
      sum_strip(tile, form, wanted, state, (Strip){first, lines, at, STEP_REGS, REG_LANES});
    for (; at < tile->length; at += REG_LANES)
      sum_strip(tile, form, wanted, state,
                (Strip){first, lines, at, 1, smaller(tile->length - at, REG_LANES)});
  }
}

#endif
