/* Recognizes dense rows in a tensor call. */
#include "dense.h"
#include "kernels/formats/table.h"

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

/* Whether an operand shares no byte with any of some others. */
INLINE bool is_apart_from(const Dense *dense, int op, unsigned others) {
  EACH_BIT (other, dense->call->present & others & ~BIT(op))
    if (!are_apart(dense, op, other))
      return false;
  return true;
}

/* An input of x's shape that no output may replace: a gate, or a weight for each head of a token.
 */
OUT_OF_LINE bool add_other_input(Dense *dense, int op, const normops_tensor *tensor,
                                 const normops_args *args, Spacing spacing) {
  return add_matrix(dense, op, tensor, args->x, spacing) &&
         is_apart_from(dense, op, BIT(OP_Y) | (args->residual_out ? BIT(OP_S) : 0));
}

/* A vector may have x's rank, with extents of 1 before the last. */
INLINE bool add_weight_or_bias(Dense *dense, int op, const normops_tensor *tensor,
                               const normops_args *args, Spacing spacing) {
  if (!tensor)
    return true;
  const int last = tensor->ndim - 1;
  if (tensor->ndim != 1 && tensor->ndim != args->x->ndim)
    return false;
  for (int axis = 0; axis < last; axis++)
    if (tensor->shape[axis] != 1)
      return add_other_input(dense, op, tensor, args, spacing);
  return tensor->shape[last] == (int64_t)dense->call->cols && tensor->strides[last] == 1 &&
         is_float_type(tensor->dtype) &&
         add_parameter(dense, op, tensor->dtype, tensor->data, args->residual_out);
}

/* Whether a tensor has x's first axes, over which it has `row_length` elements after each other. */
static bool has_packed_rows(const normops_tensor *tensor, const normops_tensor *x,
                            int64_t row_length) {
  for (int axis = x->ndim - 2; axis >= 0; row_length *= x->shape[axis--])
    if (tensor->shape[axis] != x->shape[axis] ||
        (x->shape[axis] != 1 && tensor->strides[axis] != row_length))
      return false;
  return true;
}

/* An output without gaps, and apart from all that is there so far. */
static bool add_packed_output(Dense *dense, int op, const normops_tensor *tensor, size_t row_bytes,
                              size_t step) {
  Call *call = dense->call;
  call->present |= BIT(op);
  call->type[op] = (uint8_t)tensor->dtype;
  call->data[op] = tensor->data;
  call->axes[0].stride[op] = (ptrdiff_t)row_bytes;
  call->axes[1].stride[op] = (ptrdiff_t)step;
  dense->end[op] = (uintptr_t)tensor->data + call->rows * row_bytes;
  return tensor->data && dense->end[op] > (uintptr_t)tensor->data && is_apart_from(dense, op, ~0U);
}

static bool add_statistic(Dense *dense, int op, const normops_tensor *tensor,
                          const normops_tensor *x) {
  const int last = x->ndim - 1;
  return (tensor->ndim == last || (tensor->ndim == x->ndim && tensor->shape[last] == 1)) &&
         is_float_type(tensor->dtype) && has_packed_rows(tensor, x, 1) &&
         add_packed_output(dense, op, tensor, dtype_size(tensor->dtype), 0);
}

/* Only blocks that hold their own scales. */
static bool add_q(Dense *dense, const normops_tensor *q, const normops_tensor *x) {
  Call *call = dense->call;
  const int last = x->ndim - 1;
  if (!is_format(q->dtype) || format_of(q->dtype)->scale_rule != SCALE_IN_BLOCK || call->in_double)
    return false;
  const Format *format = format_of(q->dtype);
  const size_t blocks = call->cols >> __builtin_ctz((unsigned)format->elements);
  call->block_length = format->elements;
  return blocks * format->elements == call->cols && q->ndim == x->ndim &&
         q->shape[last] == x->shape[last] && q->strides[last] == 1 &&
         has_packed_rows(q, x, x->shape[last]) &&
         add_packed_output(dense, OP_Q, q, blocks * format->bytes, format->bytes);
}

/* The angles of one token, for whole rows. */
static bool add_table(Dense *dense, int op, const normops_tensor *table, const normops_args *args) {
  Call *call = dense->call;
  const int last = args->x->ndim - 1;
  call->rotary_pairs = call->cols / 2;
  call->line_axis = 1;
  if (!table || table->ndim != args->x->ndim || call->cols % 2 ||
      table->shape[last] != (int64_t)call->rotary_pairs || table->strides[last] != 1)
    return false;
  for (int axis = 0; axis < last; axis++)
    if (table->shape[axis] != 1)
      return false;
  return is_float_type(table->dtype) &&
         add_rows(dense, op, table->dtype, table->data, 0, call->rotary_pairs) &&
         is_apart_from(dense, op, BIT(OP_Y) | (args->residual_out ? BIT(OP_S) : 0));
}

/* The fields of normops_args that 1.0 lacked and that are known here. */
typedef struct {
  const normops_tensor *gate, *q, *cos, *sin;
} Later;

/* Returns false if a struct of any release sets a later field that is not known here. */
INLINE bool read_later_fields(Later *later, const normops_args *args) {
  const size_t size = args->struct_size;
  size_t known = offsetof(normops_args, q_scale);
  *later = (Later){NULL, NULL, NULL, NULL};
  if (size < known || size % sizeof(uintptr_t))
    return size == FIRST_ARGS_SIZE;
  later->gate = args->gate;
  later->q = args->q;
  if (size >= offsetof(normops_args, rotary_dim)) {
    if (args->q_scale || args->q_zero || args->input_bias)
      return false;
    later->cos = args->rotary_cos;
    later->sin = args->rotary_sin;
    known = offsetof(normops_args, rotary_dim);
  }
  uintptr_t unknown = 0;
  for (size_t at = known; at < size && !unknown; at += sizeof unknown)
    memcpy(&unknown, (const char *)args + at, sizeof unknown);
  return !unknown;
}

/* Outputs come last, as each is held apart from all that precedes it. */
OUT_OF_LINE bool add_extras(Dense *dense, const normops_args *args, Later later, Spacing spacing) {
  Call *call = dense->call;
  const uint32_t activations = args->flags & ACTIVATION_FLAGS;
  if ((later.cos || later.sin) &&
      (activations || later.gate || !add_table(dense, OP_COS, later.cos, args) ||
       !add_table(dense, OP_SIN, later.sin, args)))
    return false;
  if (activations & (activations - 1) ||
      (later.gate && !add_other_input(dense, OP_GATE, later.gate, args, spacing)) ||
      (later.q && !add_q(dense, later.q, args->x)) ||
      (args->rstd && !add_statistic(dense, OP_RSTD, args->rstd, args->x)) ||
      (args->mean && !add_statistic(dense, OP_MEAN, args->mean, args->x)))
    return false;
  call->stages = stages_of(call->present, args->flags);
  return true;
}

INLINE bool has_plain_options(const normops_args *args, Later later) {
  const uint32_t allowed = NORMOPS_ROUND_BEFORE_WEIGHT | ACTIVATION_FLAGS |
                           (later.cos ? NORMOPS_ROTARY_ADJACENT : 0) |
                           (args->kind == NORMOPS_L2 ? NORMOPS_L2_CLAMP : 0) |
                           (args->residual_out ? NORMOPS_UNROUNDED_SUM : 0);
  return args->kind >= NORMOPS_RMS && args->kind <= NORMOPS_L2 && !(args->flags & ~allowed) &&
         is_valid_eps(args->eps) && (args->weight || args->weight_offset == 0) &&
         (args->residual || !args->residual_out) && (!args->mean || args->kind == NORMOPS_LAYER) &&
         !args->variance && !args->norm && !args->reserved &&
         (!args->executor || args->executor->parallel_for);
}

INLINE bool is_along_last_axis(const normops_args *args) {
  const int ndim = args->x->ndim, axis = args->axes[0];
  return ndim >= 1 && ndim <= NORMOPS_MAX_DIMS &&
         (args->num_axes == 0 || (args->num_axes == 1 && (axis == -1 || axis == ndim - 1)));
}

bool normops_accept_dense(Call *call, const normops_args *args) {
  Later later;
  if (!args || !read_later_fields(&later, args) || !has_plain_options(args, later) || !args->x ||
      !(args->y || later.q) || !is_along_last_axis(args))
    return false;
  const normops_tensor *x = args->x;
  size_t rows;
  const Spacing spacing = measure(x, &rows);
  if (!spacing.span)
    return false;
  Dense dense;
  dense.call = call;
  dense.end[OP_S] = dense.end[OP_Y] = 0; /* an absent output is apart from everything */
  call->data[OP_Y] = NULL;
  start_call(call, args->kind, args->flags, args->eps, args->weight_offset, args->executor);
  start_dense(call, rows, (size_t)x->shape[x->ndim - 1]);
  if ((args->y && !add_matrix(&dense, OP_Y, args->y, x, spacing)) ||
      !add_inputs(&dense, args, spacing) ||
      !add_weight_or_bias(&dense, OP_WEIGHT, args->weight, args, spacing) ||
      !add_weight_or_bias(&dense, OP_BIAS, args->bias, args, spacing))
    return false;
  call->stages = args->residual ? BIT(RESIDUAL) : 0;
  if (RARELY(later.gate || later.q || later.cos || later.sin || args->rstd || args->mean ||
             args->flags & ACTIVATION_FLAGS) &&
      !add_extras(&dense, args, later, spacing))
    return false;
  if (args->flags & NORMOPS_ROUND_BEFORE_WEIGHT)
    call->rounding = rounding_of(call, x->dtype, later.q ? 0 : call->type[OP_Y]);
  if (args->residual)
    normops_choose_sum_storage(call);
  return true;
}
