/* Takes an elementwise pass through its pieces. */
#ifndef NORMOPS_WALK_H
#define NORMOPS_WALK_H

#include "batch.h"
#include "piece.h"

typedef void PieceStep(const Batch *batch, Piece *piece);

/* A block of lines is finished before the next, and within it the lines that share a strip. */
INLINE void walk(const Batch *batch, const Pass *pass, const Rows *rows, PieceStep *step) {
  enum { BLOCK_LINES = 64, SUMMED_LINES = 32 }; /* in reals, before they go to the doubles */
  const Route *route = &pass->route;
  const size_t block = pass->call->summed && !pass->kernel->recipe.uniform ? SUMMED_LINES
                       : pass->piece_length < route->length                ? BLOCK_LINES
                                                                           : route->line_run;
  Piece piece;
  start_pieces(&piece, pass, rows);
  for (size_t first = 0, lines, left = 0; first < route->lines; first += lines, left -= lines) {
    left = left ? left : route->line_run;
    lines = smaller(block, left);
    for (size_t element = 0; element < route->length; element += pass->piece_length) {
      for (size_t line = 0; line < lines; line += pass->piece_lines) {
        normops_place(&piece, first + line, smaller(pass->piece_lines, lines - line), element,
                      smaller(pass->piece_length, route->length - element));
        piece.starts_block = line == 0;
        piece.ends_block = line + piece.lines == lines;
        step(batch, &piece);
      }
    }
  }
}

/* Pieces that start alike on a line's inner axes can share their strips. */
INLINE size_t grain_for(const Route *route, size_t lanes) {
  const size_t inner = route->length / route->axes[route->element_axes - 1].extent;
  size_t grain = inner;
  while (grain % (2 * lanes) && 2 * grain <= 8 * lanes)
    grain *= 2;
  return grain <= 12 * lanes ? grain : 2 * lanes;
}

/* How far on an elementwise kernel prefetches an operand that it takes in place. */
INLINE uintptr_t distance_ahead(const Batch *batch, const Pass *pass, int op) {
  enum { LINES_AHEAD = 8 };
  const Route *route = &pass->route;
  if (!pass->access[op].in_place)
    return 0;
  if (route->across && route->line_run > 4 * (size_t)LINES_AHEAD)
    return LINES_AHEAD * (uintptr_t)line_stride(route, op);
  return batch->rows.count * (uintptr_t)batch->call->axes[0].stride[op];
}

#endif
