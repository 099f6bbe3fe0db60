/* Decides which rows' gradients need more range than their lanes have.
 *
 * The sums alone cannot tell an overflow from a NaN among the inputs, nor whether a large rstd has
 * any underflow to magnify. Both are common, as in a diverged step or in padding, so such rows are
 * summed once more with screened dy and weights, and s too if frozen: 0 for what is not finite, and
 * NaN for what is tiny. If those sums are in range, wider lanes would change nothing. */
#include "steps.h"

static bool is_frozen(const Batch *batch) { return has_flag(batch->call, NORMOPS_GIVEN_STATS); }

static RowSet find_doubtful_rows(const Batch *batch) {
  RowSet doubtful = {{0}};
  batch->kernels->coefficients(batch->rows.planes, batch->rows.count, batch->call->cols,
                               &batch->row_plan->constants, is_frozen(batch), &doubtful);
  return doubtful;
}

/* Such a row's dx is NaN, so only its terms of dbias, and any of dweight, are left to get right. */
static bool has_lost_its_scale(const Batch *batch, size_t row) {
  return !is_frozen(batch) && !isfinite(get(batch, SQUARES, row));
}

static bool has_finite_sums(const Batch *batch, size_t row) {
  return isfinite(get(batch, SQUARES, row)) && isfinite(get(batch, G_PRODUCTS, row)) &&
         isfinite(get(batch, G_SUM, row));
}

/* Doubles hold all that floats can give, unless frozen statistics make z absurd. */
static bool needs_more_range(const Batch *batch, size_t row) {
  if (has_lost_its_scale(batch, row))
    return !has_double_lanes(batch) && !isfinite(get(batch, G_SUM, row));
  if (!has_double_lanes(batch) || batch->call->in_double)
    return true;
  return is_frozen(batch) && !(sqrt(get(batch, SQUARES, row)) * get(batch, RSTD, row) < 0x1p500);
}

/* Removes the rows that screening clears, and leaves the scales and the means of g as they were. */
OUT_OF_LINE void screen_rows(Batch *batch, RowSet *doubtful) {
  const size_t rows = batch->rows.count;
  RowSet not_finite = {{0}}, without_z = {{0}};
  EACH_ROW (row, doubtful, rows) {
    if (has_lost_its_scale(batch, row) ||
        (!is_frozen(batch) && get(batch, SQUARES, row) == 0 && has_finite_sums(batch, row)))
      add_row(&without_z, row);
    else if (!has_finite_sums(batch, row))
      add_row(&not_finite, row);
  }
  if (is_empty(&not_finite) && is_empty(&without_z))
    return;
  normops_sum_screened(batch);
  EACH_ROW (row, &without_z, rows)
    if (isfinite(get(batch, G_SUM, row)))
      remove_row(doubtful, row);
  void *means = batch->workspace->statistics.values;
  memcpy(means, plane(batch->rows.planes, MEAN_G), 2 * (size_t)PLANE_BYTES);
  const RowSet still_doubtful = find_doubtful_rows(batch);
  memcpy(plane(batch->rows.planes, MEAN_G), means, 2 * (size_t)PLANE_BYTES);
  EACH_ROW (row, &not_finite, rows)
    if (!has_row(&still_doubtful, row))
      remove_row(doubtful, row);
  batch->rows.recentred |= is_frozen(batch); /* whose loop keeps a NaN in z out of dx */
}

void normops_find_means_of_g(Batch *batch) {
  RowSet doubtful = find_doubtful_rows(batch);
  if (is_empty(&doubtful))
    return;
  EACH_ROW (row, &doubtful, batch->rows.count)
    if (has_row(&batch->hard, row) || !needs_more_range(batch, row))
      remove_row(&doubtful, row);
  screen_rows(batch, &doubtful);
  EACH_ROW (row, &doubtful, batch->rows.count)
    add_row(&batch->hard, row);
}
