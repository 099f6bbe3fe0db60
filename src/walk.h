/* Cuts a batch of rows into tiles that a kernel can take. */
#ifndef NORMOPS_WALK_H
#define NORMOPS_WALK_H

#include "kernels/cuts.h"
#include "plan.h"

typedef struct {
  TileKernel *kernel;
  Form form;    /* ACROSS here selects the column kernels */
  Form written; /* the fields of its outputs */
  enum {
    WHOLE_ROWS, /* the batch is a tile as it stands */
    IN_PLACE,   /* a tile for each contiguous segment, or for each set of columns */
    BY_PIXEL,   /* see channels.h */
    GATHERED,   /* operands that are not contiguous pass through a buffer */
  } route;
  bool ordered;
} Pass;

/* `traits` has ORDERED if the kernel needs it, and ACROSS, UNIFORM and CHANNELS if it can take
 * them. */
void normops_choose_route(const Plan *plan, Pass *pass, Form traits);

/* place_tile at an element's number, out of line for the routes that can afford a call. */
void normops_place_tile(Tile *tile, char *const *origin, const Space *space, size_t position);

void normops_walk(const Plan *plan, const Pass *pass, const Tile *batch, BatchState *state,
                  size_t first, size_t count);

/* In place, since copying a struct just written stalls on store forwarding. */
INLINE void prepare_pass(Pass *pass, const Plan *plan, KernelFinder *find, Form form, Form written,
                         Form traits) {
  pass->form = form;
  pass->written = written;
  pass->route = WHOLE_ROWS;
  pass->ordered = traits & ORDERED;
  if (form & TILE_FIELDS & ~(plan->along.contiguous & plan->even))
    normops_choose_route(plan, pass, traits);
  const Form hints = pass->route == WHOLE_ROWS ? hints_for(plan->kept.shape[0], plan->cols) : 0;
  pass->kernel = find(pass->form | hints);
}

/* Runs a pass over all of each row. */
INLINE void run_pass(const Plan *plan, const Pass *pass, const Tile *batch, BatchState *state) {
  if (pass->route == WHOLE_ROWS)
    run_kernel(pass->kernel, batch, pass->form, state);
  else
    normops_walk(plan, pass, batch, state, 0, plan->cols);
}

/* Runs a pass over the rows that are not in the set. */
void normops_run_except(const Plan *plan, const Pass *pass, const Tile *batch, BatchState *state,
                        uint64_t skipped);

#endif
