/* A pass takes a batch of rows a piece at a time. An operand that its kernel cannot take as it
 * lies, for its layout or its type, passes through a strip in L1. That is how a few kernels serve
 * every call. */
#ifndef NORMOPS_PASS_H
#define NORMOPS_PASS_H

#include "plan/choose.h"
#include "plan/route.h"

/* The planes come first. A pass has whatever follows those that it needs, which for forward's
 * output is a row of 4,096 floats. */
typedef struct {
  _Alignas(CACHE_LINE) char bytes[(VARIANCE + 1) * PLANE_BYTES + (16 << 10) + 512];
} Workspace;

/* Some rows at even strides, and their places in the planes. */
typedef struct {
  char *data[OPERANDS];
  char *planes;
  size_t count;
  bool recentred;
} Rows;

/* How a pass reaches an operand. */
typedef struct {
  const Kernel *widen; /* to reals, if the kernel needs that */
  char *strip;
  uint8_t size; /* of an element as the kernel takes it */
  uint8_t shape;
  bool in_place;
  bool copied; /* its layout is not that of lines */
} Access;

/* A strip has every element of a piece, one line that all share, or one element for each line. */
enum { WHOLE, SHARED, UNIFORM };

typedef struct {
  const Call *call;
  const Kernels *kernels;
  size_t rows; /* that it is prepared for, or 0 */
  Route route;
  unsigned operands;              /* those that it reaches */
  unsigned staged;                /* and of those, the ones with a strip of their own */
  unsigned inputs;                /* of the main kernel, beside s */
  const Kernel *gate_first, *add; /* compute s */
  const Kernel *kernel;
  const Kernel *after; /* the gate or activation that follows */
  bool stores_s;
  bool needs_work;
  char *work;   /* a strip of reals for s and then y, between the stages */
  char *spread; /* planes with the rows' scales for each element, if the rows' own will not do */
  size_t piece_lines, piece_length;
  Access access[TILE_OPERANDS];
} Pass;

/* The limits on a pass's pieces. */
typedef struct {
  size_t min_lines, max_lines; /* the lines of a piece with strips are a multiple of the former */
  size_t grain, max_length;    /* a line is cut at multiples of the former */
  bool wants_whole_lines;      /* even if their strips crowd L1 */
  int planes;                  /* that the kernel reads */
} Limits;

INLINE normops_dtype type_in(const Pass *pass, int op) { return pass->kernel->recipe.type[op]; }

INLINE bool lies_in_lines(const Pass *pass, int op) {
  return has_bit(pass->route.contiguous & pass->route.even, op);
}

INLINE const Kernel *choose(const Pass *pass, KernelList list, const Recipe *wanted) {
  return normops_choose(pass->kernels->lists[list], wanted, pass->kernels->real);
}

/* Whether a pass needs no new preparation for that many rows. */
INLINE bool fit_to_rows(Pass *pass, size_t rows) {
  Route *route = &pass->route;
  if (pass->rows && route->whole_rows)
    pass->rows = route->lines = route->line_run = route->axes[route->element_axes].extent = rows;
  return pass->rows == rows;
}

/* Preparing a pass: start it, set its route, choose its kernels, reach its operands, and lay out
 * its strips. */
void normops_start_pass(Pass *pass, size_t rows);

/* Has the pass compute s, and returns the type that it then has. */
normops_dtype normops_reach_addends(Pass *pass);

/* A kernel takes the operand in that type. An absent weight or bias is neutral. */
void normops_reach(Pass *pass, int op, normops_dtype type, bool uniform);

/* The same for what the main kernel reads, but for an s that is computed. */
void normops_reach_inputs(Pass *pass);

/* Reals are stored to the operand. An absent dweight or dbias still gets a strip. */
void normops_reach_output(Pass *pass, int op, bool uniform);

/* Sizes the pieces so that the strips fit between `start` and the workspace's end. */
void normops_lay_out(Pass *pass, char *start, Workspace *workspace, Limits limits);

#endif
