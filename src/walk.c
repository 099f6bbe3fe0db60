#include "walk.h"
#include "channels.h"
#include "elements.h"

enum {
  MIN_LINE = 8, /* shorter lines are quicker gathered into long ones */
  /* Three fp32 operands of a reduction's block, or half a block of any other pass's operands. */
  STAGING_BYTES = sizeof(float) * 3 * BLOCK,
};

static bool try_in_place(Pass *pass, const InnerAxis *axis, Form traits) {
  const Form used = pass->form & TILE_FIELDS;
  const Form affine = used & (FIELD(OP_WEIGHT) | FIELD(OP_BIAS));
  if (used & ~axis->contiguous) {
    if (!(traits & UNIFORM) || used & ~affine & ~axis->contiguous || affine & ~axis->constant)
      return false;
    pass->form |= UNIFORM;
  }
  pass->route = IN_PLACE;
  return true;
}

void normops_choose_route(const Plan *plan, Pass *pass, Form traits) {
  pass->route = GATHERED;
  if (pass->ordered && pass->form & TILE_FIELDS & ~plan->even)
    return;
  if (traits & CHANNELS && normops_has_channels_last(plan, pass->form)) {
    pass->route = BY_PIXEL;
    pass->form |= CHANNELS;
    return;
  }
  if (plan->normalized.shape[0] >= MIN_LINE && try_in_place(pass, &plan->along, traits))
    return;
  if (traits & ACROSS && plan->kept.shape[0] >= MIN_LINE / 2 &&
      try_in_place(pass, &plan->across, traits))
    pass->form |= ACROSS;
}

__attribute__((noinline)) void normops_place_tile(Tile *tile, char *const *origin,
                                                  const Space *space, size_t position) {
  Cursor cursor;
  set_cursor(space, &cursor, position);
  place_tile(tile, origin, space, &cursor);
}

/* A tile for each row's run of segments, such as the channels of a group. */
static void walk_rows_of_segments(const Plan *plan, const Pass *pass, const Tile *batch,
                                  BatchState *state) {
  const Space *space = &plan->normalized;
  for (size_t index = 0; index < batch->lines; index++) {
    const Tile row = rows_of(batch, index, 1);
    Tile tile = row;
    tile.is_one_row = true;
    tile.length = space->shape[0];
    tile.lines = space->shape[1];
    memcpy(tile.stride, space->stride[1], sizeof tile.stride);
    for (size_t done = 0; done < plan->cols; done += tile.lines * tile.length) {
      normops_place_tile(&tile, row.data, space, done);
      run_kernel(pass->kernel, &tile, pass->form, state);
    }
  }
}

static void walk_in_place(const Plan *plan, const Pass *pass, const Tile *batch, BatchState *state,
                          size_t first, size_t count) {
  const Space *space = &plan->normalized;
  const size_t run = pass->form & TILE_FIELDS & ~plan->even ? space->shape[0] : count;
  if ((pass->form & (UNIFORM | ACROSS)) == UNIFORM && run != count &&
      space->shape[1] >= batch->lines) {
    walk_rows_of_segments(plan, pass, batch, state);
    return;
  }
  Tile tile = *batch;
  tile.length = run;
  if (pass->form & ACROSS) {
    memcpy(tile.stride, space->stride[0], sizeof tile.stride);
    tile.lines = run;
    tile.length = batch->lines;
  }
  Cursor cursor;
  set_cursor(space, &cursor, first);
  for (size_t done = 0; done < count; done += run) {
    place_tile(&tile, batch->data, space, &cursor);
    run_kernel(pass->kernel, &tile, pass->form, state);
    move_cursor(space, &cursor, run);
  }
}

/* Moves one operand between some rows and the piece that stands for them. */
static void move_piece(Movement movement, const Plan *plan, int op, const Tile *rows,
                       const Tile *piece, size_t first) {
  const size_t lines = piece->stride[op] ? piece->lines : 1;
  for (ptrdiff_t line = 0; line < (ptrdiff_t)lines; line++)
    normops_move(movement, &plan->normalized, op, type_of(plan->form, op),
                 rows->data[op] + line * rows->stride[op], first, piece->length,
                 piece->data[op] + line * piece->stride[op]);
}

static void run_gathered(const Plan *plan, const Pass *pass, const Tile *rows, BatchState *state,
                         size_t first) {
  _Alignas(CACHE_LINE) double staging[STAGING_BYTES / sizeof(double)];
  const Form staged = pass->form & ~(plan->along.contiguous & plan->even);
  Tile piece = *rows;
  normops_place_tile(&piece, rows->data, &plan->normalized, first);
  piece.ahead = piece.sum_ahead = 0;
  piece.stream = NULL;
  double *unused = staging;
  for (int op = 0; op < TILE_OPERANDS; op++) {
    if (!has(staged, op))
      continue;
    const size_t line_bytes = piece.length * dtype_size(type_of(staged, op));
    piece.data[op] = (char *)unused;
    piece.stride[op] = rows->stride[op] ? (ptrdiff_t)line_bytes : 0;
    unused += (piece.lines * line_bytes + sizeof(double) - 1) / sizeof(double);
    if (!has(pass->written, op))
      move_piece(GATHER, plan, op, rows, &piece, first);
    else if (type_of(staged, op) == NORMOPS_F64) /* a running sum */
      memset(piece.data[op], 0, piece.lines * line_bytes);
  }
  pass->kernel(&piece, pass->form, state);
  for (int op = 0; op < TILE_OPERANDS; op++)
    if (has(staged & pass->written, op))
      move_piece(type_of(staged, op) == NORMOPS_F64 ? ADD_DOUBLES : SCATTER, plan, op, rows, &piece,
                 first);
}

/* Out of line, so that the other routes do not have its buffer on their stack. */
__attribute__((noinline)) static void walk_gathered(const Plan *plan, const Pass *pass,
                                                    const Tile *batch, BatchState *state,
                                                    size_t first, size_t count) {
  const size_t capacity = pass->ordered ? BLOCK : BLOCK / 2;
  const size_t together = capacity / smaller(count, capacity);
  /* Rows take turns, as they may share cache lines. */
  for (size_t done = 0; done < count; done += capacity) {
    for (size_t row = 0; row < batch->lines; row += together) {
      Tile rows = rows_of(batch, row, smaller(together, batch->lines - row));
      rows.length = smaller(capacity, count - done);
      rows.resume = done > 0;
      run_gathered(plan, pass, &rows, state, first + done);
    }
  }
}

void normops_walk(const Plan *plan, const Pass *pass, const Tile *batch, BatchState *state,
                  size_t first, size_t count) {
  if (pass->route == GATHERED)
    walk_gathered(plan, pass, batch, state, first, count);
  else if (pass->route == BY_PIXEL)
    normops_walk_pixels(plan, pass->kernel, pass->form, batch, state);
  else
    walk_in_place(plan, pass, batch, state, first, count);
}

void normops_run_except(const Plan *plan, const Pass *pass, const Tile *batch, BatchState *state,
                        uint64_t skipped) {
  for (size_t first = 0; first < batch->lines; skipped &= skipped - 1) {
    const size_t end = skipped ? lowest(skipped) : batch->lines;
    const Tile rows = rows_of(batch, first, end - first);
    if (end > first)
      run_pass(plan, pass, &rows, state);
    first = end + 1;
  }
}
