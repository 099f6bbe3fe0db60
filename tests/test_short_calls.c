/* The short cuts: row kernels, held rows and joined runs against the passes, and the short check
 * against the full one. */
#include "plans.h"

static problem problem_for(const Recipe *recipe, int64_t rows, int64_t cols) {
  const normops_dtype dtype = recipe->type[OP_S];
  problem p = begin(FORWARD, recipe->mean ? NORMOPS_LAYER : NORMOPS_RMS, dtype, DIMS(rows, cols));
  p.args.flags = recipe->rounding ? NORMOPS_ROUND_BEFORE_WEIGHT : 0;
  if (recipe->type[OP_WEIGHT])
    add(&p, WEIGHT, dtype);
  if (recipe->type[OP_BIAS])
    add(&p, BIAS, dtype);
  if (recipe->type[OP_RESIDUAL]) { /* in place, so that adding twice would show */
    add(&p, RESIDUAL, dtype);
    add_in_place(&p, RESIDUAL_OUT, RESIDUAL);
    add_in_place(&p, Y, X);
  } else {
    add(&p, Y, dtype);
  }
  return p;
}

static uint64_t digest_without_row_kernels(const problem *p) {
  static const RowKernel none[1];
  const Kernels *tier = normops_kernels();
  Kernels fewer = *tier;
  fewer.row_kernels = none;
  normops_use_tier(&fewer);
  const uint64_t result = run_and_digest(p);
  normops_use_tier(tier);
  return result;
}

TEST(every_row_kernel_is_right_and_has_the_bits_of_the_passes) {
  static const int64_t widths[] = {1, 7, 143, 144, 515, 4608, 4609, 4700, 8190, 9300};
  generator random = seeded(1);
  if (!normops_kernels()->row_kernels->run)
    skip();
  for (const RowKernel *kernel = normops_kernels()->row_kernels; kernel->run; kernel++)
    EACH_ROW (cols, widths)
      for (int i = 0; i < cases(*cols < 1000 ? 8 : 2); i++) {
        const bool is_wide = kernel->recipe.type[OP_S] == NORMOPS_F32 && *cols > 4000;
        const int rows = between(&random, 1, is_wide ? 9 : *cols > 8192 ? 2 : 3);
        problem p = problem_for(&kernel->recipe, rows, *cols);
        if (one_in(&random, 2))
          add(&p, RSTD, NORMOPS_F32);
        p.seed = draw(&random);
        p.data = i % 2 ? MIXED : NORMAL;
        p.place = pick(&random, PLACEMENTS);
        prepare(&p);
        planned made;
        plan_as_if(&made, &p, 0, *machines);
        assert_true(*cols == 1 || made.plan.row_kernel == kernel);
        assert_true(verify(&p));
        const uint64_t result = digest(&p);
        assert_same_bits(&p, result, digest_without_row_kernels(&p));
        release(&p);
      }
}

/* Runs a plan, and then the same without its short cuts. */
static void assert_bits_of_plain_batches(problem *p, planned *made) {
  assert_plan_is_right(p, made);
  const uint64_t result = digest(p);
  made->plan.path = PASSES;
  made->plan.direct.joins_runs = false;
  assert_plan_is_right(p, made);
  assert_same_bits(p, result, digest(p));
}

typedef enum { GATE_FIRST, UNROUNDED, SUM_NOT_KEPT, NOTHING_FIRST, FIRST_STAGES } first_stage;

static problem problem_to_hold(generator *random, first_stage first) {
  static const int64_t widths[] = {32, 96, 160, 1056, 4096};
  const int64_t cols = widths[pick(random, COUNT(widths))];
  const normops_dtype dtype =
      between(random, first == NOTHING_FIRST ? NORMOPS_F32 : NORMOPS_F16, NORMOPS_BF16);
  const bool quantizes = first == NOTHING_FIRST || one_in(random, 3);
  problem p = row_problem(first == UNROUNDED ? LAYER_NORM : RMS_NORM, dtype,
                          between(random, 1, cols > 1000 ? 9 : 80), cols, true);
  p.entry = FORWARD;
  if (first == SUM_NOT_KEPT)
    add(&p, RESIDUAL, dtype);
  else if (first != NOTHING_FIRST)
    fuse(&p, first == UNROUNDED ? UNROUNDED_ADD : SILU_GATE_FIRST);
  if (quantizes) {
    quantize(&p, pick(random, Q8_K), one_in(random, 2) ? 1 : cols / 32);
    p.operands[Y].present = false;
    /* No kernel from reals to reals has that rounding, or other parameters than reals. */
    p.args.flags &= ~(uint32_t)NORMOPS_ROUND_BEFORE_WEIGHT;
    EACH_ROLE (r)
      if (first != NOTHING_FIRST && is_parameter(r) && has(&p, r))
        add(&p, r, NORMOPS_F32);
  } else if (one_in(random, 2)) {
    add_in_place(&p, Y, X); /* so that doing a row twice would show */
  }
  return p;
}

TEST(held_rows_are_right_and_have_the_bits_of_the_passes) {
  generator random = seeded(3);
  const bool has_few_recipes = !normops_kernels()->row_kernels->run;
  for (int i = 0; i < FIRST_STAGES * cases(40); i++) {
    problem p = problem_to_hold(&random, i % FIRST_STAGES);
    p.seed = draw(&random);
    p.data = one_in(&random, 2) ? NORMAL : one_in(&random, 2) ? SELDOM_MIXED : MIXED;
    p.place = pick(&random, PLACEMENTS);
    prepare(&p);
    planned made;
    plan_as_if(&made, &p, 0, *machines);
    assert_true(made.plan.path == HELD || has_few_recipes);
    assert_bits_of_plain_batches(&p, &made);
    release(&p);
  }
}

/* Heads of tokens of sequences, with a gap after each token and a weight for each sequence. */
TEST(joined_runs_are_right_and_have_the_bits_of_single_ones) {
  generator random = seeded(4);
  for (int i = 0; i < cases(100); i++) {
    const int64_t tokens = between(&random, 2, 13), heads = between(&random, 2, 6);
    const int64_t cols = between(&random, 24, 130), token = 3 * heads * cols;
    const int64_t sequences = between(&random, 1, 3);
    const normops_dtype dtype = i % 2 ? NORMOPS_F32 : NORMOPS_BF16;
    problem p = begin(FORWARD, i % 3 ? NORMOPS_RMS : NORMOPS_LAYER, dtype,
                      DIMS(sequences, tokens, heads, cols));
    set_strides(&p, X, DIMS(tokens * token, token, cols, 1));
    add_shaped(&p, WEIGHT, dtype, DIMS(sequences, 1, one_in(&random, 2) ? heads : 1, cols));
    if (p.args.kind == NORMOPS_LAYER)
      add(&p, BIAS, dtype);
    if (one_in(&random, 2))
      add_in_place(&p, Y, X);
    else
      add(&p, Y, dtype);
    if (i % 5 == 3)
      add(&p, RSTD, NORMOPS_F32);
    if (i % 5 == 4) {
      add(&p, RESIDUAL, dtype);
      add_in_place(&p, RESIDUAL_OUT, RESIDUAL);
    }
    p.seed = draw(&random);
    p.data = one_in(&random, 2) ? NORMAL : SELDOM_MIXED;
    prepare(&p);
    planned made;
    plan_as_if(&made, &p, 0, *machines);
    assert_true(made.plan.direct.joins_runs || i % 5 >= 3);
    assert_bits_of_plain_batches(&p, &made);
    release(&p);
  }
}

static problem token_with_extras(generator *random) {
  problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(between(random, 1, 2), 3, 64));
  const bool quantizes = one_in(random, 2);
  if (!quantizes || one_in(random, 2))
    add(&p, Y, NORMOPS_F32);
  if (quantizes)
    add(&p, Q, NORMOPS_Q8_0);
  if (one_in(random, 2))
    add_shaped(&p, WEIGHT, NORMOPS_F32, shape_of(&p, X));
  static const role extras[] = {GATE, RSTD, MEAN, BIAS, RESIDUAL};
  EACH_ROW (extra, extras)
    if (one_in(random, 2))
      add(&p, *extra, NORMOPS_F32);
  if (has(&p, RESIDUAL) && one_in(random, 2))
    add(&p, RESIDUAL_OUT, NORMOPS_F32);
  if (!has(&p, GATE) && one_in(random, 2)) {
    add_shaped(&p, ROTARY_COS, NORMOPS_F32, DIMS(1, 1, 32));
    add_shaped(&p, ROTARY_SIN, NORMOPS_F32, DIMS(1, 1, 32));
    p.args.flags = one_in(random, 2) ? NORMOPS_ROTARY_ADJACENT : 0;
  }
  return p;
}

static role present_role(const problem *p, generator *random) {
  for (;;) {
    const role r = pick(random, ROLES);
    if (has(p, r))
      return r;
  }
}

static void change_one_field(call *c, const problem *p, generator *random) {
  normops_tensor *tensor = &c->tensors[present_role(p, random)];
  const int axis = pick(random, 3), by = between(random, -2, 2);
  const uintptr_t other = (uintptr_t)c->tensors[present_role(p, random)].data;
  switch (pick(random, 7)) {
  case 0:
    tensor->shape[axis] += by;
    break;
  case 1:
    tensor->strides[axis] = by ? tensor->strides[axis] + by : 0;
    break;
  case 2:
    tensor->ndim += by;
    break;
  case 3:
    tensor->dtype = pick(random, 10);
    break;
  case 4:
    tensor->data = one_in(random, 8) ? NULL : (void *)(other + (uintptr_t)(4 * by));
    break;
  case 5:
    c->args.kind = pick(random, 5);
    break;
  default:
    c->args.flags |= BIT(pick(random, 13)) | (one_in(random, 2) ? NORMOPS_SILU : 0);
  }
}

TEST(the_short_check_accepts_only_what_the_full_one_does) {
  generator random = seeded(2);
  for (int i = 0; i < cases(100); i++) {
    problem p = token_with_extras(&random);
    p.seed = draw(&random);
    prepare(&p);
    call valid;
    Call described;
    stage(&p, &valid);
    assert_true(normops_accept_dense(&described, &valid.args));
    assert_true(verify(&p));
    for (int change = 0; change < 200; change++) {
      call c;
      stage(&p, &c);
      change_one_field(&c, &p, &random);
      if (normops_accept_dense(&described, &c.args))
        assert_ok(normops_check_forward(&described, &c.args, TENSOR_CALL));
    }
    release(&p);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_row_kernel_is_right_and_has_the_bits_of_the_passes),
      cmocka_unit_test(held_rows_are_right_and_have_the_bits_of_the_passes),
      cmocka_unit_test(joined_runs_are_right_and_have_the_bits_of_single_ones),
      cmocka_unit_test(the_short_check_accepts_only_what_the_full_one_does),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
