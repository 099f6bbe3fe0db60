#include "gradient.h"
#include "extended.h"
#include "reduce.h"
#include "scales.h"
#include "walk.h"

enum { GRADIENTS_OUT = BIT(OP_DX) | PARAMETER_GRADIENTS };

static void prepare(Pass *pass, Batch *batch, size_t rows, const Kernel *list) {
  const Call *call = batch->call;
  const Route *route = &pass->route;
  const uint8_t real = (uint8_t)batch->kernels->real;
  const unsigned operands = call->present & (BIT(TILE_OPERANDS) - 1);
  normops_start_pass(pass, rows);
  normops_route_output(&pass->route, call, rows, operands, has_bit(operands, OP_DX) ? OP_DX : OP_S);
  const bool may_write_dx = has_bit(operands, OP_DX) && lies_in_lines(pass, OP_DX);
  Recipe wanted = {.mean = true,
                   .offset = call->weight_offset != 0,
                   .across = route->across,
                   .uniform =
                       !(operands & (BIT(OP_WEIGHT) | PARAMETER_GRADIENTS) & ~route->constant)};
  wanted.type[OP_S] = call->type[OP_S];
  wanted.type[OP_DY] = call->type[OP_DY];
  wanted.type[OP_WEIGHT] = call->type[OP_WEIGHT];
  wanted.type[OP_DX] = may_write_dx               ? call->type[OP_DX]
                       : has_bit(operands, OP_DX) ? real
                                                  : call->type[OP_S];
  if (takes(call, OP_DRESIDUAL) && call->type[OP_DRESIDUAL] != wanted.type[OP_DX])
    wanted.type[OP_DX] = real;
  pass->kernel = normops_choose(list, &wanted, real);
  normops_reach_inputs(pass);
  if (has_bit(operands, OP_DRESIDUAL))
    normops_reach(pass, OP_DRESIDUAL, type_in(pass, OP_DX), false);
  pass->access[OP_DX].in_place = false;
  if (may_write_dx && type_in(pass, OP_DX) == call->type[OP_DX])
    normops_reach(pass, OP_DX, call->type[OP_DX], false);
  else if (has_bit(operands, OP_DX))
    normops_reach_output(pass, OP_DX, false);
  pass->needs_work |= !pass->access[OP_DX].in_place;

  const bool uniform = pass->kernel->recipe.uniform;
  Limits limits = {1,        SIZE_MAX, grain_for(route, batch->kernels->lanes),
                   SIZE_MAX, false,    MEAN_GZ + 1};
  EACH_BIT (op, PARAMETER_GRADIENTS)
    normops_reach_output(pass, op, uniform);
  if (uniform && operands & PARAMETER_GRADIENTS) /* for the error of a line's sums */
    limits.max_length = TERMS_PER_BLOCK * batch->kernels->lanes;
  normops_lay_out(pass, plane(batch->workspace->bytes, G_SUM + 1), batch->workspace, limits);
}

static void write_piece(const Batch *batch, Piece *piece) {
  const Pass *pass = piece->pass;
  const bool writes_dx = pass->access[OP_DX].in_place;
  Tile tile;
  normops_fill_tile(&tile, piece, false, MEAN_GZ + 1);
  set_operand(&tile, OP_DX, writes_dx ? in_tensor(piece, OP_DX) : in_work(piece));
  set_operand(&tile, OP_DRESIDUAL,
              takes(batch->call, OP_DRESIDUAL) ? fetch(piece, OP_DRESIDUAL) : (Lines){NULL, 0});
  EACH_BIT (op, PARAMETER_GRADIENTS) {
    const Access *access = &pass->access[op];
    set_operand(&tile, op, in_strip(piece, access->strip, access->shape));
    if (access->shape == WHOLE || (access->shape == SHARED && piece->starts_block))
      memset(access->strip, 0,
             (access->shape == WHOLE ? piece->lines : 1) * piece->length * access->size);
  }
  if (batch->tuning.far && pass->route.across) {
    tile.ahead = distance_ahead(batch, pass, OP_S);
    tile.y_ahead = distance_ahead(batch, pass, OP_DX);
  }
  pass->kernel->run(&tile);
  EACH_BIT (op, pass->kernel == normops_extended_sums ? 0 : pass->operands & GRADIENTS_OUT)
    if (!pass->access[op].in_place && (pass->access[op].shape != SHARED || piece->ends_block))
      normops_store(piece, op, (Lines){tile.data[op], tile.stride[op]});
}

static void write_gradients(Batch *batch, const Rows *rows) {
  if (!fit_to_rows(&batch->output, rows->count))
    prepare(&batch->output, batch, rows->count, batch->kernels->lists[GRADIENTS]);
  walk(batch, &batch->output, rows, write_piece);
}

/* The same pass twice, with scalar kernels: for the sums of g, and then for the gradients. */
OUT_OF_LINE void write_in_extended_range(Batch *batch, size_t index) {
  ExtendedRow row;
  Rows alone;
  normops_select_rows(&alone, batch, index, 1);
  normops_start_extended(&row, batch->call, &batch->constants, alone.planes);
  alone.planes = (char *)&row;
  prepare(&batch->output, batch, 1, normops_extended_sums);
  walk(batch, &batch->output, &alone, write_piece);
  prepare(&batch->output, batch, 1, normops_extended_gradients);
  walk(batch, &batch->output, &alone, write_piece);
  batch->output.rows = 0;
}

/* Whether a row that its lanes have doubts about needs wider ones. Doubles hold all that floats can
 * give, unless frozen statistics make z absurd. A row whose s has a NaN has nothing left to lose,
 * but for a frozen one's dx. */
static bool needs_more_range(const Batch *batch, size_t row, bool frozen) {
  const double squares = get(batch, SQUARES, row);
  if (batch->kernels->real == NORMOPS_F32)
    return true;
  if (batch->call->in_double)
    return frozen || isfinite(squares);
  return frozen && !(sqrt(squares) * get(batch, RSTD, row) < 0x1p500);
}

static void add_doubts(const Batch *batch, RowSet *hard, bool frozen) {
  RowSet doubtful = {{0}};
  batch->kernels->coefficients(batch->rows.planes, batch->rows.count, batch->call->cols,
                               &batch->constants, frozen, &doubtful);
  EACH_ROW (row, &doubtful, batch->rows.count)
    if (needs_more_range(batch, row, frozen))
      add_row(hard, row);
}

void normops_backward_step(Batch *batch, RowSet *hard) {
  const size_t rows = batch->rows.count;
  const bool frozen = has_flag(batch->call, NORMOPS_GIVEN_STATS);
  if (frozen)
    normops_take_given(batch, hard);
  normops_sum(batch); /* if frozen, only to see that all is within range */
  if (!frozen && scale_rows(batch, hard))
    normops_review(batch, hard);
  add_doubts(batch, hard, frozen);
  EACH_RANGE (first, end, hard, false, rows) {
    Rows ordinary;
    normops_select_rows(&ordinary, batch, first, end - first);
    write_gradients(batch, &ordinary);
  }
  if (batch->kernels->real == NORMOPS_F64) {
    EACH_ROW (row, hard, rows)
      write_in_extended_range(batch, row);
    *hard = (RowSet){{0}};
  }
}
