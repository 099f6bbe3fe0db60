/* Plans the passes that add up each row. */
#include "pass_kinds.h"

static uintptr_t sum_ahead(const Pass *pass, const RowPlan *plan) {
  const size_t lines_ahead = 2 * (size_t)LINES_PER_RUN;
  if (pass->needs_work || pass->access[OP_S].copied)
    return 0;
  return pass->route.across
             ? distance_ahead(pass, OP_S, lines_ahead, pass->route.lines > 2 * lines_ahead)
             : plan->tuning.sum_ahead;
}

/* Kernels add up a chunk of each row in their own lanes, and the chunks are added in double. For
 * the same bits in any batch, the chunks follow from the layout of a row alone. */
static void lay_out_sums(Pass *pass, const RowPlan *plan, int planes, size_t terms_per_grain,
                         size_t max_lines_along) {
  const Call *call = pass->call;
  const Route *route = &pass->route;
  const size_t lanes = pass->kernels->lanes, sums = sum_count(&pass->kernel->recipe);
  Limits limits;
  if (route->across) { /* a line is cut between rows */
    const size_t group = route->element_axes == 1 ? 1 : route->length / pass->rows;
    pass->chunk_length = round_down(plane_rows(pass->kernels), group);
    pass->has_totals = group > 1 || route->line_run != call->cols || call->cols > LINES_PER_CHUNK;
    limits = (Limits){route->narrow ? route->lines : LINES_PER_RUN, LINES_PER_CHUNK, lanes,
                      pass->chunk_length, false};
  } else {
    pass->chunk_length = TERMS_PER_CHUNK * lanes;
    pass->has_totals = route->length != call->cols || call->cols > pass->chunk_length;
    /* The chunks of one segment must all come before those of the row's next. */
    const bool one_by_one = route->length > pass->chunk_length && route->length != call->cols;
    limits = (Limits){1, one_by_one ? 1 : max_lines_along, terms_per_grain * lanes,
                      pass->chunk_length, false};
  }
  start_layout(&pass->layout, planes);
  if (pass->has_totals) /* F64 also keeps what each total has lost to rounding */
    reserve(&pass->layout, TOTALS,
            sums * (route->whole_rows ? MAX_ROWS_ALONG : pass->rows) * sizeof(double)
                << call->in_double);
  if (!route->across)
    reserve(&pass->layout, LANE_SUMS, limits.max_lines * sums * CACHE_LINE);
  pass->scale_planes = pass->kernel->recipe.recentred ? CENTRE + 1 : 0;
  normops_lay_out_strips(pass, limits);
  pass->chunk_lines = route->across ? LINES_PER_CHUNK : pass->piece_lines;
  /* A slice has whole chunks of each row, but may have any of the rows. */
  pass->slices.unit_lines = route->across ? LINES_PER_CHUNK : 1;
  pass->slice_length = route->across && route->element_axes == 1 ? 4 * lanes : pass->chunk_length;
  pass->ahead = sum_ahead(pass, plan);
}

enum { MAX_LINES_WITH_STRIPS = 16 }; /* along, so that their lanes' sums leave room for those */

static KernelList list_of_sums(const Pass *pass) { return pass->route.narrow ? NARROW_SUMS : SUMS; }

/* A kernel that adds the residual and stores s on its way, if there is one. */
static const Kernel *find_fused_sum(const Pass *pass, Recipe recipe) {
  const Call *call = pass->call;
  if (call->s_storage != S_STORED || (call->stages & BEFORE_NORM) != BIT(RESIDUAL) ||
      !lies_in_lines(pass, OP_S) || !lies_in_lines(pass, OP_X) ||
      has_bit(pass->route.constant, OP_RESIDUAL))
    return NULL;
  recipe.type[OP_X] = call->type[OP_X];
  recipe.type[OP_RESIDUAL] = call->type[OP_RESIDUAL];
  return find_kernel(pass->kernels->lists[list_of_sums(pass)], &recipe);
}

void normops_plan_forward_sums(Pass *pass, const RowPlan *plan) {
  const Call *call = pass->call;
  const unsigned operands = BIT(OP_S) | BIT(OP_X) | operands_of(call->stages & BEFORE_NORM);
  /* An s that the caller gets is summed as the plain norm of it would be. */
  normops_route_sums(&pass->route, call, pass->rows, pass->kernels->lanes, call->present & operands,
                     call->returns_s ? 0 : BIT(OP_INPUT_BIAS) | BIT(OP_RESIDUAL));
  const bool centred = pass->kind == CENTRED_SUMS;
  const bool computes_s =
      !keeps_s(call) || (call->s_storage == S_STORED && pass->kind == FIRST_SUMS);
  Recipe wanted = {.type[OP_S] = call->type[OP_S],
                   .mean = plan->constants.mean || centred,
                   .recentred = centred,
                   .across = pass->route.across};
  pass->kernel = computes_s ? find_fused_sum(pass, wanted) : NULL;
  if (computes_s && !pass->kernel) {
    wanted.type[OP_S] = (uint8_t)normops_compute_s_in(pass);
    pass->stores_s = keeps_s(call);
  }
  if (!pass->kernel)
    pass->kernel = choose(pass, list_of_sums(pass), &wanted);
  normops_access_inputs(pass);
  lay_out_sums(pass, plan, FORWARD_PLANES, TERMS_PER_BLOCK,
               pass->needs_work || pass->own_strips ? MAX_LINES_WITH_STRIPS : MAX_ROWS_ALONG);
}

void normops_plan_gradient_sums(Pass *pass, const RowPlan *plan) {
  const Call *call = pass->call;
  normops_route_sums(&pass->route, call, pass->rows, pass->kernels->lanes,
                     call->present & (BIT(OP_S) | BIT(OP_DY) | BIT(OP_WEIGHT)), BIT(OP_WEIGHT));
  Recipe wanted = gradient_recipe(pass, call, BIT(OP_WEIGHT));
  wanted.recentred = true;
  if (pass->kind ==
      SCREENED_SUMS) { /* which changes its inputs, so those go into strips of reals */
    pass->screened =
        (BIT(OP_DY) | BIT(OP_WEIGHT) | (has_flag(call, NORMOPS_GIVEN_STATS) ? BIT(OP_S) : 0)) &
        call->present;
    pass->route.contiguous &= ~pass->screened;
    wanted.uniform = !takes(call, OP_WEIGHT);
    wanted.type[OP_DY] = (uint8_t)pass->kernels->real;
  }
  pass->kernel = choose(pass, list_of_sums(pass), &wanted);
  normops_access_inputs(pass);
  lay_out_sums(pass, plan, PLANES, TERMS_PER_GRADIENT_RUN, MAX_LINES_WITH_STRIPS);
}
