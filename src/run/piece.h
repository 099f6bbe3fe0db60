/* One piece of a pass: some elements of some lines, and how its operands get to and from kernels.
 */
#ifndef NORMOPS_PIECE_H
#define NORMOPS_PIECE_H

#include "pass.h"

typedef struct {
  char *data;
  ptrdiff_t stride;
} Lines;

typedef struct {
  const Pass *pass;
  const Rows *rows;
  size_t line, lines, element, length;
  bool starts_block, ends_block; /* of lines, in a walk */
  ptrdiff_t offset[OP_ROW + 1];  /* of its first element, by operand */
  /* What the strips that lines share, and the spread planes, still hold from the last piece. */
  unsigned holding;
  struct {
    ptrdiff_t offset;
    uint32_t phase, length;
  } held[OP_ROW + 1];
  uint32_t phase; /* its first element's place on all but the last axis of a line */
} Piece;

INLINE void start_pieces(Piece *piece, const Pass *pass, const Rows *rows) {
  piece->pass = pass;
  piece->rows = rows;
  piece->holding = 0;
}

/* The lines lie within one run of the route's. */
void normops_place(Piece *piece, size_t line, size_t lines, size_t element, size_t length);

INLINE Lines in_tensor(const Piece *piece, int op) {
  return (Lines){piece->rows->data[op] + piece->offset[op], line_stride(&piece->pass->route, op)};
}

INLINE Lines in_strip(const Piece *piece, char *strip, int shape) {
  const size_t reals = shape == WHOLE ? piece->length : shape == UNIFORM;
  return (Lines){strip, (ptrdiff_t)(reals * piece->pass->kernels->real_size)};
}

INLINE Lines in_work(const Piece *piece) { return in_strip(piece, piece->pass->work, WHOLE); }

Lines normops_stage(Piece *piece, int op);

/* An input as its kernel takes it. */
INLINE Lines fetch(Piece *piece, int op) {
  return piece->pass->access[op].in_place ? in_tensor(piece, op) : normops_stage(piece, op);
}

INLINE void set_operand(Tile *tile, int op, Lines lines) {
  tile->data[op] = lines.data;
  tile->stride[op] = lines.stride;
}

/* Computes s. It is stored only if `stores`. */
Lines normops_compute_s(Piece *piece, bool stores);

/* A tile with the main kernel's inputs, and `planes` of scales. */
void normops_fill_tile(Tile *tile, Piece *piece, bool stores_s, int planes);

/* A stage whose second operand, if any, is fetched. With `as_fp32`, the result is rounded as a call
 * in fp32 defines it. */
void normops_run_stage(Piece *piece, const Kernel *kernel, Lines from, Lines to, bool as_fp32);

/* Reals into an output, or onto its running sums. Only the output's own strip is overwritten. */
void normops_store(const Piece *piece, int op, Lines from);

/* Converts lines between reals and another type, in place if they shrink. */
void normops_convert(const Kernels *kernels, Lines to, normops_dtype to_type, Lines from,
                     normops_dtype from_type, size_t lines, size_t length);

#endif
