/* Calls the library on a problem, and looks at what changed. */
#include "problem.h"

#include <stdlib.h>

void stage(const problem *p, call *c) {
  c->entry = p->entry;
  c->args = p->args;
  c->parts = p->parts;
  c->grads = normops_make_grads(NULL, NULL);
  c->grads.flags = has_flag(p, NORMOPS_GIVEN_STATS) ? NORMOPS_FROZEN_STATS : 0;
  const normops_tensor **fields[ROLES] = {
      &c->args.x,        &c->args.residual,       &c->args.weight,     &c->args.bias,
      &c->args.gate,     &c->args.input_bias,     &c->args.rotary_cos, &c->args.rotary_sin,
      &c->grads.dy,      &c->grads.dresidual_out, &c->args.y,          &c->args.residual_out,
      &c->args.mean,     &c->args.variance,       &c->args.rstd,       &c->args.norm,
      &c->args.q,        &c->args.q_scale,        &c->args.q_zero,     &c->grads.dx,
      &c->grads.dweight, &c->grads.dbias};
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    c->tensors[r] = o->present ? o->tensor : (normops_tensor){0};
    *fields[r] = o->present ? &c->tensors[r] : NULL;
    if (o->present && o->owner == r)
      memcpy(o->live, o->initial, (size_t)o->size);
  }
}

static normops_status invoke_row_call(const call *c) {
  const normops_tensor *t = c->tensors;
  const normops_dtype dtype = t[X].dtype;
  const size_t rows = (size_t)t[X].shape[0], cols = (size_t)t[X].shape[1];
  const double eps = c->args.eps;
  void *x = t[X].data, *weight = t[WEIGHT].data, *y = t[Y].data;
  if (c->args.residual)
    return normops_fused_add_rms_norm(dtype, rows, cols, x, t[RESIDUAL].data, weight, eps);
  if (c->args.kind == NORMOPS_RMS)
    return normops_rms_norm(dtype, rows, cols, x, weight, eps, y);
  if (c->args.kind == NORMOPS_LAYER)
    return normops_layer_norm(dtype, rows, cols, x, weight, t[BIAS].data, eps, y);
  return normops_l2_norm(dtype, rows, cols, x, eps, y);
}

static normops_status invoke_parts(const call *c) {
  const normops_status status = normops_forward_part(&c->args, c->parts - 1, c->parts);
  for (size_t part = c->parts - 1; part-- > 0;)
    if (normops_forward_part(&c->args, part, c->parts) != status)
      return -1;
  return status;
}

normops_status invoke(const call *c) {
  if (c->entry == FORWARD && c->parts > 0)
    return invoke_parts(c);
  if (c->entry == ROW_CALL)
    return invoke_row_call(c);
  return c->entry == FORWARD ? normops_forward(&c->args) : normops_backward(&c->args, &c->grads);
}

normops_status run(const problem *p) {
  call c;
  stage(p, &c);
  return invoke(&c);
}

static bool is_unchanged(const operand *o) {
  return !o->present || memcmp(o->live, o->initial, (size_t)o->size) == 0;
}

normops_status run_on_the_stored_sum(const problem *p) {
  char *sum = memcpy(zeroed(p->operands[RESIDUAL_OUT].size, 1), p->operands[RESIDUAL_OUT].live,
                     (size_t)p->operands[RESIDUAL_OUT].size);
  call c;
  stage(p, &c);
  memcpy(p->operands[RESIDUAL_OUT].live, sum, (size_t)p->operands[RESIDUAL_OUT].size);
  free(sum);
  c.args.x = c.args.residual_out;
  c.args.input_bias = c.args.residual = c.args.residual_out = NULL;
  return invoke(&c);
}

bool wrote_nothing(const problem *p) {
  EACH_ROLE (r) {
    if (!is_unchanged(&p->operands[r]))
      return false;
  }
  return true;
}

static bool kept_gaps(const operand *o) {
  const int64_t element = size_of(o->tensor.dtype);
  int64_t count, *offsets = list_elements(&o->tensor, &count);
  bool kept = true;
  if (count * element < o->size) {
    char *undone = memcpy(zeroed(o->size, 1), o->live, (size_t)o->size);
    for (int64_t i = 0; i < count; i++)
      memcpy(undone + o->origin + offsets[i], o->initial + o->origin + offsets[i], (size_t)element);
    kept = memcmp(undone, o->initial, (size_t)o->size) == 0;
    free(undone);
  }
  free(offsets);
  return kept;
}

bool wrote_only_outputs(const problem *p) {
  bool written[ROLES] = {false};
  EACH_ROLE (r) {
    if (is_output(p, r))
      written[p->operands[r].owner] = true;
  }
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    if (o->owner == r && !(written[r] ? kept_gaps(o) : is_unchanged(o)))
      return false;
  }
  return true;
}

static uint64_t canonical_bits(normops_dtype dtype, double value) {
  if (isnan(value))
    return 1;
  return fabs(value) <= (dtype == NORMOPS_F64 ? DBL_MIN : FLT_MIN) ? 0 : bits_of(value);
}

/* A tier may store a subnormal bf16 sum as zero, which changes the whole row. */
static bool may_flush_sum(const problem *p, int64_t row) {
  if (!is_output(p, RESIDUAL_OUT) || dtype_of(p, RESIDUAL_OUT) != NORMOPS_BF16)
    return false;
  for (int64_t col = 0; col < p->cols; col++) {
    if (fabs(output(p, RESIDUAL_OUT, row, col)) > FLT_MIN)
      continue;
    if (has_flag(p, NORMOPS_GATE_FIRST) || has(p, INPUT_BIAS) ||
        input(p, X, row, col) + input(p, RESIDUAL, row, col) != 0)
      return true;
  }
  return false;
}

uint64_t digest_row(const problem *p, role r, int64_t row) {
  uint64_t hash = 0;
  if (p->cols == 0 || may_flush_sum(p, row))
    return hash;
  const int64_t step = is_statistic(r) ? p->cols : is_scale(r) ? block_length(p) : 1;
  for (int64_t col = 0; col < p->cols; col += step)
    hash = mix(hash, canonical_bits(dtype_of(p, r), output(p, r, row, col)));
  for (int64_t col = 0; col < p->cols && has_blocks(dtype_of(p, r)); col += block_length(p))
    hash = mix(hash, canonical_bits(NORMOPS_F32, scale_at(p, row, col)));
  return hash;
}

uint64_t digest_of(const problem *p, role r) {
  uint64_t hash = 0;
  if (is_output(p, r))
    for (int64_t row = 0; row < p->rows; row++)
      hash = mix(hash, digest_row(p, r, row));
  return hash;
}

uint64_t digest(const problem *p) {
  uint64_t hash = 0;
  EACH_ROLE (r) {
    hash = mix(hash, digest_of(p, r));
  }
  return hash;
}
