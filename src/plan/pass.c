/* Plans each kind of pass: its route, its kernels, and the size of its pieces. */
#include "access.h"
#include "kernels/extended.h"

/* How far on an operand is prefetched: some lines down a long run, or else to the next batch. */
static uintptr_t distance_ahead(const Pass *pass, int op, size_t lines_ahead, bool goes_down) {
  return goes_down ? lines_ahead * (uintptr_t)line_stride(&pass->route, op)
                   : pass->rows * (uintptr_t)pass->call->axes[0].stride[op];
}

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

static void plan_forward_sums(Pass *pass, const RowPlan *plan) {
  const Call *call = pass->call;
  const unsigned operands = BIT(OP_S) | BIT(OP_X) | operands_of(call->stages & BEFORE_NORM);
  /* An s that the caller gets is summed as the plain norm of it would be. */
  normops_route_sums(&pass->route, call, pass->rows, pass->kernels->lanes, call->present & operands,
                     call->returns_s ? 0 : BIT(OP_RESIDUAL));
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

/* What both of backward's kernels take. */
static Recipe gradient_recipe(const Pass *pass, const Call *call, unsigned uniform_operands) {
  return (Recipe){
      .type = {[OP_S] = call->type[OP_S],
               [OP_DY] = call->type[OP_DY],
               [OP_WEIGHT] = call->type[OP_WEIGHT]},
      .mean = true,
      .offset = call->weight_offset != 0,
      .across = pass->route.across,
      .uniform = !(call->present & uniform_operands & ~pass->route.constant),
  };
}

static void plan_gradient_sums(Pass *pass, const RowPlan *plan) {
  const Call *call = pass->call;
  normops_route_sums(&pass->route, call, pass->rows, pass->kernels->lanes,
                     call->present & (BIT(OP_S) | BIT(OP_DY) | BIT(OP_WEIGHT)), BIT(OP_WEIGHT));
  Recipe wanted = gradient_recipe(pass, call, BIT(OP_WEIGHT));
  wanted.recentred = true;
  pass->kernel = choose(pass, list_of_sums(pass), &wanted);
  normops_access_inputs(pass);
  lay_out_sums(pass, plan, PLANES, TERMS_PER_GRADIENT_RUN, MAX_LINES_WITH_STRIPS);
}

/* The limits of an elementwise pass. Pieces that start alike on a line's inner axes can share the
 * contents of their strips, so the grain is a multiple of those axes where that is small. */
static Limits elementwise_limits(const Route *route, size_t lanes) {
  size_t grain = route->length / route->axes[route->element_axes - 1].extent;
  while (grain % (2 * lanes) && 2 * grain <= 8 * lanes)
    grain *= 2;
  return (Limits){1, SIZE_MAX, grain <= 12 * lanes ? grain : 2 * lanes, SIZE_MAX, false};
}

/* Where lines are cut, some lines go together, so that a strip which they share is filled once. */
static void lay_out_elementwise(Pass *pass, Limits limits) {
  enum { SHARING_LINES = 64 };
  normops_lay_out_strips(pass, limits);
  pass->chunk_length = pass->piece_length;
  pass->chunk_lines =
      pass->piece_length < pass->route.length ? SHARING_LINES : pass->route.line_run;
}

static uintptr_t elementwise_ahead(const Pass *pass, const RowPlan *plan, int op) {
  const size_t lines_ahead = 8;
  const bool goes_down = pass->route.across && pass->route.line_run > 4 * lines_ahead;
  return plan->tuning.past_cache && pass->access[op].in_place
             ? distance_ahead(pass, op, lines_ahead, goes_down)
             : 0;
}

/* Has the pass's last kernel write y or dx where it lies if it can, and else into WORK. */
static void access_result(Pass *pass, const Kernel *last, bool may_write) {
  const Call *call = pass->call;
  pass->access[OP_Y].in_place = false;
  if (may_write && last->recipe.type[OP_Y] == call->type[OP_Y])
    normops_access(pass, OP_Y, call->type[OP_Y], false);
  else if (takes(call, OP_Y))
    normops_access_output(pass, OP_Y, false);
  pass->needs_work |= !pass->access[OP_Y].in_place;
}

static void choose_output_kernels(Pass *pass, const RowPlan *plan, normops_dtype s_type) {
  const Call *call = pass->call;
  const normops_dtype real = pass->kernels->real;
  const unsigned after = call->stages & AFTER_NORM & ~BIT(QUANTIZE);
  const bool may_write_y = takes(call, OP_Y) && !pass->quantizes && lies_in_lines(pass, OP_Y);
  const normops_dtype y_type = may_write_y ? call->type[OP_Y] : real;
  Recipe wanted = {.across = pass->route.across,
                   .uniform = !(call->present & PARAMETERS & ~pass->route.constant)};
  add_output_options(&wanted, call);
  wanted.uniform &= (call->present & PARAMETERS) || wanted.mean;
  wanted.type[OP_S] = (uint8_t)s_type;
  wanted.type[OP_Y] = (uint8_t)(after ? real : y_type);
  pass->kernel = choose(pass, OUTPUTS, &wanted);
  normops_access_inputs(pass);
  normops_list_stages(&pass->after, pass, after, real, y_type);
  access_result(pass, after ? pass->after.kernels[pass->after.count - 1] : pass->kernel,
                may_write_y);
  pass->ahead = keeps_s(call) ? elementwise_ahead(pass, plan, OP_S) : 0;
  pass->y_ahead = keeps_s(call) && !after ? elementwise_ahead(pass, plan, OP_Y) : 0;
  pass->streams = plan->tuning.stream && pass->access[OP_Y].in_place && !after && !wanted.across;
  if (pass->streams && !pass->ahead)
    pass->ahead = CACHE_LINE; /* a kernel streams only in the loop that prefetches */
}

static bool has_grain(const Call *call, Grain grain) {
  EACH_BIT (stage, call->stages)
    if (stage_table[stage].grain == grain)
      return true;
  return false;
}

static void plan_output(Pass *pass, const RowPlan *plan) {
  const Call *call = pass->call;
  const unsigned spent = keeps_s(call) ? BIT(OP_X) | operands_of(call->stages & BEFORE_NORM) : 0;
  pass->quantizes = has_stage(call, QUANTIZE);
  normops_route_output(&pass->route, call, pass->rows, call->present & ELEMENTWISE & ~spent,
                       takes(call, OP_Y) ? OP_Y : source_of_s(call), has_grain(call, ONE_BLOCK));
  const normops_dtype s_type = keeps_s(call) ? call->type[OP_S] : normops_compute_s_in(pass);
  if (takes(call, OP_Y) || pass->quantizes)
    choose_output_kernels(pass, plan, s_type);
  pass->stores_s = call->s_storage == S_STORED_LAST;
  if (pass->stores_s)
    normops_access_output(pass, OP_S, false);

  Limits limits = elementwise_limits(&pass->route, pass->kernels->lanes);
  if (has_grain(call, ONE_BLOCK)) {
    limits.wants_whole_lines = true;
    limits.grain = call->block_length;
  }
  pass->scale_planes = OUTPUT_PLANES;
  start_layout(&pass->layout, call->present & STATISTICS ? STATISTICS_PLANES : OUTPUT_PLANES);
  if (pass->streams)
    reserve(&pass->layout, STAGING, STAGING_BYTES);
  lay_out_elementwise(pass, limits);
  pass->cuts_blocks = pass->quantizes && pass->piece_length < call->block_length;
}

static void plan_gradient(Pass *pass, const RowPlan *plan, const Kernel *list) {
  enum { SUMMED_LINES = 32 }; /* dweight's bound allows this many terms in reals */
  const Call *call = pass->call;
  const normops_dtype real = pass->kernels->real;
  normops_route_output(&pass->route, call, pass->rows, call->present & ELEMENTWISE,
                       takes(call, OP_DX) ? OP_DX : OP_S, false);
  const bool may_write_dx = takes(call, OP_DX) && lies_in_lines(pass, OP_DX);
  Recipe wanted = gradient_recipe(pass, call, BIT(OP_WEIGHT) | PARAMETER_GRADIENTS);
  wanted.type[OP_DX] = may_write_dx         ? call->type[OP_DX]
                       : takes(call, OP_DX) ? (uint8_t)real
                                            : call->type[OP_S];
  if (takes(call, OP_DRESIDUAL) && call->type[OP_DRESIDUAL] != wanted.type[OP_DX])
    wanted.type[OP_DX] = (uint8_t)real;
  pass->kernel = normops_choose(list, &wanted, real);
  const Recipe *recipe = &pass->kernel->recipe;
  normops_access_inputs(pass);
  if (takes(call, OP_DRESIDUAL))
    normops_access(pass, OP_DRESIDUAL, recipe->type[OP_DX], false);
  access_result(pass, pass->kernel, may_write_dx);
  EACH_BIT (op, PARAMETER_GRADIENTS)
    normops_access_output(pass, op, recipe->uniform);
  if (pass->kind == EXTENDED_SUMS)
    pass->outputs = 0;

  Limits limits = elementwise_limits(&pass->route, pass->kernels->lanes);
  if (recipe->uniform && call->present & PARAMETER_GRADIENTS) /* for the bound on a line's sums */
    limits.max_length = TERMS_PER_BLOCK * pass->kernels->lanes;
  pass->scale_planes = MEAN_GZ + 1;
  start_layout(&pass->layout, FORWARD_PLANES); /* an extended row still needs its sums of d */
  lay_out_elementwise(pass, limits);
  if (call->summed && !recipe->uniform)
    pass->chunk_lines = SUMMED_LINES;
  pass->ahead = pass->route.across ? elementwise_ahead(pass, plan, OP_S) : 0;
  pass->y_ahead = pass->route.across ? elementwise_ahead(pass, plan, OP_DX) : 0;
}

void normops_plan_pass(Pass *pass, const RowPlan *plan, PassKind kind, size_t rows) {
  ASSERT(rows > 0 && rows <= plane_rows(plan->kernels));
  pass->kind = kind;
  pass->call = plan->call;
  pass->kernels = plan->kernels;
  pass->rows = rows;
  pass->before.count = pass->after.count = 0;
  pass->kernel = NULL;
  pass->operands = pass->own_strips = pass->inputs = pass->outputs = 0;
  pass->stores_s = pass->quantizes = pass->cuts_blocks = pass->streams = pass->needs_work = false;
  pass->ahead = pass->y_ahead = 0;
  pass->access[OP_S] = (Access){0};
  if (kind == FIRST_SUMS || kind == STORED_SUMS || kind == CENTRED_SUMS)
    plan_forward_sums(pass, plan);
  else if (kind == GRADIENT_SUMS)
    plan_gradient_sums(pass, plan);
  else if (kind == OUTPUT)
    plan_output(pass, plan);
  else if (kind == GRADIENT)
    plan_gradient(pass, plan, plan->kernels->lists[GRADIENTS]);
  else if (kind == EXTENDED_SUMS)
    plan_gradient(pass, plan, normops_extended_sums);
  else if (kind == EXTENDED_GRADIENTS)
    plan_gradient(pass, plan, normops_extended_gradients);
}
