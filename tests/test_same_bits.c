/* What a row's bits must not depend on. test_threads.c covers the thread count, and
 * test_long_runs.c the size of a call. */
#include "suite.h"

typedef void property(problem *p, generator *random);

static problem random_row_problem(generator *random) {
  const operation op = pick(random, OPERATIONS);
  const normops_dtype dtype = between(random, NORMOPS_F32, NORMOPS_F64);
  const int64_t cols = between(random, 1, 4 << pick(random, 12));
  const int64_t rows = between(random, 2, (int)(2 + 2000 / (cols + 40)));
  problem p = row_problem(op, dtype, rows, cols, !one_in(random, 4));
  p.seed = draw(random);
  p.data = MIXED;
  p.args.eps = random_eps(random);
  return p;
}

/* Hands the property row calls and tensor calls in turn, described but not prepared. */
static void for_random_problems(uint64_t seed, property *holds) {
  generator random = seeded(seed);
  for (int i = 0; i < cases(400); i++) {
    problem p = i % 3 ? random_problem(&random, FORWARD, i % 20 == 1 ? 20000 : 1500)
                      : random_row_problem(&random);
    holds(&p, &random);
    release(&p);
  }
}

static uint64_t digest_afresh(problem *p) {
  release(p);
  prepare(p);
  return run_and_digest(p);
}

static void matches_scalar(problem *p, generator *random) {
  (void)random;
  const char *tier = normops_isa();
  assert_ok(normops_set_isa("scalar"));
  const uint64_t expected = digest_afresh(p);
  assert_ok(normops_set_isa(tier));
  assert_same_bits(p, run_and_digest(p), expected);
}

TEST(the_tier) {
  if (strcmp(normops_isa(), "scalar") == 0 || !tier_has_fma())
    skip();
  for_random_problems(1, matches_scalar);
  for_random_problems(2, matches_scalar);
  generator random = seeded(11);
  for (int i = 0; i < cases(300); i++) {
    problem p = i % 2 ? random_problem(&random, BACKWARD, 1500)
                      : layout_problem(BACKWARD, NORMOPS_RMS + i % 3,
                                       NORMOPS_F32 + pick(&random, 4), i / 2 % LAYOUTS, 5000);
    matches_scalar(&p, &random);
    release(&p);
  }
}

static void narrow(const problem *p, call *c, int axis, int64_t first, int64_t count) {
  EACH_ROLE (r) {
    const int own = has(p, r) ? p->operands[r].own_axis[axis] : -1;
    if (own < 0)
      continue;
    const normops_tensor *whole = &p->operands[r].tensor;
    c->tensors[r].shape[own] = count;
    c->tensors[r].data = (char *)whole->data + first * stride_in_bytes(whole, own);
  }
}

/* Cuts a kept axis into pieces, often of one row: hard rows lose their ordinary neighbours. */
static void matches_in_pieces(problem *p, generator *random) {
  const uint64_t expected = digest_afresh(p);
  const normops_tensor *x = &p->operands[X].tensor;
  for (int axis = 0; axis < x->ndim && p->rows > 0 && p->cols > 0; axis++) {
    if (normalized_axes(p) >> axis & 1 || x->shape[axis] == 1)
      continue;
    call c;
    stage(p, &c);
    for (int64_t first = 0, count; first < x->shape[axis]; first += count) {
      count = one_in(random, 2) ? 1 : 1 + pick(random, x->shape[axis] - first);
      narrow(p, &c, axis, first, count);
      assert_ok(invoke(&c));
    }
    assert_same_bits(p, digest(p), expected);
  }
}

TEST(the_batch_and_its_other_rows) { for_random_problems(3, matches_in_pieces); }

static void matches_anywhere(problem *p, generator *random) {
  p->place = AFTER_GUARD;
  const uint64_t expected = digest_afresh(p);
  static const placement others[] = {MISALIGNED, ANY_ADDRESS, ANY_ADDRESS, BEFORE_GUARD};
  p->place = PICK(random, others);
  assert_same_bits(p, digest_afresh(p), expected);
}

TEST(alignment) {
  for_random_problems(4, matches_anywhere);
  generator random = seeded(10);
  for (int i = 0; i < cases(200); i++) {
    problem p = random_problem(&random, BACKWARD, 1500);
    matches_anywhere(&p, &random);
    release(&p);
  }
}

static void matches_out_of_place(problem *p, generator *random) {
  (void)random;
  if (p->entry == ROW_CALL)
    add_in_place(p, Y, X);
  const uint64_t expected = digest_afresh(p);
  release(p);
  EACH_ROLE (r) {
    p->operands[r].owner = r;
  }
  if (has(p, RESIDUAL))
    p->entry = FORWARD;
  assert_same_bits(p, digest_afresh(p), expected);
}

TEST(being_in_place) { for_random_problems(5, matches_out_of_place); }

TEST(the_entry_point) {
  generator random = seeded(6);
  for (int i = 0; i < cases(200); i++) {
    problem p = random_row_problem(&random);
    const uint64_t expected = digest_afresh(&p);
    p.entry = FORWARD;
    assert_same_bits(&p, run_and_digest(&p), expected);
    release(&p);
  }
}

static void matches_without(const problem *p, role first, role last) {
  uint64_t expected[ROLES];
  assert_ok(run(p));
  EACH_ROLE (r) {
    expected[r] = digest_of(p, r);
  }
  problem fewer = *p;
  for (role r = first; r <= last; r++)
    fewer.operands[r].present &= !is_output(p, r);
  if (computes_in_double(&fewer) != computes_in_double(p))
    return;
  assert_ok(run(&fewer));
  EACH_ROLE (r) {
    if (is_output(&fewer, r))
      assert_same_bits(p, digest_of(&fewer, r), expected[r]);
  }
}

static void matches_with_fewer_outputs(problem *p, generator *random) {
  (void)random;
  p->entry = FORWARD;
  prepare(p);
  if (p->cols == 0)
    return;
  release(p);
  add(p, RSTD, NORMOPS_F32);
  prepare(p);
  matches_without(p, MEAN, NORM);
  matches_without(p, Y, Y);
  if (has(p, Q) && !has_flag(p, NORMOPS_GIVEN_SCALE | NORMOPS_ROUND_BEFORE_WEIGHT))
    matches_without(p, Q, Q_ZERO);
}

TEST(which_outputs_are_asked_for) { for_random_problems(7, matches_with_fewer_outputs); }

static void matches_add_then_norm(problem *p, generator *random) {
  (void)random;
  if (!has(p, Y) || !has(p, RESIDUAL_OUT) ||
      has_flag(p, NORMOPS_GATE_FIRST | NORMOPS_UNROUNDED_SUM))
    return;
  if (computes_in_double(p) && dtype_of(p, RESIDUAL_OUT) != NORMOPS_F64)
    return; /* the plain norm might not */
  if (dtype_of(p, X) != dtype_of(p, RESIDUAL_OUT))
    p->args.flags &= ~NORMOPS_ROUND_BEFORE_WEIGHT; /* which depends on x's type */
  for (role r = X; r <= RESIDUAL_OUT; r++)         /* the sum becomes x, so it needs x's layout */
    if (has(p, r) && !is_parameter(r) && !is_table(r))
      add(p, r, dtype_of(p, r));
  p->entry = FORWARD;
  const uint64_t expected = digest_afresh(p);
  assert_ok(run_on_the_stored_sum(p));
  assert_same_bits(p, digest(p), expected);
}

TEST(fusing_the_add) {
  for_random_problems(8, matches_add_then_norm);
  for_random_problems(9, matches_add_then_norm);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_tier),        cmocka_unit_test(the_batch_and_its_other_rows),
      cmocka_unit_test(alignment),       cmocka_unit_test(being_in_place),
      cmocka_unit_test(the_entry_point), cmocka_unit_test(which_outputs_are_asked_for),
      cmocka_unit_test(fusing_the_add),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
