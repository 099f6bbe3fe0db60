/* Backward's last pass: dx, and the terms of dweight and dbias. */
#include "kernels/extended.h"
#include "steps.h"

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

static void run_pass(Batch *batch, PassKind kind, const Rows *rows) {
  Piece piece;
  start_pieces(&piece, last_pass_for(batch, kind, rows), rows, batch->workspace);
  while (next_piece(&piece))
    write_piece(&piece);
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
