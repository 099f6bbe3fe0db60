/* Many rows take other loops than a few do: pipelines, lines abreast, prefetches and streaming
 * stores. All must give the bits that a row gets alone. */
#include "executors.h"

enum { CACHE_LINE = 64, WAYS = 10, EACH_WAY_ONCE = WAYS * 3 * OPERATIONS };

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

static int64_t period_of(const operand *o) {
  return o->tensor.shape[0] * o->tensor.strides[0] * size_of(o->tensor.dtype);
}

/* Repeats a small batch along its first axis until x has that many MiB, in buffers that start
 * `shift` elements after a cache line does. */
static void assert_same_when_repeated(problem *p, int64_t mebibytes, int64_t shift) {
  static const char zeros[2 * CACHE_LINE];
  char *allocations[ROLES] = {NULL};
  prepare(p);
  const int64_t times = (mebibytes << 20) / p->operands[X].size;
  call c;
  stage(p, &c);
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    if (!o->present || is_parameter(r))
      continue;
    c.tensors[r].shape[0] *= times;
    if (o->owner != r) {
      c.tensors[r].data = c.tensors[o->owner].data;
      continue;
    }
    char *large = allocations[r] = zeroed(times * period_of(o) + 3 * (int64_t)CACHE_LINE, 1);
    large += -(uintptr_t)large % CACHE_LINE + shift * size_of(o->tensor.dtype);
    for (int64_t i = 0; i < times; i++)
      memcpy(large + i * period_of(o), o->initial, (size_t)o->size);
    c.tensors[r].data = large;
  }
  assert_ok(invoke(&c));
  assert_true(verify(p));
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    if (!is_output(p, r) || is_parameter(r))
      continue;
    const char *large = c.tensors[r].data;
    for (int64_t i = 0; i < times; i++, large += period_of(o)) {
      assert_same_bits(p, memcmp(large, o->live, (size_t)o->size) != 0, false);
      assert_memory_equal(large + o->size, zeros, (size_t)(period_of(o) - o->size));
    }
    assert_memory_equal(large, zeros, CACHE_LINE);
  }
  EACH_ROLE (r) {
    free(allocations[r]);
  }
  release(p);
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

static problem groups_or_channels(normops_dtype dtype, normops_dtype affine, int64_t pixels,
                                  dims axes) {
  problem p = begin(FORWARD, NORMOPS_LAYER, dtype, DIMS(2, 3, 4, pixels));
  set_axes(&p, axes);
  add(&p, Y, dtype);
  add_shaped(&p, WEIGHT, affine, DIMS(1, 3, 4, 1));
  add_shaped(&p, BIAS, affine, DIMS(1, 3, 4, 1));
  p.place = MISALIGNED;
  return p;
}

TEST(long_segments_and_columns) {
  static const int64_t pixels[] = {832, 3679, 77, 1100};
  for (int i = 0; i < cases(3 * COUNT(pixels)); i++) {
    const normops_dtype dtype = NORMOPS_F32 + i % 3, affine = i % 2 ? NORMOPS_F32 : dtype;
    problem p = groups_or_channels(dtype, affine, pixels[i % COUNT(pixels)], DIMS(2, 3));
    assert_same_when_repeated(&p, 13, i % 5);
    p = groups_or_channels(dtype, affine, pixels[i % COUNT(pixels)], DIMS(1, 2));
    assert_right(&p);
    p = groups_or_channels(dtype, affine, pixels[i % COUNT(pixels)], DIMS(1, 2));
    p.args.kind = NORMOPS_RMS;
    p.operands[BIAS].present = false;
    assert_right(&p);
  }
}

/* A full batch of columns has sums of its own, which smaller batches must agree with. */
TEST(full_batches_of_columns) {
  enum { PIXELS = 70, FEW = 35 };
  static const int64_t channels[] = {5, 143, 144, 200, 768, 850, 1599, 4700};
  for (int i = 0; i < cases(6 * COUNT(channels)); i++) {
    const normops_dtype dtype = NORMOPS_F32 + i % 3;
    problem p = begin(FORWARD, i % 2 ? NORMOPS_L2 : NORMOPS_LAYER, dtype,
                      DIMS(channels[i / 6 % COUNT(channels)], PIXELS));
    set_axes(&p, DIMS(0));
    add(&p, Y, dtype);
    p.data = SELDOM_MIXED;
    prepare(&p);
    assert_true(verify(&p));
    const uint64_t together = digest(&p);
    call c;
    stage(&p, &c);
    c.tensors[X].shape[1] = c.tensors[Y].shape[1] = FEW;
    for (int64_t first = 0; first < PIXELS; first += FEW) {
      c.tensors[X].data = output_at(&p, X, first, 0);
      c.tensors[Y].data = output_at(&p, Y, first, 0);
      assert_ok(invoke(&c));
    }
    assert_same_bits(&p, together, digest(&p));
    release(&p);
  }
}

enum { GROUP_AXIS = 3 };

static problem channels_last(normops_dtype dtype, normops_dtype affine, int64_t groups,
                             int64_t group) {
  problem p = begin(FORWARD, NORMOPS_LAYER, dtype, DIMS(1, 3, 1 + 300 / group, groups, group));
  set_axes(&p, DIMS(1, 2, 4));
  add(&p, Y, dtype);
  add_shaped(&p, WEIGHT, affine, DIMS(1, 1, 1, groups, group));
  add_shaped(&p, BIAS, affine, DIMS(1, 1, 1, groups, group));
  p.data = SELDOM_MIXED;
  return p;
}

static void run_group_by_group(const problem *p) {
  call whole, c;
  stage(p, &whole);
  stage(p, &c);
  for (int64_t group = 0; group < p->rows; group++) {
    EACH_ROLE (r) {
      if (!has(p, r))
        continue;
      const normops_tensor *all = &whole.tensors[r];
      c.tensors[r].data =
          (char *)all->data + group * all->strides[GROUP_AXIS] * size_of(all->dtype);
      c.tensors[r].shape[GROUP_AXIS] = 1;
    }
    assert_ok(invoke(&c));
  }
}

/* Together, narrow groups are written a pixel at a time. Alone, they are not. */
TEST(channels_last_groups) {
  static const int64_t sizes[] = {1, 2, 3, 4, 5, 8, 10, 16, 17, 31, 32, 33, 70};
  generator random = seeded(3);
  for (int i = 0; i < cases(6 * COUNT(sizes)); i++) {
    const normops_dtype dtype = NORMOPS_F32 + i % 3;
    const int64_t group = sizes[i % COUNT(sizes)], groups = between(&random, 2, 75);
    problem p = channels_last(dtype, one_in(&random, 4) ? NORMOPS_F32 : dtype, groups, group);
    const int64_t channels = groups * group, width = p.operands[Y].tensor.shape[2];
    const int way = pick(&random, 6);
    if (way == 0) {
      add_in_place(&p, Y, X);
    } else if (way == 1) { /* part of a larger image, upside down */
      set_strides(&p, Y, DIMS(0, -(width + 1) * (channels + 3), channels + 3, group, 1));
    } else if (way == 2) {
      add(&p, RESIDUAL, dtype);
      add(&p, RESIDUAL_OUT, dtype);
    } else if (way == 3) { /* y is not channels-last */
      set_strides(&p, Y, DIMS(0, width, 1, 3 * width * group, 3 * width));
    }
    p.seed = draw(&random);
    p.place = pick(&random, PLACEMENTS);
    prepare(&p);
    assert_true(verify(&p));
    const uint64_t together = digest(&p);
    run_group_by_group(&p);
    assert_same_bits(&p, together, digest(&p));
    release(&p);
  }
}

TEST(channels_last_past_the_cache) {
  static const int64_t sizes[] = {4, 30, 1, 21};
  for (int i = 0; i < cases(2 * COUNT(sizes)); i++) {
    const normops_dtype dtype = NORMOPS_F32 + i % 3;
    problem p = channels_last(dtype, dtype, 32, sizes[i % COUNT(sizes)]);
    assert_same_when_repeated(&p, 13, i / 3);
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
      cmocka_unit_test(aligned_runs_past_the_cache),
      cmocka_unit_test(unaligned_runs_past_the_cache),
      cmocka_unit_test(models_calls_past_the_cache),
      cmocka_unit_test(runs_that_no_streaming_pipeline_fits),
      cmocka_unit_test(runs_split_into_many_tasks),
      cmocka_unit_test(long_segments_and_columns),
      cmocka_unit_test(full_batches_of_columns),
      cmocka_unit_test(channels_last_groups),
      cmocka_unit_test(channels_last_past_the_cache),
      cmocka_unit_test(aligned_gradients_past_the_cache),
      cmocka_unit_test(other_layouts_past_the_cache),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
