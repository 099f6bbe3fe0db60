#include "tensors.h"
#include "kernels/formats/table.h"
#include "overlap.h"
#include <inttypes.h>
#include <stdio.h>

typedef struct {
  char text[NORMOPS_MAX_DIMS * sizeof "-9223372036854775808, "];
} ShapeText;

/* The extents of some of a tensor's axes, as "2, 3". */
__attribute__((cold)) static ShapeText extents(const normops_tensor *tensor, unsigned axes) {
  ShapeText shape = {""};
  size_t length = 0;
  EACH_BIT (axis, axes & (BIT(tensor->ndim) - 1))
    length += (size_t)snprintf(shape.text + length, sizeof shape.text - length, "%s%" PRId64,
                               length ? ", " : "", tensor->shape[axis]);
  return shape;
}

static normops_status check_header(const char *name, const normops_tensor *tensor,
                                   bool holds_floats) {
  if (tensor->dtype == 0)
    return INVALID("%s.dtype is 0; it must be NORMOPS_F32, F16, BF16 or F64", name);
  if (holds_floats && !is_float_type(tensor->dtype))
    return UNSUPPORTED("%s.dtype %d is %s", name, (int)tensor->dtype,
                       is_format(tensor->dtype) ? "for q only" : "unknown to this library");
  if (tensor->ndim < 0 || tensor->ndim > NORMOPS_MAX_DIMS)
    return INVALID("%s.ndim is %d; it must be 0 to %d", name, (int)tensor->ndim, NORMOPS_MAX_DIMS);
  return NORMOPS_OK;
}

static normops_status check_axes(Call *call, const normops_args *args) {
  const int ndim = args->x->ndim;
  if (args->num_axes < 0 || args->num_axes > ndim)
    return INVALID("num_axes is %d, but x has %d axes", (int)args->num_axes, ndim);
  call->normalized = args->num_axes == 0 ? BIT(ndim) >> 1 : 0;
  for (int i = 0; i < args->num_axes; i++) {
    const int given = args->axes[i], axis = given < 0 ? given + ndim : given;
    if (axis < 0 || axis >= ndim)
      return INVALID("axes[%d] is %d, out of range for x's %d axes", i, given, ndim);
    if (has_bit(call->normalized, axis))
      return INVALID("axes[%d] is %d, which repeats axis %d", i, given, axis);
    call->normalized |= BIT(axis);
  }
  return NORMOPS_OK;
}

normops_status normops_check_x(Call *call, const normops_args *args) {
  const normops_tensor *x = args->x;
  if (!x)
    return INVALID("x is NULL");
  TRY(check_header("x", x, true));
  TRY(check_axes(call, args));
  size_t counts[2] = {1, 1}, bytes; /* of rows, and of a row's elements */
  for (int axis = 0; axis < x->ndim; axis++) {
    if (x->shape[axis] < 0)
      return INVALID("x has shape [%s], with a negative extent", extents(x, ~0U).text);
    size_t *count = &counts[has_bit(call->normalized, axis)];
    if (__builtin_mul_overflow(*count, (uint64_t)x->shape[axis], count))
      *count = SIZE_MAX;
    call->axes[axis].extent = (size_t)x->shape[axis];
  }
  if (__builtin_mul_overflow(counts[0], counts[1], &bytes) ||
      __builtin_mul_overflow(bytes, dtype_size(x->dtype), &bytes) || bytes > PTRDIFF_MAX)
    return INVALID("x has shape [%s], whose rows times cols overflows", extents(x, ~0U).text);
  call->ndim = x->ndim;
  call->rows = counts[0];
  call->cols = counts[1];
  return NORMOPS_OK;
}

__attribute__((cold, noinline)) static normops_status refuse_shape(const Call *call,
                                                                   const Role *role,
                                                                   const normops_tensor *tensor,
                                                                   const normops_tensor *x) {
  const ShapeText shape = extents(tensor, ~0U), whole = extents(x, ~0U);
  if (role->shape == PARAMETER)
    return INVALID("%s has shape [%s], the normalized axes have [%s] and x has [%s]", role->name,
                   shape.text, extents(x, call->normalized).text, whole.text);
  if (role->shape == PER_ROW)
    return INVALID("%s has shape [%s], the axes that are not normalized have [%s] and x has [%s]",
                   role->name, shape.text, extents(x, ~call->normalized).text, whole.text);
  if (role->shape == PER_PAIR)
    return INVALID("%s has shape [%s] and x has [%s]; it needs x's rank, a last extent of %zu (one "
                   "for each rotated pair), and other extents of x's or 1",
                   role->name, shape.text, whole.text, call->rotary_pairs);
  return INVALID("%s has shape [%s], x has [%s]", role->name, shape.text, whole.text);
}

/* Finds which of x's axes the tensor's own axes stand for, or returns false. */
static bool match_shape(const Call *call, const Role *role, const normops_tensor *tensor,
                        const normops_tensor *x, unsigned *axes) {
  const unsigned all = BIT(x->ndim) - 1, normalized = call->normalized;
  bool may_be_one = role->shape == BROADCAST || role->shape == PARAMETER ||
                    role->shape == PER_PAIR ||
                    (role->shape == PER_BLOCK && has_flag(call, NORMOPS_GIVEN_SCALE));
  *axes = all;
  if (tensor->ndim < x->ndim && role->shape == PER_ROW)
    *axes = all & ~normalized;
  if (tensor->ndim < x->ndim && role->shape == PARAMETER) {
    may_be_one = normalized + (normalized & -normalized) == BIT(x->ndim); /* the trailing axes */
    *axes = may_be_one ? normalized & ~(all >> tensor->ndim) : normalized;
  }
  int own = 0;
  EACH_BIT (axis, *axes) {
    if (own >= tensor->ndim)
      return false;
    const int64_t extent = tensor->shape[own++];
    int64_t wanted = x->shape[axis];
    if (has_bit(normalized, axis) && role->shape == PER_ROW)
      wanted = 1;
    if (has_bit(normalized, axis) && role->shape == PER_BLOCK)
      wanted = call->cols ? (int64_t)(call->cols / call->block_length) : extent < 0 ? 0 : extent;
    if (axis == x->ndim - 1 && role->shape == PER_PAIR) {
      wanted = (int64_t)call->rotary_pairs;
      may_be_one = false;
    }
    if (extent != wanted && !(may_be_one && extent == 1))
      return false;
  }
  return own == tensor->ndim;
}

/* A tensor's elements, and the bytes from its lowest to past its highest. */
typedef struct {
  Region region;
  uintptr_t low, high;
} Reach;

/* A tensor of ggml's blocks has one element for each of them. */
static normops_status describe_region(const char *name, const normops_tensor *tensor,
                                      Reach *reach) {
  Region *region = &reach->region;
  const Format *format = is_format(tensor->dtype) ? format_of(tensor->dtype) : NULL;
  const int64_t per_block = format ? (int64_t)format->elements : 1;
  const ptrdiff_t size = (ptrdiff_t)(format ? format->bytes : dtype_size(tensor->dtype));
  ptrdiff_t below = 0, above = size, span, furthest;
  bool overflow = false;
  region->start = (uintptr_t)tensor->data;
  region->element_bytes = (size_t)size;
  region->ndim = tensor->ndim;
  for (int axis = 0; axis < tensor->ndim; axis++) {
    int64_t extent = tensor->shape[axis], stride = extent == 1 ? 0 : tensor->strides[axis];
    if (per_block > 1) {
      const bool is_last = axis == tensor->ndim - 1;
      if (is_last ? stride != 1 : stride % per_block != 0)
        return INVALID("%s has stride %" PRId64
                       " on axis %d; %s needs 1 on the last and whole blocks on the others",
                       name, stride, axis, format->name);
      *(is_last ? &extent : &stride) /= per_block;
    }
    region->shape[axis] = (size_t)extent;
    overflow |= __builtin_mul_overflow(stride, size, &region->stride[axis]);
    overflow |= __builtin_mul_overflow(region->stride[axis], extent - 1, &furthest);
    overflow |= furthest < 0 ? __builtin_add_overflow(below, furthest, &below)
                             : __builtin_add_overflow(above, furthest, &above);
  }
  reach->low = region->start + (uintptr_t)below;
  reach->high = region->start + (uintptr_t)above;
  if (overflow || __builtin_sub_overflow(above, below, &span) || reach->low >= reach->high)
    return INVALID("%s has shape [%s] and strides whose offsets overflow", name,
                   extents(tensor, ~0U).text);
  return NORMOPS_OK;
}

static bool has_elements(const normops_tensor *tensor) {
  for (int axis = 0; axis < tensor->ndim; axis++)
    if (tensor->shape[axis] == 0)
      return false;
  return true;
}

#define UNDECIDED_TEXT "the strides are too irregular to decide within the bound on effort"

static normops_status check_tensor(Call *call, const Tensors *tensors, int op, Reach *reach) {
  const Role *role = &tensors->roles[op];
  const normops_tensor *tensor = tensors->of[op];
  const bool written = has_bit(tensors->written, op);
  unsigned axes;
  TRY(check_header(role->name, tensor, op != OP_Q && op != OP_Q_ZERO));
  if (!match_shape(call, role, tensor, tensors->x, &axes))
    return refuse_shape(call, role, tensor, tensors->x);
  call->in_double |= tensor->dtype == NORMOPS_F64 && role->shape != PER_ROW;
  if (call->rows == 0 ||
      call->cols == 0) { /* then only dweight and dbias are written, with zeros */
    if (written && has_elements(tensor) && (role->shape == PER_ROW || role->shape == PER_BLOCK))
      return INVALID("x has shape [%s], so %s would be that of an empty row",
                     extents(tensors->x, ~0U).text, role->name);
    if (!written || !tensor->data || !has_elements(tensor))
      return NORMOPS_OK;
  }
  if (!tensor->data)
    return INVALID("%s.data is NULL", role->name);
  const Region *region = &reach->region;
  TRY(describe_region(role->name, tensor, reach));
  const Overlap overlap = written ? normops_self_overlap(region) : APART;
  for (int axis = 0; overlap != APART && axis < region->ndim; axis++)
    if (region->shape[axis] > 1 && region->stride[axis] == 0)
      return INVALID("%s is an output, but has stride 0 on axis %d", role->name, axis);
  if (overlap != APART)
    return INVALID("%s is an output, but its elements %s", role->name,
                   overlap == OVERLAPPING ? "overlap" : "may overlap: " UNDECIDED_TEXT);
  call->present |= BIT(op);
  call->type[op] = (uint8_t)tensor->dtype;
  call->data[op] = tensor->data;
  for (int axis = 0, own = 0; axis < call->ndim; axis++)
    call->axes[axis].stride[op] = has_bit(axes, axis) ? region->stride[own++] : 0;
  return NORMOPS_OK;
}

static size_t count_of(const Region *region) {
  size_t count = 1;
  for (int axis = 0; axis < region->ndim; axis++)
    count *= region->shape[axis];
  return count;
}

static bool is_same_view(const Call *call, const Reach *reaches, int a, int b) {
  for (int axis = 0; axis < call->ndim; axis++)
    if (call->axes[axis].stride[a] != call->axes[axis].stride[b])
      return false;
  return call->data[a] == call->data[b] && call->type[a] == call->type[b] &&
         count_of(&reaches[a].region) == count_of(&reaches[b].region);
}

/* For two tensors whose reaches intersect. */
static normops_status check_apart(const Call *call, const Tensors *tensors, const Reach *reaches,
                                  int output, int other) {
  const Role *roles = tensors->roles;
  const bool replaceable = has_bit(roles[other].replaceable_by, output);
  if (replaceable && is_same_view(call, reaches, output, other))
    return NORMOPS_OK;
  const Overlap overlap = normops_overlap(&reaches[output].region, &reaches[other].region);
  if (overlap == UNDECIDED)
    return INVALID("%s may overlap %s: " UNDECIDED_TEXT, roles[output].name, roles[other].name);
  if (overlap == OVERLAPPING)
    return INVALID("%s overlaps %s%s", roles[output].name, roles[other].name,
                   replaceable ? " without being the very same view" : "");
  return NORMOPS_OK;
}

normops_status normops_check_tensors(Call *call, const Tensors *tensors) {
  Reach reaches[OPERANDS];
  for (int op = 0; op < OPERANDS; op++)
    if (tensors->of[op])
      TRY(check_tensor(call, tensors, op, &reaches[op]));
  EACH_BIT (output, call->present & tensors->written) {
    EACH_BIT (other, call->present & ~(tensors->written & (2 * BIT(output) - 1)))
      if (reaches[output].low < reaches[other].high && reaches[other].low < reaches[output].high)
        TRY(check_apart(call, tensors, reaches, output, other));
  }
  return NORMOPS_OK;
}

normops_status normops_check_same_shape(const char *name, const normops_tensor *tensor,
                                        const char *model_name, const normops_tensor *model) {
  if (tensor->ndim == model->ndim &&
      memcmp(tensor->shape, model->shape, (size_t)model->ndim * sizeof model->shape[0]) == 0)
    return NORMOPS_OK;
  return INVALID("%s has shape [%s], %s has [%s]", name, extents(tensor, ~0U).text, model_name,
                 extents(model, ~0U).text);
}
