/* A second look at doubtful rows. Most only have a large mean, or are constant, and can stay in
 * their lanes. Those that floats cannot be trusted with are left as hard. */
#include "steps.h"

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

/* Sets a doubtful row's scale with more care than a register can take. Returns false if that
 * scale is not 1 and the last pass cannot take such a row. */
static bool settle_in_double(Batch *batch, size_t row) {
  const Call *call = batch->call;
  const double scale = get(batch, SCALE, row), centre = get(batch, CENTRE, row);
  const double variance = get(batch, VARIANCE, row), deviation = sqrt(variance),
               floor = eps_term(call);
  const double rough = deviation / scale < floor ? floor : deviation / scale;
  const bool is_finite = isfinite(get(batch, SQUARES, row));
  const double next =
      is_finite ? scale_for_output(rough, deviation == 0 && floor == 0, centre / scale) : 1;
  if (!batch->row_plan->may_scale_rows && is_finite &&
      (next != 1 || (scale != 1 && get(batch, SQUARES, row) != 0)))
    return false;
  const double ratio = next / scale, drift = get(batch, DRIFT, row) * ratio;
  const double rstd = rstd_of(combine(call, deviation * ratio, floor * next));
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
  const double rstd = rstd_of(eps_term(batch->call));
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

void normops_review(Batch *batch) {
  RowSet *doubtful = &batch->hard;
  const size_t rows = batch->rows.count;
  if (batch->rows.recentred) { /* by the sums of narrow rows. For same bits, all start over. */
    memset(plane(batch->rows.planes, CENTRE), 0, PLANE_BYTES);
    normops_sum_again(batch);
    scale_rows(batch);
  }
  const bool rescaled = batch->call->in_double && rescale(batch, doubtful);
  if (rescaled) {
    normops_sum_again(batch);
    scale_rows(batch);
  }
  /* The first mean is good to a few ulps, and the second is the nearest real. */
  for (int round = 0; batch->row_plan->constants.mean && round < 2 + has_double_lanes(batch);
       round++) {
    if (!batch->kernels->recentre(batch->rows.planes, rows, doubtful))
      break;
    normops_sum_again(batch);
    if (!scale_rows(batch))
      break;
  }
  if (!has_double_lanes(batch)) {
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
