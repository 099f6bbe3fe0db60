/* Cuts the lines of a tile whose y does not start on cache lines. */
#include "aligned.h"

static size_t gap_to_cache_line(const char *at) { return -(uintptr_t)at % CACHE_LINE; }

/* Points a copy of a tile at one of its lines and elements. */
static void move_to(Tile *part, const Tile *tile, const Recipe *recipe, size_t real_size,
                    size_t line, size_t element) {
  EACH_BIT (op, BIT(OP_S) | BIT(OP_Y) | PARAMETERS | BIT(OP_GATE)) {
    const size_t size =
        recipe->uniform && has_bit(PARAMETERS, op) ? 0 : dtype_size(recipe->type[op]);
    if (recipe->type[op])
      part->data[op] = tile->data[op] + (ptrdiff_t)line * tile->stride[op] + element * size;
  }
  part->scales =
      tile->scales + (recipe->across ? element : line * (size_t)tile->scale_stride) * real_size;
}

/* Short lines that lie end to end go through a buffer, so the cache lines they share stream too. */
static void write_staged(const Kernels *kernels, const Kernel *kernel, const Tile *tile,
                         char *staging) {
  const size_t line_bytes = tile->length * dtype_size(kernel->recipe.type[OP_Y]),
               together = STAGING_BYTES / line_bytes;
  Tile part = *tile;
  part.stream = false;
  part.y_ahead = 0;
  for (size_t first = 0; first < tile->lines; first += together) {
    move_to(&part, tile, &kernel->recipe, kernels->real_size, first, 0);
    part.lines = smaller(together, tile->lines - first);
    char *const y = part.data[OP_Y];
    const size_t bytes = part.lines * line_bytes, head = smaller(gap_to_cache_line(y), bytes);
    const size_t tail = bytes - (bytes - head) % CACHE_LINE;
    __builtin_prefetch(y + tail, 1);
    part.data[OP_Y] = staging;
    kernel->run(&part);
    memcpy(y, staging, head);
    kernels->stream(y + head, staging + head, tail - head);
    memcpy(y + tail, staging + tail, bytes - tail);
  }
}

/* A y whose elements straddle cache lines cannot be cut at one, nor streamed. */
static void write_in_two(const Kernels *kernels, const Kernel *kernel, const Tile *tile) {
  const size_t size = dtype_size(kernel->recipe.type[OP_Y]);
  const bool can_cut = ((uintptr_t)tile->data[OP_Y] & (size - 1)) == 0;
  Tile part = *tile;
  part.lines = tile->stride[OP_Y] % CACHE_LINE == 0 || !can_cut ? tile->lines : 1;
  for (size_t first = 0; first < tile->lines; first += part.lines) {
    const size_t gap = gap_to_cache_line(tile->data[OP_Y] + (ptrdiff_t)first * tile->stride[OP_Y]);
    const size_t head =
        can_cut ? smaller(gap >> __builtin_ctz((unsigned)size), tile->length) : tile->length;
    part.stream = false;
    part.length = head;
    move_to(&part, tile, &kernel->recipe, kernels->real_size, first, 0);
    if (part.length)
      kernel->run(&part);
    part.stream = tile->stream;
    part.length = tile->length - head;
    move_to(&part, tile, &kernel->recipe, kernels->real_size, first, head);
    if (part.length)
      kernel->run(&part);
  }
}

void normops_write_misaligned(const Kernels *kernels, const Kernel *kernel, const Tile *tile,
                              char *staging) {
  const size_t line_bytes = tile->length * dtype_size(kernel->recipe.type[OP_Y]);
  if (kernel->recipe.operation >= ADD) /* these take only whole lines, and never stream */
    kernel->run(tile);
  else if (tile->stream && line_bytes <= STAGING_BYTES &&
           ((size_t)tile->stride[OP_Y] == line_bytes || tile->lines == 1))
    write_staged(kernels, kernel, tile, staging);
  else
    write_in_two(kernels, kernel, tile);
}
