/* A problem's descriptors. */
#include "problem.h"

#include <inttypes.h>
#include <stdio.h>

const char *const role_names[ROLES] = {
    "x",          "residual",   "weight",  "bias",          "gate", "input_bias",
    "rotary_cos", "rotary_sin", "dy",      "dresidual_out", "y",    "residual_out",
    "mean",       "variance",   "rstd",    "norm",          "q",    "q_scale",
    "q_zero",     "dx",         "dweight", "dbias"};

problem begin(entry_point entry, normops_kind kind, normops_dtype dtype, dims shape) {
  problem p = {.entry = entry, .args = normops_make_args(kind, NULL, NULL, 1e-5)};
  add_shaped(&p, X, dtype, shape);
  return p;
}

void set_axes(problem *p, dims axes) {
  p->args.num_axes = axes.ndim;
  for (int i = 0; i < axes.ndim; i++)
    p->args.axes[i] = (int32_t)axes.at[i];
}

unsigned normalized_axes(const problem *p) {
  const int ndim = p->operands[X].tensor.ndim;
  if (ndim < 1 || ndim > NORMOPS_MAX_DIMS || p->args.num_axes < 0 || p->args.num_axes > ndim)
    return 0;
  unsigned mask = p->args.num_axes ? 0 : 1U << (ndim - 1);
  for (int i = 0; i < p->args.num_axes; i++) {
    const int axis = p->args.axes[i] < 0 ? p->args.axes[i] + ndim : p->args.axes[i];
    if (axis < 0 || axis >= ndim || mask >> axis & 1)
      return 0;
    mask |= 1U << axis;
  }
  return mask;
}

dims extents(const problem *p, unsigned mask, bool keep) {
  const normops_tensor *x = &p->operands[X].tensor;
  dims shape = {0};
  for (int axis = 0; axis < x->ndim; axis++)
    if (keep || mask >> axis & 1)
      shape.at[shape.ndim++] = mask >> axis & 1 ? x->shape[axis] : 1;
  return shape;
}

dims shape_of(const problem *p, role r) {
  dims shape = {.ndim = p->operands[r].tensor.ndim};
  memcpy(shape.at, p->operands[r].tensor.shape, sizeof shape.at);
  return shape;
}

normops_tensor *add_shaped(problem *p, role r, normops_dtype dtype, dims shape) {
  p->operands[r] = (operand){
      .present = true, .owner = r, .tensor = normops_dense(NULL, dtype, shape.ndim, shape.at)};
  return &p->operands[r].tensor;
}

normops_tensor *add(problem *p, role r, normops_dtype dtype) {
  const unsigned normalized = normalized_axes(p);
  const unsigned mask = is_parameter(r) ? normalized : is_statistic(r) ? ~normalized : ~0U;
  return add_shaped(p, r, dtype, extents(p, mask, false));
}

void add_in_place(problem *p, role output, role input) { p->operands[output] = p->operands[input]; }

void set_strides(problem *p, role r, dims strides) {
  memcpy(p->operands[r].tensor.strides, strides.at, sizeof strides.at);
}

bool is_output(const problem *p, role r) {
  if (!has(p, r) || r < Y || (p->entry == BACKWARD) != (r >= DX))
    return false;
  if (is_scale(r))
    return !has_flag(p, NORMOPS_GIVEN_SCALE);
  return !(has_flag(p, NORMOPS_GIVEN_STATS) && (r == MEAN || r == VARIANCE));
}

bool computes_in_double(const problem *p) {
  EACH_ROLE (r) {
    if (has(p, r) && !is_statistic(r) && dtype_of(p, r) == NORMOPS_F64)
      return true;
  }
  return false;
}

static void print_list(const char *label, const int64_t *values, int count) {
  (void)fprintf(stderr, " %s [", label);
  for (int i = 0; i < count && i < NORMOPS_MAX_DIMS; i++)
    (void)fprintf(stderr, "%s%" PRId64, i ? ", " : "", values[i]);
  (void)fputc(']', stderr);
}

void print_problem(const problem *p) {
  static const char *const entries[] = {"row call", "forward", "backward"};
  (void)fprintf(
      stderr,
      "%s on %s: kind %d, flags %u, axis mask %#x, eps %g, weight_offset %g, seed %" PRIu64
      ", distributions %d, %d and %d, placement %d, parts %d, rotary_dim %" PRId64 "\n",
      entries[p->entry], normops_isa(), p->args.kind, p->args.flags, normalized_axes(p),
      p->args.eps, p->args.weight_offset, p->seed, p->data, p->parameters, p->gradients, p->place,
      (int)p->parts, p->args.rotary_dim);
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    if (!o->present)
      continue;
    (void)fprintf(stderr, "  %s: %s", role_names[r], format_of(o->tensor.dtype)->name);
    print_list("shape", o->tensor.shape, o->tensor.ndim);
    print_list("strides", o->tensor.strides, o->tensor.ndim);
    if (o->owner != r)
      (void)fprintf(stderr, " in place of %s", role_names[o->owner]);
    (void)fputc('\n', stderr);
  }
}
