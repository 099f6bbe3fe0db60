/* How a call uses the caches: a pure function of the call and the machine. It decides speed, and
 * no bits but those of sums over rows, whose batches depend on the shape alone. */
#ifndef NORMOPS_TUNING_H
#define NORMOPS_TUNING_H

#include "call.h"
#include "kernels/dispatch.h"

typedef struct {
  uintptr_t sum_ahead; /* as a Tile's `ahead`, for the first pass over whole rows */
  uint16_t batch_rows;
  bool past_cache; /* the data is beyond L2, so a pass prefetches for the next one */
  bool row_by_row; /* a row kernel is faster than batches or a pipeline */
  bool stream;     /* y is stored without being cached */
  struct {
    uint8_t lag;  /* rows from the one being written to the one being summed; 0 for no pipeline */
    bool streams; /* as in its Recipe */
    bool alternates; /* these two as in its Tile */
    uint16_t ahead;
  } pipeline;
} Tuning;

/* Of a batch whose sums go along its rows. The others may fill the planes. */
enum { MAX_ROWS_ALONG = 64 };

/* L1 holds this much input, so neither batches nor a pipeline have any waits to hide. */
enum { SMALL_BYTES = 32 << 10 };

/* How many rows a plane holds. */
INLINE size_t plane_rows(const Kernels *kernels) {
  return PLANE_BYTES / CACHE_LINE * kernels->lanes;
}

void normops_tune_forward(Tuning *tuning, const Call *call, const Kernels *kernels, Caches caches);
void normops_tune_backward(Tuning *tuning, const Call *call, const Kernels *kernels, Caches caches);

/* The nearest size to `rows` that a batch can have. */
size_t normops_larger_batch(const Call *call, const Kernels *kernels, size_t rows);

/* Whether rows that fill at most the lanes are faster as they lie than transposed. */
INLINE bool takes_narrow_rows(const Call *call, const Kernels *kernels) {
  const bool centres = call->kind == NORMOPS_LAYER; /* which often takes a second sum */
  if (!kernels->prefers.narrow_rows || !call->dense || call->stages ||
      call->type[OP_Y] != call->type[OP_S])
    return false;
  if (kernels->prefers.four_rows) /* such a tier has masks */
    return call->cols >= (centres ? 6 : 4);
  return call->cols == 8 || (call->cols == 16 && !centres);
}

/* Whether rows share cache lines, as columns and channels-last groups do. */
bool normops_rows_interleave(const Call *call);

#endif
