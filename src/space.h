/* A set of axes with each operand's strides, and a cursor that walks it in runs. */
#ifndef NORMOPS_SPACE_H
#define NORMOPS_SPACE_H

#include "kernels/kernels.h"

/* Axis 0 is the innermost, and there always is one. Strides are in bytes. */
typedef struct {
  int ndim;
  size_t shape[NORMOPS_MAX_DIMS];
  ptrdiff_t stride[NORMOPS_MAX_DIMS][OPERANDS];
} Space;

typedef struct {
  size_t index[NORMOPS_MAX_DIMS];
} Cursor;

INLINE void set_cursor(const Space *space, Cursor *cursor, size_t position) {
  cursor->index[0] = position;
  for (int axis = 0; axis + 1 < space->ndim; axis++) {
    cursor->index[axis + 1] = cursor->index[axis] / space->shape[axis];
    cursor->index[axis] %= space->shape[axis];
  }
}

INLINE ptrdiff_t offset_at(const Space *space, const Cursor *cursor, int op) {
  ptrdiff_t offset = 0;
  for (int axis = 0; axis < space->ndim; axis++)
    offset += (ptrdiff_t)cursor->index[axis] * space->stride[axis][op];
  return offset;
}

/* Points a tile at the cursor, from the operands' first elements. */
INLINE void place_tile(Tile *tile, char *const *origin, const Space *space, const Cursor *cursor) {
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++)
    tile->data[op] = origin[op] + (ptrdiff_t)cursor->index[0] * space->stride[0][op];
  for (int axis = 1; axis < space->ndim; axis++)
    for (int op = 0; op < TILE_OPERANDS; op++)
      tile->data[op] += (ptrdiff_t)cursor->index[axis] * space->stride[axis][op];
}

/* How many elements remain on the innermost axis. */
INLINE size_t run_at(const Space *space, const Cursor *cursor) {
  return space->shape[0] - cursor->index[0];
}

/* count is at most run_at. */
INLINE void move_cursor(const Space *space, Cursor *cursor, size_t count) {
  cursor->index[0] += count;
  for (int axis = 0; axis + 1 < space->ndim && cursor->index[axis] == space->shape[axis]; axis++) {
    cursor->index[axis] = 0;
    cursor->index[axis + 1]++;
  }
}

#endif
