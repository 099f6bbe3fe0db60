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

static pattern pattern_of(layout l) {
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
      [SCATTERED] = {DIMS(0, 7, 41), DIMS(2), usual, DIMS(-900, 2, 21)}};
  return patterns[l];
}

problem layout_problem(entry_point entry, normops_kind kind, normops_dtype dtype, layout l,
                       int64_t elements) {
  pattern form = pattern_of(l);
  int64_t fixed = 1;
  for (int axis = 0; axis < form.shape.ndim; axis++)
    fixed *= form.shape.at[axis] ? form.shape.at[axis] : 1;
  for (int axis = 0; axis < form.shape.ndim; axis++)
    if (form.shape.at[axis] == 0)
      form.shape.at[axis] = elements / fixed + 1;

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
    return p;
  }
  add(&p, Y, dtype);
  if (kind == NORMOPS_LAYER)
    add_shaped(&p, BIAS, dtype, weight_shape);
  for (role r = kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= NORM; r++)
    add(&p, r, wider);
  return p;
}
