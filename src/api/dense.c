/* Recognizes dense rows in a tensor call. */
#include "dense.h"

/* In elements. A span of 0 means that the tensor is no such matrix. */
typedef struct {
  size_t row_stride, span;
} Spacing;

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
  if (elements > PTRDIFF_MAX >> DENSE_SPARE_BITS)
    return none;
  return (Spacing){(size_t)row_stride, (size_t)(elements - row_stride + cols)};
}

OUT_OF_LINE Spacing measure_another(const normops_tensor *tensor) {
  size_t rows;
  return measure(tensor, &rows);
}

/* It has to have x's shape, and usually has its strides. */
INLINE bool add_matrix(Dense *dense, int op, const normops_tensor *tensor, const normops_tensor *x,
                       Spacing spacing) {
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
  if (difference)
    spacing = measure_another(tensor);
  return is_float_type(tensor->dtype) &&
         add_rows(dense, op, tensor->dtype, tensor->data, spacing.row_stride, spacing.span);
}

INLINE bool add_inputs(Dense *dense, const normops_args *args, Spacing spacing) {
  const normops_tensor *x = args->x;
  if (!args->residual)
    return add_matrix(dense, OP_S, x, x, spacing) && can_write_over(dense, OP_Y, OP_S);
  if (!add_matrix(dense, OP_X, x, x, spacing) || !can_write_over(dense, OP_Y, OP_X) ||
      !add_matrix(dense, OP_RESIDUAL, args->residual, x, spacing) ||
      !can_write_over(dense, OP_Y, OP_RESIDUAL))
    return false;
  return !args->residual_out ||
         (add_matrix(dense, OP_S, args->residual_out, x, spacing) && are_apart(dense, OP_S, OP_Y) &&
          can_write_over(dense, OP_S, OP_X) && can_write_over(dense, OP_S, OP_RESIDUAL));
}

/* It may have x's rank, with extents of 1 before the last. */
INLINE bool add_vector(Dense *dense, int op, const normops_tensor *tensor,
                       const normops_args *args) {
  if (!tensor)
    return true;
  const int last = tensor->ndim - 1;
  if (tensor->ndim != 1 && tensor->ndim != args->x->ndim)
    return false;
  for (int axis = 0; axis < last; axis++)
    if (tensor->shape[axis] != 1)
      return false;
  return tensor->shape[last] == (int64_t)dense->call->cols && tensor->strides[last] == 1 &&
         is_float_type(tensor->dtype) &&
         add_parameter(dense, op, tensor->dtype, tensor->data, args->residual_out);
}

/* Whether a struct of any release sets only fields of the first, which are all that is known here.
 */
INLINE bool has_only_first_fields(const normops_args *args) {
  uintptr_t later = args->struct_size < FIRST_ARGS_SIZE || args->struct_size % sizeof later;
  for (size_t at = FIRST_ARGS_SIZE; at < args->struct_size && !later; at += sizeof later)
    memcpy(&later, (const char *)args + at, sizeof later);
  return !later;
}

INLINE bool has_plain_options(const normops_args *args) {
  if (!has_only_first_fields(args))
    return false;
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

bool normops_accept_dense(Call *call, const normops_args *args) {
  if (!args || !has_plain_options(args) || !args->x || !args->y || !is_along_last_axis(args))
    return false;
  const normops_tensor *x = args->x;
  size_t rows;
  const Spacing spacing = measure(x, &rows);
  if (!spacing.span)
    return false;
  Dense dense;
  dense.call = call;
  dense.end[OP_S] = 0;
  start_call(call, args->kind, args->flags, args->eps, args->weight_offset, args->executor);
  start_dense(call, rows, (size_t)x->shape[x->ndim - 1]);
  if (!add_matrix(&dense, OP_Y, args->y, x, spacing) || !add_inputs(&dense, args, spacing) ||
      !add_vector(&dense, OP_WEIGHT, args->weight, args) ||
      !add_vector(&dense, OP_BIAS, args->bias, args))
    return false;
  if (args->flags & NORMOPS_ROUND_BEFORE_WEIGHT)
    call->rounding = rounding_of(call, x->dtype, args->y->dtype);
  if (args->residual) {
    call->stages = BIT(RESIDUAL);
    normops_choose_sum_storage(call);
  }
  return true;
}
