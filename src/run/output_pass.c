/* Forward's last pass: y, q, and an s that the first pass did not store. */
#include "output_pass.h"
#include "kernels/formats/table.h"
#include "steps.h"
#include "team.h"

void normops_compute_v(Piece *piece, bool may_store_s) {
  Tile tile;
  normops_fill_tile(&tile, piece, may_store_s);
  set_operand(&tile, OP_Y, in_work(piece));
  piece->pass->kernel->run(&tile);
}

/* A table has one element for each pair, so it is fetched as if the piece were those elements. */
static Lines fetch_table(Piece *piece, int op, size_t first_pair, size_t pairs) {
  const size_t length = piece->length;
  const ptrdiff_t shift =
      ((ptrdiff_t)first_pair - (ptrdiff_t)piece->element) * piece->pass->route.axes[0].stride[op];
  piece->length = pairs;
  piece->offset[op] += shift;
  const Lines table = fetch(piece, op);
  piece->offset[op] -= shift;
  piece->length = length;
  return table;
}

void normops_rotate(Piece *piece, Lines from, Lines to, size_t length, size_t first_pair,
                    size_t pairs) {
  Tile tile;
  tile.lines = piece->lines;
  tile.length = length;
  tile.pairs = pairs;
  set_operand(&tile, OP_S, from);
  set_operand(&tile, OP_Y, to);
  set_operand(&tile, TILE_COS, pairs ? fetch_table(piece, OP_COS, first_pair, pairs) : from);
  set_operand(&tile, TILE_SIN, pairs ? fetch_table(piece, OP_SIN, first_pair, pairs) : from);
  piece->pass->after.kernels[0]->run(&tile);
}

/* The piece is whole lines, or else starts between two adjacent pairs. */
static void rotate_piece(Piece *piece) {
  const size_t all = piece->pass->call->rotary_pairs, first = smaller(piece->element / 2, all);
  ASSERT(piece->element % 2 == 0);
  normops_rotate(piece, in_work(piece), result_of(piece), piece->length, first,
                 smaller(piece->length / 2, all - first));
}

void normops_compute_y(Piece *piece, bool may_store_s) {
  const Pass *pass = piece->pass;
  if (pass->access[OP_Y].in_place && !pass->after.count) {
    Tile tile;
    normops_fill_tile(&tile, piece, may_store_s);
    set_operand(&tile, OP_Y, in_tensor(piece, OP_Y));
    write_aligned(pass->kernels, pass->kernel, &tile, region_of(piece, STAGING));
    return;
  }
  normops_compute_v(piece, may_store_s);
  if (pass->call->stages & ROTARY)
    rotate_piece(piece);
  else
    normops_run_stages(piece, &pass->after, in_work(piece), result_of(piece), false);
}

void normops_write_y(Piece *piece) {
  if (!piece->pass->kernel) {
    normops_compute_s(piece, true);
    return;
  }
  normops_compute_y(piece, true);
  if (has_bit(piece->pass->outputs, OP_Y))
    normops_store(piece, OP_Y, in_work(piece));
}

FloatLines normops_work_as_floats(const Piece *piece) {
  const Kernels *kernels = piece->pass->kernels;
  const Lines work = {region_of(piece, WORK), 0};
  normops_convert(kernels, work, NORMOPS_F32, work, kernels->real, 1, piece->lines * piece->length);
  return (FloatLines){(float *)(void *)work.data, piece->line, piece->lines, piece->element,
                      piece->length};
}

/* q, q_scale or q_zero at a line, and some steps along it. */
static StridedOutput strided_output(const Call *call, char *const *data, int op, size_t line,
                                    size_t steps) {
  if (!takes(call, op))
    return (StridedOutput){NULL, 0, 0};
  const ptrdiff_t stride = call->axes[0].stride[op], step = call->axes[call->kept_axes].stride[op];
  return (StridedOutput){data[op] + (ptrdiff_t)line * stride + (ptrdiff_t)steps * step, stride,
                         step};
}

void normops_quantize(const Call *call, const Kernels *kernels, char *const *data, FloatLines y,
                      const Range *range) {
  const Format *format = format_of(call->type[OP_Q]);
  const size_t block = y.element ? y.element / call->block_length : 0;
  const bool has_headers = format->scale_rule == SCALE_IN_BLOCK;
  Blocks blocks = {.values = y.values,
                   .q = strided_output(call, data, OP_Q, y.line, has_headers ? 0 : y.element),
                   .scale = strided_output(call, data, OP_Q_SCALE, y.line, block),
                   .zero = strided_output(call, data, OP_Q_ZERO, y.line, block),
                   .lines = y.lines,
                   .blocks = range ? 1 : y.length / call->block_length,
                   .block_length = range ? y.length : call->block_length,
                   .range = range,
                   .given = has_flag(call, NORMOPS_GIVEN_SCALE)};
  ASSERT(range ? !has_headers : y.length % call->block_length == 0);
  blocks.q.data += has_headers ? block * format->bytes : 0;
  kernels->in_float->quantize(call->type[OP_Q], &blocks);
}

static void write_slice(const PassJob *job, size_t slice, Workspace *workspace) {
  const Pass *pass = job->pass;
  Piece piece;
  start_pieces(&piece, pass, job->rows, workspace, slice);
  if (pass->cuts_blocks || pass->cuts_pairs) {
    for (size_t line = piece.area.line; line < piece.area.end_line; line++)
      normops_write_long_line(&piece, line);
    end_pieces(&piece);
    return;
  }
  while (next_piece(&piece)) {
    normops_write_y(&piece);
    if (pass->quantizes)
      quantize_in_pass(&piece, normops_work_as_floats(&piece), NULL);
  }
}

void normops_write_output(Batch *batch, const Rows *rows) {
  run_slices(&(PassJob){batch, last_pass_for(batch, OUTPUT, rows), rows}, write_slice);
}
