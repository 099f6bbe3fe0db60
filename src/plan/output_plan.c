/* Plans forward's last pass, which writes y and q. */
#include "pass_kinds.h"

/* An output kernel that also does the call's activation or gate, if there is one. */
static const Kernel *find_staged_output(const Pass *pass, Recipe wanted, unsigned after) {
  const Call *call = pass->call;
  if (after != BIT(ACTIVATION) && after != BIT(GATE_AFTER))
    return NULL;
  Recipe recipe = choose(pass, OUTPUTS, &wanted)->recipe;
  recipe.operation = (uint8_t)operation_of((Stage)__builtin_ctz(after), call->flags);
  recipe.type[OP_GATE] = call->type[OP_GATE];
  return find_kernel(pass->kernels->lists[OUTPUTS], &recipe);
}

static void choose_output_kernels(Pass *pass, const RowPlan *plan, normops_dtype s_type) {
  const Call *call = pass->call;
  const normops_dtype real = pass->kernels->real;
  unsigned after = call->stages & AFTER_NORM & ~BIT(QUANTIZE);
  const bool may_write_y = takes(call, OP_Y) && !pass->quantizes && lies_in_lines(pass, OP_Y);
  const normops_dtype y_type = may_write_y ? call->type[OP_Y] : real;
  Recipe wanted = {.across = pass->route.across,
                   .uniform = !(call->present & PARAMETERS & ~pass->route.constant)};
  add_output_options(&wanted, call);
  wanted.uniform &= (call->present & PARAMETERS) || wanted.mean;
  wanted.type[OP_S] = (uint8_t)s_type;
  wanted.type[OP_Y] = (uint8_t)y_type;
  pass->kernel = find_staged_output(pass, wanted, after);
  if (pass->kernel) {
    after = 0;
  } else {
    wanted.type[OP_Y] = (uint8_t)(after ? real : y_type);
    pass->kernel = choose(pass, OUTPUTS, &wanted);
  }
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

/* The coarsest grain among the call's stages. */
static Grain grain_of(const Call *call) {
  Grain grain = ONE_ELEMENT;
  EACH_BIT (stage, call->stages)
    grain = stage_table[stage].grain > grain ? stage_table[stage].grain : grain;
  return grain;
}

static void lay_out_output(Pass *pass, Grain grain) {
  const Call *call = pass->call;
  Limits limits = elementwise_limits(&pass->route, pass->kernels->lanes); /* its grain is even */
  limits.wants_whole_lines = grain >= ONE_BLOCK;
  if (pass->quantizes)
    limits.grain = call->block_length;
  start_layout(&pass->layout, call->present & STATISTICS ? STATISTICS_PLANES : OUTPUT_PLANES);
  if (pass->streams)
    reserve(&pass->layout, STAGING, STAGING_BYTES);
  if (pass->cuts_pairs) {
    reserve(&pass->layout, HALVES, pass->kernels->real_size * 2 * HALVES_PAIRS);
    reserve(&pass->layout, SPAN, SPAN_FLOATS * sizeof(float) + BLOCKS_SLACK);
    limits = (Limits){1, 1, HALVES_PAIRS, HALVES_PAIRS, true};
  }
  lay_out_elementwise(pass, limits);
}

/* The halves of a line longer than a piece meet in a strip, where they are rotated as reals. */
static void plan_for_cut_pairs(Pass *pass) {
  Recipe on_reals = pass->after.kernels[0]->recipe;
  on_reals.type[OP_Y] = (uint8_t)pass->kernels->real;
  pass->after.kernels[0] = find_kernel(pass->kernels->lists[STAGES], &on_reals);
  ASSERT(pass->after.count == 1 && pass->after.kernels[0]);
  pass->cuts_pairs = true;
  lay_out_output(pass, ONE_LINE);
}

void normops_plan_output(Pass *pass, const RowPlan *plan) {
  const Call *call = pass->call;
  const unsigned spent = keeps_s(call) ? BIT(OP_X) | operands_of(call->stages & BEFORE_NORM) : 0;
  pass->quantizes = has_stage(call, QUANTIZE);
  const bool computes_y = takes(call, OP_Y) || pass->quantizes;
  const Grain grain = computes_y ? grain_of(call) : ONE_ELEMENT;
  normops_route_output(&pass->route, call, pass->rows, call->present & ELEMENTWISE & ~spent,
                       takes(call, OP_Y) ? OP_Y : source_of_s(call), grain != ONE_ELEMENT);
  const normops_dtype s_type = keeps_s(call) ? call->type[OP_S] : normops_compute_s_in(pass);
  if (computes_y)
    choose_output_kernels(pass, plan, s_type);
  pass->stores_s = call->s_storage == S_STORED_LAST;
  if (pass->stores_s)
    normops_access_output(pass, OP_S, false);

  pass->scale_planes = OUTPUT_PLANES;
  lay_out_output(pass, grain);
  if (grain == ONE_LINE && pass->piece_length < pass->route.length)
    plan_for_cut_pairs(pass);
  pass->cuts_blocks = pass->quantizes && pass->piece_length < call->block_length;
  if (pass->cuts_blocks || pass->cuts_pairs)
    pass->slice_length = pass->cuts_pairs ? pass->route.length : call->block_length;
}
