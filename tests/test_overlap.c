/* Calls whose tensors share one buffer. Counting bytes says which must be refused. */
#include "suite.h"

static void assert_refused(const normops_args *args, const float *buffer, size_t count) {
  assert_int_equal(normops_forward(args), NORMOPS_INVALID_ARGUMENT);
  assert_non_null(strstr(normops_last_error(), "overlap"));
  for (size_t i = 0; i < count; i++)
    assert_true(buffer[i] == (float)i);
}

static float *counting(size_t count) {
  float *buffer = zeroed((int64_t)count, sizeof *buffer);
  for (size_t i = 0; i < count; i++)
    buffer[i] = (float)i;
  return buffer;
}

static normops_tensor view(float *data, dims shape, dims strides) {
  normops_tensor tensor = normops_dense(data, NORMOPS_F32, shape.ndim, shape.at);
  memcpy(tensor.strides, strides.at, sizeof strides.at);
  return tensor;
}

TEST(a_shifted_view) {
  enum { SIZE = 4 * 65 * 128 };
  float *buffer = counting(SIZE);
  const normops_tensor x = view(buffer, DIMS(4, 64, 128), DIMS(SIZE / 4, 128, 1));
  const normops_tensor y = normops_like(&x, buffer + 128);
  const normops_args args = normops_make_args(NORMOPS_RMS, &x, &y, 0);
  assert_refused(&args, buffer, SIZE);
  free(buffer);
}

TEST(an_input_inside_an_output) {
  enum { WIDTH = 256, SIZE = 64 * WIDTH };
  float *buffer = counting(SIZE);
  const normops_tensor y = view(buffer, DIMS(64, 128), DIMS(WIDTH, 1));
  const normops_tensor x = normops_like(&y, buffer + 128);
  normops_tensor weight = normops_vector(buffer + (ptrdiff_t)3 * WIDTH, NORMOPS_F32, 128);
  normops_args args = normops_make_args(NORMOPS_RMS, &x, &y, 0);
  args.weight = &weight;
  assert_refused(&args, buffer, SIZE);
  weight.data = buffer + (ptrdiff_t)3 * WIDTH + 128; /* inside x instead */
  assert_ok(normops_forward(&args));
  free(buffer);
}

TEST(an_output_over_itself) {
  enum { SIZE = 5 * 3072 };
  float *buffer = counting(SIZE);
  const normops_tensor y = view(buffer, DIMS(4, 8, 128), DIMS(3072, 64, 1));
  const normops_tensor x = view(buffer + SIZE - 128, DIMS(4, 8, 128), DIMS(0, 0, 1));
  const normops_args args = normops_make_args(NORMOPS_RMS, &x, &y, 0);
  assert_refused(&args, buffer, SIZE);
  free(buffer);
}

/* Sixteen unrelated strides over a range that is never touched, and a byte in common. */
TEST(a_pair_that_cannot_be_decided_is_refused) {
  if (sizeof(size_t) < 8)
    skip();
  generator random = seeded(1);
  normops_tensor pair[2];
  for (int side = 0; side < 2; side++) {
    pair[side] = normops_dense(NULL, NORMOPS_F32, 8, DIMS(8, 8, 8, 8, 8, 8, 8, 8).at);
    uint64_t address = UINT64_C(1) << 62;
    for (int axis = 0; axis < 8; axis++) {
      pair[side].strides[axis] = (int64_t)(UINT64_C(1) << 50 | draw(&random) >> 14);
      pair[side].strides[axis] >>= 4 * axis * side; /* y's axes nest, so it is apart from itself */
      address -= 4 * (uint64_t)pair[side].strides[axis] * (uint64_t)between(&random, 3, 4);
    }
    pair[side].data = (void *)(uintptr_t)address;
  }
  const normops_args args = normops_make_args(NORMOPS_RMS, &pair[0], &pair[1], 0);
  assert_int_equal(normops_forward(&args), NORMOPS_INVALID_ARGUMENT);
  print_message("%s\n", normops_last_error());
  assert_non_null(strstr(normops_last_error(), "decide"));
}

/* Two of a problem's buffers, laid over each other. The first holds an output. */
typedef struct {
  role owners[2];
  int64_t starts[2], size;
  bool written[2];
} arrangement;

/* Opens gaps for the other tensor to fall into, and sometimes folds a tensor onto itself. */
static void respace(generator *random, normops_tensor *t, int64_t factor) {
  const int spaced = t->ndim - has_blocks(t->dtype);
  for (int axis = 0; axis < spaced; axis++) {
    if (t->shape[axis] > 1)
      t->strides[axis] *= factor;
    if (one_in(random, 12))
      t->strides[axis] = (int64_t)between(random, -9, 9) * format_of(t->dtype)->block;
  }
}

static bool choose_pair(generator *random, problem *p, arrangement *a) {
  role present[ROLES], outputs[ROLES];
  int inputs_and_outputs = 0, only_outputs = 0;
  EACH_ROLE (r) {
    if (has(p, r))
      present[inputs_and_outputs++] = p->operands[r].owner;
    if (is_output(p, r))
      outputs[only_outputs++] = p->operands[r].owner;
  }
  if (only_outputs == 0)
    return false;
  a->owners[0] = outputs[pick(random, only_outputs)];
  a->owners[1] = present[pick(random, inputs_and_outputs)];
  const int64_t factor = between(random, 1, 6);
  for (int side = 0; side < 2; side++) {
    respace(random, &p->operands[a->owners[side]].tensor, factor);
    for (int i = 0; i < only_outputs; i++)
      a->written[side] |= outputs[i] == a->owners[side];
  }
  return a->owners[0] != a->owners[1];
}

/* Counts how often each side's elements cover each byte. */
static uint8_t *cover(const problem *p, const arrangement *a, int side) {
  const operand *o = &p->operands[a->owners[side]];
  uint8_t *covered = zeroed(a->size, 1);
  int64_t count, *offsets = list_elements(&o->tensor, &count);
  for (int64_t i = 0; i < count; i++)
    for (int64_t byte = 0; byte < size_of(o->tensor.dtype); byte++) {
      uint8_t *times = &covered[a->starts[side] + o->origin + offsets[i] + byte];
      *times = *times ? 2 : 1;
    }
  free(offsets);
  return covered;
}

/* Returns whether the call was legal. If so, it must do what it does with separate buffers. */
static bool assert_decided(const problem *p, const arrangement *a) {
  uint8_t *covered[2] = {cover(p, a, 0), cover(p, a, 1)};
  char *shared = zeroed(a->size, 1), *expected = zeroed(a->size, 1);
  bool legal = true;
  for (int64_t byte = 0; byte < a->size; byte++)
    legal = legal && covered[0][byte] + (a->written[1] ? covered[1][byte] : !!covered[1][byte]) < 2;
  const normops_status apart = run(p);
  for (int side = 0; side < 2; side++) {
    const operand *o = &p->operands[a->owners[side]];
    for (int64_t byte = 0, at = a->starts[side]; byte < o->size; byte++, at++)
      if (covered[side][at]) {
        shared[at] = o->initial[byte];
        expected[at] = (legal ? o->live : o->initial)[byte];
      }
  }
  call c;
  stage(p, &c);
  EACH_ROLE (r) {
    for (int side = 0; side < 2; side++)
      if (has(p, r) && p->operands[r].owner == a->owners[side])
        c.tensors[r].data = shared + a->starts[side] + p->operands[r].origin;
  }
  const normops_status status = invoke(&c);
  if (status != (legal ? NORMOPS_OK : NORMOPS_INVALID_ARGUMENT) || (legal && apart != NORMOPS_OK) ||
      memcmp(shared, expected, (size_t)a->size) != 0) {
    print_problem(p);
    fail_msg("%s at %d and %s at %d, legal: %d, status %d, last error: %s",
             role_names[a->owners[0]], (int)a->starts[0], role_names[a->owners[1]],
             (int)a->starts[1], legal, status, normops_last_error());
  }
  free(covered[0]);
  free(covered[1]);
  free(shared);
  free(expected);
  return legal;
}

TEST(random_views_agree_with_brute_force) {
  generator random = seeded(2);
  int answers[2] = {0};
  for (int i = 0; i < cases(12000); i++) {
    problem p = random_problem(&random, i % 4 ? FORWARD : BACKWARD, 30);
    arrangement a = {0};
    if (!choose_pair(&random, &p, &a))
      continue;
    p.data = p.parameters = p.gradients = NORMAL;
    prepare(&p);
    const operand *first = &p.operands[a.owners[0]], *second = &p.operands[a.owners[1]];
    const int64_t step = one_in(&random, 4) ? 1 : 4;
    a.starts[0] = second->size;
    a.starts[1] = pick(&random, (first->size + second->size) / step + 1) * step;
    a.size = first->size + 2 * second->size;
    const bool may_be_in_place = a.starts[0] + first->origin == a.starts[1] + second->origin;
    if (p.rows > 0 && p.cols > 0 && !may_be_in_place)
      answers[assert_decided(&p, &a)]++;
    release(&p);
  }
  assert_true(answers[false] > answers[true] / 4 && answers[true] > answers[false] / 4);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_shifted_view),
      cmocka_unit_test(an_input_inside_an_output),
      cmocka_unit_test(an_output_over_itself),
      cmocka_unit_test(a_pair_that_cannot_be_decided_is_refused),
      cmocka_unit_test(random_views_agree_with_brute_force),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
