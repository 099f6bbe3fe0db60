/* What ordinary batches do not pay for: setting out, more than one chunk, and a second look at a
 * doubtful row. */
#include "batch.h"
#include "channel_sums.h"
#include "exact.h"

/* As channels-last groups do. A cache line then holds pieces of several rows. */
static bool rows_interleave(const Plan *plan) {
  const Space *row = &plan->normalized;
  return row->ndim > 1 &&
         magnitude(plan->kept.stride[0][OP_S]) < magnitude(row->stride[row->ndim - 1][OP_S]);
}

void normops_start_batches(Batch *batch, const Plan *plan, const KernelTable *kernels, Form summed,
                           size_t first, size_t end, size_t min_rows) {
  const Form form = plan->form & (summed | HAS_MEAN);
  const size_t row_bytes = plan->cols * dtype_size(type_of(form, OP_S)) << has(form, OP_RESIDUAL);
  batch->plan = plan;
  batch->kernels = kernels;
  prepare_pass(&batch->sum, plan, kernels->sum, form, has(form, OP_X) ? FIELD(OP_S) : 0,
               ORDERED | ACROSS);
  batch->s_form = form & s_fields(form);
  const bool may_have_groups = plan->normalized.ndim > 1 && !has(batch->s_form, OP_RESIDUAL);
  batch->groups = may_have_groups ? normops_find_groups(plan) : (Groups){0};
  batch->row = first;
  batch->end = end;
  choose_caching(&batch->caching, plan, kernels, batch->sum.form, row_bytes);
  batch->capacity = MAX_BATCH;
  if (end - first > min_rows && !(batch->sum.form & ACROSS) && !rows_interleave(plan)) {
    const size_t fitting = batch->caching.batch_bytes / row_bytes;
    batch->capacity = fitting < min_rows ? min_rows : smaller(fitting, MAX_BATCH);
    if (batch->capacity > LANES) /* the scale pass takes whole registers of rows */
      batch->capacity -= batch->capacity % LANES;
    else if (batch->capacity > ABREAST)
      batch->capacity -= batch->capacity % ABREAST;
  }
  set_cursor(&plan->kept, &batch->cursor, first);
  UNROLLED
  for (int op = 0; op < TILE_OPERANDS; op++)
    batch->tile.stride[op] = plan->kept.stride[0][op];
  batch->tile.lines = batch->tile.first_row = 0;
  batch->tile.length = plan->cols;
  batch->tile.resume = batch->tile.is_one_row = false;
  batch->tile.stream = batch->caching.stream ? kernels->stream : NULL;
  batch->tile.alternates = batch->caching.alternates;
  batch->tile.sum_ahead = batch->caching.sum_ahead;
  set_constants(&batch->state, plan->kind, plan->clamp, plan->eps, plan->weight_offset, plan->cols);
}

static void sum_chunks(Batch *batch, const Pass *pass, RowTotals *totals) {
  const size_t rows = batch->tile.lines, cols = batch->plan->cols;
  BatchState *state = &batch->state;
  for (size_t first = 0; first < cols; first += CHUNK) {
    normops_walk(batch->plan, pass, &batch->tile, state, first, smaller(CHUNK, cols - first));
    batch->kernels->fold(rows, pass->form, state);
    for (size_t row = 0; row < rows; row++) {
      totals->products[row] += state->products[row];
      totals->sum[row] += pass->form & HAS_MEAN ? state->sum[row] : 0;
    }
  }
}

void normops_reduce(Batch *batch, const Pass *pass) {
  const size_t rows = batch->tile.lines;
  BatchState *state = &batch->state;
  /* A magnified sum is only compared with zero, which it is in any order or in none. */
  const bool by_channel = batch->groups.channels && !(pass->form & (GRADIENT | MAGNIFIED));
  if (batch->plan->cols <= CHUNK && !by_channel) {
    run_pass(batch->plan, pass, &batch->tile, state);
    batch->kernels->fold(rows, pass->form, state);
    return;
  }
  RowTotals totals = {{0}, {0}};
  if (by_channel)
    normops_sum_channels(batch, pass, &totals);
  else
    sum_chunks(batch, pass, &totals);
  for (size_t row = 0; row < rows; row++) {
    state->sum[row] = (float)totals.sum[row];
    state->products[row] = (float)totals.products[row];
  }
}

/* Moves the doubtful rows' centres to their means. The others keep theirs, and so their bits. */
static bool recentre(BatchState *state, uint64_t doubtful) {
  bool moved = false;
  for (; doubtful; doubtful &= doubtful - 1) {
    const size_t row = lowest(doubtful);
    const float mean = state->centre[row] + state->drift[row];
    if (isfinite(mean) && mean != state->centre[row]) {
      state->centre[row] = mean;
      moved = true;
    }
  }
  return moved;
}

/* Those of the rows whose sums are zero: they are constant, or too small for their squares. */
static uint64_t silent_among(const BatchState *state, uint64_t rows, bool has_sum) {
  uint64_t silent = 0;
  for (; rows; rows &= rows - 1)
    if (state->products[lowest(rows)] == 0 && (!has_sum || state->sum[lowest(rows)] == 0))
      silent |= rows & -rows;
  return silent;
}

Verdict normops_review(Batch *batch, uint64_t doubtful) {
  const Plan *plan = batch->plan;
  BatchState *state = &batch->state;
  const bool has_mean = plan->form & HAS_MEAN;
  /* The first mean is good to a few ulps, and the second is the nearest float. */
  for (int round = 0; has_mean && round < 2 && recentre(state, doubtful); round++) {
    const Pass recentred = another_sum(batch, HAS_MEAN | RECENTRED);
    doubtful = find_scales(batch, &recentred);
  }
  const uint64_t silent = silent_among(state, doubtful, has_mean);
  if (!silent)
    return (Verdict){doubtful, 0};

  /* A constant row has the norm of eps alone. So has any silent row, if eps dwarfs what it lost. */
  const double rstd = normops_known_statistics(plan, 0, 0).rstd;
  if (rstd != 0 && !(rstd >= 1 / MAX_NORM && rstd <= 0x1p100))
    return (Verdict){doubtful, 0};
  const bool eps_decides = rstd != 0 && rstd * rstd <= 1 / MIN_VARIANCE;
  uint64_t tiny = 0;
  if (!eps_decides || plan->form & (FIELD(OP_MEAN) | FIELD(OP_VARIANCE))) {
    const Pass magnified = another_sum(batch, RECENTRED | MAGNIFIED);
    normops_reduce(batch, &magnified);
    tiny = silent & ~silent_among(state, silent, false);
  }
  for (uint64_t rows = silent; rows; rows &= rows - 1) {
    state->rstd[lowest(rows)] = (float)rstd;
    state->shift[lowest(rows)] = 0;
  }
  const uint64_t hard = doubtful & ~silent;
  return eps_decides ? (Verdict){hard, tiny} : (Verdict){hard | tiny, 0};
}
