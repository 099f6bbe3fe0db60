/* The four row calls. Their layout is known, so they check it directly. */
#include "rows.h"

typedef struct {
  const char *name;
  const void *data; /* NULL if absent */
  size_t bytes;
} Buffer;

INLINE normops_status check_buffer(Buffer buffer, size_t element_size) {
  TRY(check_pointer(buffer.name, "", buffer.data, element_size));
  if ((uintptr_t)buffer.data + buffer.bytes < buffer.bytes)
    return INVALID("%s has %zu bytes, which overflows the address space", buffer.name,
                   buffer.bytes);
  return NORMOPS_OK;
}

INLINE normops_status check_apart(Buffer output, Buffer other) {
  const uintptr_t a = (uintptr_t)output.data, b = (uintptr_t)other.data;
  if (a < b + other.bytes && b < a + output.bytes)
    return INVALID("%s overlaps %s", output.name, other.name);
  return NORMOPS_OK;
}

INLINE normops_status check_affine(Buffer affine, size_t element_size, Buffer output) {
  if (!affine.data)
    return NORMOPS_OK;
  TRY(check_buffer(affine, element_size));
  return check_apart(output, affine);
}

INLINE void add_operand(Rows *call, int op, normops_dtype dtype, const void *data,
                        size_t row_stride) {
  call->form |= data ? TYPED(op, dtype) : 0;
  call->tile.data[op] = data ? (char *)data : call->tile.data[OP_S];
  call->tile.stride[op] = data ? (ptrdiff_t)row_stride : 0;
}

/* `second` is y, or when fused the residual: then s replaces it, and y replaces x. */
INLINE normops_status row_call(normops_kind kind, bool fused, normops_dtype dtype, size_t rows,
                               size_t cols, const void *x, const void *weight, const void *bias,
                               double eps, void *second, bool clamp,
                               const normops_executor *executor) {
  TRY(check_dtype("dtype", "", dtype));
  TRY(check_eps(eps));
  if (cols == 0)
    return INVALID("cols is 0; a row needs at least one element");
  if (rows == 0)
    return NORMOPS_OK;
  const size_t size = dtype_size(dtype);
  size_t row_bytes, bytes;
  if (__builtin_mul_overflow(cols, size, &row_bytes) ||
      __builtin_mul_overflow(rows, row_bytes, &bytes) || bytes > PTRDIFF_MAX)
    return INVALID("rows x cols is %zu x %zu, whose size overflows", rows, cols);
  const Buffer input = {"x", x, bytes}, output = {fused ? "residual" : "y", second, bytes};
  const Buffer weights = {"weight", weight, row_bytes};
  TRY(check_buffer(input, size));
  TRY(check_buffer(output, size));
  if (fused || second != x)
    TRY(check_apart(output, input));
  TRY(check_affine(weights, size, output));
  TRY(check_affine((Buffer){"bias", bias, row_bytes}, size, output));
  if (fused)
    TRY(check_affine(weights, size, input));

  Rows call;
  call.kind = kind;
  call.clamp = clamp;
  call.eps = eps;
  call.executor = executor;
  call.form = kind == NORMOPS_LAYER ? HAS_MEAN : 0;
  call.tile.lines = rows;
  call.tile.length = cols;
  call.tile.first_row = call.tile.ahead = call.tile.sum_ahead = 0;
  call.tile.stream = NULL;
  call.tile.resume = call.tile.is_cut = call.tile.is_one_row = call.tile.alternates = false;
  add_operand(&call, OP_S, dtype, fused ? second : x, row_bytes);
  add_operand(&call, OP_Y, dtype, fused ? x : second, row_bytes);
  add_operand(&call, OP_X, dtype, fused ? x : NULL, row_bytes);
  add_operand(&call, OP_RESIDUAL, dtype, fused ? second : NULL, row_bytes);
  add_operand(&call, OP_WEIGHT, dtype, weight, 0);
  add_operand(&call, OP_BIAS, dtype, bias, 0);
  add_operand(&call, OP_DWEIGHT, dtype, NULL, 0);
  if (rows <= MAX_BATCH && cols <= CHUNK && bytes <= (size_t)SMALL_BYTES >> fused &&
      dtype != NORMOPS_F64)
    normops_run_one_batch(&call);
  else
    normops_run_rows(&call);
  return NORMOPS_OK;
}

normops_status normops_rms_norm(normops_dtype dtype, size_t rows, size_t cols, const void *x,
                                const void *weight, double eps, void *y) {
  return row_call(NORMOPS_RMS, false, dtype, rows, cols, x, weight, NULL, eps, y, false, NULL);
}

normops_status normops_fused_add_rms_norm(normops_dtype dtype, size_t rows, size_t cols, void *x,
                                          void *residual, const void *weight, double eps) {
  return row_call(NORMOPS_RMS, true, dtype, rows, cols, x, weight, NULL, eps, residual, false,
                  NULL);
}

normops_status normops_layer_norm(normops_dtype dtype, size_t rows, size_t cols, const void *x,
                                  const void *weight, const void *bias, double eps, void *y) {
  return row_call(NORMOPS_LAYER, false, dtype, rows, cols, x, weight, bias, eps, y, false, NULL);
}

normops_status normops_l2_norm(normops_dtype dtype, size_t rows, size_t cols, const void *x,
                               double eps, void *y) {
  return row_call(NORMOPS_L2, false, dtype, rows, cols, x, NULL, NULL, eps, y, false, NULL);
}

/* Whether the tensor is row-major without gaps, with x's type and the extents of x's last axes. */
INLINE bool is_packed(const normops_tensor *tensor, const normops_tensor *x, int ndim,
                      size_t *count) {
  if (tensor->dtype != x->dtype || tensor->ndim != ndim || !tensor->data)
    return false;
  size_t stride = 1;
  for (int axis = ndim - 1; axis >= 0; axis--) {
    const int64_t extent = tensor->shape[axis];
    if (extent != x->shape[x->ndim - ndim + axis] || extent < 1 ||
        (extent > 1 && (uint64_t)tensor->strides[axis] != stride) ||
        __builtin_mul_overflow(stride, (uint64_t)extent, &stride))
      return false;
  }
  *count = stride;
  return true;
}

bool normops_forward_as_rows(const normops_args *args) {
  if (!args || args->struct_size != sizeof *args || !args->x || !args->y)
    return false;
  const normops_tensor *x = args->x, *weight = args->weight, *bias = args->bias;
  const normops_tensor *residual = args->residual, *residual_out = args->residual_out;
  const int ndim = x->ndim;
  const bool clamp = args->flags == NORMOPS_L2_CLAMP && args->kind == NORMOPS_L2;
  if (args->kind < NORMOPS_RMS || args->kind > NORMOPS_L2 || (args->flags && !clamp) ||
      args->weight_offset != 0 || args->mean || args->variance || args->rstd || args->norm ||
      args->reserved || (args->executor && !args->executor->parallel_for) || ndim < 1 ||
      ndim > NORMOPS_MAX_DIMS)
    return false;
  if (args->num_axes != 0 &&
      (args->num_axes != 1 || (args->axes[0] != -1 && args->axes[0] != ndim - 1)))
    return false;
  size_t count, same;
  if (!is_packed(x, x, ndim, &count) || !is_packed(args->y, x, ndim, &same) ||
      (weight && !is_packed(weight, x, 1, &same)) || (bias && !is_packed(bias, x, 1, &same)))
    return false;
  const bool fused = residual || residual_out;
  if (fused && !(residual && residual_out && !bias && is_packed(residual, x, ndim, &same) &&
                 is_packed(residual_out, x, ndim, &same) && residual_out->data == residual->data &&
                 args->y->data == x->data))
    return false;
  const size_t cols = (size_t)x->shape[ndim - 1];
  return row_call(args->kind, fused, x->dtype, count / cols, cols, x->data,
                  weight ? weight->data : NULL, bias ? bias->data : NULL, args->eps,
                  fused ? residual->data : args->y->data, clamp, args->executor) == NORMOPS_OK;
}
