#include "piece.h"
#include "copy.h"

enum { GATE_AHEAD_BYTES = 1024 };

/* A position's index on each of some axes, innermost first. */
static void find_indices(const RouteAxis *axes, int count, size_t position, size_t *index) {
  for (int axis = 0; axis + 1 < count; position /= axes[axis++].extent)
    index[axis] = position % axes[axis].extent;
  index[count - 1] = position;
}

static ptrdiff_t offset_at(const RouteAxis *axes, int count, const size_t *index, int op) {
  ptrdiff_t offset = 0;
  for (int axis = 0; axis < count; axis++)
    offset += (ptrdiff_t)index[axis] * axes[axis].stride[op];
  return offset;
}

void normops_place(Piece *piece, size_t line, size_t lines, size_t element, size_t length) {
  const Route *route = &piece->pass->route;
  const unsigned operands = piece->pass->operands | BIT(OP_ROW);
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

/* Whether a strip still has what this piece needs in it. If not, it is about to. */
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

/* The box's `to` has doubles, and may not vary on a span. */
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

/* `runs` runs of the first axis from each of `lines` lines, from an offset and a place in the
 * strip. */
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

static void fill_neutral(const Piece *piece, int op, size_t count) {
  const double wide = op == OP_WEIGHT ? 1 : -0.0;
  const float narrow = (float)wide;
  const size_t size = piece->pass->kernels->real_size;
  const Box box = {piece->pass->access[op].strip,
                   size == sizeof wide ? (const char *)&wide : (const char *)&narrow,
                   {{count, (ptrdiff_t)size, 0}}};
  normops_copy(&box, size, true);
}

Lines normops_stage(Piece *piece, int op) {
  const Pass *pass = piece->pass;
  const Call *call = pass->call;
  const Access *access = &pass->access[op];
  const size_t lines = access->shape == SHARED ? 1 : piece->lines;
  const size_t length = access->shape == UNIFORM ? 1 : piece->length;
  if (!takes(call, op)) {
    if (!is_held(piece, op, 0, length))
      fill_neutral(piece, op, length);
    return (Lines){access->strip, 0};
  }
  /* What is copied lies at the strip's end, from where it can widen in place. */
  const size_t size = (size_t)element_size(call, op);
  const Lines copy = {access->strip + lines * length * (pass->kernels->real_size - size),
                      (ptrdiff_t)(length * size)};
  Lines result = access->widen ? (Lines){access->strip, (ptrdiff_t)(length * access->size)} : copy;
  if (access->shape != SHARED || !is_held(piece, op, piece->offset[op], length)) {
    if (access->copied)
      move(GATHER, piece, (Transfer){op, access->shape, piece->rows->data[op], copy.data, 1, size});
    if (access->widen) {
      Tile tile;
      tile.offset = working_offset(call);
      tile.rounding = call->in_double ? 0 : NORMOPS_F32;
      run_conversion(access->widen, &tile, result, access->copied ? copy : in_tensor(piece, op),
                     lines, length);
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
  const Lines to =
      access->copied ? (Lines){access->strip, (ptrdiff_t)(length * size)} : in_tensor(piece, op);
  normops_convert(kernels, to, call->type[op], from, kernels->real, piece->lines, length);
  if (access->copied)
    move(SCATTER, piece, (Transfer){op, access->shape, piece->rows->data[op], to.data, 1, size});
}

void normops_run_stage(Piece *piece, const Kernel *kernel, Lines from, Lines to, bool as_fp32) {
  Tile tile;
  set_operand(&tile, OP_S, from);
  set_operand(&tile, OP_Y, to);
  EACH_BIT (op, BIT(OP_GATE) | BIT(OP_RESIDUAL))
    if (kernel->recipe.type[op])
      set_operand(&tile, op, fetch(piece, op));
  tile.lines = piece->lines;
  tile.length = piece->length;
  tile.offset = 0;
  tile.ahead = GATE_AHEAD_BYTES;
  tile.rounding = as_fp32 ? NORMOPS_F32 : 0;
  kernel->run(&tile);
}

Lines normops_compute_s(Piece *piece, bool stores) {
  const Pass *pass = piece->pass;
  const Call *call = pass->call;
  const bool goes_direct =
      keeps_s(call) && call->type[OP_S] == pass->kernels->real && pass->access[OP_S].in_place;
  const Lines work = in_work(piece), s = goes_direct ? in_tensor(piece, OP_S) : work;
  const Lines x = fetch(piece, OP_X);
  if (pass->gate_first)
    normops_run_stage(piece, pass->gate_first, x, pass->add ? work : s, !call->in_double);
  if (pass->add)
    normops_run_stage(piece, pass->add, pass->gate_first ? work : x, s, !call->in_double);
  if (goes_direct || !pass->stores_s || !stores)
    return s;
  normops_store(piece, OP_S, s);
  return keeps_s(call) ? fetch(piece, OP_S) : s;
}

/* Gives each element of a line its row's scales. */
static const char *spread_scales(Piece *piece, int planes) {
  const Pass *pass = piece->pass;
  const size_t size = pass->kernels->real_size;
  if (is_held(piece, OP_ROW, piece->offset[OP_ROW], piece->length))
    return pass->spread;
  const bool has_scale = size == sizeof(double) || planes <= RSTD;
  for (int which = !piece->rows->recentred ? RSTD
                   : has_scale             ? SCALE
                                           : CENTRE;
       which < planes; which++)
    if (which != SHIFT || pass->kernel->recipe.mean)
      move(GATHER, piece,
           (Transfer){OP_ROW, SHARED, plane(piece->rows->planes, which), plane(pass->spread, which),
                      (ptrdiff_t)size, size});
  return pass->spread;
}

void normops_fill_tile(Tile *tile, Piece *piece, bool stores_s, int planes) {
  const Pass *pass = piece->pass;
  const Recipe *recipe = &pass->kernel->recipe;
  set_operand(tile, OP_S,
              pass->gate_first || pass->add ? normops_compute_s(piece, stores_s)
                                            : fetch(piece, OP_S));
  EACH_BIT (op, pass->inputs)
    set_operand(tile, op, fetch(piece, op));
  tile->lines = piece->lines;
  tile->length = piece->length;
  tile->scales = pass->spread ? spread_scales(piece, planes)
                              : piece->rows->planes +
                                    piece->offset[OP_ROW] * (ptrdiff_t)pass->kernels->real_size;
  tile->scale_stride = line_stride(&pass->route, OP_ROW);
  tile->offset = recipe->offset ? working_offset(pass->call) : 0;
  tile->rounding = pass->call->rounding;
  tile->recentred = piece->rows->recentred;
  tile->ahead = tile->y_ahead = 0;
  tile->resume = tile->stream = false;
}
