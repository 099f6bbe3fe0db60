/* A short test for the calls that models make for every token: contiguous rows at an even stride,
 * in any mix of types, with their usual stages and statistics. It accepts what is plainly legal,
 * and leaves all else to the checker. */
#ifndef NORMOPS_DENSE_H
#define NORMOPS_DENSE_H

#include "check.h"

typedef struct {
  Call *call;
  uintptr_t end[OPERANDS]; /* of each operand's bytes */
} Dense;

INLINE void start_dense(Call *call, size_t rows, size_t cols) {
  call->rows = call->axes[0].extent = rows;
  call->cols = call->axes[1].extent = cols;
  call->axes[0].stride[OP_ROW] = 1;
  call->axes[1].stride[OP_ROW] = 0;
  call->kept_axes = 1;
  call->ndim = 2;
  call->dense = true;
}

/* The stride and the span count elements, and are far from overflow. */
INLINE bool add_rows(Dense *dense, int op, normops_dtype dtype, const void *data, size_t row_stride,
                     size_t span) {
  Call *call = dense->call;
  const size_t size = dtype_size(dtype);
  call->present |= BIT(op);
  call->type[op] = (uint8_t)dtype;
  call->in_double |= dtype == NORMOPS_F64;
  call->data[op] = (char *)data;
  call->axes[0].stride[op] = (ptrdiff_t)(row_stride * size);
  call->axes[1].stride[op] = (ptrdiff_t)size;
  dense->end[op] = (uintptr_t)data + span * size;
  return data && dense->end[op] > (uintptr_t)data;
}

INLINE bool are_apart(const Dense *dense, int a, int b) {
  char *const *data = dense->call->data;
  return dense->end[a] <= (uintptr_t)data[b] || dense->end[b] <= (uintptr_t)data[a];
}

INLINE bool can_write_over(const Dense *dense, int output, int input) {
  const Call *call = dense->call;
  return are_apart(dense, output, input) ||
         (call->data[output] == call->data[input] && call->type[output] == call->type[input] &&
          call->axes[0].stride[output] == call->axes[0].stride[input]);
}

/* y is there already, and so is s if it is written. */
INLINE bool add_parameter(Dense *dense, int op, normops_dtype dtype, const void *data,
                          bool writes_s) {
  return add_rows(dense, op, dtype, data, 0, dense->call->cols) && are_apart(dense, op, OP_Y) &&
         (!writes_s || are_apart(dense, op, OP_S));
}

enum { DENSE_SPARE_BITS = 3 }; /* for the size of an element */

/* Whether a tensor call is such a one. If so, it is described and arranged. */
bool normops_accept_dense(Call *call, const normops_args *args);

#endif
