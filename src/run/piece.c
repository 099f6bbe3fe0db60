/* Locates a piece in its tensors, and brings its elements as far as the main kernel. */
#include "piece.h"

void normops_locate_piece(Piece *piece, size_t line, size_t lines, size_t element, size_t length) {
  const Route *route = &piece->pass->route;
  const unsigned operands = piece->pass->operands | BIT(OP_ROW);
  ASSERT(lines > 0 && lines <= piece->pass->piece_lines && line + lines <= route->lines);
  ASSERT(length > 0 && length <= piece->pass->piece_length && element + length <= route->length);
  piece->line = line;
  piece->lines = lines;
  piece->element = element;
  piece->length = length;
  piece->phase = 0;
  const int split = route->element_axes;
  const RouteAxis *down = route->axes + split;
  if ((split == 1 || !element) && route->ndim <= split + 2) { /* the usual, in one loop */
    const size_t runs = line < down->extent ? 0 : line / down->extent;
    const ptrdiff_t *along = route->axes[0].stride, *outer = runs ? down[1].stride : along;
    EACH_BIT (op, operands)
      piece->offset[op] = (ptrdiff_t)element * along[op] +
                          (ptrdiff_t)(line - runs * down->extent) * down->stride[op] +
                          (ptrdiff_t)runs * outer[op];
    return;
  }
  size_t index[MAX_AXES + 1];
  find_indices(route->axes, split, element, index);
  find_indices(route->axes + split, route->ndim - split, line, index + split);
  EACH_BIT (op, operands)
    piece->offset[op] = offset_at(route->axes, route->ndim, index, op);
  for (int axis = split - 2; axis >= 0; axis--)
    piece->phase = piece->phase * (uint32_t)route->axes[axis].extent + (uint32_t)index[axis];
}

void normops_run_stages(Piece *piece, const StageList *list, Lines from, Lines to, bool as_fp32) {
  Tile tile;
  tile.lines = piece->lines;
  tile.length = piece->length;
  tile.offset = 0;
  tile.ahead = STAGE_AHEAD_BYTES;
  tile.rounding = as_fp32 ? NORMOPS_F32 : 0;
  for (int index = 0; index < list->count; index++) {
    const Kernel *kernel = list->kernels[index];
    const int second = second_operand(kernel->recipe.operation);
    set_operand(&tile, OP_S, index == 0 ? from : in_work(piece));
    set_operand(&tile, OP_Y, index + 1 == list->count ? to : in_work(piece));
    if (kernel->recipe.type[second])
      set_operand(&tile, second, fetch(piece, list->operands[index]));
    kernel->run(&tile);
  }
}

Lines normops_compute_s(Piece *piece, bool may_store) {
  const Pass *pass = piece->pass;
  const Call *call = pass->call;
  const bool goes_direct =
      keeps_s(call) && call->type[OP_S] == pass->kernels->real && pass->access[OP_S].in_place;
  const Lines s = goes_direct ? in_tensor(piece, OP_S) : in_work(piece);
  normops_run_stages(piece, &pass->before, fetch(piece, OP_X), s, !call->in_double);
  if (goes_direct || !pass->stores_s || !may_store)
    return s;
  normops_store(piece, OP_S, s);
  return keeps_s(call) ? fetch(piece, OP_S) : s;
}

void normops_fill_tile(Tile *tile, Piece *piece, bool may_store_s) {
  const Pass *pass = piece->pass;
  set_operand(tile, OP_S,
              pass->before.count ? normops_compute_s(piece, may_store_s) : fetch(piece, OP_S));
  EACH_BIT (op, pass->inputs)
    set_operand(tile, op, fetch(piece, op));
  tile->lines = piece->lines;
  tile->length = piece->length;
  tile->scales =
      pass->layout.regions[SPREAD].bytes
          ? normops_spread_scales(piece)
          : piece->rows->planes + piece->offset[OP_ROW] * (ptrdiff_t)pass->kernels->real_size;
  tile->scale_stride = line_stride(&pass->route, OP_ROW);
  tile->offset = pass->kernel->recipe.offset ? working_offset(pass->call) : 0;
  tile->rounding = pass->call->rounding;
  tile->recentred = piece->rows->recentred;
  tile->given_scales = has_flag(pass->call, NORMOPS_GIVEN_STATS);
  tile->ahead = pass->ahead;
  tile->y_ahead = pass->y_ahead;
  tile->stream = pass->streams;
  tile->resume = false;
}
