/* The header's rules for shapes, types and flags, stated a second time. */
#include "problem.h"

/* Whether a tensor has just the axes of x that are in mask. Those in `loose` may have extent 1. */
static bool spans(const problem *p, operand *o, unsigned mask, unsigned loose) {
  const normops_tensor *x = &p->operands[X].tensor, *t = &o->tensor;
  int own = 0;
  for (int axis = 0; axis < x->ndim; axis++) {
    o->own_axis[axis] = -1;
    if (!(mask >> axis & 1))
      continue;
    if (own >= t->ndim)
      return false;
    if (t->shape[own] != x->shape[axis] && !(t->shape[own] == 1 && loose >> axis & 1))
      return false;
    o->own_axis[axis] = t->shape[own] == 1 ? -1 : own;
    own++;
  }
  return own == t->ndim;
}

static bool matches_parameter(const problem *p, operand *o) {
  const int ndim = p->operands[X].tensor.ndim, own = o->tensor.ndim;
  const unsigned normalized = normalized_axes(p), all = (1U << ndim) - 1;
  if (own >= ndim)
    return spans(p, o, all, all);
  const int count = __builtin_popcount(normalized);
  const bool trailing = normalized == (all & all << (ndim - count));
  return spans(p, o, normalized, 0) ||
         (trailing && own <= count && spans(p, o, all << (ndim - own), all));
}

static bool matches_statistic(const problem *p, operand *o) {
  const unsigned normalized = normalized_axes(p);
  if (o->tensor.ndim != p->operands[X].tensor.ndim)
    return spans(p, o, ~normalized, 0);
  for (int axis = 0; axis < o->tensor.ndim; axis++)
    if (normalized >> axis & 1 && o->tensor.shape[axis] != 1)
      return false;
  return spans(p, o, ~0U, normalized);
}

static bool matches_scale(const problem *p, operand *o) {
  const normops_tensor *x = &p->operands[X].tensor;
  const int last = x->ndim - 1;
  if (o->tensor.ndim != x->ndim || last < 0)
    return o->tensor.ndim == x->ndim;
  const int64_t cols = x->shape[last], blocks = o->tensor.shape[last];
  if (cols > 0 && blocks != 1 && (blocks == 0 || cols % (16 * blocks) != 0))
    return false;
  operand but_last = *o;
  but_last.tensor.shape[last] = cols;
  const bool matches = spans(p, &but_last, ~0U, has_flag(p, NORMOPS_GIVEN_SCALE) ? ~0U : 0);
  memcpy(o->own_axis, but_last.own_axis, sizeof o->own_axis);
  o->own_axis[last] = blocks == 1 ? -1 : last;
  return matches;
}

int64_t rotated_length(const problem *p) {
  const normops_tensor *x = &p->operands[X].tensor;
  return p->args.rotary_dim ? p->args.rotary_dim : x->shape[x->ndim - 1];
}

pairing pairing_of(const problem *p, int64_t col) {
  const normops_tensor *x = &p->operands[X].tensor;
  if (!has(p, ROTARY_COS) || col % x->shape[x->ndim - 1] >= rotated_length(p))
    return (pairing){0};
  const int64_t index = col % x->shape[x->ndim - 1], half = rotated_length(p) / 2;
  if (has_flag(p, NORMOPS_ROTARY_ADJACENT))
    return (pairing){true, index % 2, index % 2 ? col - 1 : col + 1, index / 2};
  return (pairing){true, index >= half, index >= half ? col - half : col + half, index % half};
}

static bool matches_table(const problem *p, operand *o) {
  const normops_tensor *x = &p->operands[X].tensor;
  const int last = x->ndim - 1;
  if (last < 0 || o->tensor.ndim != x->ndim || !(normalized_axes(p) >> last & 1))
    return false;
  const int64_t rotated = rotated_length(p);
  operand but_last = *o;
  but_last.tensor.shape[last] = 1;
  const bool matches = spans(p, &but_last, ~0U, ~0U);
  memcpy(o->own_axis, but_last.own_axis, sizeof o->own_axis); /* bind_rows sees to the last axis */
  return matches && rotated >= 0 && rotated % 2 == 0 && rotated <= x->shape[last] &&
         o->tensor.shape[last] == rotated / 2;
}

bool is_empty(const normops_tensor *t) {
  for (int axis = 0; axis < t->ndim; axis++)
    if (t->shape[axis] == 0)
      return true;
  return false;
}

static bool has_whole_blocks(const normops_tensor *t) {
  const int block = format_of(t->dtype)->block, last = t->ndim - 1;
  if (block == 1 || is_empty(t))
    return true;
  for (int axis = 0; axis < last; axis++)
    if (t->shape[axis] > 1 && t->strides[axis] % block != 0)
      return false;
  return last >= 0 && t->shape[last] % block == 0 && t->strides[last] == 1;
}

static bool matches(const problem *p, role r, operand *o) {
  if (is_parameter(r))
    return matches_parameter(p, o);
  if (is_statistic(r)) /* which an empty row does not have */
    return matches_statistic(p, o) &&
           (!is_output(p, r) || is_empty(&o->tensor) || !is_empty(&p->operands[X].tensor));
  if (is_table(r))
    return matches_table(p, o);
  if (is_scale(r))
    return matches_scale(p, o);
  return spans(p, o, ~0U, r == GATE ? ~0U : 0) && has_whole_blocks(&o->tensor);
}

bool match_shapes(problem *p) {
  const int ndim = p->operands[X].tensor.ndim;
  if (!has(p, X) || (!normalized_axes(p) && (ndim != 0 || p->args.num_axes != 0)))
    return false;
  if ((has(p, Q) || has(p, Q_SCALE)) && ndim > 0 && normalized_axes(p) != 1U << (ndim - 1))
    return false;
  EACH_ROLE (r) {
    if (has(p, r) && !matches(p, r, &p->operands[r]))
      return false;
  }
  return !has(p, Q_ZERO) ||
         (has(p, Q_SCALE) && memcmp(shape_of(p, Q_ZERO).at, shape_of(p, Q_SCALE).at,
                                    (size_t)ndim * sizeof(int64_t)) == 0);
}

int64_t block_length(const problem *p) {
  if (!has(p, Q_SCALE))
    return format_of(dtype_of(p, Q))->block;
  const normops_tensor *scale = &p->operands[Q_SCALE].tensor;
  return scale->ndim > 0 ? p->cols / scale->shape[scale->ndim - 1] : 1;
}

static bool has_legal_type(const problem *p, role r) {
  const normops_dtype dtype = dtype_of(p, r);
  if (is_scale(r))
    return dtype == (r == Q_SCALE ? NORMOPS_F32 : NORMOPS_I8);
  return r == Q ? is_quantized(dtype) : is_float(dtype);
}

static bool has_legal_scales(const problem *p) {
  if (!has(p, Q) || has_blocks(dtype_of(p, Q)))
    return !has(p, Q_SCALE) && !has(p, Q_ZERO) && !has_flag(p, NORMOPS_GIVEN_SCALE);
  return has(p, Q_SCALE) && (!has(p, Q_ZERO) || dtype_of(p, Q) == NORMOPS_I8);
}

static bool has_legal_rotation(const problem *p) {
  if (!has(p, ROTARY_COS))
    return !has(p, ROTARY_SIN) && !p->args.rotary_dim && !has_flag(p, NORMOPS_ROTARY_ADJACENT);
  return has(p, ROTARY_SIN) &&
         (has_flag(p, NORMOPS_GATE_FIRST) || (!has(p, GATE) && !has_flag(p, ACTIVATIONS)));
}

bool has_legal_options(const problem *p) {
  EACH_ROLE (r) {
    if (has(p, r) && !has_legal_type(p, r))
      return false;
  }
  const bool layer = p->args.kind == NORMOPS_LAYER, gate_first = has_flag(p, NORMOPS_GATE_FIRST);
  if (has_flag(p, NORMOPS_GIVEN_STATS) && (!has(p, VARIANCE) || (layer && !has(p, MEAN))))
    return false;
  if ((gate_first && !has(p, GATE)) || !has_legal_rotation(p))
    return false;
  if (p->entry == BACKWARD)
    return !has_flag(p, ACTIVATIONS);
  if (__builtin_popcount(p->args.flags & ACTIVATIONS) > 1)
    return false;
  if (has(p, RESIDUAL_OUT) ? !has(p, RESIDUAL) && !has(p, INPUT_BIAS)
                           : has_flag(p, NORMOPS_UNROUNDED_SUM))
    return false;
  return has_legal_scales(p) && !(has(p, Q) && computes_in_double(p));
}
