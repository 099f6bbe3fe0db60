/* Backward's sums down the rows: dweight += dy * z and dbias += dy. */
#ifndef NORMOPS_DAFFINE_H
#define NORMOPS_DAFFINE_H

#include "line.h"

/* Registers of columns that go down the rows together. */
enum { STRIP = 4, STRIP_LENGTH = STRIP * REG_LANES };

INLINE void add_to_doubles(char *to, const float *values, size_t count) {
  double *totals = (double *)(void *)to;
  for (size_t i = 0; i < count; i++)
    totals[i] += values[i];
}

/* Sums `regs` registers of columns over some lines in fp32, then adds them to the doubles. */
INLINE void sum_strip(const Tile *tile, Form form, Form wanted, const BatchState *state,
                      size_t first, size_t lines, size_t at, size_t regs, size_t count) {
  reg dweight[STRIP], dbias[STRIP];
  UNROLLED
  for (size_t part = 0; part < regs; part++)
    dweight[part] = dbias[part] = reg_splat(0);
  const Line top = line_of(tile, first);
  Line line = top;
  for (size_t row = tile->first_row + first; lines > 0; lines--, row++) {
    const RowScale scale = scale_of_row(state, form, row, REG_LANES);
    UNROLLED
    for (size_t part = 0; part < regs; part++) {
      const reg dy = load(&line, form, OP_DY, at + part * REG_LANES, count);
      const reg z = z_of(load(&line, form, OP_S, at + part * REG_LANES, count), form, scale);
      dweight[part] = reg_fma(dy, z, dweight[part]);
      dbias[part] += dy;
    }
    advance(&line, form, tile->stride);
  }
  float dweights[STRIP_LENGTH], dbiases[STRIP_LENGTH];
  UNROLLED
  for (size_t part = 0; part < regs; part++) {
    store_floats(dweights + part * REG_LANES, dweight[part]);
    store_floats(dbiases + part * REG_LANES, dbias[part]);
  }
  if (has(wanted, OP_DWEIGHT))
    add_to_doubles(address(&top, wanted, OP_DWEIGHT, at), dweights, regs * count);
  if (has(wanted, OP_DBIAS))
    add_to_doubles(address(&top, wanted, OP_DBIAS, at), dbiases, regs * count);
}

INLINE void daffine_tile(const Tile *tile, Form form, Form wanted, const BatchState *state) {
  const bool shared = !(has(wanted, OP_DWEIGHT) && tile->stride[OP_DWEIGHT]) &&
                      !(has(wanted, OP_DBIAS) && tile->stride[OP_DBIAS]);
  const size_t together = shared ? tile->lines : 1;
  for (size_t first = 0; first < tile->lines; first += together) {
    size_t at = 0;
    for (; form & SPECIALIZED && at + STRIP_LENGTH <= tile->length; at += STRIP_LENGTH)
      sum_strip(tile, form, wanted, state, first, together, at, STRIP, REG_LANES);
    for (; at < tile->length; at += REG_LANES)
      sum_strip(tile, form, wanted, state, first, together, at, 1,
                smaller(tile->length - at, REG_LANES));
  }
}

#endif
