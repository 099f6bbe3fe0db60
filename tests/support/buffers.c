/* A problem's memory, and where each element lies in it. */
#include "problem.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { GUARD_BYTES = 1 << 16, GUARDED_BYTES = 1 << 20 };

void *zeroed(int64_t count, size_t size) {
  void *memory = calloc(count > 0 ? (size_t)count : 1, size);
  if (!memory)
    abort();
  return memory;
}

/* GUARDED_BYTES between two inaccessible ranges, mapped once for each role. */
static char *guarded_area(role r) {
  static char *areas[ROLES];
  if (!areas[r]) {
    char *mapping =
        mmap(NULL, GUARDED_BYTES + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED ||
        mprotect(mapping + GUARD_BYTES, GUARDED_BYTES, PROT_READ | PROT_WRITE) != 0)
      abort();
    areas[r] = mapping + GUARD_BYTES;
  }
  return areas[r];
}

static void measure(operand *o) {
  const normops_tensor *t = &o->tensor;
  const int64_t element = size_of(t->dtype);
  o->origin = o->size = 0;
  for (int axis = 0; axis < t->ndim; axis++)
    if (t->shape[axis] == 0)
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
  const int64_t shift = p->place == MISALIGNED ? (int64_t)(mix(p->seed, r) % 32) : 0;
  const int64_t padding = shift * size_of(o->tensor.dtype);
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
    memset(o->initial, 0xff, (size_t)o->size); /* NaN in every type */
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
  *count = count_elements(tensor->shape, tensor->ndim);
  int64_t *offsets = zeroed(*count, sizeof *offsets), listed = 1;
  for (int axis = tensor->ndim - 1; axis >= 0 && *count > 0; axis--) {
    const int64_t block = listed;
    for (; listed < block * tensor->shape[axis]; listed++)
      offsets[listed] = offsets[listed - block] + tensor->strides[axis] * size_of(tensor->dtype);
  }
  return offsets;
}

/* Applies the shape rules: fills own_axis, or returns false. */
static bool match_axes(const problem *p, role r, operand *o) {
  const normops_tensor *x = &p->operands[X].tensor, *t = &o->tensor;
  const unsigned normalized = normalized_axes(p);
  const unsigned spanned = is_parameter(r) ? normalized : is_statistic(r) ? ~normalized : ~0U;
  const bool full_rank = t->ndim == x->ndim;
  int own = 0;
  for (int axis = 0; axis < x->ndim; axis++) {
    const bool spans = spanned >> axis & 1;
    o->own_axis[axis] = -1;
    if (!full_rank && !spans)
      continue;
    if (own >= t->ndim)
      return false;
    const int64_t wanted = spans || is_parameter(r) ? x->shape[axis] : 1;
    if (t->shape[own] != wanted && !(t->shape[own] == 1 && is_parameter(r) && full_rank))
      return false;
    o->own_axis[axis] = t->shape[own] == 1 ? -1 : own;
    own++;
  }
  return own == t->ndim;
}

/* The offsets that an operand's elements have along those axes of x that are in mask. */
static int64_t *offsets_along(const problem *p, const operand *o, unsigned mask) {
  const dims shape = extents(p, mask, true);
  normops_tensor view = normops_dense(NULL, o->tensor.dtype, shape.ndim, shape.at);
  for (int axis = 0; axis < view.ndim; axis++)
    view.strides[axis] = o->own_axis[axis] < 0 ? 0 : o->tensor.strides[o->own_axis[axis]];
  int64_t count;
  return list_elements(&view, &count);
}

bool bind_rows(problem *p) {
  const unsigned normalized = normalized_axes(p);
  if (!has(p, X) || !normalized)
    return false;
  const dims kept = extents(p, ~normalized, false), row = extents(p, normalized, false);
  p->rows = count_elements(kept.at, kept.ndim);
  p->cols = count_elements(row.at, row.ndim);
  if (p->cols == 0)
    return false;
  EACH_ROLE (r) {
    operand *o = &p->operands[r];
    if (o->present && !match_axes(p, r, o))
      return false;
    if (o->present && p->rows > 0) {
      o->row_offsets = offsets_along(p, o, ~normalized);
      o->col_offsets = offsets_along(p, o, normalized);
    }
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
