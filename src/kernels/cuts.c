#include "cuts.h"
#include <string.h>

enum { STAGING_BYTES = 4096 };

INLINE size_t gap_to_cache_line(const char *at) { return -(uintptr_t)at % CACHE_LINE; }

/* Short lines that lie end to end go through a buffer, so the cache lines they share stream too. */
__attribute__((noinline)) static void write_staged(TileKernel *kernel, const Tile *tile, Form form,
                                                   BatchState *state) {
  _Alignas(CACHE_LINE) char staging[STAGING_BYTES];
  const size_t line_bytes = (size_t)tile->stride[OP_Y], together = STAGING_BYTES / line_bytes;
  for (size_t first = 0; first < tile->lines; first += together) {
    Tile part = rows_of(tile, first, smaller(together, tile->lines - first));
    char *const y = part.data[OP_Y];
    const size_t bytes = part.lines * line_bytes, head = smaller(gap_to_cache_line(y), bytes);
    const size_t tail = bytes - (bytes - head) % CACHE_LINE;
    __builtin_prefetch(y + tail, 1);
    part.data[OP_Y] = staging;
    part.stream = NULL;
    kernel(&part, form, state);
    memcpy(y, staging, head);
    tile->stream(y + head, staging + head, tail - head);
    memcpy(y + tail, staging + tail, bytes - tail);
  }
}

static void write_in_two(TileKernel *kernel, const Tile *tile, Form form, BatchState *state) {
  const Form moved = form & UNIFORM ? form & ~(FIELD(OP_WEIGHT) | FIELD(OP_BIAS)) : form;
  const int shift = type_of(form, OP_Y) == NORMOPS_F32 ? 2 : 1;
  Tile part = *tile; /* once: rows_of would copy it for each line, which measurably costs */
  part.lines = are_aligned_alike(tile) ? tile->lines : 1;
  for (size_t first = 0; first < tile->lines; first += part.lines) {
    part.first_row = tile->first_row + (tile->is_one_row ? 0 : first);
    UNROLLED
    for (int op = 0; op < TILE_OPERANDS; op++)
      part.data[op] = tile->data[op] + (ptrdiff_t)first * tile->stride[op];
    const size_t head = smaller(gap_to_cache_line(part.data[OP_Y]) >> shift, tile->length);
    if (head) {
      part.length = head;
      part.stream = NULL;
      kernel(&part, form, state);
      part.first_row += form & CHANNELS ? head : 0;
      UNROLLED
      for (int op = 0; op < TILE_OPERANDS; op++)
        part.data[op] += head * dtype_size(type_of(moved, op));
    }
    part.length = tile->length - head;
    part.stream = tile->stream;
    kernel(&part, form, state);
  }
}

void normops_write_aligned(TileKernel *kernel, const Tile *tile, Form form, BatchState *state) {
  const size_t line_bytes = tile->length * dtype_size(type_of(form, OP_Y));
  if (tile->stream && line_bytes <= STAGING_BYTES && (size_t)tile->stride[OP_Y] == line_bytes)
    write_staged(kernel, tile, form, state);
  else
    write_in_two(kernel, tile, form, state);
}

void normops_run_from(TileKernel *kernel, const Tile *tile, Form form, BatchState *state,
                      size_t first) {
  const Tile rest = rows_of(tile, first, tile->lines - first);
  kernel(&rest, form, state);
}
