/* Random legal descriptors. Uniform choices would nearly always end in the gathering fallback, so
 * most problems are tidy: their tensors agree on the order of axes and on a model's mix of types.
 */
#include "catalog.h"

typedef enum { ONE_TYPE, F32_PARAMETERS, F32_RESIDUAL, ANY_TYPES } type_mix;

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
  int64_t stride = 1;
  for (int i = t->ndim - 1; i >= 0; i--) {
    const int axis = order[i];
    if ((wild || i < t->ndim - 1) && one_in(b->random, wild ? 4 : 8))
      stride += between(b->random, 1, 5);
    t->strides[axis] = (wild || i == 0) && one_in(b->random, wild ? 4 : 16) ? -stride : stride;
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
  if (data == NORMOPS_F64)
    return data;
  if (b->types == ANY_TYPES)
    return between(b->random, NORMOPS_F32, NORMOPS_BF16);
  const bool in_stream = r == RESIDUAL || r == RESIDUAL_OUT || r == DRESIDUAL_OUT || r == DX;
  if ((b->types == F32_PARAMETERS && is_parameter(r)) || (b->types == F32_RESIDUAL && in_stream))
    return NORMOPS_F32;
  return data;
}

static dims choose_shape(const builder *b, role r) {
  const unsigned normalized = normalized_axes(b->p);
  const role model = r == DWEIGHT || (b->tidy && is_parameter(r) && r != WEIGHT) ? WEIGHT : r;
  if (model != r && has(b->p, model)) {
    dims shape = {.ndim = b->p->operands[model].tensor.ndim};
    memcpy(shape.at, b->p->operands[model].tensor.shape, sizeof shape.at);
    return shape;
  }
  if (is_parameter(r) && one_in(b->random, 3))
    return extents(b->p, (unsigned)pick(b->random, 256), true);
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
  for (int axis = 0; axis < t->ndim; axis++)
    if (t->strides[axis] == 0 && t->shape[axis] > 1)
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

static void add_forward_tensors(const builder *b) {
  problem *p = b->p;
  if (one_in(b->random, 8)) {
    p->args.flags |= NORMOPS_GIVEN_STATS;
    p->data = NORMAL; /* random statistics would take a hard row's z out of range */
  }
  if (one_in(b->random, 2))
    add_random(b, BIAS);
  if (one_in(b->random, 3))
    add_random(b, RESIDUAL);
  if (has(p, RESIDUAL) && !one_in(b->random, 4))
    add_output(b, RESIDUAL_OUT, RESIDUAL, X);
  if (!one_in(b->random, 8))
    add_output(b, Y, X, RESIDUAL);
  const bool wanted = !has(p, Y) || one_in(b->random, 2);
  for (role r = p->args.kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= NORM; r++)
    if ((has_flag(p, NORMOPS_GIVEN_STATS) && r <= VARIANCE) || (wanted && one_in(b->random, 2)))
      add_random(b, r);
}

static void add_backward_tensors(const builder *b) {
  b->p->parameters = NORMAL;
  add_random(b, DY);
  if (one_in(b->random, 3))
    add_random(b, DRESIDUAL_OUT);
  if (!one_in(b->random, 6))
    add_output(b, DX, DY, DRESIDUAL_OUT);
  if (has(b->p, WEIGHT) && !one_in(b->random, 4))
    add_random(b, DWEIGHT);
  if (one_in(b->random, 2))
    add_random(b, DBIAS);
}

problem random_problem(generator *random, entry_point entry, int64_t elements) {
  static const normops_dtype dtypes[] = {NORMOPS_F32,  NORMOPS_F32,  NORMOPS_F16, NORMOPS_F16,
                                         NORMOPS_BF16, NORMOPS_BF16, NORMOPS_F64};
  static const double offsets[] = {0, 0, 0, 1, -0.3};
  const normops_kind kind = between(random, NORMOPS_RMS, NORMOPS_L2);
  const normops_dtype dtype = PICK(random, dtypes);
  problem p = begin(entry, kind, dtype, random_shape(random, elements));
  choose_axes(random, &p);
  const int emptied = pick(random, 128);
  if (emptied < p.operands[X].tensor.ndim && !(normalized_axes(&p) >> emptied & 1))
    p.operands[X].tensor.shape[emptied] = 0;
  p.seed = (uint64_t)pick(random, INT32_MAX);
  p.place = pick(random, PLACEMENTS);
  p.data = one_in(random, 2) ? MIXED : NORMAL;
  p.parameters = one_in(random, 8) ? MIXED_FINITE : NORMAL;
  p.args.eps = random_eps(random);
  if (kind == NORMOPS_L2 && one_in(random, 2))
    p.args.flags |= NORMOPS_L2_CLAMP;
  if (one_in(random, 5))
    p.args.flags |= NORMOPS_ROUND_BEFORE_WEIGHT;

  builder b = {.random = random, .p = &p};
  b.tidy = !one_in(random, 3);
  b.types = pick(random, ANY_TYPES + 1);
  order_axes(random, b.order, p.operands[X].tensor.ndim, one_in(random, 4));
  choose_strides(&b, X);
  if (!one_in(random, 4)) {
    add_random(&b, WEIGHT);
    p.args.weight_offset = PICK(random, offsets);
  }
  if (entry == BACKWARD)
    add_backward_tensors(&b);
  else
    add_forward_tensors(&b);
  return p;
}
