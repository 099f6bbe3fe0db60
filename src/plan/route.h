/* How a pass sees a batch of rows as lines of elements. A route is a pure function of the call. */
#ifndef NORMOPS_ROUTE_H
#define NORMOPS_ROUTE_H

#include "call.h"

INLINE size_t divide_up(size_t value, size_t by) { return value / by + (value % by != 0); }

typedef struct {
  size_t extent;
  const ptrdiff_t *stride; /* by operand */
} RouteAxis;

/* The first axes run along a line, and the rest from line to line. There is one of each at least.
 */
typedef struct {
  RouteAxis axes[MAX_AXES + 1];
  int ndim, element_axes;
  size_t length, lines;
  size_t line_run; /* a tile's lines lie within one run of this many */
  bool across;     /* a line has elements of several rows */
  bool narrow;     /* across, with one element of each of many short rows */
  bool whole_rows; /* each line is a long row, and the route holds for fewer of them too */
  /* Sets of operands. */
  unsigned contiguous, constant; /* along a line */
  unsigned even;                 /* one stride leads through a run of lines */
} Route;

INLINE ptrdiff_t line_stride(const Route *route, int op) {
  return route->axes[route->element_axes].stride[op];
}

/* A position's index on each of some axes, innermost first. */
INLINE void find_indices(const RouteAxis *axes, int count, size_t position, size_t *index) {
  for (int axis = 0; axis + 1 < count; position /= axes[axis++].extent)
    index[axis] = position % axes[axis].extent;
  index[count - 1] = position;
}

INLINE ptrdiff_t offset_at(const RouteAxis *axes, int count, const size_t *index, int op) {
  ptrdiff_t offset = 0;
  for (int axis = 0; axis < count; axis++)
    offset += (ptrdiff_t)index[axis] * axes[axis].stride[op];
  return offset;
}

/* Whether the sums of a large batch go across its rows. */
bool normops_sums_go_across(const Call *call, size_t lanes);

/* Whether they do, with several channels of each row in a pixel. */
bool normops_sums_go_by_group(const Call *call);

/* For the sums over `rows` rows, in that many logical lanes. Where one of the operands in
 * `maybe_uniform` is constant over long segments of a row, those become the lines. */
void normops_route_sums(Route *route, const Call *call, size_t rows, size_t lanes,
                        unsigned operands, unsigned maybe_uniform);

/* For an elementwise pass, whose lines follow the layout of the operand `anchor`. With
 * `keeps_rows` they run along x's last axis instead. */
void normops_route_output(Route *route, const Call *call, size_t rows, unsigned operands,
                          int anchor, bool keeps_rows);

#endif
