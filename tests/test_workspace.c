/* Every pass that can be planned fits the workspace, on every tier that can run here. */
#include "paper_plans.h"

static void expect_disjoint_regions(const Pass *pass) {
  const Layout *all = &pass->layout;
  EXPECT("the layout", all->start >= pass->scale_planes * PLANE_BYTES && all->start <= all->end);
  EXPECT("the layout", all->end <= sizeof(Workspace) && all->room <= WORKSPACE_BYTES - all->start);
  EACH_ROW (region, all->regions) {
    if (!region->bytes)
      continue;
    EXPECT("a region", region->offset % CACHE_LINE == 0 && region->offset >= all->start);
    EXPECT("a region", region->offset + region->bytes <= all->end);
    for (const Region *other = all->regions; other != region; other++)
      EXPECT("two regions", !other->bytes || other->offset + other->bytes <= region->offset ||
                                region->offset + region->bytes <= other->offset);
  }
}

static void expect_room_for_a_piece(const Pass *pass, size_t rows) {
  const Region *regions = pass->layout.regions;
  const size_t lines = pass->piece_lines, length = pass->piece_length;
  const size_t real = pass->kernels->real_size;
  EXPECT("a piece", lines > 0 && length > 0 && length <= pass->route.length);
  EXPECT("a chunk", pass->chunk_lines > 0 && pass->chunk_length > 0);
  EXPECT("the route", pass->route.length * pass->route.lines == rows * pass->call->cols);
  EACH_BIT(op, pass->own_strips) {
    const StripShape shape = pass->access[op].shape;
    const size_t reals = (shape == SHARED ? 1 : lines) * (shape == UNIFORM ? 1 : length);
    EXPECT("a strip", regions[op].bytes >= reals * real + COPY_SLACK);
  }
  if (pass->take_turns)
    EXPECT("the shared strip", regions[TURNS].bytes >= lines * length * real + COPY_SLACK);
  if (pass->needs_work)
    EXPECT("the work strip",
           regions[WORK].bytes >=
               lines * length * real + (pass->quantizes ? BLOCKS_SLACK : COPY_SLACK));
  if (regions[SPREAD].bytes)
    EXPECT("spread scales", length * real <= PLANE_BYTES);
  if (pass->streams)
    EXPECT("staging", regions[STAGING].bytes >= STAGING_BYTES);
  if (pass->kind > GRADIENT_SUMS)
    return;
  const size_t sums = sum_count(&pass->kernel->recipe);
  EXPECT("the planes", pass->layout.start >= (SQUARES + sums) * PLANE_BYTES);
  if (pass->has_totals)
    EXPECT("totals", regions[TOTALS].bytes >= sums * rows * sizeof(double)
                                                  << pass->call->in_double);
  if (!pass->route.across)
    EXPECT("lanes", regions[LANE_SUMS].bytes >= pass->chunk_lines * sums * CACHE_LINE);
}

static void expect_sound_pass(const RowPlan *plan, PassKind kind, size_t rows) {
  Pass pass;
  if (kind == NO_PASS)
    return;
  normops_plan_pass(&pass, plan, kind, rows);
  expect_disjoint_regions(&pass);
  expect_room_for_a_piece(&pass, rows);
}

/* Every pass that the data could bring about, for batches of many sizes. */
static void expect_sound_passes(problem p, Caches caches) {
  const Plan *plan = plan_of(p, caches);
  if (plan->path == EMPTY)
    return;
  const RowPlan plans[] = {plan->ordinary, plan_hard_rows(&plan->ordinary)};
  EACH_ROW (rows, plans)
    for (size_t most = smaller(rows->tuning.batch_rows, rows->call->axes[0].extent); most > 0;
         most = most > 16 ? most / 2 : most / 3) {
      expect_sound_pass(rows, rows->first_sums, batch_size(rows, most));
      if (!has_flag(&p, NORMOPS_GIVEN_STATS))
        expect_sound_pass(rows, rows->second_sums, batch_size(rows, most));
      expect_sound_pass(rows, rows->last_pass, most);
    }
  if (p.entry == BACKWARD) {
    expect_sound_pass(&plans[1], EXTENDED_SUMS, 1);
    expect_sound_pass(&plans[1], EXTENDED_GRADIENTS, 1);
  }
}

/* Has every tensor that it can, in x's full shape or per channel, so that there are most strips. */
static problem crowded(problem p, generator *random) {
  const bool last_axis = normalized_axes(&p) == 1U << (p.operands[X].tensor.ndim - 1);
  const dims parameters = one_in(random, 2) ? shape_of(&p, X) : shape_of(&p, WEIGHT);
  add_shaped(&p, WEIGHT, NORMOPS_F16, parameters);
  p.args.weight_offset = 1;
  if (p.entry == BACKWARD) {
    add(&p, DRESIDUAL_OUT, NORMOPS_BF16);
    add_shaped(&p, DWEIGHT, NORMOPS_BF16, parameters);
    add_shaped(&p, DBIAS, NORMOPS_F16, parameters);
    return p;
  }
  add_shaped(&p, BIAS, NORMOPS_BF16, parameters);
  add(&p, GATE, NORMOPS_F16);
  add(&p, RESIDUAL, NORMOPS_BF16);
  add(&p, RESIDUAL_OUT, NORMOPS_F16);
  p.args.flags = NORMOPS_SILU | NORMOPS_ROUND_BEFORE_WEIGHT;
  p.args.flags |= one_in(random, 2) ? NORMOPS_GATE_FIRST : 0;
  p.args.flags |= one_in(random, 4) ? 0 : NORMOPS_UNROUNDED_SUM;
  add_shaped(&p, INPUT_BIAS, NORMOPS_F16, parameters);
  if (has_flag(&p, NORMOPS_GATE_FIRST) && can_rotate(&p) && one_in(random, 2))
    rotate(&p, 0, NORMOPS_BF16, ~0U);
  if (last_axis && !computes_in_double(&p) && one_in(random, 2))
    quantize(&p, I8_WITH_ZERO, 1);
  return p;
}

/* Gives most tensors gaps, or their axes in reverse order. */
static problem scattered(problem p, generator *random) {
  EACH_ROLE (r) {
    normops_tensor *t = &p.operands[r].tensor;
    const int manner = pick(random, 4);
    for (int64_t axis = 0, stride = 1; axis < t->ndim && manner; stride *= t->shape[axis++])
      t->strides[axis] = manner == 1 ? stride : 2 * t->strides[axis];
  }
  return p;
}

TEST(every_pass_fits_the_workspace) {
  generator random = seeded(1);
  for (entry_point entry = FORWARD; entry <= BACKWARD; entry++) {
    EACH_LAYOUT (l)
      EACH_DTYPE (dtype) {
        for (int i = 0; i < cases(8); i++) {
          const int64_t elements = INT64_C(1) << between(&random, 10, 22);
          const problem p =
              crowded(layout_problem(entry, NORMOPS_LAYER, dtype, l, elements), &random);
          expect_sound_passes(i % 4 ? scattered(p, &random) : p, machines[i % COUNT(machines)]);
        }
      }
    for (int i = 0; i < cases(2000); i++)
      expect_sound_passes(random_problem(&random, entry, 100 << i % 12),
                          machines[i % COUNT(machines)]);
  }
  EACH_SCHEME (s)
    for (int64_t cols = 256; cols <= 1 << 16; cols *= 2) {
      problem p = fused(row_problem(LAYER_NORM, NORMOPS_BF16, 300, cols, true), GATED_RESIDUAL);
      quantize(&p, s, 2);
      expect_sound_passes(p, *machines);
    }
  EACH_DTYPE (dtype) { /* a pass that streams also has a staging buffer */
    problem p = row_problem(LAYER_NORM, dtype, FAR_ROWS / 8, 1024, true);
    add_shaped(&p, WEIGHT, NORMOPS_F16, shape_of(&p, X));
    expect_sound_passes(with(fused(strided(p, X, DIMS(2048, 2)), UNROUNDED_ADD), RSTD), *machines);
  }
}

/* Full planes of channels-last groups have the most totals, beside their spread scales. */
TEST(every_pass_over_many_groups_fits_the_workspace) {
  generator random = seeded(2);
  for (entry_point entry = FORWARD; entry <= BACKWARD; entry++)
    for (int64_t channels = 1; channels < 300; channels += 1 + channels / 2)
      EACH_DTYPE (dtype) {
        problem p =
            begin(entry, NORMOPS_LAYER, dtype, DIMS(one_in(&random, 2) ? 4 : 100, 300, channels));
        set_axes(&p, DIMS(0, 2));
        add_shaped(&p, WEIGHT, dtype, DIMS(1, 300, channels));
        add(&p, entry == BACKWARD ? DX : Y, dtype);
        if (entry == BACKWARD)
          add(&p, DY, dtype);
        expect_sound_passes(crowded(p, &random), *machines);
        expect_sound_passes(scattered(crowded(p, &random), &random), *machines);
      }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_pass_fits_the_workspace),
      cmocka_unit_test(every_pass_over_many_groups_fits_the_workspace),
  };
  return run_on_each_tier(tests, COUNT(tests));
}
