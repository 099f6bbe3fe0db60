/* Runs a checked call on contiguous rows at even strides, whose only outputs are s and y. */
#ifndef NORMOPS_ROWS_H
#define NORMOPS_ROWS_H

#include "caching.h"

typedef struct {
  Tile tile; /* every row */
  Form form;
  normops_kind kind;
  bool clamp;
  double eps, weight_offset;
  const normops_executor *executor;
} Rows;

/* Field by field, which is quicker than clearing the struct. */
INLINE void start_rows(Rows *call, normops_kind kind, double eps, size_t rows, size_t cols,
                       const void *x) {
  call->form = kind == NORMOPS_LAYER ? HAS_MEAN : 0;
  call->kind = kind;
  call->clamp = false;
  call->eps = eps;
  call->weight_offset = 0;
  call->executor = NULL;
  Tile *tile = &call->tile;
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++) {
    tile->data[op] = (char *)x;
    tile->stride[op] = 0;
  }
  tile->lines = rows;
  tile->length = cols;
  tile->first_row = tile->ahead = tile->sum_ahead = 0;
  tile->stream = NULL;
  tile->resume = tile->is_one_row = tile->alternates = false;
}

/* `data` is NULL if the operand is absent. */
INLINE void add_operand(Rows *call, int op, normops_dtype dtype, const void *data,
                        size_t row_stride) {
  if (!data)
    return;
  call->form |= TYPED(op, dtype);
  call->tile.data[op] = (char *)data;
  call->tile.stride[op] = (ptrdiff_t)row_stride;
}

void normops_run_planned(const Rows *call);

/* For rows that make one batch and one chunk. Planning would take as long as their passes. */
void normops_run_one_batch(const Rows *call);

INLINE void run_rows(const Rows *call) {
  const size_t rows = call->tile.lines, cols = call->tile.length;
  const normops_dtype dtype = type_of(call->form, OP_S);
  if (rows <= MAX_BATCH && cols <= CHUNK && dtype != NORMOPS_F64 &&
      rows * cols * dtype_size(dtype) <= (size_t)SMALL_BYTES >> has(call->form, OP_X))
    normops_run_one_batch(call);
  else
    normops_run_planned(call);
}

#endif
