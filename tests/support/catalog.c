/* The fixed problems. */
#include "catalog.h"

problem row_problem(operation op, normops_dtype dtype, int64_t rows, int64_t cols, bool affine) {
  static const normops_kind kinds[] = {NORMOPS_RMS, NORMOPS_RMS, NORMOPS_LAYER, NORMOPS_L2};
  problem p = begin(ROW_CALL, kinds[op], dtype, DIMS(rows, cols));
  p.seed = (uint64_t)(rows + 1000 * cols);
  if (op == FUSED_ADD) {
    add(&p, RESIDUAL, dtype);
    add_in_place(&p, RESIDUAL_OUT, RESIDUAL);
    add_in_place(&p, Y, X);
  } else {
    add(&p, Y, dtype);
  }
  if (affine && op != L2_NORM)
    add(&p, WEIGHT, dtype);
  if (affine && op == LAYER_NORM)
    add(&p, BIAS, dtype);
  return p;
}

problem matrix_problem(normops_kind kind, normops_dtype dtype, int64_t rows, int64_t cols) {
  problem p = begin(BACKWARD, kind, dtype, DIMS(rows, cols));
  p.seed = (uint64_t)(rows + 1000 * cols);
  add(&p, WEIGHT, dtype);
  add(&p, DY, dtype);
  for (role r = DX; r <= DBIAS; r++)
    add(&p, r, dtype);
  return p;
}

typedef struct {
  dims shape; /* the axis of extent 0 grows to give the wanted size */
  dims axes, weight_shape, strides;
} pattern;

static pattern pattern_of(layout l, uint64_t seed) {
  const dims usual = {0};
  const pattern patterns[LAYOUTS] = {
      [DENSE_ROWS] = {DIMS(0, 777), DIMS(1), usual, usual},
      [SHORT_ROWS] = {DIMS(0, 24), DIMS(1), usual, usual},
      [FEW_LONG_ROWS] = {DIMS(3, 0), DIMS(1), usual, usual},
      [HEADS] = {DIMS(0, 5, 64), DIMS(2), DIMS(1, 5, 64), DIMS(960, 64, 1)},
      [GROUPS] = {DIMS(0, 3, 4, 77), DIMS(2, 3), DIMS(1, 3, 4, 1), usual},
      [GROUPS_LAST] = {DIMS(0, 21, 3, 20), DIMS(1, 3), DIMS(1, 1, 3, 20), usual},
      [CHANNELS] = {DIMS(0, 19, 83), DIMS(1), usual, usual},
      [BATCH] = {DIMS(0, 6, 50), DIMS(0, 2), DIMS(1, 6, 1), usual},
      [LEADING_AXIS] = {DIMS(45, 0), DIMS(0), usual, usual},
      [SCATTERED] = {DIMS(0, 7, 41), DIMS(2), usual, DIMS(-900, 2, 21)},
      [NARROW_ROWS] = {DIMS(0, 2 + (int64_t)(seed % 15)), DIMS(1), usual, usual},
      [MAPS_2X2] = {DIMS(0, 8, 3, 2, 2), DIMS(2, 3, 4), DIMS(1, 8, 3, 1, 1), usual},
      [MAPS_7X7] = {DIMS(3, 0, 7, 7), DIMS(0, 2, 3), DIMS(1, 0, 1, 1), usual},
      [RGB_PLANES] = {DIMS(0, 3, 9, 11), DIMS(1), usual, usual},
      [RGB_PIXELS] = {DIMS(0, 13, 17, 3), DIMS(1, 2), DIMS(1, 1, 1, 3), usual},
      [BATCH_LAST] = {DIMS(2, 5, 7, 0), DIMS(0, 1, 2), DIMS(1, 1, 1, 0), usual},
      [INSTANCE_LAST] = {DIMS(0, 5, 7, 37), DIMS(1, 2), DIMS(1, 1, 1, 37), usual},
      [TRANSPOSED_X] = {DIMS(0, 75), DIMS(1), usual, usual},
      [TRANSPOSED_Y] = {DIMS(0, 75), DIMS(1), usual, usual},
      [TOKEN_WEIGHTS] = {DIMS(0, 90), DIMS(1), DIMS(0, 90), usual},
      [SHIFTED_GROUPS] = {DIMS(0, 3, 4, 77), DIMS(2, 3), DIMS(1, 3, 4, 1), usual},
      [SHIFTED_GROUPS_LAST] = {DIMS(0, 35, 3, 6), DIMS(1, 3), DIMS(1, 1, 3, 6), usual}};
  return patterns[l];
}

static void grow(dims *shape, int64_t extent) {
  for (int axis = 0; axis < shape->ndim; axis++)
    if (shape->at[axis] == 0)
      shape->at[axis] = extent;
}

/* The layouts that a pattern cannot describe. */
static void rearrange(problem *p, layout l) {
  const bool backward = p->entry == BACKWARD;
  const int64_t rows = p->operands[X].tensor.shape[0];
  if (l == TRANSPOSED_X)
    set_strides(p, X, DIMS(1, rows));
  if (l == TRANSPOSED_Y) {
    set_strides(p, backward ? DY : Y, DIMS(1, rows));
    set_strides(p, backward ? DX : Y, DIMS(1, rows));
  }
  if (l == SHIFTED_GROUPS || l == SHIFTED_GROUPS_LAST) {
    const role r = backward ? DRESIDUAL_OUT : RESIDUAL;
    add(p, r, dtype_of(p, X));
    set_strides(p, r, l == SHIFTED_GROUPS ? DIMS(12, 4, 1, 0) : DIMS(18, 0, 6, 1));
  }
}

problem layout_problem(entry_point entry, normops_kind kind, normops_dtype dtype, layout l,
                       int64_t elements) {
  pattern form = pattern_of(l, mix((uint64_t)elements, 4 * (uint64_t)kind + (uint64_t)dtype));
  int64_t fixed = 1;
  for (int axis = 0; axis < form.shape.ndim; axis++)
    fixed *= form.shape.at[axis] ? form.shape.at[axis] : 1;
  grow(&form.shape, elements / fixed + 1);
  grow(&form.weight_shape, elements / fixed + 1);

  problem p = begin(entry, kind, dtype, form.shape);
  p.seed = (uint64_t)elements + l;
  set_axes(&p, form.axes);
  if (form.strides.ndim)
    set_strides(&p, X, form.strides);
  const dims weight_shape =
      form.weight_shape.ndim ? form.weight_shape : extents(&p, normalized_axes(&p), false);
  const normops_dtype wider = dtype == NORMOPS_F64 ? dtype : NORMOPS_F32;
  add_shaped(&p, WEIGHT, dtype, weight_shape);
  if (entry == BACKWARD) {
    add(&p, DY, dtype);
    add(&p, DX, dtype);
    add_shaped(&p, DWEIGHT, wider, weight_shape);
    add_shaped(&p, DBIAS, wider, weight_shape);
  } else {
    add(&p, Y, dtype);
    if (kind == NORMOPS_LAYER)
      add_shaped(&p, BIAS, dtype, weight_shape);
    for (role r = kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= NORM; r++)
      add(&p, r, wider);
  }
  rearrange(&p, l);
  return p;
}

bool can_rotate(const problem *p) {
  const normops_tensor *x = &p->operands[X].tensor;
  return x->ndim > 0 && normalized_axes(p) >> (x->ndim - 1) && x->shape[x->ndim - 1] >= 2;
}

void rotate(problem *p, int64_t length, normops_dtype dtype, unsigned mask) {
  dims shape = extents(p, mask, true);
  const int64_t extent = shape_of(p, X).at[shape.ndim - 1];
  p->entry = FORWARD;
  p->args.rotary_dim = length == 0 && extent % 2 ? extent - 1 : length;
  shape.at[shape.ndim - 1] = rotated_length(p) / 2;
  add_shaped(p, ROTARY_COS, dtype, shape);
  add_shaped(p, ROTARY_SIN, dtype, shape);
}

void fuse(problem *p, fusion f) {
  static const uint32_t flags[FUSIONS] = {[SILU_GATE] = NORMOPS_SILU | NORMOPS_ROUND_BEFORE_WEIGHT,
                                          [SIGMOID_GATE] = NORMOPS_SIGMOID,
                                          [SILU_GATE_FIRST] = NORMOPS_SILU | NORMOPS_GATE_FIRST |
                                                              NORMOPS_ROUND_BEFORE_WEIGHT,
                                          [SILU_ALONE] = NORMOPS_SILU,
                                          [SIGMOID_ALONE] = NORMOPS_SIGMOID,
                                          [GATED_RESIDUAL] = NORMOPS_GATE_FIRST,
                                          [SCALED_RESIDUAL] = NORMOPS_GATE_FIRST,
                                          [UNROUNDED_ADD] = NORMOPS_UNROUNDED_SUM,
                                          [RELU_ALONE] = NORMOPS_RELU,
                                          [GELU_ALONE] = NORMOPS_GELU};
  const normops_dtype dtype = dtype_of(p, X);
  const unsigned ends = 1U | 1U << (p->operands[X].tensor.ndim - 1);
  p->entry = FORWARD;
  p->args.flags |= flags[f];
  if (f <= SILU_GATE_FIRST)
    add(p, GATE, dtype);
  if (f == GATED_RESIDUAL || f == SCALED_RESIDUAL)
    add_shaped(p, GATE, dtype, extents(p, f == GATED_RESIDUAL ? ends : 0, true));
  if (f == GATED_RESIDUAL || f == SCALED_RESIDUAL || f == UNROUNDED_ADD || f == BIASED_ADD) {
    add(p, RESIDUAL, dtype);
    add_in_place(p, RESIDUAL_OUT, RESIDUAL);
  }
  if (f == BIASED_ADD)
    add(p, INPUT_BIAS, dtype);
  if (f == ROTATED_HALVES && can_rotate(p))
    rotate(p, 0, dtype, 1);
  if (f == ROTATED_PAIRS && can_rotate(p)) {
    rotate(p, (shape_of(p, X).at[shape_of(p, X).ndim - 1] + 2) / 4 * 2, dtype, 1);
    p->args.flags |= NORMOPS_ROTARY_ADJACENT;
  }
  if (f == ADD_AFTER) {
    add_shaped(p, BIAS, dtype, shape_of(p, X));
    add_in_place(p, Y, BIAS);
  }
}

void quantize(problem *p, scheme s, int64_t blocks) {
  static const normops_dtype dtypes[SCHEMES] = {NORMOPS_I8, NORMOPS_I8, NORMOPS_F8_E4M3,
                                                NORMOPS_Q8_0, NORMOPS_Q8_K};
  dims scales = shape_of(p, X);
  scales.at[scales.ndim - 1] = blocks;
  p->entry = FORWARD;
  add(p, Q, dtypes[s]);
  if (!has_blocks(dtypes[s]))
    add_shaped(p, Q_SCALE, NORMOPS_F32, scales);
  if (s == I8_WITH_ZERO)
    add_shaped(p, Q_ZERO, NORMOPS_I8, scales);
}
