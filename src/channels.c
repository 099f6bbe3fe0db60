#include "channels.h"
#include "kernels/cuts.h"

enum {
  MIN_CHANNELS = 8,
  MAX_GROUP = 31, /* the channels of a wider group are a long enough line alone */
  PIXELS_AHEAD_BYTES = 4096,
};

/* Instance norm has no axis for the channels of a group. */
static int pixel_axis(const Plan *plan) { return has(plan->along.contiguous, OP_S); }

static size_t group_size(const Plan *plan) {
  return pixel_axis(plan) ? plan->normalized.shape[0] : 1;
}

bool normops_has_channels_last(const Plan *plan, Form form) {
  const size_t group = group_size(plan);
  if (pixel_axis(plan) == plan->normalized.ndim || group > MAX_GROUP ||
      plan->kept.shape[0] * group < MIN_CHANNELS)
    return false;
  /* Without a weight, groups of one are ordinary columns. */
  if (group == 1 ? !has(form, OP_WEIGHT) : form & TILE_FIELDS & ~plan->along.contiguous)
    return false;
  for (int op = 0; op < TILE_OPERANDS; op++)
    if (has(form, op) && (size_t)plan->kept.stride[0][op] != group * dtype_size(type_of(form, op)))
      return false;
  return true;
}

void normops_spread_scales(BatchState *state, size_t first_row, size_t group, size_t first,
                           size_t count) {
  size_t row = first_row + first / group, within = first % group;
  for (size_t channel = 0; channel < count; channel++) {
    state->channels.centre[channel] = state->centre[row];
    state->channels.rstd[channel] = state->rstd[row];
    state->channels.shift[channel] = state->shift[row];
    if (++within == group) {
      within = 0;
      row++;
    }
  }
}

void normops_walk_pixels(const Plan *plan, TileKernel *kernel, Form form, const Tile *batch,
                         BatchState *state) {
  const Space *space = &plan->normalized;
  const int axis = pixel_axis(plan);
  const size_t group = group_size(plan), channels = batch->lines * group;
  Tile tile = *batch;
  memcpy(tile.stride, space->stride[axis], sizeof tile.stride);
  tile.lines = space->shape[axis];
  tile.first_row = 0;
  tile.is_one_row = true;
  if (group == 1) /* its batches are those of columns, which are too narrow to stream */
    tile.stream = NULL;
  else if (tile.ahead || tile.sum_ahead) /* the next batch is too far off */
    tile.ahead = PIXELS_AHEAD_BYTES;
  for (size_t first = 0; first < channels; first += MAX_CHANNELS) {
    tile.length = smaller(MAX_CHANNELS, channels - first);
    normops_spread_scales(state, batch->first_row, group, first, tile.length);
    for (size_t done = 0; done < plan->cols; done += tile.lines * group) {
      Cursor cursor;
      set_cursor(space, &cursor, done);
      cursor.index[0] = first; /* beyond the first row's channels lie the others' */
      place_tile(&tile, batch->data, space, &cursor);
      run_kernel(kernel, &tile, form, state);
    }
  }
}
