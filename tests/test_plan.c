/* What make_plan decides, for made-up caches and for every tier that can run here. The tables state
 * rules, with sizes far from any threshold. */
#include "paper_plans.h"

/* A layer norm of a dense tensor. `axes` has an N for each normalized axis. */
static problem over(const char *axes, dims shape) {
  problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, shape);
  for (int axis = 0; axes[axis]; axis++)
    if (axes[axis] == 'N')
      p.args.axes[p.args.num_axes++] = axis;
  add(&p, Y, NORMOPS_F32);
  return p;
}

static problem quantized(problem p) {
  quantize(&p, Q8_0, 1);
  return p;
}

static problem rms(int64_t rows) { return row_problem(RMS_NORM, NORMOPS_F32, rows, 1024, true); }

/* Whether the tier offers a pipeline for a plan's direct kernels. */
static bool has_pipeline(const Plan *plan, bool streams) {
  if (!plan->direct.output)
    return false;
  Recipe recipe = plan->direct.output->recipe;
  add_addends(&recipe, plan->ordinary.call);
  recipe.streams = streams;
  return plan->ordinary.kernels->find_pipeline(&recipe);
}

TEST(plain_rows_take_the_direct_kernels) {
  static const normops_dtype dtypes[] = {NORMOPS_F32, NORMOPS_BF16, NORMOPS_F64};
  EACH_ROW (caches, machines)
    EACH_ROW (dtype, dtypes)
      for (operation op = RMS_NORM; op < OPERATIONS; op++) {
        const Plan *plan = plan_of(row_problem(op, *dtype, 1, 512, true), *caches);
        const bool has_row_kernels = plan->ordinary.kernels->row_kernels->run;
        EXPECT("one token", plan->path == (has_row_kernels ? ROW_BY_ROW : SMALL));
        EXPECT("one token", plan->ordinary.call->dense);
        plan = plan_of(row_problem(op, *dtype, 1, 5120, true), *caches);
        EXPECT("a wide token", (plan->path == ROW_BY_ROW) == has_row_kernels);
        plan = plan_of(row_problem(op, *dtype, 8, 4096, true), *caches);
        EXPECT("wide tokens",
               (plan->path == ROW_BY_ROW) == (has_row_kernels && *dtype == NORMOPS_F32));
        plan = plan_of(row_problem(op, *dtype, 512, 256, true), *caches);
        EXPECT("a prompt", plan->direct.sum && plan->direct.output);
        EXPECT("a prompt", plan->path == (plan->direct.pipeline ? PIPELINE : DIRECT));
        if (*dtype != NORMOPS_BF16)
          EXPECT("a prompt", (plan->path == PIPELINE) == has_pipeline(plan, false));
      }
}

static problem weighted_heads(int64_t tokens) {
  problem p = over("..N", DIMS(tokens, 4, 64));
  p.args.kind = NORMOPS_RMS;
  add_shaped(&p, WEIGHT, NORMOPS_F32, DIMS(1, 4, 64));
  return p;
}

static problem as_backward(problem p) {
  p.entry = BACKWARD;
  add(&p, DY, NORMOPS_F32);
  add_shaped(&p, DWEIGHT, NORMOPS_F32, shape_of(&p, WEIGHT));
  return p;
}

static problem without_y(problem p) {
  p.operands[Y].present = false;
  return p;
}

TEST(each_common_call_takes_its_path) {
  problem heads = with(over("..N", DIMS(4, 2, 64)), WEIGHT);
  heads.args.kind = NORMOPS_RMS;
  const bool narrow = normops_kernels()->prefers.narrow_rows;
  const struct {
    const char *name;
    problem p;
    Path path;
    bool sum, output; /* has a direct kernel */
  } table[] = {
      {"no rows", rms(0), EMPTY, false, false},
      {"statistics", with(rms(1), VARIANCE), SMALL, true, true},
      {"padded rows", strided(rms(4), X, DIMS(3072, 1)), SMALL, true, true},
      {"y holds the sum", with(rms(4), RESIDUAL), SMALL, true, true},
      {"heads of a wider buffer", strided(heads, X, DIMS(384, 64, 1)), DIRECT, true, true},
      {"a weight for each head", weighted_heads(4), DIRECT, true, true},
      {"the same for one token", weighted_heads(1), SMALL, true, true},
      {"rows of 8", row_problem(LAYER_NORM, NORMOPS_F32, 4096, 8, true), narrow ? DIRECT : PASSES,
       narrow, narrow},
      {"a gate", fused(rms(64), SIGMOID_GATE), PASSES, true, false},
      {"an activation", fused(rms(1), SILU_ALONE), PASSES, true, false},
      {"a gate first", fused(rms(64), SILU_GATE_FIRST), PASSES, false, true},
      {"q", quantized(rms(64)), PASSES, true, false},
      {"q alone", without_y(quantized(rms(64))), HELD, true, false},
      {"a y with gaps", strided(rms(64), Y, DIMS(2048, 2)), PASSES, true, false},
      {"a long row", row_problem(RMS_NORM, NORMOPS_F32, 1, 1 << 20, true), PASSES, false, true},
      {"narrow rows", row_problem(L2_NORM, NORMOPS_F32, 4096, 3, true), PASSES, false, false},
      {"columns", over("N.", DIMS(500, 128)), PASSES, false, false},
      {"backward", matrix_problem(NORMOPS_RMS, NORMOPS_F32, 64, 1024), PASSES, false, false},
  };
  EACH_ROW (row, table)
    EACH_ROW (caches, machines) {
      const Plan *plan = plan_of(row->p, *caches);
      EXPECT(row->name, plan->path == row->path);
      EXPECT(row->name, !plan->direct.sum == !row->sum && !plan->direct.output == !row->output);
      if (row->path == PASSES)
        EXPECT(row->name, (plan->sums.kind == NO_PASS) == row->sum &&
                              (plan->last_pass.kind == NO_PASS) == row->output);
    }
}

TEST(the_usual_stages_take_direct_kernels) {
  static const fusion fusions[] = {SILU_GATE,     RELU_ALONE,     BIASED_ADD,
                                   UNROUNDED_ADD, ROTATED_HALVES, ROTATED_PAIRS};
  static const normops_dtype dtypes[] = {NORMOPS_F32, NORMOPS_BF16};
  EACH_ROW (f, fusions)
    EACH_ROW (dtype, dtypes) {
      const Plan *plan =
          plan_of(fused(row_problem(RMS_NORM, *dtype, 512, 128, true), *f), machines[0]);
      const char *tier = plan->ordinary.kernels->name;
      const bool has_few_recipes = !strcmp(tier, "scalar") || !strcmp(tier, "sse4");
      EXPECT(tier, has_few_recipes || (plan->direct.sum && plan->direct.output));
    }
}

TEST(axes_are_sorted_and_merged) {
  const struct {
    const char *name;
    problem p;
    int kept_axes, ndim;
    size_t first_kept, first_normalized;
  } table[] = {
      {"tokens", over("..N", DIMS(4, 7, 768)), 1, 2, 28, 768},
      {"NCHW groups", over("..NN", DIMS(2, 8, 4, 49)), 1, 2, 16, 196},
      {"NHWC groups", over(".N.N", DIMS(2, 49, 8, 4)), 2, 4, 8, 4},
      {"NCHW batch", over("N.NN", DIMS(8, 5, 7, 7)), 1, 3, 5, 49},
      {"extents of 1", over(".N.N", DIMS(1, 30, 1, 20)), 1, 2, 1, 600},
      {"a few heads", weighted_heads(500), 2, 3, 500, 64},
      {"their gradients", as_backward(without_y(weighted_heads(9))), 2, 3, 9, 64},
      {"a short inner axis", over(".N.", DIMS(500, 3, 2)), 2, 3, 500, 3},
  };
  EACH_ROW (row, table) {
    const Call *made = plan_of(row->p, *machines)->ordinary.call;
    EXPECT(row->name, made->kept_axes == row->kept_axes && made->ndim == row->ndim);
    EXPECT(row->name, made->axes[0].extent == row->first_kept);
    EXPECT(row->name, made->axes[made->kept_axes].extent == row->first_normalized);
  }
}

static problem with_y_reversed(problem p) {
  normops_tensor *y = &p.operands[Y].tensor;
  for (int64_t axis = 0, stride = 1; axis < y->ndim; stride *= y->shape[axis++])
    y->strides[axis] = stride;
  return p;
}

TEST(each_layout_takes_its_route) {
  const struct {
    const char *name;
    problem p;
    way sums, output;
    size_t summed_length; /* along */
    bool interleaves;
  } table[] = {
      {"rows", over(".N", DIMS(32, 768)), WHOLE_ROWS, WHOLE_ROWS, 768, false},
      {"NCHW groups", over("..NN", DIMS(2, 8, 4, 784)), WHOLE_ROWS, WHOLE_ROWS, 3136, false},
      {"NCHW batch", over("N.N", DIMS(8, 5, 784)), SEGMENTS, SEGMENTS, 784, true},
      {"NCHW channels", over(".N.", DIMS(2, 96, 200)), ACROSS, ACROSS, 0, true},
      {"columns", over("N.", DIMS(500, 128)), ACROSS, ACROSS, 0, true},
      {"NHWC groups", over(".N.N", DIMS(2, 784, 32, 4)), ACROSS, ACROSS, 0, true},
      {"NHWC wide groups", over(".N.N", DIMS(2, 4, 2, 640)), SEGMENTS, SEGMENTS, 640, true},
      {"normals", over(".N", DIMS(1920, 3)), NARROW, ACROSS, 0, false},
  };
  EACH_ROW (row, table) {
    Pass sums, output;
    const RowPlan *plan = &plan_of(row->p, *machines)->ordinary;
    const size_t rows = batch_size(plan, plan->call->axes[0].extent);
    normops_plan_pass(&sums, plan, FIRST_SUMS, rows);
    normops_plan_pass(&output, plan, OUTPUT, rows);
    EXPECT(row->name, way_of(&sums) == row->sums && way_of(&output) == row->output);
    EXPECT(row->name, sums.route.across || sums.route.length == row->summed_length);
    EXPECT(row->name, output.access[OP_S].in_place && output.access[OP_Y].in_place);
    EXPECT(row->name, normops_rows_interleave(plan->call) == row->interleaves);

    /* The order of the sums decides a row's bits, so neither the batch nor y may change it. */
    for (int reversed = 0; reversed < 2; reversed++) {
      plan = &plan_of(reversed ? with_y_reversed(row->p) : row->p, *machines)->ordinary;
      normops_plan_pass(&sums, plan, FIRST_SUMS, 1);
      EXPECT(row->name, way_of(&sums) == (row->sums == NARROW ? WHOLE_ROWS : row->sums));
      EXPECT(row->name, !row->summed_length || sums.route.length == row->summed_length);
    }
  }
}

static bool avoids_streaming(const Caches *caches) {
  return caches->streams_slowly && normops_kernels()->prefers.distant_prefetch;
}

TEST(only_large_calls_prefetch_and_stream) {
  problem in_place = rms(FAR_ROWS), no_y = with(rms(FAR_ROWS), RSTD);
  add_in_place(&in_place, Y, X);
  no_y.operands[Y].present = false;
  const struct {
    const char *name;
    problem p;
    bool far, stream;
  } table[] = {
      {"one row", rms(1), false, false},
      {"in L2", rms(64), false, false},
      {"in memory", rms(FAR_ROWS), true, true},
      {"bf16 in memory", row_problem(RMS_NORM, NORMOPS_BF16, FAR_ROWS, 1024, true), true, true},
      {"in place", in_place, true, false},
      {"statistics alone", no_y, true, false},
      {"columns", over("N.", DIMS(1024, FAR_ROWS)), true, false},
  };
  EACH_ROW (row, table)
    EACH_ROW (caches, machines) {
      const Tuning *tuning = &plan_of(row->p, *caches)->ordinary.tuning;
      EXPECT(row->name, tuning->past_cache == row->far);
      const bool too_slow = avoids_streaming(caches) && dtype_of(&row->p, X) == NORMOPS_F32;
      EXPECT(row->name, tuning->stream == (row->stream && normops_kernels()->streams && !too_slow));
    }
}

TEST(a_pipeline_streams_only_to_whole_cache_lines) {
  EACH_ROW (caches, machines) {
    problem p = rms(FAR_ROWS);
    const Plan *plan = plan_of(p, *caches);
    if (avoids_streaming(caches)) { /* the same loop then only prefetches */
      EXPECT("through the cache", !plan->ordinary.tuning.stream);
      continue;
    }
    EXPECT("aligned", plan->ordinary.tuning.pipeline.streams);
    EXPECT("aligned", (plan->path == PIPELINE) == has_pipeline(plan, true));
    plan = plan_of(strided(p, Y, DIMS(1025, 1)), *caches);
    EXPECT("odd rows", !plan->ordinary.tuning.pipeline.streams);
    p.place = MISALIGNED;
    EXPECT("an odd start", !plan_of(p, *caches)->ordinary.tuning.pipeline.streams);
  }
}

/* The planes must hold a batch, and backward's batches decide the bits of dweight. */
static void expect_sound_batches(problem p) {
  const size_t first = plan_of(p, *machines)->ordinary.tuning.batch_rows;
  EACH_ROW (caches, machines) {
    const RowPlan *plan = &plan_of(p, *caches)->ordinary;
    const Tuning *tuning = &plan->tuning;
    EXPECT("batches", tuning->batch_rows >= 1 && tuning->batch_rows <= plane_rows(plan->kernels));
    EXPECT("batches", tuning->pipeline.lag <= 1 || tuning->pipeline.lag == 3);
    EXPECT("batches", p.entry != BACKWARD || tuning->batch_rows == first);
  }
}

TEST(every_size_gets_sound_batches) {
  EACH_DTYPE (dtype)
    for (int64_t rows = 1; rows < 1 << 24; rows = 3 * rows + 1)
      for (int64_t cols = 1; cols < (1 << 25) / rows; cols += 1 + cols) {
        if (!affordable())
          continue;
        const problem calls[] = {row_problem(LAYER_NORM, dtype, rows, cols, true),
                                 row_problem(FUSED_ADD, dtype, rows, cols, true),
                                 matrix_problem(NORMOPS_LAYER, dtype, rows, cols)};
        EACH_ROW (p, calls) {
          expect_sound_batches(*p);
          if (!has(p, RESIDUAL))
            expect_sound_batches(strided(*p, X, DIMS(1, rows)));
        }
      }
}

static void nothing(const Tile *tile) { (void)tile; }

TEST(the_kernel_with_the_fewest_conversions_is_chosen) {
  enum { F32 = NORMOPS_F32, F16 = NORMOPS_F16, BF16 = NORMOPS_BF16 };
  /* The types are those of s, y, the weight and the bias. */
  static const Kernel list[] = {{{.type = {F32, F32, F32, F32}, .mean = true}, nothing},
                                {{.type = {F32, F32, F32}}, nothing},
                                {{.type = {BF16, BF16, F32}}, nothing},
                                {{.type = {BF16, BF16, BF16}}, nothing},
                                {.run = NULL}};
  static const struct {
    const char *name;
    Recipe wanted;
    int chosen;
  } table[] = {
      {"the very recipe", {.type = {BF16, BF16, BF16}}, 3},
      {"a weight converts before the data does", {.type = {BF16, BF16, F16}}, 2},
      {"an offset needs a weight of reals", {.type = {BF16, BF16, BF16}, .offset = true}, 2},
      {"no needless mean or bias", {.type = {F16, F16, F16}}, 1},
      {"a bias cannot be left out", {.type = {BF16, BF16, BF16, BF16}}, 0},
      {"nor can a mean", {.type = {F32, F32, F32}, .mean = true}, 0},
  };
  subject = NULL;
  EACH_ROW (row, table)
    EXPECT(row->name, normops_choose(list, &row->wanted, F32) == &list[row->chosen]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(plain_rows_take_the_direct_kernels),
      cmocka_unit_test(each_common_call_takes_its_path),
      cmocka_unit_test(the_usual_stages_take_direct_kernels),
      cmocka_unit_test(axes_are_sorted_and_merged),
      cmocka_unit_test(each_layout_takes_its_route),
      cmocka_unit_test(only_large_calls_prefetch_and_stream),
      cmocka_unit_test(a_pipeline_streams_only_to_whole_cache_lines),
      cmocka_unit_test(every_size_gets_sound_batches),
      cmocka_unit_test(the_kernel_with_the_fewest_conversions_is_chosen),
  };
  return run_on_each_tier(tests, COUNT(tests));
}
