/* A problem's memory, and where each element lies in it. */
#include "guard.h"
#include "problem.h"

#include <stdlib.h>

void *zeroed(int64_t count, size_t size) {
  void *memory = calloc(count > 0 ? (size_t)count : 1, size);
  if (!memory)
    abort();
  return memory;
}

static char *guarded_area(role r) {
  static char *areas[ROLES];
  if (!areas[r])
    areas[r] = map_guarded_area();
  return areas[r];
}

/* The same memory with a block format's blocks as the elements. */
static normops_tensor in_blocks(const normops_tensor *tensor) {
  normops_tensor blocks = *tensor;
  const int block = format_of(tensor->dtype)->block, last = tensor->ndim - 1;
  for (int axis = 0; axis < last; axis++)
    blocks.strides[axis] /= block;
  if (last >= 0 && block > 1)
    blocks.shape[last] = (blocks.shape[last] + block - 1) / block;
  return blocks;
}

static void measure(operand *o) {
  const normops_tensor blocks = in_blocks(&o->tensor), *t = &blocks;
  const int64_t element = size_of(t->dtype);
  o->origin = o->size = 0;
  if (is_empty(t))
    return;
  o->size = element;
  for (int axis = 0; axis < t->ndim; axis++) {
    const int64_t reach = (t->shape[axis] - 1) * t->strides[axis] * element;
    o->size += llabs(reach);
    o->origin -= reach < 0 ? reach : 0;
  }
}

static void place(const problem *p, role r, operand *o) {
  if (p->place >= AFTER_GUARD && o->size <= GUARDED_BYTES) {
    o->live = guarded_area(r) + (p->place == BEFORE_GUARD ? GUARDED_BYTES - o->size : 0);
    return;
  }
  const int64_t shift = p->place == ON_HEAP ? 0 : (int64_t)(mix(p->seed, r) % 32);
  const int64_t padding = shift * (p->place == ANY_ADDRESS ? 1 : size_of(o->tensor.dtype));
  o->allocation = zeroed(padding + o->size, 1);
  o->live = o->allocation + padding;
}

void allocate(problem *p) {
  EACH_ROLE (r) {
    operand *o = &p->operands[r];
    if (!o->present)
      continue;
    if (o->owner != r) {
      *o = p->operands[o->owner];
      o->allocation = NULL;
      continue;
    }
    measure(o);
    place(p, r, o);
    o->initial = zeroed(o->size, 1);
    memset(o->initial, 0xff, (size_t)o->size); /* NaN in every type that has one */
    o->tensor.data = o->live + o->origin;
  }
}

static int64_t count_elements(const int64_t *shape, int ndim) {
  uint64_t count = 1;
  for (int axis = 0; axis < ndim; axis++)
    count *= (uint64_t)shape[axis];
  return (int64_t)count;
}

int64_t *list_elements(const normops_tensor *tensor, int64_t *count) {
  const normops_tensor t = in_blocks(tensor);
  *count = count_elements(t.shape, t.ndim);
  int64_t *offsets = zeroed(*count, sizeof *offsets), listed = 1;
  for (int axis = t.ndim - 1; axis >= 0 && *count > 0; axis--) {
    const int64_t inner = listed;
    for (; listed < inner * t.shape[axis]; listed++)
      offsets[listed] = offsets[listed - inner] + t.strides[axis] * size_of(t.dtype);
  }
  return offsets;
}

/* The offsets that an operand's elements have along those axes of x that are in mask. */
static int64_t *offsets_along(const problem *p, const operand *o, unsigned mask) {
  const dims shape = extents(p, mask, true);
  normops_tensor bytes = normops_dense(NULL, NORMOPS_I8, shape.ndim, shape.at);
  for (int axis = 0; axis < bytes.ndim; axis++)
    bytes.strides[axis] =
        o->own_axis[axis] < 0 ? 0 : stride_in_bytes(&o->tensor, o->own_axis[axis]);
  int64_t count;
  return list_elements(&bytes, &count);
}

/* A column of q in a block format lies inside its block, and a column's scale is its block's. */
static void bind_blocks(const problem *p, role r, const operand *o) {
  const format *type = format_of(o->tensor.dtype);
  const int64_t length = block_length(p);
  for (int64_t col = p->cols - 1; col >= 0; col--)
    o->col_offsets[col] = r == Q ? col / length * type->size + type->scale_bytes + col % length
                                 : o->col_offsets[col / length];
}

/* A column's entry of a table is its pair's. */
static void bind_pairs(const problem *p, const operand *o) {
  const int last = o->tensor.ndim - 1;
  for (int64_t col = 0; col < p->cols && o->tensor.shape[last] > 1; col++)
    o->col_offsets[col] += pairing_of(p, col).pair * stride_in_bytes(&o->tensor, last);
}

bool bind_rows(problem *p) {
  if (!match_shapes(p))
    return false;
  const unsigned normalized = normalized_axes(p);
  const dims kept = extents(p, ~normalized, false), row = extents(p, normalized, false);
  p->rows = count_elements(kept.at, kept.ndim);
  p->cols = count_elements(row.at, row.ndim);
  EACH_ROLE (r) {
    operand *o = &p->operands[r];
    if (!o->present || p->rows == 0 || p->cols == 0)
      continue;
    o->row_offsets = offsets_along(p, o, ~normalized);
    o->col_offsets = offsets_along(p, o, normalized);
    if (is_scale(r) || (r == Q && has_blocks(o->tensor.dtype)))
      bind_blocks(p, r, o);
    if (is_table(r))
      bind_pairs(p, o);
  }
  return true;
}

void prepare(problem *p) {
  allocate(p);
  if (!bind_rows(p)) {
    print_problem(p);
    abort();
  }
  fill(p);
}

void release(problem *p) {
  EACH_ROLE (r) {
    operand *o = &p->operands[r];
    if (o->owner == r)
      free(o->initial);
    free(o->allocation);
    free(o->row_offsets);
    free(o->col_offsets);
    *o = (operand){.present = o->present, .owner = o->owner, .tensor = o->tensor};
  }
}
