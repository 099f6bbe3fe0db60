/* Between the planes and the tensors of mean, variance, rstd and norm. */
#include "steps.h"

/* Between a statistic and reals. */
static void move_statistic(const Batch *batch, const Rows *rows, int op, const Kernels *kernels,
                           void *values, bool writes) {
  const Call *call = batch->call;
  const ptrdiff_t size = element_size(call, op), stride = call->axes[0].stride[op];
  const Lines reals = {values, 0};
  const Lines own = {stride == size ? rows->data[op] : (char *)batch->workspace->statistics.packed,
                     0};
  if (writes)
    normops_convert(kernels, own, call->type[op], reals, kernels->real, 1, rows->count);
  if (stride != size) {
    const Box box = writes ? (Box){rows->data[op], own.data, {{rows->count, stride, size}}}
                           : (Box){own.data, rows->data[op], {{rows->count, size, stride}}};
    normops_copy(&box, (size_t)size, false);
  }
  if (!writes)
    normops_convert(kernels, reals, kernels->real, own, call->type[op], 1, rows->count);
}

static double given_norm(const Call *call, double variance) {
  if (has_flag(call, NORMOPS_L2_CLAMP))
    return sqrt(variance) < call->eps ? call->eps : sqrt(variance);
  const double square = variance + call->eps;
  return isinf(square) ? 2 * sqrt(variance / 4 + call->eps / 4) : sqrt(square);
}

/* Returns false for a hard row. */
static bool take_given_row(const Batch *batch, size_t row, double mean, double variance) {
  const double norm = given_norm(batch->call, variance);
  const double scale = has_double_lanes(batch) ? scale_for_output(norm, norm == 0, mean) : 1;
  const double rstd = rstd_of(norm * scale),
               centre = has_double_lanes(batch) ? mean * scale : (float)mean;
  put(batch, SCALE, row, scale);
  put(batch, CENTRE, row, centre);
  put(batch, RSTD, row, rstd);
  put(batch, SHIFT, row, has_double_lanes(batch) ? -0.0 : -(mean - centre) * rstd);
  put(batch, VARIANCE, row, variance);
  return has_double_lanes(batch)
             ? scale == 1 || batch->row_plan->may_scale_rows
             : rstd >= 0x1p-60 && rstd <= 0x1p60 && fabs(mean) * (1 + rstd) <= 0x1p100;
}

/* Takes statistics that the lanes hold exactly as if they were sums, and notes the unusual rows. */
static void take_given_in_lanes(Batch *batch, RowSet *unusual) {
  const Constants constants = {.per_element = 1,
                               .added_eps = batch->row_plan->constants.added_eps,
                               .clamp_eps = batch->row_plan->constants.clamp_eps};
  const Rows *rows = &batch->rows;
  move_statistic(batch, rows, OP_VARIANCE, batch->kernels, plane(rows->planes, SQUARES), false);
  normops_pad_planes(batch, SQUARES, 1);
  batch->kernels->scale(rows->planes, rows->count, &constants, false, unusual);
  if (!batch->row_plan->constants.mean)
    return;
  move_statistic(batch, rows, OP_MEAN, batch->kernels, plane(rows->planes, CENTRE), false);
  for (size_t row = 0; row < rows->count; row++)
    if (RARELY(!(fabs(get(batch, CENTRE, row)) <= 0x1p50)))
      add_row(unusual, row);
}

void normops_take_given(Batch *batch) {
  RowSet *hard = &batch->hard;
  const Call *call = batch->call;
  const size_t rows = batch->rows.count;
  batch->rows.recentred = batch->row_plan->constants.mean || has_double_lanes(batch);
  if (has_double_lanes(batch) ||
      (call->type[OP_MEAN] != NORMOPS_F64 && call->type[OP_VARIANCE] != NORMOPS_F64))
    take_given_in_lanes(batch, hard);
  else
    memset(hard, 0xFF, sizeof *hard);
  if (is_empty(hard))
    return;
  double *means = batch->workspace->statistics.values[0];
  double *variances = batch->workspace->statistics.values[1];
  if (batch->row_plan->constants.mean)
    move_statistic(batch, &batch->rows, OP_MEAN, batch->kernels->in_double, means, false);
  move_statistic(batch, &batch->rows, OP_VARIANCE, batch->kernels->in_double, variances, false);
  const RowSet unusual = *hard;
  *hard = (RowSet){{0}};
  EACH_ROW (row, &unusual, rows)
    if (!take_given_row(batch, row, batch->row_plan->constants.mean ? means[row] : 0,
                        variances[row]))
      add_row(hard, row);
  normops_pad_planes(batch, SCALE, SHIFT + 1);
}

static double statistic(const Batch *batch, const Rows *rows, int op, size_t row) {
  if (op == OP_VARIANCE)
    return value_in(batch, rows, VARIANCE, row);
  const double scale = value_in(batch, rows, SCALE, row), rstd = value_in(batch, rows, RSTD, row);
  if (op == OP_MEAN)
    return (value_in(batch, rows, CENTRE, row) + value_in(batch, rows, DRIFT, row)) / scale;
  if (op == OP_RSTD)
    return rstd * scale;
  /* An rstd of 0 is that of a norm of 0, or of an infinite one. */
  return rstd != 0 ? 1 / rstd / scale : value_in(batch, rows, VARIANCE, row) == 0 ? 0 : INFINITY;
}

void normops_write_statistics(const Batch *batch, const Rows *rows) {
  const Call *call = batch->call;
  const unsigned given = has_flag(call, NORMOPS_GIVEN_STATS) ? BIT(OP_MEAN) | BIT(OP_VARIANCE) : 0;
  double *values = batch->workspace->statistics.values[0];
  EACH_BIT (op, call->present & STATISTICS & ~given) {
    for (size_t row = 0; row < rows->count; row++)
      values[row] = statistic(batch, rows, op, row);
    move_statistic(batch, rows, op, batch->kernels->in_double, values, true);
  }
}
