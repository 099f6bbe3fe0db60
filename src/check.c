#include "check.h"
#include <inttypes.h>
#include <stdio.h>

typedef struct {
  char text[NORMOPS_MAX_DIMS * sizeof "-9223372036854775808, "];
} ShapeText;

/* The extents of some of a tensor's axes, as "2, 3". */
__attribute__((cold)) static ShapeText extents(const normops_tensor *tensor, unsigned axes) {
  ShapeText shape = {""};
  size_t length = 0;
  EACH_BIT (axis, axes & ((1U << tensor->ndim) - 1))
    length += (size_t)snprintf(shape.text + length, sizeof shape.text - length, "%s%" PRId64,
                               length ? ", " : "", tensor->shape[axis]);
  return shape;
}

normops_status normops_check_size(const char *name, const void *versioned, size_t known_size) {
  uint32_t size;
  if (!versioned)
    return INVALID("%s is NULL", name);
  memcpy(&size, versioned, sizeof size);
  if (size < known_size)
    return INVALID("%s.struct_size is %" PRIu32 "; it must be at least %zu", name, size,
                   known_size);
  for (size_t byte = known_size; byte < size; byte++)
    if (((const char *)versioned)[byte])
      return UNSUPPORTED("%s has struct_size %" PRIu32 " and sets byte %zu, past the %zu bytes "
                         "known to this library",
                         name, size, byte, known_size);
  return NORMOPS_OK;
}

static normops_status check_options(const normops_args *args) {
  const uint32_t known = NORMOPS_L2_CLAMP | NORMOPS_ROUND_BEFORE_WEIGHT | NORMOPS_GIVEN_STATS;
  if (args->reserved)
    return UNSUPPORTED("reserved is not NULL");
  if (args->kind == 0)
    return INVALID("kind is 0; it must be NORMOPS_RMS, LAYER or L2");
  if (args->kind < 0 || args->kind > NORMOPS_L2)
    return UNSUPPORTED("kind %d is unknown to this library", (int)args->kind);
  if (args->flags & ~known)
    return UNSUPPORTED("flags 0x%" PRIx32 " are unknown to this library", args->flags & ~known);
  if (args->flags & NORMOPS_L2_CLAMP && args->kind != NORMOPS_L2)
    return INVALID("flags has NORMOPS_L2_CLAMP, but kind is not NORMOPS_L2");
  if (args->weight_offset != 0 && !args->weight)
    return INVALID("weight_offset is %g, but there is no weight", args->weight_offset);
  if (args->executor && args->executor->threads > 1 && !args->executor->parallel_for)
    return INVALID("executor has %zu threads, but parallel_for is NULL", args->executor->threads);
  return check_eps(args->eps);
}

static normops_status check_axes(Call *call, const normops_args *args) {
  const int ndim = args->x->ndim;
  if (args->num_axes < 0 || args->num_axes > ndim)
    return INVALID("num_axes is %d, but x has %d axes", (int)args->num_axes, ndim);
  call->normalized = args->num_axes == 0 ? 1U << (ndim - 1) : 0;
  for (int i = 0; i < args->num_axes; i++) {
    const int given = args->axes[i], axis = given < 0 ? given + ndim : given;
    if (axis < 0 || axis >= ndim)
      return INVALID("axes[%d] is %d, out of range for x's %d axes", i, given, ndim);
    if (has_bit(call->normalized, axis))
      return INVALID("axes[%d] is %d, which repeats axis %d", i, given, axis);
    call->normalized |= 1U << axis;
  }
  return NORMOPS_OK;
}

static normops_status count_rows(Call *call, const normops_tensor *x) {
  bool overflow = false, empty = false;
  size_t rows = 1, cols = 1, bytes;
  for (int axis = 0; axis < x->ndim; axis++) {
    const int64_t extent = x->shape[axis];
    if (extent < 0)
      return INVALID("x has shape [%s], with a negative extent", extents(x, ~0U).text);
    if (has_bit(call->normalized, axis)) {
      if (extent == 0)
        return INVALID("x has shape [%s], so normalized axis %d is empty", extents(x, ~0U).text,
                       axis);
      overflow |= __builtin_mul_overflow(cols, (uint64_t)extent, &cols);
    } else {
      empty |= extent == 0;
      overflow |= __builtin_mul_overflow(rows, (uint64_t)extent, &rows);
    }
  }
  overflow |= __builtin_mul_overflow(rows, cols, &bytes);
  overflow |= __builtin_mul_overflow(bytes, dtype_size(x->dtype), &bytes);
  if (!empty && (overflow || bytes > PTRDIFF_MAX))
    return INVALID("x has shape [%s], whose size overflows", extents(x, ~0U).text);
  call->rows = rows;
  call->cols = cols;
  return NORMOPS_OK;
}

normops_status normops_check_args(Call *call, const normops_args *args) {
  _Static_assert(sizeof *args == offsetof(normops_args, reserved) + sizeof args->reserved,
                 "a field appended later must not land in tail padding");
  TRY(normops_check_size("args", args, sizeof *args));
  TRY(check_options(args));
  const normops_tensor *x = args->x;
  if (!x)
    return INVALID("x is NULL");
  TRY(check_dtype("x", ".dtype", x->dtype));
  if (x->ndim < 1 || x->ndim > NORMOPS_MAX_DIMS)
    return INVALID("x.ndim is %d; it must be 1 to %d", (int)x->ndim, NORMOPS_MAX_DIMS);
  call->args = args;
  TRY(check_axes(call, args));
  return count_rows(call, x);
}

__attribute__((cold)) static normops_status refuse_shape(const Call *call, const Role *role,
                                                         const normops_tensor *tensor) {
  const normops_tensor *x = call->args->x;
  if (tensor->ndim < 0 || tensor->ndim > NORMOPS_MAX_DIMS)
    return INVALID("%s.ndim is %d; it must be 0 to %d", role->name, (int)tensor->ndim,
                   NORMOPS_MAX_DIMS);
  const ShapeText shape = extents(tensor, ~0U), whole = extents(x, ~0U);
  if (role->shape == LIKE_X)
    return INVALID("%s has shape [%s], x has [%s]", role->name, shape.text, whole.text);
  if (role->shape == AFFINE)
    return INVALID("%s has shape [%s], the normalized axes have [%s] and x has [%s]", role->name,
                   shape.text, extents(x, call->normalized).text, whole.text);
  return INVALID("%s has shape [%s], the axes that are not normalized have [%s] and x has [%s]",
                 role->name, shape.text, extents(x, ~call->normalized).text, whole.text);
}

/* Finds which of x's axes the tensor's own axes stand for, or returns false. */
INLINE bool match_shape(const Call *call, const Role *role, const normops_tensor *tensor,
                        unsigned *axes) {
  const normops_tensor *x = call->args->x;
  const unsigned all = (1U << x->ndim) - 1;
  *axes = tensor->ndim == x->ndim || role->shape == LIKE_X ? all
          : role->shape == AFFINE                          ? call->normalized
                                                           : all & ~call->normalized;
  const unsigned must_be_one = role->shape == PER_ROW ? call->normalized : 0;
  const bool may_be_one = role->shape == AFFINE && tensor->ndim == x->ndim;
  int own = 0;
  EACH_BIT (axis, *axes) {
    if (own >= tensor->ndim)
      return false;
    const int64_t extent = tensor->shape[own++];
    if (extent != (has_bit(must_be_one, (int)axis) ? 1 : x->shape[axis]) &&
        !(may_be_one && extent == 1))
      return false;
  }
  return own == tensor->ndim;
}

INLINE normops_status check_memory(const Role *role, const normops_tensor *tensor, unsigned axes,
                                   View *view) {
  const size_t size = dtype_size(tensor->dtype);
  TRY(check_pointer(role->name, ".data", tensor->data, size));
  ptrdiff_t below = 0, above = (ptrdiff_t)size, span, reach;
  bool overflow = false;
  size_t count = 1;
  int own = -1;
  EACH_BIT (axis, axes) {
    const int64_t extent = tensor->shape[++own], stride = tensor->strides[own];
    if (extent == 1)
      continue;
    if (stride == 0 && role->written)
      return INVALID("%s is an output, but has stride 0 on axis %d", role->name, own);
    overflow |= __builtin_mul_overflow(stride, (ptrdiff_t)size, &view->stride[axis]);
    overflow |= __builtin_mul_overflow(view->stride[axis], extent - 1, &reach);
    overflow |= reach < 0 ? __builtin_add_overflow(below, reach, &below)
                          : __builtin_add_overflow(above, reach, &above);
    overflow |= __builtin_mul_overflow(count, (uint64_t)extent, &count);
  }
  view->count = count;
  view->low = (uintptr_t)tensor->data + (uintptr_t)below;
  view->high = (uintptr_t)tensor->data + (uintptr_t)above;
  if (overflow || __builtin_sub_overflow(above, below, &span) || view->low >= view->high)
    return INVALID("%s has shape [%s] and strides whose offsets overflow", role->name,
                   extents(tensor, ~0U).text);
  if (role->written && (__builtin_mul_overflow(count, size, &count) || count > (size_t)span))
    return INVALID("%s is an output, but its strides make its elements overlap", role->name);
  return NORMOPS_OK;
}

static bool is_empty(const normops_tensor *tensor) {
  for (int axis = 0; axis < tensor->ndim; axis++)
    if (tensor->shape[axis] == 0)
      return true;
  return false;
}

INLINE normops_status check_tensor(const Call *call, const Role *role, const normops_tensor *tensor,
                                   View *view) {
  unsigned axes;
  TRY(check_dtype(role->name, ".dtype", tensor->dtype));
  const bool is_f64 = tensor->dtype == NORMOPS_F64;
  if (role->shape != PER_ROW && is_f64 != (call->args->x->dtype == NORMOPS_F64))
    return INVALID("%s has dtype F64 and %s does not; F64 goes with F64 only",
                   is_f64 ? role->name : "x", is_f64 ? "x" : role->name);
  if (!match_shape(call, role, tensor, &axes))
    return refuse_shape(call, role, tensor);
  view->data = tensor->data;
  view->dtype = tensor->dtype;
  view->count = view->low = view->high = 0;
  memset(view->stride, 0, sizeof view->stride);
  /* Without rows, only dweight and dbias can still have elements to write. */
  if (call->rows == 0 && (!role->written || !tensor->data || is_empty(tensor)))
    return NORMOPS_OK;
  return check_memory(role, tensor, axes, view);
}

normops_status normops_check_tensors(Call *call, const Role *roles,
                                     const normops_tensor *const *tensors) {
  unsigned present = 0;
  UNROLLED
  for (int op = 0; op < OPERANDS; op++)
    present |= (unsigned)(tensors[op] != NULL) << op;
  call->roles = roles;
  call->present = present;
  EACH_BIT (op, present)
    TRY(check_tensor(call, &roles[op], tensors[op], &call->views[op]));
  return normops_check_overlaps(call);
}

normops_status normops_check_same_shape(const char *name, const normops_tensor *tensor,
                                        const char *model_name, const normops_tensor *model) {
  if (tensor->ndim == model->ndim &&
      memcmp(tensor->shape, model->shape, (size_t)model->ndim * sizeof model->shape[0]) == 0)
    return NORMOPS_OK;
  return INVALID("%s has shape [%s], %s has [%s]", name, extents(tensor, ~0U).text, model_name,
                 extents(model, ~0U).text);
}
