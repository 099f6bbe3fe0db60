/* The steps of forward's last pass that its loops over pieces and over long lines share. */
#ifndef NORMOPS_RUN_OUTPUT_PASS_H
#define NORMOPS_RUN_OUTPUT_PASS_H

#include "piece.h"

/* Some elements of some lines of y, as floats that lie end to end. */
typedef struct {
  float *values;
  size_t line, lines, element, length;
} FloatLines;

/* output_pass.c: leaves the piece's v in the work strip. */
void normops_compute_v(Piece *piece, bool may_store_s);

/* Leaves its y there instead, unless a kernel can write that in place. */
void normops_compute_y(Piece *piece, bool may_store_s);

/* Writes its y, and an s that is stored last. */
void normops_write_y(Piece *piece);

/* Rotates lines of `length` reals that start with `pairs` pairs, by the tables' entries from
 * `first_pair` on for the piece's lines. */
void normops_rotate(Piece *piece, Lines from, Lines to, size_t length, size_t first_pair,
                    size_t pairs);

/* The piece's reals in the work strip, which it turns into floats. */
FloatLines normops_work_as_floats(const Piece *piece);

/* `data` has the operands at line 0. `range` is set if y is a part of one block. */
void normops_quantize(const Call *call, const Kernels *kernels, char *const *data, FloatLines y,
                      const Range *range);

INLINE void quantize_in_pass(const Piece *piece, FloatLines y, const Range *range) {
  normops_quantize(piece->pass->call, piece->pass->kernels, piece->rows->data, y, range);
}

/* long_lines.c: all the work on one line of the piece's area, if the pass has cuts_blocks or
 * cuts_pairs. */
void normops_write_long_line(Piece *piece, size_t line);

#endif
