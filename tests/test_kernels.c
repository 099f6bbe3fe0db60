/* Every listed kernel and pipeline runs against the reference, on a problem that is derived from
 * its recipe. One that the planner does not choose for its own problem is named, and fails the
 * test: either it is dead, or problem_for has to learn what a new field of a recipe means. */
#include "spy.h"

static const char *const list_names[KERNEL_LISTS] = {[SUMS] = "sums",
                                                     [NARROW_SUMS] = "narrow sums",
                                                     [OUTPUTS] = "outputs",
                                                     [GRADIENTS] = "gradients",
                                                     [STAGES] = "stages"};

static void report(const char *list, const Kernels *kernels, const Recipe *recipe) {
  static const char *const operands[TYPED_OPERANDS] = {
      [OP_S] = "s", [OP_Y] = "y",   [OP_WEIGHT] = "weight", [OP_BIAS] = "bias",
      [OP_X] = "x", [OP_DY] = "dy", [OP_GATE] = "gate",     [OP_RESIDUAL] = "residual"};
  print_error("never reached, among the %s in lanes of %s:", list ? list : "others",
              format_of(kernels->real)->name);
  for (int op = 0; op < TYPED_OPERANDS; op++)
    if (recipe->type[op])
      print_error(" %s %s,", operands[op] ? operands[op] : "another",
                  format_of(recipe->type[op])->name);
  print_error(" operation %d, rounding %d%s%s%s%s%s%s\n", recipe->operation, recipe->rounding,
              recipe->mean ? ", mean" : "", recipe->offset ? ", offset" : "",
              recipe->uniform ? ", uniform" : "", recipe->recentred ? ", recentred" : "",
              recipe->across ? ", across" : "", recipe->streams ? ", streams" : "");
}

/* Every problem is a matrix, whose lines have whole blocks, whole registers and a tail. */
static const int64_t USUAL_LINES = 7, USUAL_LENGTH = 211;

static problem matrix_for(KernelList list, const Recipe *recipe, normops_dtype x, dims shape) {
  const normops_kind kind = recipe->mean ? NORMOPS_LAYER : NORMOPS_RMS;
  const bool backward = recipe->type[OP_DY];
  problem p = begin(backward ? BACKWARD : FORWARD, kind, x, shape);
  if (recipe->across && list != NARROW_SUMS)
    set_axes(&p, DIMS(0));
  return p;
}

/* A uniform parameter has one value for each line, and any other has one line for all. */
static void add_parameter_for(problem *p, role r, normops_dtype dtype, KernelList list,
                              const Recipe *recipe) {
  const bool lines_go_down = list == NARROW_SUMS;
  if (dtype)
    add_shaped(p, r, dtype, extents(p, recipe->uniform == lines_go_down ? 2 : 1, true));
}

#define FLAG_OF(NAME, ...) [APPLY_##NAME] = NORMOPS_##NAME, [MULTIPLY_BY_##NAME] = NORMOPS_##NAME,
static const uint32_t flag_of_operation[UINT8_MAX + 1] = {EACH_ACTIVATION(FLAG_OF, )};

/* Adds the activation, gate or tables of a recipe's operation. */
static void add_operation(problem *p, const Recipe *recipe) {
  p->args.flags |= flag_of_operation[recipe->operation];
  if (recipe->operation >= ROTATE_HALVES) {
    rotate(p, 182, recipe->type[TILE_COS], 1);
    p->args.flags |= recipe->operation == ROTATE_ADJACENT ? NORMOPS_ROTARY_ADJACENT : 0;
  } else if (recipe->type[OP_GATE] && recipe->operation >= MULTIPLY) {
    add(p, GATE, recipe->type[OP_GATE]);
  }
}

static problem norm_problem(KernelList list, const Recipe *recipe, normops_dtype real, dims shape) {
  const uint8_t *type = recipe->type;
  const normops_dtype x = recipe->rounding == ANY_ROUNDING ? NORMOPS_F16
                          : type[OP_X]                     ? type[OP_X]
                                                           : type[OP_S];
  problem p = matrix_for(list, recipe, x, shape);
  add_parameter_for(&p, WEIGHT, type[OP_WEIGHT], list, recipe);
  add_parameter_for(&p, BIAS, type[OP_BIAS], list, recipe);
  p.args.weight_offset = recipe->offset;
  p.args.flags = recipe->rounding ? NORMOPS_ROUND_BEFORE_WEIGHT : 0;
  if (p.entry == BACKWARD) {
    add(&p, DY, type[OP_DY]);
    add(&p, DX, type[OP_S]);
    add_parameter_for(&p, DWEIGHT, real, list, recipe);
    add_parameter_for(&p, DBIAS, real, list, recipe);
    return p;
  }
  add(&p, Y, type[OP_Y] ? type[OP_Y] : type[OP_S]);
  add_operation(&p, recipe);
  if (type[OP_X]) {
    add(&p, RESIDUAL, type[OP_RESIDUAL]);
    add(&p, RESIDUAL_OUT, type[OP_S]);
    if (recipe->operation == ADD) {
      p.args.flags |= NORMOPS_UNROUNDED_SUM;
      add(&p, WEIGHT, x); /* or the rows would be held */
    }
    if (type[TILE_INPUT_BIAS])
      add(&p, INPUT_BIAS, type[TILE_INPUT_BIAS]);
  }
  p.data = recipe->recentred ? NEARLY_CONSTANT : NORMAL;
  return p;
}

static problem stage_problem(const Recipe *recipe, normops_dtype real, dims shape) {
  const uint8_t *type = recipe->type;
  const bool converts = recipe->operation == CONVERT || recipe->operation == ADD_OFFSET;
  problem p = matrix_for(STAGES, recipe, converts ? real : type[OP_S], shape);
  add(&p, Y, type[OP_Y]);
  if (recipe->operation == CONVERT) { /* on the way in for a bias, and out for a y with gaps */
    add(&p, WEIGHT, real);
    add(&p, BIAS, type[OP_S]);
    set_strides(&p, Y, DIMS(2 * shape.at[1], 2));
  }
  if (recipe->operation == ADD_OFFSET) { /* no kernel has it with a weight for each row */
    add_shaped(&p, WEIGHT, type[OP_S], DIMS(shape.at[0], 1));
    p.args.weight_offset = 1;
  }
  add_operation(&p, recipe);
  if (has(&p, GATE) && type[OP_S] != real)
    p.args.flags |= NORMOPS_GATE_FIRST;
  if (recipe->operation == ADD) {
    add(&p, RESIDUAL, type[OP_RESIDUAL]);
    add(&p, Y, NORMOPS_F16); /* which cannot hold s, so no kernel adds while it sums */
    if (recipe->uniform)
      set_strides(&p, RESIDUAL, DIMS(1, 0));
  }
  return p;
}

static problem problem_for(KernelList list, const Recipe *recipe, normops_dtype real) {
  const dims shape = list == NARROW_SUMS ? DIMS(83, recipe->recentred ? 5 : 3)
                     : recipe->across    ? DIMS(19, 83)
                                         : DIMS(USUAL_LINES, USUAL_LENGTH);
  return list == STAGES ? stage_problem(recipe, real, shape)
                        : norm_problem(list, recipe, real, shape);
}

/* The tables of the tier in use: that of floats, and then that of doubles. */
#define EACH_KIND_OF_LANES(table)                                                                  \
  for (const Kernels *(table) = normops_kernels(); (table);                                        \
       (table) = (table)->real == NORMOPS_F64 ? NULL : (table)->in_double)

TEST(every_listed_kernel_runs) {
  const Kernels *tier = normops_kernels();
  int reached = 0, missed = 0;
  spy_on(tier);
  normops_use_tier(&spy.floats);
  EACH_KIND_OF_LANES(table) {
    for (KernelList list = 0; list < KERNEL_LISTS; list++)
      for (const Kernel *kernel = table->lists[list]; kernel->run; kernel++) {
        problem p = problem_for(list, &kernel->recipe, table->real);
        p.seed = (uint64_t)reached;
        p.place = BEFORE_GUARD;
        *calls_of(kernel) = 0;
        assert_right(&p);
        *(*calls_of(kernel) ? &reached : &missed) += 1;
        if (!*calls_of(kernel))
          report(list_names[list], table, &kernel->recipe);
      }
  }
  normops_use_tier(tier);
  print_message("%d kernels ran\n", reached);
  assert_true(reached > 0 && missed == 0);
}

static const Pipeline *real_pipeline;
static size_t pipelined_rows;

static size_t run_and_count(const Tile *tile, const Constants *constants, size_t turns) {
  const size_t taken = real_pipeline->run(tile, constants, turns);
  pipelined_rows += taken;
  return taken;
}

static void run_with_each_lag(problem *p, planned *made) {
  real_pipeline = made->plan.direct.pipeline;
  const Pipeline counting = {real_pipeline->recipe, run_and_count};
  made->plan.direct.pipeline = &counting;
  for (uint8_t lag = 1; lag <= 3; lag += 2) {
    made->plan.ordinary.tuning.pipeline.lag = lag;
    pipelined_rows = 0;
    assert_plan_is_right(p, made);
    assert_true(pipelined_rows > 0);
  }
  made->plan.direct.pipeline = real_pipeline;
}

/* Runs the pipeline once in each of the ways that some size and machine ask for. */
static bool run_pipeline_as_planned(const Pipeline *pipeline, normops_dtype real, int64_t cols) {
  problem p = norm_problem(OUTPUTS, &pipeline->recipe, real, DIMS(9, cols));
  p.place = AFTER_GUARD; /* and so on a cache line */
  prepare(&p);
  unsigned done = 0;
  EACH_ROW (caches, machines)
    for (size_t rows = 16; rows * (size_t)cols <= FAR_ELEMENTS; rows *= 2) {
      planned made;
      plan_as_if(&made, &p, rows, *caches);
      const Tuning *tuning = &made.plan.ordinary.tuning;
      const int manner = tuning->stream + 2 * tuning->pipeline.alternates;
      if (made.plan.direct.pipeline == pipeline && !has_bit(done, manner)) {
        done |= BIT(manner);
        run_with_each_lag(&p, &made);
      }
    }
  release(&p);
  return done;
}

TEST(every_pipeline_runs_with_each_lag) {
  static const int64_t widths[] = {211, 256, 2112, 4099};
  int offered = 0, missed = 0;
  EACH_KIND_OF_LANES(table) {
    for (const Pipeline *listed = table->pipelines; listed->run; listed++) {
      const Pipeline *pipeline = table->find_pipeline(&listed->recipe);
      if (!pipeline)
        continue;
      bool ran = false;
      EACH_ROW (cols, widths)
        if (*cols < 1000 || affordable() || !ran)
          ran |= run_pipeline_as_planned(pipeline, table->real, *cols);
      if (!ran)
        report("pipelines", table, &pipeline->recipe);
      offered++;
      missed += !ran;
    }
  }
  if (!offered)
    skip();
  print_message("%d pipelines ran\n", offered - missed);
  assert_int_equal(missed, 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_listed_kernel_runs),
      cmocka_unit_test(every_pipeline_runs_with_each_lag),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
