/* normops_forward_part. test_threads.c runs the parts at once. */
#include "undivided.h"

static void assert_same_in_parts(problem *p, size_t parts) {
  p->parts = 0;
  prepare(p);
  saved_outputs expected = run_and_save(p);
  p->parts = parts;
  assert_ok(run(p));
  assert_as_saved(p, &expected);
  discard(&expected);
  release(p);
}

TEST(random_descriptors) {
  generator random = seeded(1);
  for (int i = 0; i < cases(600); i++) {
    problem p = random_problem(&random, FORWARD, i % 10 ? 1000 : 20000);
    p.data = p.data == MIXED ? MIXED_FINITE : p.data; /* a NaN's payload may differ */
    assert_same_in_parts(&p, (size_t)between(&random, 1, i % 7 ? 9 : 300));
  }
}

/* The rows that one part writes, which must be whole and no other part's. */
static int64_t run_part(const problem *p, size_t part, size_t parts, bool *taken) {
  call c;
  stage(p, &c);
  assert_ok(normops_forward_part(&c.args, part, parts));
  int64_t share = 0;
  for (int64_t row = 0; row < p->rows; row++) {
    const bool written = !isnan(output(p, RSTD, row, 0));
    for (int64_t col = 0; col < p->cols; col++)
      assert_true(written != (bool)isnan(output(p, Y, row, col)));
    assert_false(written && taken[row]);
    taken[row] |= written;
    share += written;
  }
  return share;
}

TEST(parts_take_near_equal_shares_of_the_rows) {
  EACH_LAYOUT (l) {
    for (size_t parts = 2; parts <= 7 && affordable(); parts += 5) {
      problem p = layout_problem(FORWARD, NORMOPS_LAYER, NORMOPS_F32, l, 30000);
      prepare(&p);
      bool *taken = zeroed(p.rows, sizeof *taken);
      int64_t total = 0;
      for (size_t part = 0; part < parts; part++) {
        const int64_t share = run_part(&p, part, parts, taken);
        if (llabs(share - p.rows / (int64_t)parts) > 1)
          fail_msg("layout %d: %d of %d rows in one of %d parts", l, (int)share, (int)p.rows,
                   (int)parts);
        total += share;
      }
      assert_int_equal(total, p.rows);
      free(taken);
      release(&p);
    }
  }
}

/* How many elements of y a part writes. */
static int64_t written_by(const problem *p, size_t part, size_t parts) {
  call c;
  stage(p, &c);
  assert_ok(normops_forward_part(&c.args, part, parts));
  int64_t written = 0;
  for (int64_t row = 0; row < p->rows; row++)
    for (int64_t col = 0; col < p->cols; col++)
      written += !isnan(output(p, Y, row, col));
  return written;
}

TEST(with_given_statistics_parts_share_a_row) {
  enum { PARTS = 5 };
  for (undivided which = ONE_LONG_ROW; which < UNDIVIDED; which++) {
    if (!affordable())
      continue;
    problem p =
        with_given_statistics(undivided_problem(FORWARD, NORMOPS_LAYER, NORMOPS_F32, which));
    assert_same_in_parts(&p, PARTS);
    prepare(&p);
    int64_t total = 0;
    for (size_t part = 0; part < PARTS; part++) {
      const int64_t written = written_by(&p, part, PARTS);
      assert_true(written <= p.rows * p.cols / 3);
      total += written;
    }
    assert_int_equal(total, p.rows * p.cols);
    release(&p);
  }
}

/* rows * part does not fit a size_t. */
TEST(a_huge_count_of_parts) {
  static const size_t some[] = {0, SIZE_MAX / 3, SIZE_MAX / 2, SIZE_MAX - 1};
  problem p = layout_problem(FORWARD, NORMOPS_RMS, NORMOPS_F32, SHORT_ROWS, 1000);
  prepare(&p);
  bool *taken = zeroed(p.rows, sizeof *taken);
  for (size_t i = 0; i < COUNT(some); i++)
    assert_true(run_part(&p, some[i], SIZE_MAX, taken) <= 1);
  free(taken);
  release(&p);
}

static void never_called(void *context, void (*task)(void *, size_t), void *arg, size_t count) {
  (void)context, (void)task, (void)arg;
  fail_msg("the executor got %d tasks", (int)count);
}

TEST(the_executor_is_ignored) {
  const normops_executor executors[] = {{never_called, NULL, 8}, {NULL, NULL, 8}};
  problem p = layout_problem(FORWARD, NORMOPS_RMS, NORMOPS_F32, DENSE_ROWS, THREADED_ELEMENTS);
  p.parts = 1;
  assert_same_with(&p, executors, COUNT(executors));
  release(&p);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_descriptors),
      cmocka_unit_test(parts_take_near_equal_shares_of_the_rows),
      cmocka_unit_test(with_given_statistics_parts_share_a_row),
      cmocka_unit_test(a_huge_count_of_parts),
      cmocka_unit_test(the_executor_is_ignored),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
