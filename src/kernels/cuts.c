#include "cuts.h"

void normops_write_in_two(TileKernel *kernel, const Tile *tile, Form form, BatchState *state) {
  const Form moved = form & UNIFORM ? form & ~(FIELD(OP_WEIGHT) | FIELD(OP_BIAS)) : form;
  const int shift = type_of(form, OP_Y) == NORMOPS_F32 ? 2 : 1;
  Tile part = *tile;
  part.lines = are_aligned_alike(tile) ? tile->lines : 1;
  part.is_cut = true;
  for (size_t first = 0; first < tile->lines; first += part.lines) {
    part.first_row = tile->first_row + first;
    UNROLLED
    for (int op = 0; op < TILE_OPERANDS; op++)
      part.data[op] = tile->data[op] + (ptrdiff_t)first * tile->stride[op];
    const size_t head = smaller(-(uintptr_t)part.data[OP_Y] % CACHE_LINE >> shift, tile->length);
    if (head) {
      part.length = head;
      part.stream = false;
      kernel(&part, form, state);
      UNROLLED
      for (int op = 0; op < TILE_OPERANDS; op++)
        part.data[op] += head * dtype_size(type_of(moved, op));
    }
    part.length = tile->length - head;
    part.stream = tile->stream;
    kernel(&part, form, state);
  }
}

void normops_run_from(TileKernel *kernel, const Tile *tile, Form form, BatchState *state,
                      size_t first) {
  const Tile rest = rows_of(tile, first, tile->lines - first);
  kernel(&rest, form, state);
}
