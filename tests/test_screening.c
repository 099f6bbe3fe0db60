/* Backward of rows with a NaN, or of zeros, beside values near the ends of the range. Such a row
 * stays in its lanes only if its other values need no wider ones. */
#include "undivided.h"

static problem random_gradients(generator *random) {
  static const distribution ranges[] = {NORMAL, HUGE_VALUES, TINY, SUBNORMAL, ANY_SCALE};
  static const normops_dtype dtypes[] = {NORMOPS_F32, NORMOPS_F32, NORMOPS_BF16, NORMOPS_F64};
  const normops_kind kind = between(random, NORMOPS_RMS, NORMOPS_L2);
  const normops_dtype dtype = PICK(random, dtypes);
  problem p = layout_problem(BACKWARD, kind, dtype, pick(random, LAYOUTS), 300);
  p.seed = draw(random);
  p.gradients = PICK(random, ranges);
  p.parameters = one_in(random, 2) ? NORMAL : PICK(random, ranges);
  if (kind == NORMOPS_L2 && one_in(random, 2))
    p.args.flags |= NORMOPS_L2_CLAMP;
  return p;
}

TEST(a_nan_in_any_input) {
  static const role inputs[] = {X, DY, WEIGHT};
  generator random = seeded(1);
  for (int i = 0; i < cases(300); i++) {
    problem p = random_gradients(&random);
    if (i % 3 == 0)
      p = with_given_statistics(p);
    prepare(&p);
    for (int spoiled = 0; spoiled < 3; spoiled++) {
      const role input = PICK(&random, inputs);
      const int64_t row = pick(&random, p.rows);
      put(&p, input, row, pick(&random, p.cols), NAN);
    }
    verify_and_release(&p);
  }
}

TEST(rows_of_zeros_at_any_eps) {
  generator random = seeded(2);
  for (int i = 0; i < cases(300); i++) {
    problem p = random_gradients(&random);
    p.args.eps = scaled(1.5, -between(&random, 30, i % 4 ? 140 : 1074));
    prepare(&p);
    for (int64_t row = 0; row < p.rows; row += 2)
      for (int64_t col = 0; col < p.cols; col++)
        put(&p, X, row, col, 0);
    verify_and_release(&p);
  }
}

/* The reference cannot tell an infinity from a NaN, so this states what IEEE's rules give. */
TEST(an_infinite_dy_stays_in_its_row_and_column) {
  EACH_DTYPE (dtype) {
    problem p = matrix_problem(NORMOPS_LAYER, dtype, 5, 70);
    prepare(&p);
    saved_outputs finite = run_and_save(&p);
    put(&p, DY, 2, 9, -INFINITY);
    assert_ok(run(&p));
    for (int64_t row = 0; row < p.rows; row++)
      for (int64_t col = 0; col < p.cols; col++)
        for (role r = DX; r <= DBIAS; r++) {
          const double now = output(&p, r, row, col);
          if (r == DX ? row == 2 : col == 9)
            assert_true(r == DBIAS ? now == -INFINITY : !isfinite(now));
          else
            assert_true(now == load(dtype, finite.of[r] + offset_of(&p, r, row, col)));
        }
    discard(&finite);
    release(&p);
  }
}

/* One row with a large mean sends its whole batch through another loop. */
TEST(the_sign_of_a_zero_does_not_depend_on_other_rows) {
  problem p = matrix_problem(NORMOPS_LAYER, NORMOPS_F32, 2, 512);
  prepare(&p);
  for (int64_t col = 0; col < p.cols; col++)
    put(&p, DY, 0, col, 0);
  saved_outputs alone = run_and_save(&p);
  for (int64_t col = 0; col < p.cols; col++)
    put(&p, X, 1, col, 100 + input(&p, X, 1, col));
  assert_ok(run(&p));
  assert_memory_equal(output_at(&p, DX, 0, 0), alone.of[DX] + offset_of(&p, DX, 0, 0),
                      (size_t)p.cols * sizeof(float));
  discard(&alone);
  release(&p);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_nan_in_any_input),
      cmocka_unit_test(rows_of_zeros_at_any_eps),
      cmocka_unit_test(an_infinite_dy_stays_in_its_row_and_column),
      cmocka_unit_test(the_sign_of_a_zero_does_not_depend_on_other_rows),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
