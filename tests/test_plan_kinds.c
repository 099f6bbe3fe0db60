/* Every kind of plan runs against the reference. A kind that no problem here reaches is named, and
 * fails the test. */
#include "plans.h"

static const char *const path_names[] = {
    [EMPTY] = "EMPTY",   [ROW_BY_ROW] = "ROW_BY_ROW", [SMALL] = "SMALL",
    [DIRECT] = "DIRECT", [PIPELINE] = "PIPELINE",     [HELD] = "HELD",
    [PASSES] = "PASSES"};
static const char *const storage_names[] = {[S_IS_X] = "S_IS_X",
                                            [S_STORED] = "S_STORED",
                                            [S_RECOMPUTED] = "S_RECOMPUTED",
                                            [S_STORED_LAST] = "S_STORED_LAST"};
static const char *const way_names[WAYS] = {"whole rows", "segments", "across", "narrow"};

typedef enum { HAS_TOTALS, CUTS_BLOCKS, CUTS_PAIRS, STREAMS, SPREADS, CUTS_LINES, TRAITS } trait;
static const char *const trait_names[TRAITS] = {
    "has_totals", "cuts_blocks", "cuts_pairs", "streams", "SPREAD", "lines of several pieces"};

enum {
  ALONG = BIT(WHOLE_ROWS) | BIT(SEGMENTS),
  ANY_WAY = BIT(WAYS) - 1,
  NOT_NARROW = ANY_WAY & ~BIT(NARROW),
  OF_SUMS = BIT(HAS_TOTALS) | BIT(CUTS_LINES),
  OF_OUTPUT = BIT(CUTS_BLOCKS) | BIT(CUTS_PAIRS) | BIT(STREAMS) | BIT(SPREADS) | BIT(CUTS_LINES),
};

/* The ways and traits that each kind of pass can have. */
static const struct {
  const char *name;
  unsigned ways, traits;
  bool only_in_double;
} kinds[] = {
    [FIRST_SUMS] = {"FIRST_SUMS", ANY_WAY, OF_SUMS, false},
    [STORED_SUMS] = {"STORED_SUMS", ANY_WAY, OF_SUMS, true},
    [CENTRED_SUMS] = {"CENTRED_SUMS", ANY_WAY, OF_SUMS | BIT(SPREADS), false},
    [GRADIENT_SUMS] = {"GRADIENT_SUMS", ANY_WAY, OF_SUMS | BIT(SPREADS), false},
    [SCREENED_SUMS] = {"SCREENED_SUMS", ANY_WAY, OF_SUMS | BIT(SPREADS), false},
    [OUTPUT] = {"OUTPUT", NOT_NARROW, OF_OUTPUT, false},
    [GRADIENT] = {"GRADIENT", NOT_NARROW, BIT(SPREADS) | BIT(CUTS_LINES), false},
    [EXTENDED_SUMS] = {"EXTENDED_SUMS", ALONG, BIT(CUTS_LINES), true},
    [EXTENDED_GRADIENTS] = {"EXTENDED_GRADIENTS", ALONG, BIT(CUTS_LINES), true},
};

/* Sets, for lanes of float and of double. */
static struct { unsigned paths, storages, ways[COUNT(kinds)], traits[COUNT(kinds)]; } seen[2];

/* The linker sends every call of normops_plan_pass here, also those that the data brings about. */
void __real_normops_plan_pass(Pass *pass, const RowPlan *plan, PassKind kind, size_t rows);
void __wrap_normops_plan_pass(Pass *pass, const RowPlan *plan, PassKind kind, size_t rows);
void __wrap_normops_plan_pass(Pass *pass, const RowPlan *plan, PassKind kind, size_t rows) {
  __real_normops_plan_pass(pass, plan, kind, rows);
  if (kind == NO_PASS)
    return;
  assert_true(kind < COUNT(kinds) && kinds[kind].name);
  const bool traits[TRAITS] = {
      [HAS_TOTALS] = pass->layout.regions[TOTALS].bytes,
      [CUTS_BLOCKS] = pass->cuts_blocks,
      [CUTS_PAIRS] = pass->cuts_pairs,
      [STREAMS] = pass->streams,
      [SPREADS] = pass->layout.regions[SPREAD].bytes,
      [CUTS_LINES] = pass->piece_length < pass->route.length,
  };
  const bool in_double = pass->kernels->real == NORMOPS_F64;
  seen[in_double].ways[kind] |= BIT(way_of(pass));
  for (trait t = 0; t < TRAITS; t++)
    seen[in_double].traits[kind] |= (unsigned)traits[t] << t;
}

static void run_as_if(problem p, distribution data, size_t rows) {
  planned made;
  p.data = data;
  p.gradients = data == HUGE_VALUES ? data : NORMAL;
  prepare(&p);
  plan_as_if(&made, &p, rows, machines[0]);
  assert_plan_is_right(&p, &made);
  release(&p);
  assert_true(made.plan.path < COUNT(path_names) && made.call.s_storage < COUNT(storage_names));
  seen[made.call.in_double].paths |= BIT(made.plan.path);
  seen[made.call.in_double].storages |= BIT(made.call.s_storage);
}

/* Ordinary rows, doubtful ones and hard ones. */
static void run_on_all_data(problem p) {
  run_as_if(p, NORMAL, 0);
  run_as_if(p, NEARLY_CONSTANT, 0);
  run_as_if(p, HUGE_VALUES, 0);
  p.args.eps = 1e-40; /* too small for rows of zeros to be trusted unscreened */
  run_as_if(p, ZEROS, 0);
  if (p.entry == BACKWARD) {
    prepare(&p);
    put(&p, DY, 0, 0, NAN);
    verify_and_release(&p);
  }
}

static void run_layouts(entry_point entry, normops_dtype dtype) {
  static const layout layouts[] = {DENSE_ROWS, GROUPS,      BATCH,
                                   CHANNELS,   GROUPS_LAST, SHIFTED_GROUPS_LAST};
  EACH_ROW (l, layouts)
    run_on_all_data(layout_problem(entry, NORMOPS_LAYER, dtype, *l, 1500));
  const dims shapes[] = {DIMS(40, 3), DIMS(2, 5000)};
  EACH_ROW (shape, shapes) {
    problem p = entry == BACKWARD
                    ? matrix_problem(NORMOPS_LAYER, dtype, shape->at[0], shape->at[1])
                    : row_problem(LAYER_NORM, dtype, shape->at[0], shape->at[1], true);
    set_strides(&p, X, DIMS(2 * shape->at[1], 2));
    run_on_all_data(p);
  }
}

static void run_paths(normops_dtype dtype) {
  run_as_if(row_problem(RMS_NORM, dtype, 0, 64, true), NORMAL, 0);
  run_as_if(row_problem(RMS_NORM, dtype, 2, 64, true), NORMAL, 0);
  run_as_if(row_problem(RMS_NORM, dtype, 8, 64, true), NORMAL, 0);
  for (size_t rows = 1 << 10; rows <= FAR_ELEMENTS / 256; rows *= 16) {
    problem p = row_problem(RMS_NORM, dtype, 20, 256, true);
    p.place = AFTER_GUARD;
    run_as_if(p, SELDOM_MIXED, rows);
    p.place = MISALIGNED;
    run_as_if(p, SELDOM_MIXED, rows);
    add_shaped(&p, WEIGHT, dtype, DIMS(20, 1)); /* which no direct kernel takes */
    run_as_if(p, SELDOM_MIXED, rows);
  }
  problem unpipelined = row_problem(LAYER_NORM, dtype, 20, 99, true);
  set_strides(&unpipelined, X, DIMS(100, 1));
  run_as_if(unpipelined, SELDOM_MIXED, FAR_ELEMENTS / 99);
}

static void run_stages(normops_dtype dtype) {
  problem p = row_problem(RMS_NORM, dtype, 5, 99, true);
  add(&p, RESIDUAL, dtype);
  run_on_all_data(p); /* y holds s */
  add(&p, Y, NORMOPS_BF16);
  run_on_all_data(p);
  add(&p, RESIDUAL_OUT, NORMOPS_BF16);
  p.args.flags = NORMOPS_UNROUNDED_SUM;
  run_as_if(p, NORMAL, 0);
  p = row_problem(LAYER_NORM, dtype, 1, 5003, true);
  fuse(&p, ROTATED_HALVES);
  run_as_if(p, NORMAL, 0);
  if (dtype == NORMOPS_F64)
    return;
  p = row_problem(RMS_NORM, dtype, 1, 5003, true);
  quantize(&p, I8_WITH_ZERO, 1);
  run_on_all_data(p);
  p = row_problem(RMS_NORM, dtype, 5, 64, true);
  quantize(&p, Q8_0, 1);
  p.operands[Y].present = false;
  run_on_all_data(p);
}

static int report(unsigned missing, const char *const *names, bool in_double, const char *of) {
  EACH_BIT(bit, missing)
  print_error("never reached in lanes of %s: %s, %s\n", in_double ? "double" : "float", of,
              names[bit]);
  return __builtin_popcount(missing);
}

static int report_missing(bool in_double) {
  const Kernels *kernels = in_double ? normops_kernels()->in_double : normops_kernels();
  unsigned paths = (BIT(COUNT(path_names)) - 1) & ~BIT(PIPELINE);
  if (!kernels->row_kernels->run)
    paths &= ~BIT(ROW_BY_ROW);
  if (in_double)
    paths &= ~BIT(HELD);
  for (const Pipeline *pipeline = kernels->pipelines; pipeline->run; pipeline++)
    paths |= kernels->find_pipeline(&pipeline->recipe) ? BIT(PIPELINE) : 0;
  const unsigned storages = BIT(COUNT(storage_names)) - 1;
  const unsigned lacking = kernels->streams ? 0 : BIT(STREAMS);
  int missed = report(paths & ~seen[in_double].paths, path_names, in_double, "path") +
               report(storages & ~seen[in_double].storages, storage_names, in_double, "storage");
  for (size_t kind = 0; kind < COUNT(kinds); kind++)
    if (in_double || !kinds[kind].only_in_double)
      missed += report(kinds[kind].ways & ~seen[in_double].ways[kind], way_names, in_double,
                       kinds[kind].name) +
                report(kinds[kind].traits & ~lacking & ~seen[in_double].traits[kind], trait_names,
                       in_double, kinds[kind].name);
  return missed;
}

TEST(every_kind_of_plan_runs) {
  static const normops_dtype reals[] = {NORMOPS_F32, NORMOPS_F64};
  EACH_ROW (dtype, reals) {
    run_paths(*dtype);
    run_stages(*dtype);
    run_layouts(FORWARD, *dtype);
    run_layouts(BACKWARD, *dtype);
  }
  assert_int_equal(report_missing(false) + report_missing(true), 0);
}

/* Padding and large means are common, and lanes of double would take twice as long. */
TEST(constant_rows_and_large_means_stay_in_floats) {
  for (int64_t cols = 3; cols < 3000; cols = 2 * cols + 1) {
    problem p = row_problem(LAYER_NORM, NORMOPS_F32, 16, cols, true);
    prepare(&p);
    for (int64_t row = 0; row < p.rows; row++)
      for (int64_t col = 0; col < cols; col++)
        put(&p, X, row, col, 777.7 * (double)row + (row % 2 ? 0 : input(&p, X, row, col)));
    memset(seen, 0, sizeof seen);
    verify_and_release(&p);
    assert_int_not_equal(seen[false].ways[CENTRED_SUMS], 0);
    assert_int_equal(seen[true].ways[OUTPUT], 0);
  }
}

/* Whether rows of -1 and 1 around that mean, whose deviation is 1, are summed a second time. */
static bool is_recentred(int64_t cols, double mean) {
  problem p = row_problem(LAYER_NORM, NORMOPS_F32, 5, cols, true);
  prepare(&p);
  for (int64_t row = 0; row < p.rows; row++)
    for (int64_t col = 0; col < cols; col++)
      put(&p, X, row, col, mean + (col % 2 ? 1 : -1));
  memset(seen, 0, sizeof seen);
  verify_and_release(&p);
  return seen[false].ways[CENTRED_SUMS];
}

/* The proof of the error bound rests on these limits. */
TEST(only_a_short_row_is_trusted_with_a_mean_of_up_to_its_deviation) {
  assert_false(is_recentred(64, 0.99));
  assert_true(is_recentred(64, 1.01));
  assert_false(is_recentred(66, 0.49));
  assert_true(is_recentred(66, 0.51));
}

/* Whether the passes so far have all been in the call's own lanes, and in vector code. */
static bool stayed_in_lanes(normops_dtype dtype) {
  unsigned others = seen[true].ways[EXTENDED_SUMS];
  for (size_t kind = 0; kind < COUNT(kinds) && dtype != NORMOPS_F64; kind++)
    others |= seen[true].ways[kind];
  return !others;
}

static void assert_stays_in_lanes(problem p, role spoiled, double value) {
  memset(seen, 0, sizeof seen);
  prepare(&p);
  for (int64_t row = 0; row < p.rows; row += 3)
    for (int64_t col = value == 0 ? 0 : p.cols - 1; col < p.cols; col++)
      put(&p, spoiled, row, col, value);
  assert_true(verify(&p));
  if (!stayed_in_lanes(dtype_of(&p, X))) {
    print_problem(&p);
    fail_msg("%g in %s needed wider lanes", value, role_names[spoiled]);
  }
  release(&p);
}

TEST(padding_and_values_that_are_not_finite_need_no_wider_lanes) {
  static const layout layouts[] = {DENSE_ROWS, GROUPS, LEADING_AXIS, GROUPS_LAST, NARROW_ROWS};
  EACH_ROW (l, layouts)
    EACH_DTYPE (dtype) {
      const normops_kind kind = NORMOPS_RMS + (int)(*l + dtype) % 3;
      problem forward = layout_problem(FORWARD, kind, dtype, *l, 1500);
      problem backward = layout_problem(BACKWARD, kind, dtype, *l, 1500);
      assert_stays_in_lanes(forward, X, NAN);
      assert_stays_in_lanes(forward, X, -INFINITY);
      assert_stays_in_lanes(backward, X, INFINITY);
      assert_stays_in_lanes(backward, X, NAN);
      assert_stays_in_lanes(backward, DY, NAN);
      assert_stays_in_lanes(backward, WEIGHT, NAN);
      backward.args.eps = dtype == NORMOPS_F64 ? 1e-300 : 1e-30;
      assert_stays_in_lanes(backward, X, 0);
    }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_kind_of_plan_runs),
      cmocka_unit_test(padding_and_values_that_are_not_finite_need_no_wider_lanes),
      cmocka_unit_test(constant_rows_and_large_means_stay_in_floats),
      cmocka_unit_test(only_a_short_row_is_trusted_with_a_mean_of_up_to_its_deviation),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
