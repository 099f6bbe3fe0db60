/* How a pass sees a batch of rows as lines of elements. A route is a pure function of the call. */
#ifndef NORMOPS_ROUTE_H
#define NORMOPS_ROUTE_H

#include "call.h"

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
  bool narrow;     /* for NARROW_SUMS */
  bool whole_rows; /* each line is a long row, and the route holds for any number of them */
  /* Sets of operands. */
  unsigned contiguous, constant; /* along a line */
  unsigned even;                 /* one stride leads through a run of lines */
} Route;

INLINE ptrdiff_t line_stride(const Route *route, int op) {
  return route->axes[route->element_axes].stride[op];
}

/* Whether the sums of a large batch go across its rows. */
bool normops_sums_go_across(const Call *call, size_t lanes);

/* For the sums over `rows` rows, in that many logical lanes. */
void normops_route_sums(Route *route, const Call *call, size_t rows, size_t lanes,
                        unsigned operands);

/* For an elementwise pass, whose lines follow the anchor's layout. */
void normops_route_output(Route *route, const Call *call, size_t rows, unsigned operands,
                          int anchor);

#endif
