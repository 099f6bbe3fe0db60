#include "channel_sums.h"
#include "channels.h"
#include <string.h>

enum {
  MIN_PIXELS = 32, /* fewer do not repay adding up each channel's sums */
  PIXELS_AHEAD = 2 * PIXEL_RUN,
};

/* The extent of the axes from *axis on that one stride of s covers. Steps past them. The plan may
 * have kept them apart for another operand's sake, which must not change the order. */
static size_t take_even_axes(const Space *space, int *axis, size_t stride) {
  size_t extent = 1;
  for (; *axis < space->ndim && (size_t)space->stride[*axis][OP_S] == extent * stride; ++*axis)
    extent *= space->shape[*axis];
  return extent;
}

Groups normops_find_groups(const Plan *plan) {
  const Space *space = &plan->normalized;
  int axis = 0;
  const size_t channels = take_even_axes(space, &axis, dtype_size(type_of(plan->form, OP_S)));
  if (channels == 1 || axis == space->ndim)
    return (Groups){0};
  const Groups groups = {channels, axis};
  const size_t pixels = take_even_axes(space, &axis, (size_t)space->stride[axis][OP_S]);
  return pixels >= MIN_PIXELS && axis == space->ndim ? groups : (Groups){0};
}

/* Adds the sums of `count` channels, which start at a batch's `first`, to their rows' totals. */
static void add_channels(RowTotals *totals, const BatchState *state, size_t group, size_t first,
                         size_t count) {
  size_t channel = 0;
  for (size_t row = first / group; channel < count; row++) {
    double sum = 0, products = 0;
    for (const size_t end = smaller((row + 1) * group - first, count); channel < end; channel++) {
      sum += state->channels.sum[channel];
      products += state->channels.products[channel];
    }
    totals->sum[row] += sum;
    totals->products[row] += products;
  }
}

/* Whether a fused add's operands lie element for element as s does. */
static bool addends_lie_as_s(const Plan *plan) {
  const ptrdiff_t s_size = (ptrdiff_t)dtype_size(type_of(plan->form, OP_S));
  for (int op = OP_RESIDUAL; op <= OP_X; op++) {
    const ptrdiff_t size = (ptrdiff_t)dtype_size(type_of(plan->form, op));
    for (int axis = 0; axis <= plan->normalized.ndim; axis++) {
      const ptrdiff_t *stride = axis ? plan->normalized.stride[axis - 1] : plan->kept.stride[0];
      if (stride[op] / size != stride[OP_S] / s_size)
        return false;
    }
  }
  return true;
}

/* Stores x + residual, by the kernel that would sum these lines as rows. */
static void store_s(const Pass *pass, const Tile *tile, BatchState *state) {
  for (size_t first = 0; first < tile->lines; first += MAX_BATCH) {
    const Tile lines = rows_of(tile, first, smaller(MAX_BATCH, tile->lines - first));
    pass->kernel(&lines, pass->form, state);
  }
}

void normops_sum_channels(Batch *batch, const Pass *pass, RowTotals *totals) {
  const Plan *plan = batch->plan;
  BatchState *state = &batch->state;
  const bool adds_by_pixel = has(pass->form, OP_X) && addends_lie_as_s(plan);
  if (has(pass->form, OP_X) && !adds_by_pixel) /* for its store of x + residual */
    normops_walk(plan, pass, &batch->tile, state, 0, plan->cols);
  const Form form = (pass->form & FIELD(OP_S)) | CHANNELS;
  TileKernel *kernel = batch->kernels->sum(form);
  const size_t group = batch->groups.channels, pixels = plan->cols / group;
  const size_t channels = batch->tile.lines * group;
  const bool abut = (size_t)batch->tile.stride[OP_S] == group * dtype_size(type_of(form, OP_S));
  /* For same bits, lines are cut between rows, or at a fixed distance from a row's start. */
  const size_t together = abut && group <= MAX_CHANNELS ? MAX_CHANNELS / group * group : group;
  Tile tile = {.is_one_row = true};
  memcpy(tile.stride, plan->normalized.stride[batch->groups.pixel_axis], sizeof tile.stride);
  tile.sum_ahead = PIXELS_AHEAD * (uintptr_t)tile.stride[OP_S];
  for (size_t first = 0; first < channels; first += tile.length) {
    tile.length = smaller(smaller(MAX_CHANNELS, together - first % together), channels - first);
    const size_t sums_bytes = (tile.length + LANES - 1) / LANES * LANES * sizeof(float);
    const Tile row = rows_of(&batch->tile, first / group, 1);
    for (size_t pixel = 0; pixel < pixels; pixel += tile.lines) {
      tile.lines = smaller(MAX_PIXELS, pixels - pixel);
      normops_place_tile(&tile, row.data, &plan->normalized, pixel * group + first % group);
      if (adds_by_pixel)
        store_s(pass, &tile, state);
      if (pixel == 0 || adds_by_pixel) {
        memset(state->channels.centre, 0, sums_bytes);
        if (pass->form & RECENTRED) /* for the centres: the sums replace the rest */
          normops_spread_scales(state, 0, group, first, tile.length);
      }
      memset(state->channels.sum, 0, sums_bytes);
      memset(state->channels.products, 0, sums_bytes);
      kernel(&tile, form, state);
      add_channels(totals, state, group, first, tile.length);
    }
  }
}
