/* normops_backward against the analytic reference, and that against finite differences. */
#include "examples.h"

static double worst_fp32[ROLES];

/* As assert_right, and keeps the largest errors for the closing report. */
static void finish(problem *p) {
  assert_true(verify(p));
  for (role r = DX; r <= DBIAS && !computes_in_double(p); r++)
    worst_fp32[r] = fmax(worst_fp32[r], p->worst[r]);
  release(p);
}

static void assert_gradients(problem *p) {
  prepare(p);
  finish(p);
}

/* The function whose gradients backward gives: sum(y * dy) + sum(s * dresidual_out). */
static double loss(const problem *p) {
  problem forward = *p;
  forward.entry = FORWARD;
  assert_true(verify(&forward));
  double sum = 0;
  for (int64_t row = 0; row < p->rows; row++)
    for (int64_t col = 0; col < p->cols; col++)
      sum += output(p, Y, row, col) * input(p, DY, row, col) +
             input(p, X, row, col) * input(p, DRESIDUAL_OUT, row, col);
  return sum;
}

static void differentiate(const problem *p, role of, double *gradient) {
  const double step = 1e-5;
  double *values = (double *)p->operands[of].initial;
  for (int64_t i = 0; i < p->operands[of].size / size_of(NORMOPS_F64); i++) {
    const double value = values[i];
    values[i] = value + step;
    const double above = loss(p);
    values[i] = value - step;
    gradient[i] = (above - loss(p)) / (2 * step);
    values[i] = value;
  }
}

/* The differences stand in for the library's gradients, and the reference judges them. */
static void assert_matches_differences(normops_kind kind, uint32_t flags, double eps) {
  static const role variables[] = {X, WEIGHT, BIAS};
  double gradients[COUNT(variables)][3 * 2 * 4];
  problem p = begin(BACKWARD, kind, NORMOPS_F64, DIMS(3, 2, 4));
  set_axes(&p, DIMS(0, 2));
  p.args.flags = flags;
  p.args.eps = eps;
  p.args.weight_offset = 0.5;
  EACH_ROLE (r) {
    if (is_parameter(r) && r != INPUT_BIAS)
      add_shaped(&p, r, NORMOPS_F64, r == WEIGHT || r == DWEIGHT ? DIMS(3, 4) : DIMS(1, 2, 4));
    else if (r == DY || r == DRESIDUAL_OUT || r == Y || r == DX)
      add(&p, r, NORMOPS_F64);
  }
  prepare(&p);
  for (size_t i = 0; i < COUNT(variables); i++)
    differentiate(&p, variables[i], gradients[i]);
  assert_true(verify(&p));
  for (size_t i = 0; i < COUNT(variables); i++)
    memcpy(p.operands[DX + i].live, gradients[i], (size_t)p.operands[DX + i].size);
  p.unit = 1e-7;
  assert_true(check(&p));
  release(&p);
}

TEST(the_reference_matches_finite_differences) {
  EACH_KIND (kind) {
    assert_matches_differences(kind, 0, 0.1);
  }
  assert_matches_differences(NORMOPS_L2, NORMOPS_L2_CLAMP, 0.1);
  assert_matches_differences(NORMOPS_L2, NORMOPS_L2_CLAMP, 100);
}

TEST(random_descriptors) {
  generator random = seeded(1);
  for (int i = 0; i < cases(1500); i++) {
    problem p = random_problem(&random, BACKWARD, i % 25 ? 500 : 20000);
    assert_gradients(&p);
  }
}

TEST(every_layout_kind_and_type) {
  EACH_LAYOUT (l)
    EACH_KIND (kind)
      EACH_DTYPE (dtype) {
        problem p = layout_problem(BACKWARD, kind, dtype, l, l == FEW_LONG_ROWS ? 14000 : 2500);
        p.data = MIXED_FINITE;
        p.place = BEFORE_GUARD;
        if (affordable())
          assert_gradients(&p);
      }
}

TEST(one_column_and_every_tail_stay_between_guard_pages) {
  EACH_KIND (kind)
    EACH_DTYPE (dtype) {
      for (int64_t cols = 1; cols <= 130; cols++) {
        problem p = matrix_problem(kind, dtype, 2, cols);
        p.place = (cols + kind) % 3 ? BEFORE_GUARD : AFTER_GUARD;
        if (cols == 1 || affordable())
          assert_gradients(&p);
      }
    }
}

TEST(hard_rows) {
  generator random = seeded(2);
  EACH_KIND (kind)
    EACH_DTYPE (dtype) {
      for (distribution data = NORMAL; data < MIXED; data++)
        for (int i = 0; i < cases(3); i++) {
          const int64_t cols = between(&random, 1, 8 << pick(&random, 9));
          problem p = matrix_problem(kind, dtype, 2 + 400 / (cols + 20), cols);
          p.seed = draw(&random);
          p.data = data;
          p.args.eps = random_eps(&random);
          p.args.flags = kind == NORMOPS_L2 && one_in(&random, 2) ? NORMOPS_L2_CLAMP : 0;
          assert_gradients(&p);
        }
    }
}

TEST(any_range_of_x_dy_weight_and_eps) {
  static const distribution ranges[] = {NORMAL,    HUGE_VALUES, TINY,         SUBNORMAL,
                                        ANY_SCALE, EVERY_SCALE, SCALED_SPARSE};
  generator random = seeded(3);
  for (int i = 0; i < cases(1500); i++) {
    const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
    const normops_dtype dtype = i % 2 ? NORMOPS_F32 + i / 2 % 4 : i % 4 ? NORMOPS_F64 : NORMOPS_F32;
    problem p = i % 5 ? matrix_problem(kind, dtype, 4, between(&random, 1, 2 << pick(&random, 6)))
                      : layout_problem(BACKWARD, kind, dtype, pick(&random, LAYOUTS), 300);
    if (one_in(&random, 4))
      add(&p, DRESIDUAL_OUT, dtype);
    p.seed = draw(&random);
    p.data = PICK(&random, ranges);
    p.gradients = PICK(&random, ranges);
    p.parameters = PICK(&random, ranges);
    p.args.eps = random_eps(&random);
    p.args.flags = kind == NORMOPS_L2 && one_in(&random, 2) ? NORMOPS_L2_CLAMP : 0;
    assert_gradients(&p);
  }
}

/* A product that underflows on the way may be multiplied by rstd more than once. */
TEST(a_tiny_dy_at_every_scale_of_x) {
  for (int i = 0; i < cases(1200); i++) {
    const normops_dtype dtype = i % 2 ? NORMOPS_F64 : NORMOPS_F32;
    generator random = seeded((uint64_t)i);
    problem p = matrix_problem(NORMOPS_RMS + i % 3, dtype, 2, between(&random, 2, 20));
    const int of_x = -between(&random, 0, 70);
    const int of_dy = format_of(dtype)->min_exponent + between(&random, -20, 50);
    p.args.eps = 0;
    prepare(&p);
    for (int64_t row = 0; row < p.rows; row++)
      for (int64_t col = 0; col < p.cols; col++) {
        put(&p, X, row, col, scaled(input(&p, X, row, col), of_x));
        put(&p, DY, row, col, scaled(input(&p, DY, row, col), of_dy));
      }
    finish(&p);
  }
}

/* Each element of dx is held to its own size, for two columns and for many. */
static void assert_dx(normops_dtype dtype, double eps, values x, values dy, values dx) {
  for (int64_t cols = 2; cols <= 4096; cols *= 2048) {
    problem p = begin(BACKWARD, NORMOPS_RMS, dtype, DIMS(1, cols));
    add(&p, DY, dtype);
    add(&p, DX, dtype);
    p.args.eps = eps;
    prepare(&p);
    put_values(&p, X, x);
    put_values(&p, DY, dy);
    assert_true(verify(&p));
    assert_values(&p, DX, 0, dx, false);
    release(&p);
  }
}

TEST(a_huge_eps) {
  assert_dx(NORMOPS_F64, 1e20, VALUES(1e-300, 2e-300), VALUES(1e250, 2e250), VALUES(1e240, 2e240));
}

TEST(a_wide_dy) {
  assert_dx(NORMOPS_F64, 1, VALUES(0, 0), VALUES(1e300, 1e-100), VALUES(1e300, 1e-100));
}

TEST(z_underflows) {
  assert_dx(NORMOPS_F32, 0, VALUES(1e10, 1e-37), VALUES(0, 1e30),
            VALUES(-1.4142136e-27, 1.4142136e20));
}

TEST(frozen_statistics) {
  for (int64_t cols = 2; cols <= 4096; cols *= 2048) {
    problem p = matrix_problem(NORMOPS_LAYER, NORMOPS_F32, 1, cols);
    for (role r = WEIGHT; r <= DWEIGHT; r += DWEIGHT - WEIGHT)
      add_shaped(&p, r, NORMOPS_F32, DIMS(1, 1));
    add(&p, MEAN, NORMOPS_F32);
    add(&p, VARIANCE, NORMOPS_F32);
    p.args.flags = NORMOPS_GIVEN_STATS;
    p.args.eps = 0;
    prepare(&p);
    put_values(&p, X, VALUES(3, 7));
    put_values(&p, MEAN, VALUES(1));
    put_values(&p, VARIANCE, VALUES(4));
    put_values(&p, WEIGHT, VALUES(6));
    put_values(&p, DY, VALUES(1, 2));
    assert_true(verify(&p));
    assert_values(&p, DX, 0, VALUES(3, 6), false);
    assert_values(&p, DWEIGHT, 0, VALUES(3.5 * (double)cols), false);
    release(&p);
  }
}

/* Each variance is that of a row's largest element, so z stays within range. */
TEST(frozen_statistics_over_the_whole_range) {
  generator random = seeded(4);
  for (int i = 0; i < cases(600); i++) {
    const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
    problem p = layout_problem(BACKWARD, kind, NORMOPS_F32 + i % 4, pick(&random, LAYOUTS), 300);
    for (role r = kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= VARIANCE; r++)
      add(&p, r, NORMOPS_F64);
    p.seed = draw(&random);
    p.data = p.gradients = p.parameters = MIXED_FINITE;
    p.args.eps = random_eps(&random);
    p.args.flags = NORMOPS_GIVEN_STATS;
    prepare(&p);
    for (int64_t row = 0; row < p.rows; row++) {
      double peak = 0x1p-500;
      for (int64_t col = 0; col < p.cols; col++) {
        put(&p, X, row, col, fmod(input(&p, X, row, col), 0x1p500));
        peak = fabs(input(&p, X, row, col)) > peak ? fabs(input(&p, X, row, col)) : peak;
      }
      put(&p, VARIANCE, row, 0, peak * peak);
      if (has(&p, MEAN))
        put(&p, MEAN, row, 0, peak / 3);
    }
    finish(&p);
  }
}

/* With constant statistics, an element of dx does not depend on x at all. */
TEST(frozen_statistics_keep_a_nan_in_x_out_of_dx) {
  problem p = matrix_problem(NORMOPS_RMS, NORMOPS_F32, 2, 40);
  add(&p, VARIANCE, NORMOPS_F32);
  p.args.flags = NORMOPS_GIVEN_STATS;
  prepare(&p);
  assert_true(verify(&p));
  const uint64_t expected = digest_row(&p, DX, 0);
  put(&p, X, 1, 7, NAN);
  assert_ok(run(&p));
  assert_same_bits(&p, digest_row(&p, DX, 0), expected);
  for (int64_t col = 0; col < p.cols; col++)
    assert_true(isfinite(output(&p, DX, 1, col)));
  release(&p);
}

/* Such rows are as narrow as those that are summed side by side, but are summed one by one. */
TEST(many_narrow_rows_in_two_segments_with_mixed_types) {
  EACH_KIND (kind) {
    problem p = begin(BACKWARD, kind, NORMOPS_F16, DIMS(2, 512, 8));
    set_axes(&p, DIMS(0, 2));
    add(&p, DY, NORMOPS_F32);
    add(&p, DX, NORMOPS_F16);
    for (role r = WEIGHT; r <= DWEIGHT; r += DWEIGHT - WEIGHT)
      add_shaped(&p, r, NORMOPS_F16, DIMS(1, 512, 1));
    assert_gradients(&p);
  }
}

/* Loss scaling makes dy large, and a deep stack makes it small. */
TEST(large_and_small_dy) {
  EACH_KIND (kind) {
    for (int exponent = -80; exponent <= 80; exponent += 40) {
      problem p = matrix_problem(kind, NORMOPS_F32, 60, 70);
      p.data = MIXED_FINITE;
      prepare(&p);
      for (int64_t row = 0; row < p.rows; row++)
        for (int64_t col = 0; col < p.cols; col++)
          put(&p, DY, row, col, scaled(input(&p, DY, row, col), exponent));
      finish(&p);
    }
  }
}

TEST(dx_in_place_of_dy_or_dresidual_out) {
  EACH_LAYOUT (l) {
    for (role overwritten = DY; overwritten <= DRESIDUAL_OUT; overwritten++) {
      const normops_dtype dtype = NORMOPS_F32 + (normops_dtype)(l + overwritten) % 4;
      problem p = layout_problem(BACKWARD, NORMOPS_RMS + (normops_kind)l % 3, dtype, l, 3000);
      add(&p, DRESIDUAL_OUT, dtype);
      add_in_place(&p, DX, overwritten);
      p.data = MIXED_FINITE;
      assert_gradients(&p);
    }
  }
}

TEST(each_gradient_is_optional) {
  for (unsigned wanted = 0; wanted < 8; wanted++) {
    problem p = matrix_problem(NORMOPS_LAYER, NORMOPS_BF16, 20, 100);
    for (role r = DX; r <= DBIAS; r++)
      p.operands[r].present = wanted >> (r - DX) & 1;
    assert_gradients(&p);
  }
}

TEST(zero_rows_zero_the_parameter_gradients) {
  EACH_DTYPE (dtype) {
    problem p = matrix_problem(NORMOPS_LAYER, dtype, 0, 64);
    prepare(&p);
    call c;
    stage(&p, &c);
    c.tensors[X].data = c.tensors[DY].data = c.tensors[DX].data = NULL;
    assert_ok(invoke(&c));
    const double zeros[64] = {0};
    assert_memory_equal(p.operands[DWEIGHT].live, zeros, (size_t)p.operands[DWEIGHT].size);
    assert_memory_equal(p.operands[DBIAS].live, zeros, (size_t)p.operands[DBIAS].size);
    release(&p);
  }
}

/* Every row adds the same terms, so the rounding errors of a running sum would not cancel. */
TEST(a_million_rows_keep_the_sums_accurate) {
  enum { COLS = 3 };
  const int64_t rows = cases(100) < 100 ? cases(1 << 20) : 1 << 20;
  for (int64_t axis = 0; axis < 2; axis++) {
    const normops_dtype dtype = axis ? NORMOPS_BF16 : NORMOPS_F32;
    problem p = begin(BACKWARD, NORMOPS_LAYER, dtype, axis ? DIMS(rows, COLS) : DIMS(COLS, rows));
    set_axes(&p, DIMS(axis));
    add(&p, WEIGHT, dtype);
    add(&p, DY, dtype);
    add(&p, DWEIGHT, NORMOPS_F32);
    add(&p, DBIAS, NORMOPS_F32);
    allocate(&p);
    assert_true(bind_rows(&p));
    for (int64_t row = 0; row < rows; row++)
      for (int64_t col = 0; col < COLS; col++) {
        put(&p, X, row, col, (double)(col * col));
        put(&p, DY, row, col, 0.7);
        put(&p, WEIGHT, row, col, 1);
      }
    finish(&p);
  }
}

TEST(forward_outputs_bias_and_the_unrounded_sum_are_never_looked_at) {
  problem p = matrix_problem(NORMOPS_RMS, NORMOPS_F32, 4, 20);
  prepare(&p);
  const normops_tensor nonsense = {.dtype = 99, .ndim = -1};
  call c;
  stage(&p, &c);
  c.args.flags = NORMOPS_UNROUNDED_SUM;
  c.args.y = c.args.bias = c.args.residual_out = &nonsense;
  c.args.mean = c.args.variance = c.args.rstd = c.args.norm = &nonsense;
  assert_ok(invoke(&c));
  assert_true(check(&p));
  release(&p);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_reference_matches_finite_differences),
      cmocka_unit_test(random_descriptors),
      cmocka_unit_test(every_layout_kind_and_type),
      cmocka_unit_test(one_column_and_every_tail_stay_between_guard_pages),
      cmocka_unit_test(hard_rows),
      cmocka_unit_test(any_range_of_x_dy_weight_and_eps),
      cmocka_unit_test(a_tiny_dy_at_every_scale_of_x),
      cmocka_unit_test(a_huge_eps),
      cmocka_unit_test(a_wide_dy),
      cmocka_unit_test(z_underflows),
      cmocka_unit_test(frozen_statistics),
      cmocka_unit_test(frozen_statistics_over_the_whole_range),
      cmocka_unit_test(frozen_statistics_keep_a_nan_in_x_out_of_dx),
      cmocka_unit_test(many_narrow_rows_in_two_segments_with_mixed_types),
      cmocka_unit_test(large_and_small_dy),
      cmocka_unit_test(dx_in_place_of_dy_or_dresidual_out),
      cmocka_unit_test(each_gradient_is_optional),
      cmocka_unit_test(zero_rows_zero_the_parameter_gradients),
      cmocka_unit_test(a_million_rows_keep_the_sums_accurate),
      cmocka_unit_test(forward_outputs_bias_and_the_unrounded_sum_are_never_looked_at),
  };
  const int status = RUN_ON_TIER(argc, argv, tests);
  for (role r = DX; r <= DBIAS && status == 0; r++)
    printf("worst error of %s: %.1f of the 64 units of 2^-24 allowed\n", role_names[r],
           worst_fp32[r] * 0x1p24);
  return status;
}
