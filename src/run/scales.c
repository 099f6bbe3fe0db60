#include "scales.h"
#include "copy.h"
#include "piece.h"
#include "reduce.h"

static bool is_in_double(const Batch *batch) { return batch->kernels->real == NORMOPS_F64; }

/* The term that eps adds to the deviation, or is a floor under it. */
static double eps_term(const Call *call) {
  return has_flag(call, NORMOPS_L2_CLAMP) ? call->eps : sqrt(call->eps);
}

/* The norm, without squaring either part. libm's hypot would differ between machines. */
static double combine(const Call *call, double deviation, double floor) {
  const double high = deviation < floor ? floor : deviation,
               low = deviation < floor ? deviation : floor;
  return has_flag(call, NORMOPS_L2_CLAMP) || low == 0 || isinf(high)
             ? high
             : high * sqrt(1 + (low / high) * (low / high));
}

static double reciprocal(double norm) { return norm == 0 ? 0 : 1 / norm; }

/* A power of two for s, with which rstd is a normal double and s - centre cannot overflow. */
static double scale_for_output(double norm, bool is_zero, double centre) {
  return norm > 0x1p900 || fabs(centre) > 0x1p900 ? 0x1p-64
         : norm < 0x1p-900 && !is_zero            ? 0x1p640
                                                  : 1;
}

/* Rows of doubles whose squares leave the range are summed again, scaled back into it. */
static bool rescale(Batch *batch, const RowSet *doubtful) {
  bool any = false;
  EACH_ROW (row, doubtful, batch->rows.count) {
    const double squares = get(batch, SQUARES, row), scale = squares < MIN_SQUARES    ? 0x1p600
                                                             : squares <= MAX_SQUARES ? 1
                                                                                      : 0x1p-600;
    put(batch, SCALE, row, scale);
    any |= scale != 1;
  }
  return any;
}

/* Sets a doubtful row's scale with more care than a register can take. Returns false for a row of
 * backward that has one other than 1, which then needs more range than a double has. */
static bool settle_in_double(Batch *batch, size_t row) {
  const Call *call = batch->call;
  const double scale = get(batch, SCALE, row), centre = get(batch, CENTRE, row);
  const double variance = get(batch, VARIANCE, row), deviation = sqrt(variance),
               floor = eps_term(call);
  const double rough = deviation / scale < floor ? floor : deviation / scale;
  const bool is_finite = isfinite(get(batch, SQUARES, row));
  const double next =
      is_finite ? scale_for_output(rough, deviation == 0 && floor == 0, centre / scale) : 1;
  if (takes(call, OP_DY) && is_finite &&
      (next != 1 || (scale != 1 && get(batch, SQUARES, row) != 0)))
    return false;
  const double ratio = next / scale, drift = get(batch, DRIFT, row) * ratio;
  const double rstd = reciprocal(combine(call, deviation * ratio, floor * next));
  put(batch, SCALE, row, next);
  put(batch, CENTRE, row, centre * ratio);
  put(batch, RSTD, row, rstd);
  put(batch, SHIFT, row, -drift * rstd);
  put(batch, DRIFT, row, drift);
  put(batch, VARIANCE, row, variance / scale / scale);
  batch->rows.recentred |= next != 1;
  return true;
}

/* Rows of floats whose sums are zero are constant, or too small for their squares. The former have
 * the norm of eps alone, and stay on the fast path: padding is common. */
static void settle_constant_rows(Batch *batch, RowSet *doubtful) {
  const double rstd = reciprocal(eps_term(batch->call));
  const size_t rows = batch->rows.count;
  const bool was_recentred = batch->rows.recentred;
  if (rstd != 0 && !(rstd >= 0x1p-64 && rstd <= 0x1p100))
    return;
  RowSet constant = {{0}};
  bool magnifies = false;
  EACH_ROW (row, doubtful, rows) {
    const double centre = fabs(get(batch, CENTRE, row));
    /* Beside such a centre, any other float differs by enough to show. */
    if (get(batch, SQUARES, row) != 0 || (centre != 0 && centre < 0x1p-40))
      continue;
    add_row(&constant, row);
    if (centre == 0) {
      put(batch, SCALE, row, 0x1p100);
      magnifies = true;
    }
  }
  if (magnifies)
    normops_sum_again(batch);
  batch->rows.recentred = was_recentred;
  EACH_ROW (row, &constant, rows) {
    put(batch, SCALE, row, 1);
    if (get(batch, SQUARES, row) != 0)
      continue;
    put(batch, RSTD, row, rstd);
    put(batch, SHIFT, row, -0.0);
    remove_row(doubtful, row);
  }
}

void normops_review(Batch *batch, RowSet *doubtful) {
  const size_t rows = batch->rows.count;
  if (batch->rows.recentred) { /* by the sums of narrow rows. For same bits, all start over. */
    memset(plane(batch->rows.planes, CENTRE), 0, PLANE_BYTES);
    normops_sum_again(batch);
    scale_rows(batch, doubtful);
  }
  const bool rescaled = batch->call->in_double && rescale(batch, doubtful);
  if (rescaled) {
    normops_sum_again(batch);
    scale_rows(batch, doubtful);
  }
  /* The first mean is good to a few ulps, and the second is the nearest real. */
  for (int round = 0; batch->constants.mean && round < 2 + is_in_double(batch); round++) {
    if (!batch->kernels->recentre(batch->rows.planes, rows, doubtful))
      break;
    normops_sum_again(batch);
    if (!scale_rows(batch, doubtful))
      break;
  }
  if (!is_in_double(batch)) {
    settle_constant_rows(batch, doubtful);
    return;
  }
  for (size_t row = 0; rescaled && row < rows; row++)
    if (get(batch, SCALE, row) != 1)
      add_row(doubtful, row);
  EACH_ROW (row, doubtful, rows)
    if (settle_in_double(batch, row))
      remove_row(doubtful, row);
}

/* Room for two doubles for each row, past every plane. */
static double *statistics_buffer(const Batch *batch) {
  return (double *)(void *)plane(batch->workspace->bytes, G_SUM + 1);
}

/* Between a statistic and reals. Those of its own type pass through the end of the buffer. */
static void move_statistic(const Batch *batch, const Rows *rows, int op, const Kernels *kernels,
                           void *values, bool writes) {
  const Call *call = batch->call;
  const ptrdiff_t size = element_size(call, op), stride = call->axes[0].stride[op];
  const Lines reals = {values, 0};
  const Lines own = {stride == size ? rows->data[op]
                                    : (char *)(statistics_buffer(batch) + 2 * (size_t)MAX_BATCH),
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
  const double scale = is_in_double(batch) ? scale_for_output(norm, norm == 0, mean) : 1;
  const double rstd = reciprocal(norm * scale),
               centre = is_in_double(batch) ? mean * scale : (float)mean;
  put(batch, SCALE, row, scale);
  put(batch, CENTRE, row, centre);
  put(batch, RSTD, row, rstd);
  put(batch, SHIFT, row, is_in_double(batch) ? -0.0 : -(mean - centre) * rstd);
  put(batch, VARIANCE, row, variance);
  return is_in_double(batch)
             ? scale == 1 || !takes(batch->call, OP_DY)
             : rstd >= 0x1p-60 && rstd <= 0x1p60 && fabs(mean) * (1 + rstd) <= 0x1p100;
}

/* Takes statistics that the lanes hold exactly as if they were sums, and notes the unusual rows. */
static void take_given_in_lanes(Batch *batch, RowSet *unusual) {
  const Constants constants = {1, batch->constants.added_eps, batch->constants.clamp_eps, false};
  const Rows *rows = &batch->rows;
  move_statistic(batch, rows, OP_VARIANCE, batch->kernels, plane(rows->planes, SQUARES), false);
  normops_pad_planes(batch, SQUARES, 1);
  batch->kernels->scale(rows->planes, rows->count, &constants, false, unusual);
  if (!batch->constants.mean)
    return;
  move_statistic(batch, rows, OP_MEAN, batch->kernels, plane(rows->planes, CENTRE), false);
  for (size_t row = 0; row < rows->count; row++)
    if (RARELY(!(fabs(get(batch, CENTRE, row)) <= 0x1p50)))
      add_row(unusual, row);
}

void normops_take_given(Batch *batch, RowSet *hard) {
  const Call *call = batch->call;
  const size_t rows = batch->rows.count;
  batch->rows.recentred = batch->constants.mean || is_in_double(batch);
  if (is_in_double(batch) ||
      (call->type[OP_MEAN] != NORMOPS_F64 && call->type[OP_VARIANCE] != NORMOPS_F64))
    take_given_in_lanes(batch, hard);
  else
    memset(hard, 0xFF, sizeof *hard);
  if (is_empty(hard))
    return;
  double *means = statistics_buffer(batch), *variances = means + MAX_BATCH;
  if (batch->constants.mean)
    move_statistic(batch, &batch->rows, OP_MEAN, batch->kernels->in_double, means, false);
  move_statistic(batch, &batch->rows, OP_VARIANCE, batch->kernels->in_double, variances, false);
  const RowSet unusual = *hard;
  *hard = (RowSet){{0}};
  EACH_ROW (row, &unusual, rows)
    if (!take_given_row(batch, row, batch->constants.mean ? means[row] : 0, variances[row]))
      add_row(hard, row);
  normops_pad_planes(batch, SCALE, SHIFT + 1);
}

static double statistic(const Kernels *kernels, const char *planes, int op, size_t row) {
  if (op == OP_VARIANCE)
    return value_in(kernels, planes, VARIANCE, row);
  const double scale = value_in(kernels, planes, SCALE, row),
               rstd = value_in(kernels, planes, RSTD, row);
  if (op == OP_MEAN)
    return (value_in(kernels, planes, CENTRE, row) + value_in(kernels, planes, DRIFT, row)) / scale;
  if (op == OP_RSTD)
    return rstd * scale;
  /* An rstd of 0 is that of a norm of 0, or of an infinite one. */
  return rstd != 0                                       ? 1 / rstd / scale
         : value_in(kernels, planes, VARIANCE, row) == 0 ? 0
                                                         : INFINITY;
}

void normops_write_statistics(const Batch *batch, const Rows *rows) {
  const Call *call = batch->call;
  const unsigned given = has_flag(call, NORMOPS_GIVEN_STATS) ? BIT(OP_MEAN) | BIT(OP_VARIANCE) : 0;
  double *values = statistics_buffer(batch);
  EACH_BIT (op, call->present & STATISTICS & ~given) {
    for (size_t row = 0; row < rows->count; row++)
      values[row] = statistic(batch->kernels, rows->planes, op, row);
    move_statistic(batch, rows, op, batch->kernels->in_double, values, true);
  }
}
