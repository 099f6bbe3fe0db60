/* Random legal descriptors. Uniform choices would nearly always end in the gathering fallback, so
 * most problems are tidy: their tensors agree on the order of axes and on a model's mix of types.
 */
#include "catalog.h"

typedef enum { ONE_TYPE, F32_PARAMETERS, F32_RESIDUAL, ANY_TYPES, WITH_F64 } type_mix;

typedef struct {
  generator *random;
  problem *p;
  bool tidy;
  type_mix types;
  int order[NORMOPS_MAX_DIMS]; /* of a tidy problem's axes in memory, outermost first */
} builder;

double random_eps(generator *random) {
  static const double usual[] = {1e-5, 1e-6, 1e-12, 0, 0, 1};
  if (!one_in(random, 4))
    return PICK(random, usual);
  return scaled(1.5, one_in(random, 4) ? between(random, -1074, 1023) : between(random, -280, 280));
}

static void order_axes(generator *random, int *order, int count, bool shuffle) {
  for (int i = 0; i < count; i++) {
    const int other = shuffle ? pick(random, i + 1) : i;
    order[i] = other == i ? i : order[other];
    order[other] = i;
  }
}

static dims random_shape(generator *random, int64_t elements) {
  dims shape = {.ndim = one_in(random, 4) ? between(random, 1, 8) : between(random, 2, 4)};
  int order[NORMOPS_MAX_DIMS];
  order_axes(random, order, shape.ndim, true);
  for (int i = 0; i < shape.ndim; i++) {
    const int remaining = shape.ndim - i;
    int64_t limit = remaining == 1 ? elements : 2 << pick(random, remaining == 2 ? 7 : 2);
    limit = limit < elements ? limit : elements;
    int64_t extent = 1 + pick(random, limit);
    if (extent > 16 && one_in(random, 4))
      extent -= extent % 16;
    shape.at[order[i]] = extent;
    elements /= extent;
  }
  return shape;
}

static void choose_axes(generator *random, problem *p) {
  const int ndim = p->operands[X].tensor.ndim, style = pick(random, 4);
  if (style == 0)
    return;
  int order[NORMOPS_MAX_DIMS] = {0};
  order_axes(random, order, ndim, style > 1);
  p->args.num_axes = style == 2 ? 1 : between(random, 1, ndim);
  for (int i = 0; i < p->args.num_axes; i++)
    p->args.axes[i] = order[ndim - 1 - i] - (one_in(random, 2) ? ndim : 0);
}

static void choose_strides(const builder *b, role r) {
  normops_tensor *t = &b->p->operands[r].tensor;
  const bool wild = !b->tidy && !one_in(b->random, 3);
  int order[NORMOPS_MAX_DIMS];
  if (wild || t->ndim != b->p->operands[X].tensor.ndim)
    order_axes(b->random, order, t->ndim, wild);
  else
    memcpy(order, b->order, sizeof order);
  const int block = format_of(t->dtype)->block, last = t->ndim - 1;
  int64_t stride = block > 1 ? t->shape[last] / block : 1;
  for (int i = last; i >= 0; i--) {
    const int axis = order[i];
    if (block > 1 && axis == last)
      continue;
    if ((wild || i < t->ndim - 1) && one_in(b->random, wild ? 4 : 8))
      stride += between(b->random, 1, 5);
    t->strides[axis] = (wild || i == 0) && one_in(b->random, wild ? 4 : 16) ? -stride : stride;
    t->strides[axis] *= block;
    if (!is_output(b->p, r) && one_in(b->random, wild ? 8 : 40))
      t->strides[axis] = 0;
    if (t->shape[axis] != 1)
      stride *= t->shape[axis] ? t->shape[axis] : 1;
    else if (one_in(b->random, 2))
      t->strides[axis] = one_in(b->random, 2) ? INT64_MIN : 0; /* ignored */
  }
}

static normops_dtype choose_dtype(const builder *b, role r) {
  const normops_dtype data = dtype_of(b->p, X);
  if (is_statistic(r))
    return one_in(b->random, 2) ? between(b->random, NORMOPS_F32, NORMOPS_F64) : NORMOPS_F32;
  if (b->types >= ANY_TYPES)
    return between(b->random, NORMOPS_F32, b->types == WITH_F64 ? NORMOPS_F64 : NORMOPS_BF16);
  const bool in_stream = r == RESIDUAL || r == RESIDUAL_OUT || r == DRESIDUAL_OUT || r == DX;
  if ((b->types == F32_PARAMETERS && is_parameter(r)) || (b->types == F32_RESIDUAL && in_stream))
    return NORMOPS_F32;
  return data;
}

static dims last_axes(dims shape, int count) {
  dims last = {.ndim = count};
  memcpy(last.at, shape.at + shape.ndim - count, (size_t)count * sizeof *last.at);
  return last;
}

static dims choose_shape(const builder *b, role r) {
  const unsigned normalized = normalized_axes(b->p);
  const role model = r == DWEIGHT || (b->tidy && is_parameter(r) && r != WEIGHT) ? WEIGHT : r;
  if (model != r && has(b->p, model))
    return shape_of(b->p, model);
  if ((is_parameter(r) || r == GATE) && one_in(b->random, 3))
    return extents(b->p, one_in(b->random, 3) ? ~0U : (unsigned)pick(b->random, 256), true);
  const int ndim = b->p->operands[X].tensor.ndim, count = __builtin_popcount(normalized);
  if (is_parameter(r) && normalized >> (ndim - count) == (1U << count) - 1 &&
      one_in(b->random, 4)) {
    const int kept = pick(b->random, count + 1);
    return last_axes(extents(b->p, (unsigned)pick(b->random, 256), true), kept);
  }
  const unsigned mask = is_parameter(r) ? normalized : is_statistic(r) ? ~normalized : ~0U;
  return extents(b->p, mask, one_in(b->random, 2));
}

static void add_random(const builder *b, role r) {
  const normops_dtype dtype = choose_dtype(b, r);
  add_shaped(b->p, r, dtype, choose_shape(b, r));
  choose_strides(b, r);
}

static bool can_overwrite(const problem *p, role input) {
  const normops_tensor *t = &p->operands[input].tensor;
  const normops_tensor *x = &p->operands[X].tensor;
  if (t->ndim != x->ndim)
    return false;
  for (int axis = 0; axis < t->ndim; axis++)
    if (t->shape[axis] != x->shape[axis] || (t->strides[axis] == 0 && t->shape[axis] > 1))
      return false;
  for (role r = Y; r < ROLES; r++)
    if (has(p, r) && p->operands[r].owner == input)
      return false;
  return has(p, input);
}

/* In place of one of two inputs, or on its own. */
static void add_output(const builder *b, role r, role usual, role other) {
  const role input = one_in(b->random, 4) ? other : usual;
  if (one_in(b->random, 3) && can_overwrite(b->p, input))
    add_in_place(b->p, r, input);
  else
    add_random(b, r);
}

static void add_given_statistics(const builder *b) {
  b->p->args.flags |= NORMOPS_GIVEN_STATS;
  b->p->data = NORMAL; /* random statistics would take a hard row's z out of range */
  for (role r = b->p->args.kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= VARIANCE; r++)
    add_random(b, r);
}

static void add_gate_or_activation(const builder *b) {
  static const uint32_t activations[] = {0,
                                         0,
                                         NORMOPS_SILU,
                                         NORMOPS_SILU,
                                         NORMOPS_SIGMOID,
                                         NORMOPS_RELU,
                                         NORMOPS_GELU,
                                         NORMOPS_GELU_TANH};
  b->p->args.flags |= PICK(b->random, activations);
  if (one_in(b->random, 4))
    return;
  add_random(b, GATE);
  if (one_in(b->random, 2))
    return;
  b->p->args.flags |= NORMOPS_GATE_FIRST;
  if (has_flag(b->p, NORMOPS_GIVEN_STATS))
    b->p->parameters = NORMAL; /* as for the data */
}

static void add_input_bias(const builder *b) {
  add_random(b, INPUT_BIAS);
  if (has_flag(b->p, NORMOPS_GIVEN_STATS))
    b->p->parameters = NORMAL;
}

static void add_rotation(const builder *b) {
  problem *p = b->p;
  const int last = p->operands[X].tensor.ndim - 1;
  const int64_t pairs = one_in(b->random, 2) ? 0 : 1 + pick(b->random, shape_of(p, X).at[last] / 2);
  const normops_dtype dtype = choose_dtype(b, WEIGHT);
  rotate(p, 2 * pairs, dtype, (unsigned)pick(b->random, 256));
  p->args.flags |= one_in(b->random, 2) ? NORMOPS_ROTARY_ADJACENT : 0;
  if (!b->tidy) { /* the tables need not be alike */
    dims shape = extents(p, (unsigned)pick(b->random, 256), true);
    shape.at[last] = rotated_length(p) / 2;
    add_shaped(p, ROTARY_SIN, choose_dtype(b, WEIGHT), shape);
  }
  choose_strides(b, ROTARY_COS);
  choose_strides(b, ROTARY_SIN);
}

static void add_quantized_output(const builder *b, scheme s, int64_t block) {
  problem *p = b->p;
  const int last = p->operands[X].tensor.ndim - 1;
  quantize(p, s, block > 1 ? p->operands[X].tensor.shape[last] / block : 1);
  const bool given = has(p, Q_SCALE) && one_in(b->random, 3);
  const int broadcast = given ? pick(b->random, 256) : 0;
  p->args.flags |= given ? NORMOPS_GIVEN_SCALE : 0;
  for (role r = Q; r <= Q_ZERO && has(p, r); r++) {
    for (int axis = 0; axis <= last && r != Q; axis++)
      if (broadcast >> axis & 1)
        p->operands[r].tensor.shape[axis] = 1;
    choose_strides(b, r);
  }
}

static void add_forward_tensors(const builder *b, bool has_statistics) {
  static const role replaced_by_y[] = {RESIDUAL, WEIGHT, BIAS, GATE};
  problem *p = b->p;
  if (one_in(b->random, 2))
    add_random(b, BIAS);
  if (one_in(b->random, 3))
    add_gate_or_activation(b);
  const bool ends_with_v =
      has_flag(p, NORMOPS_GATE_FIRST) || (!has(p, GATE) && !has_flag(p, ACTIVATIONS));
  if (ends_with_v && can_rotate(p) && one_in(b->random, 4))
    add_rotation(b);
  if (one_in(b->random, 6))
    add_input_bias(b);
  if (one_in(b->random, 3))
    add_random(b, RESIDUAL);
  if ((has(p, RESIDUAL) || has(p, INPUT_BIAS)) && !one_in(b->random, 4))
    add_output(b, RESIDUAL_OUT, RESIDUAL, X);
  if (has(p, RESIDUAL_OUT) && one_in(b->random, 3))
    p->args.flags |= NORMOPS_UNROUNDED_SUM;
  if (!one_in(b->random, has(p, Q) ? 2 : 8))
    add_output(b, Y, X, PICK(b->random, replaced_by_y));
  const bool wanted = has_statistics && (!has(p, Y) || one_in(b->random, 2));
  for (role r = p->args.kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= NORM; r++)
    if (wanted && !has(p, r) && one_in(b->random, 2))
      add_random(b, r);
  if (one_in(b->random, 8))
    p->parts = (size_t)between(b->random, 1, 9);
}

static void add_backward_tensors(const builder *b) {
  b->p->gradients = one_in(b->random, 4) ? MIXED_FINITE : NORMAL;
  add_random(b, DY);
  if (one_in(b->random, 3))
    add_random(b, DRESIDUAL_OUT);
  if (!one_in(b->random, 6))
    add_output(b, DX, DY, one_in(b->random, 2) ? X : DRESIDUAL_OUT);
  if (has(b->p, WEIGHT) && !one_in(b->random, 4))
    add_random(b, DWEIGHT);
  if (one_in(b->random, 2))
    add_random(b, DBIAS);
}

/* The row length of a quantized call is a multiple of this. */
static int64_t choose_block(generator *random, scheme s) {
  static const int64_t lengths[] = {1, 1, 1, 16, 48, 128};
  return s == Q8_0 ? 32 : s == Q8_K ? 256 : PICK(random, lengths);
}

static problem random_x(generator *random, entry_point entry, int64_t elements, int64_t block) {
  static const normops_dtype dtypes[] = {NORMOPS_F32,  NORMOPS_F32,  NORMOPS_F16, NORMOPS_F16,
                                         NORMOPS_BF16, NORMOPS_BF16, NORMOPS_F64};
  const normops_kind kind = between(random, NORMOPS_RMS, NORMOPS_L2);
  const normops_dtype dtype = dtypes[pick(random, (int64_t)COUNT(dtypes) - (block > 0))];
  dims shape = random_shape(random, block > 0 ? (elements - 1) / block + 1 : elements);
  if (block > 0)
    shape.at[shape.ndim - 1] *= block;
  else if (one_in(random, 100))
    shape.ndim = 0;
  problem p = begin(entry, kind, dtype, shape);
  if (block == 0 && shape.ndim > 0)
    choose_axes(random, &p);
  const int emptied = pick(random, 128);
  if (emptied < shape.ndim - (block > 0))
    p.operands[X].tensor.shape[emptied] = 0;
  return p;
}

static bool has_empty_rows(const problem *p) {
  const dims row = extents(p, normalized_axes(p), false);
  for (int axis = 0; axis < row.ndim; axis++)
    if (row.at[axis] == 0)
      return true;
  return false;
}

problem random_problem(generator *random, entry_point entry, int64_t elements) {
  static const double offsets[] = {0, 0, 0, 1, -0.3};
  const scheme s = pick(random, SCHEMES);
  const int64_t block = entry == FORWARD && one_in(random, 6) ? choose_block(random, s) : 0;
  problem p = random_x(random, entry, elements, block);
  p.seed = (uint64_t)pick(random, INT32_MAX);
  p.place = pick(random, PLACEMENTS);
  p.data = one_in(random, 2) ? MIXED : NORMAL;
  p.parameters = one_in(random, 8) ? MIXED_FINITE : NORMAL;
  p.args.eps = random_eps(random);
  if (p.args.kind == NORMOPS_L2 && one_in(random, 2))
    p.args.flags |= NORMOPS_L2_CLAMP;
  if (one_in(random, 5))
    p.args.flags |= NORMOPS_ROUND_BEFORE_WEIGHT;

  builder b = {.random = random, .p = &p};
  b.tidy = !one_in(random, 3);
  b.types = one_in(random, 10) && block == 0 ? WITH_F64 : pick(random, WITH_F64);
  order_axes(random, b.order, p.operands[X].tensor.ndim, one_in(random, 4));
  choose_strides(&b, X);
  if (!one_in(random, 4)) {
    add_random(&b, WEIGHT);
    p.args.weight_offset = PICK(random, offsets);
  }
  if (one_in(random, 8) && !has_empty_rows(&p))
    add_given_statistics(&b);
  if (block > 0)
    add_quantized_output(&b, s, block);
  if (entry == BACKWARD)
    add_backward_tensors(&b);
  else
    add_forward_tensors(&b, !has_empty_rows(&p));
  return p;
}
