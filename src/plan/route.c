/* Finds the lines of a pass from the strides of its operands. */
#include "route.h"

enum {
  MIN_LINE = 16,         /* shorter lines are joined into longer ones */
  MIN_ALONE = 256,       /* lines shorter than this are joined if many then share their scales */
  MIN_SHARING_LINES = 8, /* this many repay laying out a line's scales and parameters */
  MIN_SEGMENT = 32,      /* shorter runs of a row do not repay a fold of their own */
  MIN_PIXEL_STRIDE = 16, /* closer pixels have too few channels to fill a register */
};

static void append(Route *route, size_t extent, const ptrdiff_t *stride) {
  route->axes[route->ndim++] = (RouteAxis){extent, stride};
}

static void append_normalized(Route *route, const Call *call, int first, int end) {
  for (int axis = first; axis < end; axis++)
    append(route, call->axes[axis].extent, call->axes[axis].stride);
}

/* Whether an operand's stride on `outer` leads just past `extent` steps of `step`. */
static bool follows(const ptrdiff_t *outer, int op, ptrdiff_t step, size_t extent) {
  return (size_t)outer[op] == (size_t)step * extent;
}

/* Whether one step leads through some axes. */
static bool has_step(const RouteAxis *axes, int count, int op, ptrdiff_t step) {
  size_t extent = 1;
  for (int axis = 0; axis < count; extent *= axes[axis++].extent)
    if (axes[axis].extent > 1 && !follows(axes[axis].stride, op, step, extent))
      return false;
  return true;
}

static size_t extent_of(const RouteAxis *axes, int count) {
  size_t extent = 1;
  while (count-- > 0)
    extent *= axes[count].extent;
  return extent;
}

static void describe(Route *route, const Call *call, int element_axes, int line_axes,
                     unsigned operands) {
  static const ptrdiff_t no_strides[OPERANDS];
  if (route->ndim == element_axes)
    append(route, 1, no_strides);
  const RouteAxis *lines = route->axes + element_axes;
  route->element_axes = element_axes;
  route->length = extent_of(route->axes, element_axes);
  route->lines = extent_of(lines, route->ndim - element_axes);
  route->line_run = extent_of(lines, line_axes);
  route->contiguous = route->constant = route->even = 0;
  EACH_BIT (op, operands) {
    route->contiguous |= (unsigned)has_step(route->axes, element_axes, op, element_size(call, op))
                         << op;
    route->constant |= (unsigned)has_step(route->axes, element_axes, op, 0) << op;
    route->even |= (unsigned)has_step(lines, line_axes, op, lines->stride[op]) << op;
  }
}

/* The route of dense calls, without the search. */
static bool route_dense(Route *route, const Call *call, size_t rows) {
  route->ndim = 0;
  route->across = route->narrow = false;
  route->whole_rows = call->dense && call->cols > MIN_LINE;
  if (!route->whole_rows)
    return false;
  append(route, call->cols, call->axes[1].stride);
  append(route, rows, call->axes[0].stride);
  route->element_axes = 1;
  route->length = call->cols;
  route->lines = route->line_run = rows;
  route->contiguous = route->even = call->present;
  route->constant = 0;
  return true;
}

static void note_whole_rows(Route *route, const Call *call, int anchor) {
  route->whole_rows = !route->across && route->length == call->cols && call->cols > MIN_LINE &&
                      line_stride(route, OP_ROW) && has_bit(route->contiguous, anchor);
}

/* Steps past the normalized axes from *axis on that one step of an operand leads through, and
 * returns their extent. Other operands may have kept them apart, which must not change the order.
 */
static size_t take_axes(const Call *call, int *axis, int end, int op, ptrdiff_t step) {
  size_t extent = 1;
  for (; *axis < end && follows(call->axes[*axis].stride, op, step, extent); ++*axis)
    extent *= call->axes[*axis].extent;
  return extent;
}

/* Each line is the normalized axes before `end`: a whole row, or a segment of one. */
static void route_along(Route *route, const Call *call, size_t rows, int end, unsigned operands) {
  const int s = source_of_s(call);
  const bool rows_first =
      end == call->ndim ||
      (rows > 1 && magnitude(call->axes[0].stride[s]) < magnitude(call->axes[end].stride[s]));
  append_normalized(route, call, call->kept_axes, end);
  if (rows_first)
    append(route, rows, call->axes[0].stride);
  append_normalized(route, call, end, call->ndim);
  if (!rows_first)
    append(route, rows, call->axes[0].stride);
  describe(route, call, end - call->kept_axes, 1, operands);
  note_whole_rows(route, call, s);
}

/* Each line has the normalized axes before `first` of every row. */
static void route_across(Route *route, const Call *call, size_t rows, int first, int line_axes,
                         unsigned operands) {
  append_normalized(route, call, call->kept_axes, first);
  append(route, rows, call->axes[0].stride);
  append_normalized(route, call, first, call->ndim);
  route->across = true;
  describe(route, call, first - call->kept_axes + 1, line_axes, operands);
}

/* In s, a row is a group of contiguous elements, perhaps of one, from each of many pixels, perhaps
 * of one. For same bits, the order of its additions follows from nothing but that layout. */
typedef struct {
  enum { WHOLE_ROW, BY_SEGMENT, BY_CHANNEL } order;
  int pixel_axis, pixel_axes; /* the first after the group's, and how many one stride covers */
} RowLayout;

static RowLayout layout_of(const Call *call) {
  enum { MIN_GROUP_ALONE = 8, MAX_GROUP_ACROSS = PLANE_BYTES / sizeof(double) };
  const int s = source_of_s(call);
  const size_t size = (size_t)element_size(call, s);
  RowLayout layout = {WHOLE_ROW, call->kept_axes, 0};
  const size_t group = take_axes(call, &layout.pixel_axis, call->ndim, s, (ptrdiff_t)size);
  int after = layout.pixel_axis;
  if (after == call->ndim || magnitude(call->axes[after].stride[s]) < MIN_PIXEL_STRIDE * size)
    return layout;
  const size_t pixels = take_axes(call, &after, call->ndim, s, call->axes[after].stride[s]);
  layout.pixel_axes = after - layout.pixel_axis;
  layout.order = group < MIN_GROUP_ALONE || group <= smaller(pixels, MAX_GROUP_ACROSS) ? BY_CHANNEL
                                                                                       : BY_SEGMENT;
  return layout;
}

bool normops_sums_go_across(const Call *call, size_t lanes) {
  if (call->dense)
    return call->cols <= lanes;
  const RowLayout layout = layout_of(call);
  return layout.order == BY_CHANNEL || (layout.order == WHOLE_ROW && call->cols <= lanes);
}

bool normops_sums_go_by_group(const Call *call) {
  const RowLayout layout = layout_of(call);
  return layout.order == BY_CHANNEL && layout.pixel_axis > call->kept_axes;
}

void normops_route_sums(Route *route, const Call *call, size_t rows, size_t lanes,
                        unsigned operands, unsigned maybe_uniform) {
  if (route_dense(route, call, rows))
    return;
  const RowLayout layout = layout_of(call);
  const int first = call->kept_axes, pixel_axis = layout.pixel_axis;
  int end = layout.order == BY_SEGMENT ? pixel_axis : call->ndim;
  if (layout.order == BY_CHANNEL) {
    route_across(route, call, rows, pixel_axis, layout.pixel_axes, operands);
    return;
  }
  if (layout.order == WHOLE_ROW && call->cols <= lanes && rows % lanes == 0) {
    route_across(route, call, rows, first, end - first, operands);
    route->narrow = true;
    return;
  }
  EACH_BIT (op, maybe_uniform & call->present) {
    int uniform_end = first;
    if (take_axes(call, &uniform_end, pixel_axis, op, 0) >= MIN_SEGMENT)
      end = uniform_end;
  }
  route_along(route, call, rows, end, operands);
}

static void move_axis(Route *route, int from, int to) {
  const RouteAxis moved = route->axes[from];
  memmove(route->axes + to + 1, route->axes + to, (size_t)(from - to) * sizeof moved);
  route->axes[to] = moved;
}

/* Subtracting one sends a stride of 0 outermost. */
static size_t depth_of(RouteAxis axis, int op) {
  return axis.extent == 1 ? SIZE_MAX : magnitude(axis.stride[op]) - 1;
}

static void sort_and_merge(Route *route, unsigned operands, int anchor) {
  RouteAxis *axes = route->axes;
  for (int axis = 1; axis < route->ndim; axis++) {
    int place = axis;
    while (place > 0 && depth_of(axes[place - 1], anchor) > depth_of(axes[axis], anchor))
      place--;
    if (place != axis)
      move_axis(route, axis, place);
  }
  int last = 0;
  for (int axis = 1; axis < route->ndim; axis++) {
    bool merges = true;
    EACH_BIT (op, operands | BIT(OP_ROW))
      merges &= follows(axes[axis].stride, op, axes[last].stride[op], axes[last].extent);
    if (merges)
      axes[last].extent *= axes[axis].extent;
    else
      axes[++last] = axes[axis];
  }
  route->ndim = last + 1;
}

/* Whether a line of `length` elements should take in the next axis. Its scales and parameters then
 * have to be laid out for each element, which is free only if many lines share them. */
static bool should_join(const Route *route, const Call *call, int next, size_t length,
                        unsigned operands, int anchor) {
  const RouteAxis *axes = route->axes;
  if (next == route->ndim || axes[next].extent == 1 ||
      !follows(axes[next].stride, anchor, element_size(call, anchor), length))
    return false;
  if (length < MIN_LINE)
    return true;
  const size_t scale =
      operands & PARAMETER_GRADIENTS ? 4 : 1; /* whose sums are then for each element too */
  if (length * scale >= MIN_ALONE || next + 1 == route->ndim ||
      axes[next + 1].extent < MIN_SHARING_LINES * scale)
    return false;
  EACH_BIT (op, operands | BIT(OP_ROW))
    if (axes[next + 1].stride[op] &&
        (op == OP_ROW || !has_step(axes, next + 1, op, element_size(call, op))))
      return false;
  return true;
}

void normops_route_output(Route *route, const Call *call, size_t rows, unsigned operands,
                          int anchor, bool keeps_rows) {
  if (route_dense(route, call, rows))
    return;
  append_normalized(route, call, call->kept_axes, call->ndim);
  append(route, rows, call->axes[0].stride);
  int element_axes = 1;
  if (keeps_rows) {
    move_axis(route, call->line_axis - call->kept_axes, 0);
  } else {
    sort_and_merge(route, operands, anchor);
    while (should_join(route, call, element_axes, extent_of(route->axes, element_axes), operands,
                       anchor))
      element_axes++;
  }
  /* An input that is contiguous from line to line can be transposed in registers. */
  EACH_BIT (op, operands & ~(PARAMETERS | PARAMETER_GRADIENTS)) {
    for (int axis = element_axes + 1; axis < route->ndim; axis++)
      if (route->axes[0].stride[op] && route->axes[axis].extent > 1 &&
          route->axes[axis].stride[op] == element_size(call, op))
        move_axis(route, axis, element_axes);
  }
  route->across = !has_step(route->axes, element_axes, OP_ROW, 0);
  describe(route, call, element_axes, 1, operands);
  note_whole_rows(route, call, anchor);
}
