/* Forward's last pass: y, q, and an s that the first pass did not store. */
#include "kernels/formats/table.h"
#include "steps.h"
#include "team.h"

/* Leaves y in the work strip, unless a kernel can write it in place. */
static void compute_y(Piece *piece, bool may_store_s) {
  const Pass *pass = piece->pass;
  Tile tile;
  normops_fill_tile(&tile, piece, may_store_s);
  set_operand(&tile, OP_Y, pass->after.count ? in_work(piece) : result_of(piece));
  if (pass->access[OP_Y].in_place && !pass->after.count) {
    write_aligned(pass->kernels, pass->kernel, &tile, region_of(piece, STAGING));
    return;
  }
  pass->kernel->run(&tile);
  normops_run_stages(piece, &pass->after, in_work(piece), result_of(piece), false);
}

static void write_y(Piece *piece) {
  if (!piece->pass->kernel) {
    normops_compute_s(piece, true);
    return;
  }
  compute_y(piece, true);
  if (has_bit(piece->pass->outputs, OP_Y))
    normops_store(piece, OP_Y, in_work(piece));
}

/* The work strip's reals as floats. */
static float *work_as_floats(const Piece *piece) {
  const Kernels *kernels = piece->pass->kernels;
  const Lines work = {region_of(piece, WORK), 0};
  normops_convert(kernels, work, NORMOPS_F32, work, kernels->real, 1, piece->lines * piece->length);
  return (float *)(void *)work.data;
}

/* q, q_scale or q_zero at the piece's first line, and some bytes along it. */
static StridedOutput strided_output(const Piece *piece, int op, size_t steps) {
  const Call *call = piece->pass->call;
  if (!takes(call, op))
    return (StridedOutput){NULL, 0, 0};
  const ptrdiff_t stride = call->axes[0].stride[op], step = call->axes[call->kept_axes].stride[op];
  return (StridedOutput){piece->rows->data[op] + (ptrdiff_t)piece->line * stride +
                             (ptrdiff_t)steps * step,
                         stride, step};
}

/* From y in the work strip. `range` is set if the piece is a part of one block. */
static void quantize(const Piece *piece, const Range *range) {
  const Call *call = piece->pass->call;
  const Format *format = format_of(call->type[OP_Q]);
  const size_t block = piece->element ? piece->element / call->block_length : 0;
  const bool has_headers = format->scale_rule == SCALE_IN_BLOCK;
  Blocks blocks = {.values = work_as_floats(piece),
                   .q = strided_output(piece, OP_Q, has_headers ? 0 : piece->element),
                   .scale = strided_output(piece, OP_Q_SCALE, block),
                   .zero = strided_output(piece, OP_Q_ZERO, block),
                   .lines = piece->lines,
                   .blocks = range ? 1 : piece->length / call->block_length,
                   .block_length = range ? piece->length : call->block_length,
                   .range = range,
                   .given = has_flag(call, NORMOPS_GIVEN_SCALE)};
  ASSERT(range ? !has_headers : piece->length % call->block_length == 0);
  blocks.q.data += has_headers ? block * format->bytes : 0;
  piece->pass->kernels->in_float->quantize(call->type[OP_Q], &blocks);
}

/* A block longer than a piece is computed twice: for its range, and then to be written. */
static void write_long_block(Piece *piece, size_t row, size_t start) {
  const Pass *pass = piece->pass;
  const size_t end = start + pass->call->block_length;
  Range range = {0, 0};
  for (size_t at = start; at < end && !has_flag(pass->call, NORMOPS_GIVEN_SCALE);
       at += piece->length) {
    normops_locate_piece(piece, row, 1, at, smaller(pass->piece_length, end - at));
    compute_y(piece, false);
    pass->kernels->in_float->widen_range(work_as_floats(piece), piece->length, &range);
  }
  for (size_t at = start; at < end; at += piece->length) {
    normops_locate_piece(piece, row, 1, at, smaller(pass->piece_length, end - at));
    write_y(piece);
    quantize(piece, &range);
  }
}

static void write_slice(const PassJob *job, size_t slice, Workspace *workspace) {
  const Pass *pass = job->pass;
  Piece piece;
  start_pieces(&piece, pass, job->rows, workspace, slice);
  if (pass->cuts_blocks) {
    const Area area = piece.area;
    for (size_t row = area.line; row < area.end_line; row++)
      for (size_t start = area.element; start < area.end_element; start += pass->call->block_length)
        write_long_block(&piece, row, start);
    end_pieces(&piece);
    return;
  }
  while (next_piece(&piece)) {
    write_y(&piece);
    if (pass->quantizes)
      quantize(&piece, NULL);
  }
}

void normops_write_output(Batch *batch, const Rows *rows) {
  run_slices(&(PassJob){batch, last_pass_for(batch, OUTPUT, rows), rows}, write_slice);
}
