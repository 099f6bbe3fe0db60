/* Calls a kernel on the parts of a tile. Doing so out here keeps the kernels small. */
#ifndef NORMOPS_CUTS_H
#define NORMOPS_CUTS_H

#include "kernels.h"

/* Shorter lines do not repay a cut, made for all of a tile's lines at once or for each in turn. */
enum { MIN_CUT_TOGETHER = 512, MIN_CUT_ALONE = 2048 };

INLINE bool is_misaligned(const Tile *tile) {
  return ((uintptr_t)tile->data[OP_Y] | (size_t)tile->stride[OP_Y]) % CACHE_LINE != 0;
}

INLINE bool are_aligned_alike(const Tile *tile) { return tile->stride[OP_Y] % CACHE_LINE == 0; }

/* A cut would change the order of daffine's sums. */
INLINE bool can_cut(Form form) {
  return has(form, OP_Y) && !(form & ACROSS) && !(form & GRADIENT && form & SUMS_OF_ROWS);
}

INLINE bool needs_cut(const Tile *tile, Form form) {
  if (!RARELY(is_misaligned(tile)) || !can_cut(form))
    return false;
  return tile->stream || tile->length >= MIN_CUT_ALONE ||
         (tile->length >= MIN_CUT_TOGETHER && are_aligned_alike(tile));
}

/* Writes y in whole cache lines, as streaming stores need and ordinary ones prefer. */
void normops_write_aligned(TileKernel *kernel, const Tile *tile, Form form, BatchState *state);

INLINE void run_kernel(TileKernel *kernel, const Tile *tile, Form form, BatchState *state) {
  if (needs_cut(tile, form))
    normops_write_aligned(kernel, tile, form, state);
  else
    kernel(tile, form, state);
}

/* Skips the lines before `first`. */
void normops_run_from(TileKernel *kernel, const Tile *tile, Form form, BatchState *state,
                      size_t first);

#endif
