/* This file and src/api are compiled against a copy of normops.h whose two structs have one more
 * field, `appended`, as those of a later release will. */
#include "api/dense.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define assert_ok(status) assert_int_equal(status, NORMOPS_OK)

/* The sizes that programs were compiled with. Those of past releases are counted here, and not
 * taken from the header. Then come the grown struct's and today's. */
#define POINTERS(count) ((count) * sizeof(void *))
static const size_t args_sizes[] = {64 + POINTERS(12), 64 + POINTERS(16), sizeof(normops_args),
                                    offsetof(normops_args, appended)};
static const size_t grads_sizes[] = {8 + POINTERS(5), sizeof(normops_grads),
                                     offsetof(normops_grads, appended)};

static const float x[] = {3, 4}, dy[] = {25, 0};
static float result[2];
static normops_tensor x_tensor, dy_tensor, result_tensor;

static normops_args l2_args(void) {
  x_tensor = normops_vector(x, NORMOPS_F32, 2);
  dy_tensor = normops_like(&x_tensor, dy);
  result_tensor = normops_like(&x_tensor, result);
  result[0] = result[1] = 0;
  return normops_make_args(NORMOPS_L2, &x_tensor, &result_tensor, 0);
}

/* What follows an older struct in its program's memory is not zero. */
static void cut(void *whole, size_t whole_size, size_t size) {
  const uint32_t struct_size = (uint32_t)size;
  memcpy(whole, &struct_size, sizeof struct_size);
  memset((char *)whole + size, 0xff, whole_size - size);
}

static void assert_result(double first, double second) {
  assert_true(fabs(result[0] - first) < 1e-5 && fabs(result[1] - second) < 1e-5);
}

TEST(args_of_every_size_stay_valid_and_fast) {
  for (size_t i = 0; i < COUNT(args_sizes); i++) {
    Call described;
    normops_args args = l2_args();
    cut(&args, sizeof args, args_sizes[i]);
    assert_true(normops_accept_dense(&described, &args));
    assert_ok(normops_check_forward(&described, &args, TENSOR_CALL));
    assert_int_equal(described.present, BIT(OP_X) | BIT(OP_Y));
    assert_ok(normops_forward(&args));
    assert_result(0.6, 0.8);
  }
}

TEST(grads_of_every_size_stay_valid) {
  for (size_t i = 0; i < COUNT(args_sizes); i++)
    for (size_t j = 0; j < COUNT(grads_sizes); j++) {
      normops_args args = l2_args();
      normops_grads grads = normops_make_grads(&dy_tensor, &result_tensor);
      cut(&args, sizeof args, args_sizes[i]);
      cut(&grads, sizeof grads, grads_sizes[j]);
      assert_ok(normops_backward(&args, &grads));
      assert_result(3.2, -2.4);
    }
}

/* It would ignore the field. */
TEST(the_dense_path_never_takes_a_struct_that_sets_the_new_field) {
  Call described;
  normops_args args = l2_args();
  args.appended = &x_tensor;
  assert_false(normops_accept_dense(&described, &args));
  for (size_t byte = 0; byte < sizeof(void *); byte++) {
    args.appended = (const normops_tensor *)((uintptr_t)1 << 8 * byte);
    assert_false(normops_accept_dense(&described, &args));
  }
}

TEST(a_size_that_cuts_a_field_or_precedes_the_first_release_is_refused) {
  for (size_t size = 4; size < sizeof(normops_args); size++) {
    normops_args args = l2_args();
    args.struct_size = (uint32_t)size;
    const bool is_whole = size >= args_sizes[0] && size % sizeof(void *) == 0;
    assert_int_equal(normops_forward(&args), is_whole ? NORMOPS_OK : NORMOPS_INVALID_ARGUMENT);
  }
  for (size_t size = 4; size < sizeof(normops_grads); size++) {
    const normops_args args = l2_args();
    normops_grads grads = normops_make_grads(&dy_tensor, &result_tensor);
    grads.struct_size = (uint32_t)size;
    const bool is_whole = size >= grads_sizes[0] && size % sizeof(void *) == 0;
    assert_int_equal(normops_backward(&args, &grads),
                     is_whole ? NORMOPS_OK : NORMOPS_INVALID_ARGUMENT);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(args_of_every_size_stay_valid_and_fast),
      cmocka_unit_test(grads_of_every_size_stay_valid),
      cmocka_unit_test(the_dense_path_never_takes_a_struct_that_sets_the_new_field),
      cmocka_unit_test(a_size_that_cuts_a_field_or_precedes_the_first_release_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
