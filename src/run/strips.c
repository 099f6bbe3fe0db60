/* Moves a piece of an operand between its tensor and its strip, whatever its layout and type. */
#include "piece.h"

/* Whether a strip still has what this piece needs in it. Also records that the strip now holds
 * this piece. */
static bool is_held(Piece *piece, int op, ptrdiff_t offset, size_t length) {
  const bool held = has_bit(piece->holding, op) && piece->held[op].offset == offset &&
                    piece->held[op].phase == piece->phase && piece->held[op].length == length;
  piece->holding |= BIT(op);
  piece->held[op].offset = offset;
  piece->held[op].phase = piece->phase;
  piece->held[op].length = (uint32_t)length;
  return held;
}

typedef enum { GATHER, SCATTER, ACCUMULATE } Movement;

/* Adds a box of reals onto doubles. Where `to` does not vary on a span, that span is summed. */
static void accumulate_box(const Kernels *kernels, Box *box) {
  const int shift = __builtin_ctz((unsigned)kernels->real_size);
  Span *spans = box->spans, none = {1, 0, 0}, *terms = &none, *totals = &none;
  for (Span *span = spans; span != spans + 3; span++) {
    if (span->to == 0 && span->count > terms->count)
      terms = span;
    if (span->to != 0 && span->count > 1 && totals == &none)
      totals = span;
  }
  Accumulation sums = {NULL,
                       NULL,
                       NULL,
                       totals->count,
                       terms->count,
                       (size_t)totals->from >> shift,
                       (size_t)terms->from >> shift,
                       totals->to / (ptrdiff_t)sizeof(double)};
  terms->count = totals->count = 1;
  for (ptrdiff_t k = 0; k < (ptrdiff_t)spans[2].count; k++)
    for (ptrdiff_t j = 0; j < (ptrdiff_t)spans[1].count; j++)
      for (ptrdiff_t i = 0; i < (ptrdiff_t)spans[0].count; i++) {
        sums.totals =
            (double *)(void *)(box->to + k * spans[2].to + j * spans[1].to + i * spans[0].to);
        sums.values = (char *)box->from + k * spans[2].from + j * spans[1].from + i * spans[0].from;
        kernels->accumulate(&sums);
      }
}

/* An operand that starts at `data`, and whose strides count `unit` bytes; and its strip. */
typedef struct {
  int op, shape;
  char *data, *strip;
  ptrdiff_t unit;
  size_t size; /* of the strip's elements */
} Transfer;

/* Moves `runs` runs of a line's first axis, each of `run` elements, for each of `lines` lines. They
 * start at an offset in the operand, and at element `place` of the strip. */
INLINE void move_box(Movement movement, const Piece *piece, const Transfer *transfer,
                     ptrdiff_t offset, size_t place, size_t run, size_t runs, size_t lines) {
  const Route *route = &piece->pass->route;
  const int op = transfer->op;
  const ptrdiff_t size = (ptrdiff_t)transfer->size, unit = transfer->unit;
  const ptrdiff_t own[] = {route->axes[0].stride[op] * unit, route->axes[1].stride[op] * unit,
                           line_stride(route, op) * unit};
  const ptrdiff_t packed[] = {size, (ptrdiff_t)run * size,
                              transfer->shape == UNIFORM ? size : (ptrdiff_t)piece->length * size};
  char *data = transfer->data + offset * unit, *strip = transfer->strip + place * transfer->size;
  const bool gathers = movement == GATHER;
  const ptrdiff_t *to = gathers ? packed : own, *from = gathers ? own : packed;
  Box box = {gathers ? strip : data,
             gathers ? data : strip,
             {{run, to[0], from[0]}, {runs, to[1], from[1]}, {lines, to[2], from[2]}}};
  if (movement == ACCUMULATE)
    accumulate_box(piece->pass->kernels, &box);
  else
    normops_copy(&box, transfer->size, gathers);
}

OUT_OF_LINE void move_in_boxes(Movement movement, const Piece *piece, const Transfer *transfer,
                               size_t lines, size_t length) {
  const Route *route = &piece->pass->route;
  const RouteAxis *along = route->axes, *down = along + route->element_axes;
  const int op = transfer->op, line_axes = route->ndim - route->element_axes;
  const bool even = op == OP_ROW || has_bit(route->even, op);
  size_t line_index[MAX_AXES], index[MAX_AXES];
  for (size_t line = 0, together; line < lines; line += together) {
    find_indices(down, line_axes, piece->line + line, line_index);
    together = even ? lines : smaller(lines - line, down->extent - line_index[0]);
    for (size_t done = 0; done < length;) {
      find_indices(along, route->element_axes, piece->element + done, index);
      const size_t run = smaller(length - done, along->extent - index[0]);
      const bool has_runs = run == along->extent && route->element_axes > 1;
      const size_t runs = has_runs ? smaller((length - done) / run, along[1].extent - index[1]) : 1;
      const ptrdiff_t offset = offset_at(down, line_axes, line_index, op) +
                               offset_at(along, route->element_axes, index, op);
      move_box(movement, piece, transfer, offset, line * length + done, run, runs, together);
      done += run * runs;
    }
  }
}

/* Between a piece of an operand and its strip. Most pieces are one box. */
INLINE void move(Movement movement, const Piece *piece, Transfer transfer) {
  const Route *route = &piece->pass->route;
  const size_t lines = transfer.shape == SHARED ? 1 : piece->lines,
               length = transfer.shape == UNIFORM ? 1 : piece->length;
  const size_t run = smaller(length, route->axes[0].extent),
               runs = run == length ? 1 : length / larger(run, 1);
  if ((transfer.op == OP_ROW || has_bit(route->even, transfer.op)) &&
      (route->element_axes == 1 || length == 1 ||
       (route->element_axes == 2 && !piece->phase && run * runs == length)))
    move_box(movement, piece, &transfer, piece->offset[transfer.op], 0, run, runs, lines);
  else
    move_in_boxes(movement, piece, &transfer, lines, length);
}

/* Lines that lie end to end on both sides are one line to a conversion. */
static void run_conversion(const Kernel *kernel, Tile *tile, Lines to, Lines from, size_t lines,
                           size_t length) {
  const bool abut = (size_t)from.stride == length * dtype_size(kernel->recipe.type[OP_S]) &&
                    (size_t)to.stride == length * dtype_size(kernel->recipe.type[OP_Y]);
  set_operand(tile, OP_S, from);
  set_operand(tile, OP_Y, to);
  tile->lines = abut ? 1 : lines;
  tile->length = abut ? lines * length : length;
  tile->ahead = 0;
  kernel->run(tile);
}

void normops_convert(const Kernels *kernels, Lines to, normops_dtype to_type, Lines from,
                     normops_dtype from_type, size_t lines, size_t length) {
  Tile tile;
  tile.offset = 0;
  if (to_type != from_type || to.data != from.data)
    run_conversion(find_conversion(kernels, from_type, to_type, CONVERT), &tile, to, from, lines,
                   length);
}

/* An absent weight is all 1, and an absent bias -0, which leaves even a zero's sign alone. */
static void fill_neutral(const Piece *piece, int op, size_t count) {
  const double wide = op == OP_WEIGHT ? 1 : -0.0;
  const float narrow = (float)wide;
  const size_t size = piece->pass->kernels->real_size;
  const Box box = {strip_of(piece, op),
                   size == sizeof wide ? (const char *)&wide : (const char *)&narrow,
                   {{count, (ptrdiff_t)size, 0}}};
  normops_copy(&box, size, true);
}

Lines normops_load_into_strip(Piece *piece, int op) {
  const Pass *pass = piece->pass;
  const Call *call = pass->call;
  const Access *access = &pass->access[op];
  const size_t lines = access->shape == SHARED ? 1 : piece->lines;
  const size_t length = access->shape == UNIFORM ? 1 : piece->length;
  if (!takes(call, op)) {
    if (!is_held(piece, op, 0, length))
      fill_neutral(piece, op, length);
    return (Lines){strip_of(piece, op), 0};
  }
  /* What is copied lies at the strip's end, from where it can widen in place. */
  const size_t size = (size_t)element_size(call, op);
  const Lines copy = {strip_of(piece, op) + lines * length * (pass->kernels->real_size - size),
                      (ptrdiff_t)(length * size)};
  Lines result =
      access->widen ? (Lines){strip_of(piece, op), (ptrdiff_t)(length * access->size)} : copy;
  if (access->shape != SHARED || !is_held(piece, op, piece->offset[op], length)) {
    if (access->copied)
      move(GATHER, piece, (Transfer){op, access->shape, piece->rows->data[op], copy.data, 1, size});
    if (access->widen) {
      Tile tile;
      tile.offset = working_offset(call);
      tile.rounding = call->in_double ? 0 : NORMOPS_F32;
      run_conversion(&pass->kernels->lists[STAGES][access->widen - 1], &tile, result,
                     access->copied ? copy : in_tensor(piece, op), lines, length);
    }
  }
  if (access->shape == SHARED)
    result.stride = 0;
  return result;
}

void normops_store(const Piece *piece, int op, Lines from) {
  const Pass *pass = piece->pass;
  const Call *call = pass->call;
  const Kernels *kernels = pass->kernels;
  const Access *access = &pass->access[op];
  const size_t length = access->shape == UNIFORM ? 1 : piece->length,
               size = (size_t)element_size(call, op);
  if (has_bit(call->summed, op)) {
    move(ACCUMULATE, piece,
         (Transfer){op, access->shape, piece->rows->data[op], from.data, 1, kernels->real_size});
    return;
  }
  const Lines to = access->copied ? (Lines){strip_of(piece, op), (ptrdiff_t)(length * size)}
                                  : in_tensor(piece, op);
  normops_convert(kernels, to, call->type[op], from, kernels->real, piece->lines, length);
  if (access->copied)
    move(SCATTER, piece, (Transfer){op, access->shape, piece->rows->data[op], to.data, 1, size});
}

const char *normops_spread_scales(Piece *piece) {
  const Pass *pass = piece->pass;
  const int planes = pass->scale_planes;
  char *spread = region_of(piece, SPREAD);
  const size_t size = pass->kernels->real_size;
  if (is_held(piece, OP_ROW, piece->offset[OP_ROW], piece->length))
    return spread;
  const bool has_scale = size == sizeof(double) || planes <= RSTD;
  for (int which = !piece->rows->recentred ? RSTD
                   : has_scale             ? SCALE
                                           : CENTRE;
       which < planes; which++)
    if (which != SHIFT || pass->kernel->recipe.mean)
      move(GATHER, piece,
           (Transfer){OP_ROW, SHARED, plane(piece->rows->planes, which), plane(spread, which),
                      (ptrdiff_t)size, size});
  return spread;
}
