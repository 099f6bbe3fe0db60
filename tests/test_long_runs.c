/* Many rows take other loops than a few do: pipelines, lines abreast, prefetches and streaming
 * stores. All must give the bits that a row gets alone. */
#include "executors.h"
#include "repeated.h"

enum { WAYS = 10, EACH_WAY_ONCE = WAYS * 3 * OPERATIONS };

static const int64_t widths[] = {1,   7,   16,  31,  64,   80,   96,   100,  128,  143,  144, 192,
                                 300, 384, 768, 833, 1001, 1024, 1088, 2048, 2880, 4096, 4099};

static void use_tensor_call_out_of_place(problem *p) {
  p->entry = FORWARD;
  add(p, Y, dtype_of(p, X));
  if (has(p, RESIDUAL_OUT))
    add(p, RESIDUAL_OUT, dtype_of(p, X));
}

/* The ways in which models call a norm. */
static void vary(problem *p, int way, generator *random) {
  const int64_t rows = p->operands[X].tensor.shape[0], cols = p->operands[X].tensor.shape[1];
  if (way == 0)
    add_in_place(p, Y, X);
  if (way <= 2)
    return;
  use_tensor_call_out_of_place(p);
  if (way == 4)
    p->args.flags = NORMOPS_ROUND_BEFORE_WEIGHT;
  else if (way == 5 && has(p, WEIGHT))
    p->args.weight_offset = 1;
  else if (way == 7 && has(p, WEIGHT))
    add_shaped(p, has(p, BIAS) ? BIAS : WEIGHT, dtype_of(p, X), DIMS(rows, cols));
  for (role r = X; r <= RESIDUAL_OUT; r++) {
    if (way == 6 && has(p, r) && is_parameter(r))
      add(p, r, NORMOPS_F32);
    else if (way >= 8 && has(p, r) && !is_parameter(r))
      set_strides(p, r, DIMS((cols + pick(random, 70)) * (one_in(random, 4) ? -1 : 1), 1));
  }
}

static void run_row_by_row(const problem *p) {
  call c;
  stage(p, &c);
  for (int64_t row = 0; row < p->rows; row++) {
    EACH_ROLE (r) {
      if (has(p, r) && c.tensors[r].ndim == 2) {
        c.tensors[r].data = output_at(p, r, row, 0);
        c.tensors[r].shape[0] = 1;
      }
    }
    assert_ok(invoke(&c));
  }
}

TEST(runs_in_the_cache) {
  generator random = seeded(1);
  for (int i = 0; i < cases(3 * EACH_WAY_ONCE); i++) {
    const int64_t cols = i / EACH_WAY_ONCE == 1 ? 300 : PICK(&random, widths);
    const int64_t elements = one_in(&random, 30) ? 300000 : 30000;
    const int64_t rows = elements / (cols + 8) + pick(&random, 12);
    problem p = row_problem(i % OPERATIONS, NORMOPS_F32 + i / OPERATIONS % 3, rows, cols, true);
    vary(&p, i / (3 * OPERATIONS) % WAYS, &random);
    p.seed = draw(&random);
    p.data = one_in(&random, 3) ? NORMAL : SELDOM_MIXED;
    p.place = pick(&random, PLACEMENTS);
    prepare(&p);
    assert_true(verify(&p));
    const uint64_t together = digest(&p);
    run_row_by_row(&p);
    assert_same_bits(&p, together, digest(&p));
    release(&p);
  }
}

/* In fp32, y holds the sum meanwhile. Asking for a statistic rules that out. */
TEST(a_residual_whose_sum_is_not_kept) {
  static const role targets[] = {Y, X, RESIDUAL};
  generator random = seeded(4);
  for (int i = 0; i < cases(60); i++) {
    const int64_t cols = PICK(&random, widths), rows = 1 + pick(&random, 30000 / (cols + 8));
    problem p = row_problem(i % 2 ? RMS_NORM : LAYER_NORM, NORMOPS_F32, rows, cols, true);
    use_tensor_call_out_of_place(&p);
    add(&p, RESIDUAL, NORMOPS_F32);
    const role target = targets[i % COUNT(targets)];
    if (target != Y)
      add_in_place(&p, Y, target);
    else if (one_in(&random, 2))
      add(&p, one_in(&random, 2) ? X : Y, NORMOPS_BF16);
    add(&p, RSTD, NORMOPS_F32);
    p.seed = draw(&random);
    p.data = SELDOM_MIXED;
    prepare(&p);
    assert_ok(run(&p));
    const uint64_t expected = digest_of(&p, Y);
    problem only_y = p;
    only_y.operands[RSTD].present = false;
    assert_true(verify(&only_y));
    assert_same_bits(&p, digest_of(&only_y, Y), expected);
    release(&p);
  }
}

/* Each operation in each type, with a width and a shift that take turns. */
static void assert_each_same_when_repeated(const int64_t *cols, int count, int64_t mebibytes,
                                           int64_t most_shift) {
  generator random = seeded((uint64_t)(mebibytes + most_shift));
  for (int i = 0; i < cases(3 * OPERATIONS); i++) {
    problem p = row_problem(i % OPERATIONS, NORMOPS_F32 + i % 3, 37, cols[i % count], true);
    p.seed = draw(&random);
    p.data = SELDOM_MIXED;
    if (one_in(&random, 2))
      use_tensor_call_out_of_place(&p);
    assert_same_when_repeated(&p, mebibytes, pick(&random, most_shift + 1));
  }
}

TEST(runs_in_the_last_cache) {
  static const int64_t cols[] = {4096, 300, 768, 100, 4099};
  assert_each_same_when_repeated(cols, COUNT(cols), 5, 1);
}

TEST(fp32_runs_that_the_last_cache_partly_holds) {
  static const int64_t cols[] = {768, 4096, 192};
  static const int ways[] = {3, 0, 5};
  generator random = seeded(5);
  for (int i = 0; i < cases(OPERATIONS * COUNT(cols) * COUNT(ways)); i++) {
    const int turn = i / OPERATIONS;
    problem p = row_problem(i % OPERATIONS, NORMOPS_F32, 37, cols[turn % COUNT(cols)], true);
    vary(&p, ways[turn / COUNT(cols) % COUNT(ways)], &random);
    p.seed = draw(&random);
    p.data = SELDOM_MIXED;
    assert_same_when_repeated(&p, 8, pick(&random, 3));
  }
}

TEST(fp32_fused_add_from_memory) {
  problem p = row_problem(FUSED_ADD, NORMOPS_F32, 37, 300, true);
  p.data = SELDOM_MIXED;
  assert_same_when_repeated(&p, 25, 0);
}

TEST(aligned_runs_past_the_cache) {
  static const int64_t cols[] = {384, 4096, 1024, 2112, 192};
  assert_each_same_when_repeated(cols, COUNT(cols), 13, 0);
}

TEST(unaligned_runs_past_the_cache) {
  static const int64_t cols[] = {1001, 4099, 24, 1024, 2048};
  assert_each_same_when_repeated(cols, COUNT(cols), 13, 15);
}

TEST(models_calls_past_the_cache) {
  static const int64_t cols[] = {768, 4096, 1001};
  static const int ways[] = {4, 5, 6};
  generator random = seeded(2);
  for (int i = 0; i < cases(COUNT(ways) * 2 * 3); i++) {
    const operation op = i % 2 ? RMS_NORM : LAYER_NORM;
    problem p = row_problem(op, NORMOPS_BF16 - i % 3, 37, PICK(&random, cols), true);
    vary(&p, ways[i / 6 % COUNT(ways)], &random);
    p.data = SELDOM_MIXED;
    assert_same_when_repeated(&p, 13, pick(&random, 2));
  }
}

TEST(runs_that_no_streaming_pipeline_fits) {
  const struct {
    dims shape, y_strides;
  } runs[] = {
      {DIMS(37, 128), DIMS(128, 1)},                /* short */
      {DIMS(21, 20480), DIMS(20480, 1)},            /* more than a chunk */
      {DIMS(37, 100), DIMS(103, 1)},                /* short, with gaps */
      {DIMS(4, 9, 384), DIMS(9 * 384 + 1, 384, 1)}, /* only the first run is aligned */
  };
  for (int i = 0; i < cases(2 * COUNT(runs)); i++) {
    problem p = begin(FORWARD, NORMOPS_RMS, i < (int)COUNT(runs) ? NORMOPS_F32 : NORMOPS_F16,
                      runs[i % COUNT(runs)].shape);
    add(&p, WEIGHT, dtype_of(&p, X));
    add(&p, Y, dtype_of(&p, X));
    set_strides(&p, Y, runs[i % COUNT(runs)].y_strides);
    assert_same_when_repeated(&p, 13, 0);
  }
}

TEST(runs_split_into_many_tasks) {
  const normops_executor executor = {.parallel_for = run_backwards, .threads = 3};
  for (int i = 0; i < cases(OPERATIONS); i++) {
    problem p = row_problem(i % OPERATIONS, NORMOPS_F32, 37, i % 2 ? 300 : 384, true);
    p.entry = FORWARD;
    p.data = SELDOM_MIXED;
    p.args.executor = &executor;
    assert_same_when_repeated(&p, 24, 0);
  }
}

TEST(aligned_gradients_past_the_cache) {
  problem p = matrix_problem(NORMOPS_LAYER, NORMOPS_F32, 7, 768);
  assert_same_when_repeated(&p, 13, 0);
}

TEST(other_layouts_past_the_cache) {
  static const layout layouts[] = {CHANNELS, GROUPS, DENSE_ROWS};
  for (int i = 0; i < cases(3); i++) {
    const layout l = layouts[i % COUNT(layouts)];
    const entry_point entry = l == DENSE_ROWS ? BACKWARD : FORWARD;
    problem p = layout_problem(entry, NORMOPS_LAYER, NORMOPS_F32 + i / 2 % 3, l, 5000);
    assert_same_when_repeated(&p, 20, 4);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(runs_in_the_cache),
      cmocka_unit_test(a_residual_whose_sum_is_not_kept),
      cmocka_unit_test(runs_in_the_last_cache),
      cmocka_unit_test(fp32_runs_that_the_last_cache_partly_holds),
      cmocka_unit_test(fp32_fused_add_from_memory),
      cmocka_unit_test(aligned_runs_past_the_cache),
      cmocka_unit_test(unaligned_runs_past_the_cache),
      cmocka_unit_test(models_calls_past_the_cache),
      cmocka_unit_test(runs_that_no_streaming_pipeline_fits),
      cmocka_unit_test(runs_split_into_many_tasks),
      cmocka_unit_test(aligned_gradients_past_the_cache),
      cmocka_unit_test(other_layouts_past_the_cache),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
