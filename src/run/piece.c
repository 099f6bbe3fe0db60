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
  if (!(line | element)) {
    memset(piece->offset, 0, sizeof piece->offset);
    return;
  }
  size_t index[MAX_AXES + 1];
  const int split = route->element_axes;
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
static void accumulate_box(const Kernels *kernels, Box box) {
  Accumulation sums = {.count = 1, .terms = 1};
  struct Span *terms = NULL, *totals = NULL;
  for (struct Span *span = box.spans; span != box.spans + 3; span++) {
    if (span->count > 1 && span->to == 0 && (!terms || span->count > terms->count))
      terms = span;
    if (span->count > 1 && span->to != 0 && !totals)
      totals = span;
  }
  if (terms) {
    sums.terms = terms->count;
    sums.term_step = (size_t)terms->from / kernels->real_size;
    terms->count = 1;
  }
  if (totals) {
    sums.count = totals->count;
    sums.step = (size_t)totals->from / kernels->real_size;
    sums.stride = totals->to / (ptrdiff_t)sizeof(double);
    totals->count = 1;
  }
  const struct Span *spans = box.spans;
  for (ptrdiff_t k = 0; k < (ptrdiff_t)spans[2].count; k++)
    for (ptrdiff_t j = 0; j < (ptrdiff_t)spans[1].count; j++)
      for (ptrdiff_t i = 0; i < (ptrdiff_t)spans[0].count; i++) {
        sums.totals =
            (double *)(void *)(box.to + k * spans[2].to + j * spans[1].to + i * spans[0].to);
        sums.values = (char *)box.from + k * spans[2].from + j * spans[1].from + i * spans[0].from;
        kernels->accumulate(&sums);
      }
}

/* The box's `to` is the strip. */
static void move_box(Movement movement, const Kernels *kernels, Box *box, size_t size) {
  if (movement != GATHER) {
    *box = (Box){(char *)box->from, box->to, {box->spans[0], box->spans[1], box->spans[2]}};
    for (struct Span *span = box->spans; span != box->spans + 3; span++)
      *span = (struct Span){span->count, span->from, span->to};
  }
  if (movement == ACCUMULATE)
    accumulate_box(kernels, *box);
  else
    normops_copy(box, size, movement == GATHER);
}

/* Moves a piece of an operand that starts at `data` to or from a strip of some shape. The operand's
 * strides count `unit` bytes, and the strip's elements have `size`. */
static void move(Movement movement, const Piece *piece, int op, char *data, ptrdiff_t unit,
                 char *strip, int shape, size_t size) {
  const Route *route = &piece->pass->route;
  const RouteAxis *along = route->axes, *down = along + route->element_axes;
  const int line_axes = route->ndim - route->element_axes;
  const size_t lines = shape == SHARED ? 1 : piece->lines,
               length = shape == UNIFORM ? 1 : piece->length;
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
      Box box = {strip + (line * length + done) * size,
                 data + offset * unit,
                 {{run, (ptrdiff_t)size, along->stride[op] * unit},
                  {runs, (ptrdiff_t)(run * size), has_runs ? along[1].stride[op] * unit : 0},
                  {together, (ptrdiff_t)(length * size), down->stride[op] * unit}}};
      move_box(movement, piece->pass->kernels, &box, size);
      done += run * runs;
    }
  }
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
      move(GATHER, piece, op, piece->rows->data[op], 1, copy.data, access->shape, size);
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
    move(ACCUMULATE, piece, op, piece->rows->data[op], 1, from.data, access->shape,
         kernels->real_size);
    return;
  }
  const Lines to =
      access->copied ? (Lines){access->strip, (ptrdiff_t)(length * size)} : in_tensor(piece, op);
  normops_convert(kernels, to, call->type[op], from, kernels->real, piece->lines, length);
  if (access->copied)
    move(SCATTER, piece, op, piece->rows->data[op], 1, to.data, access->shape, size);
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

Lines normops_fetch_s(Piece *piece, bool stores) {
  const Pass *pass = piece->pass;
  const Call *call = pass->call;
  if (!pass->gate_first && !pass->add)
    return fetch(piece, OP_S);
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
  for (int which = piece->rows->recentred ? SCALE : RSTD; which < planes; which++)
    if (which != SHIFT || pass->kernel->recipe.mean)
      move(GATHER, piece, OP_ROW, plane(piece->rows->planes, which), (ptrdiff_t)size,
           plane(pass->spread, which), SHARED, size);
  return pass->spread;
}

void normops_fill_tile(Tile *tile, Piece *piece, bool stores_s, int planes) {
  const Pass *pass = piece->pass;
  const Recipe *recipe = &pass->kernel->recipe;
  set_operand(tile, OP_S, normops_fetch_s(piece, stores_s));
  for (int op = OP_WEIGHT; op < TYPED_OPERANDS; op++)
    if (recipe->type[op])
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
