/* The steps that planning any pass takes: how it gets at each operand, which kernels its stages
 * have, and how large a piece can be for their strips to fit the workspace. */
#ifndef NORMOPS_PLAN_ACCESS_H
#define NORMOPS_PLAN_ACCESS_H

#include "pass.h"

INLINE bool lies_in_lines(const Pass *pass, int op) {
  return has_bit(pass->route.contiguous & pass->route.even, op);
}

INLINE const Kernel *choose(const Pass *pass, KernelList list, const Recipe *wanted) {
  return normops_choose(pass->kernels->lists[list], wanted, pass->kernels->real);
}

/* A kernel takes the operand in that type. An absent weight or bias is neutral. */
void normops_access(Pass *pass, int op, normops_dtype type, bool uniform);

/* The same for all that the main kernel reads, but for an s that the pass computes. */
void normops_access_inputs(Pass *pass);

/* Reals are stored to the operand. An absent dweight or dbias still gets a strip. */
void normops_access_output(Pass *pass, int op, bool uniform);

/* Lists kernels for a set of stages. As far as there are such, the first takes the type `from` and
 * the last gives the type `to`; all else is reals. */
void normops_list_stages(StageList *list, Pass *pass, unsigned stages, normops_dtype from,
                         normops_dtype to);

/* Has the pass compute s from x, and returns the type that s then has. */
normops_dtype normops_compute_s_in(Pass *pass);

/* The limits on a pass's pieces. */
typedef struct {
  size_t min_lines, max_lines; /* the lines of a piece with strips are a multiple of min_lines */
  size_t grain, max_length;    /* a line is cut at multiples of the grain */
  bool wants_whole_lines;      /* even if their strips crowd L1 */
} Limits;

/* Sizes the pieces, and gives their strips the rest of the layout. */
void normops_lay_out_strips(Pass *pass, Limits limits);

#endif
