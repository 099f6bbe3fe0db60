/* Recognizes the tensor calls that models make for every token: contiguous rows at an even stride,
 * in any mix of types. It accepts only what is plainly legal, and leaves refusals to check.c. */
#include "rows.h"

/* In elements. A span of 0 means that the tensor is no such matrix. */
typedef struct {
  size_t row_stride, span;
} Spacing;

typedef struct {
  Rows rows;
  const normops_tensor *x;
  Spacing x_spacing;
  uintptr_t end[TILE_OPERANDS]; /* of each operand's bytes */
} Matrices;

INLINE Spacing measure(const normops_tensor *tensor, size_t *rows) {
  const Spacing none = {0, 0};
  const int64_t cols = tensor->shape[tensor->ndim - 1];
  if (cols < 1 || tensor->strides[tensor->ndim - 1] != 1)
    return none;
  int64_t row_stride = cols, elements = cols; /* with the gap after the last row */
  *rows = 1;
  for (int axis = tensor->ndim - 2; axis >= 0; axis--) {
    const int64_t extent = tensor->shape[axis], stride = tensor->strides[axis];
    if (extent == 1)
      continue;
    if (*rows == 1 && stride > cols)
      row_stride = elements = stride;
    if (extent < 1 || stride != elements || __builtin_mul_overflow(elements, extent, &elements))
      return none;
    *rows *= (size_t)extent;
  }
  if (elements > PTRDIFF_MAX / (ptrdiff_t)sizeof(double))
    return none;
  return (Spacing){(size_t)row_stride, (size_t)(elements - row_stride + cols)};
}

__attribute__((noinline)) static Spacing measure_another(const normops_tensor *tensor) {
  size_t rows;
  return measure(tensor, &rows);
}

INLINE bool add_spaced(Matrices *call, int op, const normops_tensor *tensor, Spacing spacing) {
  const normops_dtype dtype = tensor->dtype;
  if (dtype < NORMOPS_F32 || dtype > NORMOPS_F64 ||
      (dtype == NORMOPS_F64) != (call->x->dtype == NORMOPS_F64))
    return false;
  const size_t size = dtype_size(dtype);
  const uintptr_t start = (uintptr_t)tensor->data;
  if (!start || start & (size - 1))
    return false;
  add_operand(&call->rows, op, dtype, tensor->data, spacing.row_stride * size);
  call->end[op] = start + spacing.span * size;
  return call->end[op] > start;
}

/* It has to have x's shape, and usually has its strides. */
INLINE bool add_matrix(Matrices *call, int op, const normops_tensor *tensor) {
  const normops_tensor *x = call->x;
  int64_t difference = 0;
  if (tensor != x) {
    if (tensor->ndim != x->ndim)
      return false;
    for (int axis = x->ndim; axis-- > 0;) {
      if (tensor->shape[axis] != x->shape[axis])
        return false;
      difference |= tensor->strides[axis] ^ x->strides[axis];
    }
  }
  return add_spaced(call, op, tensor, difference ? measure_another(tensor) : call->x_spacing);
}

INLINE bool are_apart(const Matrices *call, int a, int b) {
  char *const *data = call->rows.tile.data;
  return call->end[a] <= (uintptr_t)data[b] || call->end[b] <= (uintptr_t)data[a];
}

INLINE bool can_write_over(const Matrices *call, int output, int input) {
  const Tile *tile = &call->rows.tile;
  return are_apart(call, output, input) ||
         (tile->data[output] == tile->data[input] && tile->stride[output] == tile->stride[input] &&
          type_of(call->rows.form, output) == type_of(call->rows.form, input));
}

/* y is there already, here and below. */
INLINE bool add_input(Matrices *call, int op, const normops_tensor *tensor) {
  return add_matrix(call, op, tensor) && can_write_over(call, OP_Y, op);
}

/* An fp32 y holds x + residual exactly, and so can stand in for an absent residual_out. */
INLINE bool can_hold_s(const normops_args *args) {
  return args->y->dtype == NORMOPS_F32 && args->residual->dtype == NORMOPS_F32;
}

/* An operand that is the very same view as one that is there already. */
INLINE void add_twin(Matrices *call, int op, int twin) {
  const Tile *tile = &call->rows.tile;
  add_operand(&call->rows, op, type_of(call->rows.form, twin), tile->data[twin],
              (size_t)tile->stride[twin]);
  call->end[op] = call->end[twin];
}

INLINE bool add_s(Matrices *call, const normops_args *args) {
  if (args->residual && !add_input(call, OP_RESIDUAL, args->residual))
    return false;
  const bool borrows_y = args->residual && !args->residual_out && can_hold_s(args);
  if (!args->residual_out && !borrows_y)
    return add_input(call, OP_S, call->x);
  if (!add_input(call, OP_X, call->x))
    return false;
  if (borrows_y) {
    add_twin(call, OP_S, OP_Y);
    return true;
  }
  if (args->residual_out == args->residual)
    add_twin(call, OP_S, OP_RESIDUAL);
  else if (!add_matrix(call, OP_S, args->residual_out) || !can_write_over(call, OP_S, OP_RESIDUAL))
    return false;
  return are_apart(call, OP_S, OP_Y) && can_write_over(call, OP_S, OP_X);
}

INLINE bool add_parameter(Matrices *call, int op, const normops_tensor *tensor, bool writes_s) {
  const size_t cols = call->rows.tile.length;
  return !tensor || (tensor->ndim == 1 && tensor->shape[0] == (int64_t)cols &&
                     tensor->strides[0] == 1 && add_spaced(call, op, tensor, (Spacing){0, cols}) &&
                     are_apart(call, op, OP_Y) && (!writes_s || are_apart(call, op, OP_S)));
}

INLINE bool has_plain_options(const normops_args *args) {
  const uint32_t allowed =
      NORMOPS_ROUND_BEFORE_WEIGHT | (args->kind == NORMOPS_L2 ? NORMOPS_L2_CLAMP : 0);
  return args->kind >= NORMOPS_RMS && args->kind <= NORMOPS_L2 && !(args->flags & ~allowed) &&
         is_valid_eps(args->eps) && (args->weight || args->weight_offset == 0) &&
         (args->residual || !args->residual_out) && !args->mean && !args->variance && !args->rstd &&
         !args->norm && !args->reserved && (!args->executor || args->executor->parallel_for);
}

INLINE bool is_along_last_axis(const normops_args *args) {
  const int ndim = args->x->ndim, axis = args->axes[0];
  return ndim >= 1 && ndim <= NORMOPS_MAX_DIMS &&
         (args->num_axes == 0 || (args->num_axes == 1 && (axis == -1 || axis == ndim - 1)));
}

bool normops_forward_as_rows(const normops_args *args) {
  if (!args || args->struct_size != sizeof *args || !args->x || !args->y ||
      !has_plain_options(args) || !is_along_last_axis(args))
    return false;
  const normops_tensor *x = args->x;
  Matrices call;
  size_t rows;
  call.x = x;
  call.x_spacing = measure(x, &rows);
  if (!call.x_spacing.span)
    return false;
  start_rows(&call.rows, args->kind, args->eps, rows, (size_t)x->shape[x->ndim - 1], x->data);
  if (!add_matrix(&call, OP_Y, args->y) || !add_s(&call, args) ||
      !add_parameter(&call, OP_WEIGHT, args->weight, args->residual_out) ||
      !add_parameter(&call, OP_BIAS, args->bias, args->residual_out))
    return false;
  call.rows.form |= options_of(args, call.rows.form);
  call.rows.clamp = args->flags & NORMOPS_L2_CLAMP;
  call.rows.weight_offset = args->weight_offset;
  call.rows.executor = args->executor;
  run_rows(&call.rows);
  return true;
}
