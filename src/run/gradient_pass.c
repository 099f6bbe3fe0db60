/* Backward's last pass: dx, and the terms of dweight and dbias. */
#include "kernels/extended.h"
#include "shares.h"
#include "steps.h"
#include "team.h"

/* A strip of sums that lines share lasts for a chunk; any other, for a piece. */
static void write_piece(Piece *piece) {
  const Pass *pass = piece->pass;
  Tile tile;
  normops_fill_tile(&tile, piece, false);
  set_operand(&tile, OP_DX, result_of(piece));
  set_operand(&tile, OP_DRESIDUAL,
              takes(pass->call, OP_DRESIDUAL) ? fetch(piece, OP_DRESIDUAL) : (Lines){NULL, 0});
  EACH_BIT (op, PARAMETER_GRADIENTS) {
    const Access *access = &pass->access[op];
    set_operand(&tile, op, in_strip(piece, op, access->shape));
    if (access->shape == WHOLE || (access->shape == SHARED && piece->starts_chunk))
      memset(tile.data[op], 0,
             (access->shape == WHOLE ? piece->lines : 1) * piece->length * access->size);
  }
  pass->kernel->run(&tile);
  EACH_BIT (op, pass->outputs)
    if (pass->access[op].shape != SHARED || piece->ends_chunk)
      normops_store(piece, op, (Lines){tile.data[op], tile.stride[op]});
}

static void write_slice(const PassJob *job, size_t slice, Workspace *workspace) {
  Piece piece;
  start_pieces(&piece, job->pass, job->rows, workspace, slice);
  while (next_piece(&piece))
    write_piece(&piece);
}

/* Where a slice after the first has its own sums of dweight or dbias. */
static double *own_sums(const PassJob *job, size_t slice, int op) {
  const Batch *batch = job->batch;
  const size_t size = job->pass->slices.share_size;
  double *share =
      batch->team ? (double *)(void *)batch->team->spare + (slice - 1) * size : batch->slice_share;
  ASSERT(!batch->team || slice * size * sizeof(double) <= batch->team->spare_bytes);
  return op == OP_DWEIGHT ? share : share + size - normops_summed_span(job->pass, op);
}

static void merge_own_sums(const PassJob *job, size_t slice) {
  EACH_BIT (op, job->pass->call->summed)
    add_doubles(job->pass->kernels, (double *)(void *)job->rows->data[op], own_sums(job, slice, op),
                normops_summed_span(job->pass, op));
}

OUT_OF_LINE void write_slice_with_own_sums(const PassJob *job, size_t slice, Workspace *workspace) {
  Rows rows = *job->rows;
  EACH_BIT (op, slice > 0 ? job->pass->call->summed : 0)
    rows.data[op] =
        memset(own_sums(job, slice, op), 0, normops_summed_span(job->pass, op) * sizeof(double));
  write_slice(&(PassJob){job->batch, job->pass, &rows}, slice, workspace);
  if (slice > 0 && !job->batch->team)
    merge_own_sums(job, slice);
}

static void run_pass(Batch *batch, PassKind kind, const Rows *rows) {
  const PassJob job = {batch, last_pass_for(batch, kind, rows), rows};
  const Slices *slices = &job.pass->slices;
  run_slices(&job, slices->share_size ? write_slice_with_own_sums : write_slice);
  for (size_t slice = 1; slices->share_size && batch->team && slice < slices->count; slice++)
    merge_own_sums(&job, slice);
}

void normops_write_gradients(Batch *batch, const Rows *rows) { run_pass(batch, GRADIENT, rows); }

void normops_write_extended(Batch *batch, size_t row) {
  ExtendedRow extended;
  Rows alone;
  normops_select_rows(&alone, batch, row, 1);
  normops_start_extended(&extended, &batch->row_plan->constants,
                         has_flag(batch->call, NORMOPS_GIVEN_STATS), alone.planes);
  alone.planes = (char *)&extended;
  run_pass(batch, EXTENDED_SUMS, &alone);
  run_pass(batch, EXTENDED_GRADIENTS, &alone);
}
