/* A second look at doubtful rows. Most only have a large mean, or are constant or not finite, and
 * can stay in their lanes. Those that floats cannot be trusted with are left as hard. */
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

/* A row of floats whose squares add up to 0 is constant, or too small for them. Beside a centre
 * that is not tiny, any other float would differ by enough to show. */
static bool may_be_constant(const Batch *batch, size_t row) {
  const double centre = fabs(get(batch, CENTRE, row));
  return get(batch, SQUARES, row) == 0 && (centre == 0 || centre >= 0x1p-40);
}

/* One whose squares are infinite has an infinity, or is too large for them. If its sum is NaN, only
 * doubles can tell what its mean is. */
static bool may_have_infinity(const Batch *batch, size_t row) {
  return isinf(get(batch, SQUARES, row)) &&
         !(takes(batch->call, OP_MEAN) && isnan(get(batch, SUM, row)));
}

/* Constant rows, such as padding, have the norm of eps alone, and doubles would make nothing else
 * of a NaN or an infinity than floats have. So all these stay in their lanes. One more pass picks
 * them out: times 2^100 only zeros stay 0, and times 0 only an infinity is not 0. */
static void settle_in_float(Batch *batch, RowSet *doubtful) {
  const double rstd = rstd_of(eps_term(batch->call));
  const bool holds_rstd = rstd == 0 || (rstd >= 0x1p-64 && rstd <= 0x1p100);
  const size_t rows = batch->rows.count;
  const bool was_recentred = batch->rows.recentred;
  RowSet constant = {{0}}, infinite = {{0}};
  bool sums_again = false;
  EACH_ROW (row, doubtful, rows) {
    if (isnan(get(batch, SQUARES, row))) {
      remove_row(doubtful, row);
    } else if (may_have_infinity(batch, row)) {
      add_row(&infinite, row);
      put(batch, SCALE, row, 0);
    } else if (holds_rstd && may_be_constant(batch, row)) {
      add_row(&constant, row);
      put(batch, SCALE, row, get(batch, CENTRE, row) == 0 ? 0x1p100 : 1);
    }
    sums_again |= get(batch, SCALE, row) != 1;
  }
  if (sums_again)
    normops_sum_again(batch);
  batch->rows.recentred = was_recentred;
  EACH_ROW (row, &infinite, rows) {
    put(batch, SCALE, row, 1);
    if (isnan(get(batch, SQUARES, row)))
      remove_row(doubtful, row);
  }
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
    settle_in_float(batch, doubtful);
    return;
  }
  for (size_t row = 0; rescaled && row < rows; row++)
    if (get(batch, SCALE, row) != 1)
      add_row(doubtful, row);
  EACH_ROW (row, doubtful, rows)
    if (settle_in_double(batch, row))
      remove_row(doubtful, row);
}
