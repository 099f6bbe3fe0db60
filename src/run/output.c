#include "output.h"
#include "aligned.h"
#include "kernels/formats/table.h"
#include "walk.h"

/* The gate or activation that follows the norm, or CONVERT. */
static Stage stage_after(const Call *call) {
  if (has_flag(call, NORMOPS_GATE_FIRST))
    return CONVERT;
  if (takes(call, OP_GATE))
    return gate_stage(call);
  return has_flag(call, NORMOPS_SILU) ? SILU : has_flag(call, NORMOPS_SIGMOID) ? SIGMOID : CONVERT;
}

static void choose_kernels(Pass *pass, normops_dtype s_type) {
  const Call *call = pass->call;
  const uint8_t real = (uint8_t)pass->kernels->real;
  const bool may_write_y = takes(call, OP_Y) && !takes(call, OP_Q) && lies_in_lines(pass, OP_Y);
  const uint8_t y_type = may_write_y ? call->type[OP_Y] : real;
  const Stage stage = stage_after(call);
  Recipe wanted = {.across = pass->route.across,
                   .uniform = !(call->present & PARAMETERS & ~pass->route.constant)};
  add_output_options(&wanted, call);
  wanted.uniform &= (call->present & PARAMETERS) || wanted.mean;
  wanted.type[OP_S] = (uint8_t)s_type;
  wanted.type[OP_Y] = stage ? real : y_type;
  const Kernel *last = pass->kernel = choose(pass, OUTPUTS, &wanted);
  normops_reach_inputs(pass);
  if (stage) {
    const Recipe after = {.type = {[OP_S] = real, [OP_Y] = y_type, [OP_GATE] = call->type[OP_GATE]},
                          .stage = stage};
    last = pass->after = choose(pass, STAGES, &after);
    if (takes(call, OP_GATE))
      normops_reach(pass, OP_GATE, last->recipe.type[OP_GATE], false);
  }
  const bool writes_y = may_write_y && last->recipe.type[OP_Y] == y_type;
  pass->access[OP_Y].in_place = false;
  if (writes_y)
    normops_reach(pass, OP_Y, y_type, false);
  else if (takes(call, OP_Y))
    normops_reach_output(pass, OP_Y, false);
  pass->needs_work |= stage || !writes_y;
}

static void prepare(Pass *pass, Batch *batch, size_t rows) {
  const Call *call = batch->call;
  const bool computes_s = !keeps_s(call), has_y_or_q = call->present & (BIT(OP_Y) | BIT(OP_Q));
  const unsigned operands =
      (BIT(TILE_OPERANDS) - 1) & ~(computes_s ? 0 : BIT(OP_X) | BIT(OP_RESIDUAL));
  normops_start_pass(pass, rows);
  normops_route_output(&pass->route, call, rows, call->present & operands,
                       takes(call, OP_Y) ? OP_Y : source_of_s(call));
  const normops_dtype s_type = computes_s ? normops_reach_addends(pass) : call->type[OP_S];
  if (has_y_or_q)
    choose_kernels(pass, s_type);
  pass->stores_s = has_flag(call, NORMOPS_UNROUNDED_SUM);
  if (pass->stores_s)
    normops_reach_output(pass, OP_S, false);

  Limits limits = {1, SIZE_MAX, 0, SIZE_MAX, false, SHIFT + 1};
  limits.grain = grain_for(&pass->route, batch->kernels->lanes);
  if (takes(call, OP_Q)) {
    limits.wants_whole_lines = true;
    limits.grain = call->block_length;
  }
  char *start = plane(batch->workspace->bytes, VARIANCE + 1);
  normops_lay_out(pass, start + (batch->tuning.stream && !takes(call, OP_Q) ? STAGING_BYTES : 0),
                  batch->workspace, limits);
}

/* Leaves y in the work strip, unless a kernel can write it in place. */
static void compute_y(const Batch *batch, Piece *piece, bool stores_s) {
  const Pass *pass = piece->pass;
  const bool writes_y = pass->access[OP_Y].in_place;
  const Lines y = writes_y ? in_tensor(piece, OP_Y) : in_work(piece);
  Tile tile;
  normops_fill_tile(&tile, piece, stores_s, SHIFT + 1);
  set_operand(&tile, OP_Y, pass->after ? in_work(piece) : y);
  if (batch->tuning.far && keeps_s(batch->call)) {
    tile.ahead = distance_ahead(batch, pass, OP_S);
    tile.y_ahead = pass->after ? 0 : distance_ahead(batch, pass, OP_Y);
  }
  if (writes_y && !pass->after) {
    tile.stream = batch->tuning.stream && !pass->route.across;
    tile.ahead = tile.stream && !tile.ahead ? CACHE_LINE : tile.ahead;
    write_aligned(batch->kernels, pass->kernel, &tile,
                  plane(batch->workspace->bytes, VARIANCE + 1));
    return;
  }
  pass->kernel->run(&tile);
  if (pass->after)
    normops_run_stage(piece, pass->after, in_work(piece), y, false);
}

static void write_piece(const Batch *batch, Piece *piece) {
  const Pass *pass = piece->pass;
  if (!pass->kernel) {
    normops_compute_s(piece, true);
    return;
  }
  compute_y(batch, piece, true);
  if (takes(batch->call, OP_Y) && !pass->access[OP_Y].in_place)
    normops_store(piece, OP_Y, in_work(piece));
}

/* The work strip's reals as floats. */
static float *as_floats(const Piece *piece) {
  const Kernels *kernels = piece->pass->kernels;
  const Lines work = {piece->pass->work, 0};
  normops_convert(kernels, work, NORMOPS_F32, work, kernels->real, 1, piece->lines * piece->length);
  return (float *)(void *)work.data;
}

/* `range` is set if the piece is a part of one block. */
static void quantize(const Batch *batch, const Piece *piece, const Range *range) {
  const Call *call = batch->call;
  const Format *format = format_of(call->type[OP_Q]);
  const ptrdiff_t *row = call->axes[0].stride, *step = call->axes[call->kept_axes].stride;
  const ptrdiff_t line = (ptrdiff_t)piece->line,
                  block = (ptrdiff_t)(piece->element / call->block_length);
  const Places absent = {NULL, 0, 0};
  Blocks blocks = {.values = as_floats(piece),
                   .q = absent,
                   .scale = absent,
                   .zero = absent,
                   .lines = piece->lines,
                   .blocks = range ? 1 : piece->length / call->block_length,
                   .block_length = range ? piece->length : call->block_length,
                   .range = range,
                   .given = has_flag(call, NORMOPS_GIVEN_SCALE)};
  char *const *data = piece->rows->data;
  const ptrdiff_t along = format->elements > 1 ? block * (ptrdiff_t)format->bytes
                                               : (ptrdiff_t)piece->element * step[OP_Q];
  blocks.q = (Places){data[OP_Q] + line * row[OP_Q] + along, row[OP_Q], step[OP_Q]};
  EACH_BIT (op, call->present & (BIT(OP_Q_SCALE) | BIT(OP_Q_ZERO)))
    *(op == OP_Q_SCALE ? &blocks.scale : &blocks.zero) =
        (Places){data[op] + line * row[op] + block * step[op], row[op], step[op]};
  batch->kernels->in_float->quantize(call->type[OP_Q], &blocks);
}

static void write_blocks(const Batch *batch, Piece *piece) {
  write_piece(batch, piece);
  quantize(batch, piece, NULL);
}

/* A block longer than a strip is computed twice: for its range, and then for good. */
static void write_long_blocks(const Batch *batch, const Pass *pass, const Rows *rows) {
  const Call *call = batch->call;
  Piece piece;
  start_pieces(&piece, pass, rows);
  for (size_t row = 0; row < rows->count; row++) {
    for (size_t start = 0; start < call->cols; start += call->block_length) {
      const size_t end = start + call->block_length;
      Range range = {0, 0};
      for (size_t at = start; at < end && !has_flag(call, NORMOPS_GIVEN_SCALE);
           at += piece.length) {
        normops_place(&piece, row, 1, at, smaller(pass->piece_length, end - at));
        compute_y(batch, &piece, false);
        batch->kernels->in_float->widen_range(as_floats(&piece), piece.length, &range);
      }
      for (size_t at = start; at < end; at += piece.length) {
        normops_place(&piece, row, 1, at, smaller(pass->piece_length, end - at));
        write_piece(batch, &piece);
        quantize(batch, &piece, &range);
      }
    }
  }
}

void normops_write_output(Batch *batch, const Rows *rows) {
  const Call *call = batch->call;
  Pass *pass = &batch->output;
  if (!(call->present & (BIT(OP_Y) | BIT(OP_Q))) && !has_flag(call, NORMOPS_UNROUNDED_SUM))
    return;
  if (!fit_to_rows(pass, rows->count))
    prepare(pass, batch, rows->count);
  if (takes(call, OP_Q) && pass->piece_length < call->block_length)
    write_long_blocks(batch, pass, rows);
  else
    walk(batch, pass, rows, takes(call, OP_Q) ? write_blocks : write_piece);
}
