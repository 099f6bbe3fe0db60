/* What a call may do to the process around it: its heap and its stack. */
#include "allocator.h"
#include "families.h"
#include "undivided.h"

#include <pthread.h>

/* The ABI. A struct with tail padding could not grow: an old client leaves garbage there. */
#define ENDS_WITH(type, field)                                                                     \
  (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)) == sizeof(type))
_Static_assert(ENDS_WITH(normops_args, rotary_dim), "normops_args has tail padding");
_Static_assert(ENDS_WITH(normops_grads, dbias), "normops_grads has tail padding");
_Static_assert(offsetof(normops_args, gate) == 64 + 12 * sizeof(void *), "1.0's fields moved");
_Static_assert(offsetof(normops_args, rotary_sin) == 64 + 18 * sizeof(void *),
               "normops_args changed");
_Static_assert(sizeof(normops_grads) == 8 + 5 * sizeof(void *), "normops_grads changed");
_Static_assert(sizeof(normops_executor) == 3 * sizeof(void *), "normops_executor changed");

/* Large enough for streaming stores, and cheap to fill. */
static void visit_large(void (*visitor)(problem *)) {
  static const int64_t widths[] = {4096, 300};
  for (size_t i = 0; i < COUNT(widths); i++) {
    problem p = row_problem(RMS_NORM, NORMOPS_F32, 4500000 / widths[i], widths[i], false);
    allocate(&p);
    memset(p.operands[X].initial, 0x3f, (size_t)p.operands[X].size);
    p.operands[X].initial[3] = 0x7f; /* a hard row */
    visitor(&p);
    release(&p);
  }
  EACH_OPERATION (op) /* hard rows in a call too small for a plan */
    visit(row_problem(op, NORMOPS_F32, 20, 100, true), MIXED, visitor);
}

static allocation_log allocations_of(const problem *p, size_t refuse_from,
                                     normops_status expected) {
  (void)normops_set_isa(""); /* a thread's first refusal allocates its message */
  allocations = (allocation_log){.refuse_from = refuse_from};
  const normops_status status = run(p);
  const allocation_log log = allocations;
  allocations.refuse_from = 0;
  assert_int_equal(status, expected);
  return log;
}

static void assert_no_allocation(problem *p) {
  p->args.executor = NULL;
  assert_int_equal(allocations_of(p, 0, NORMOPS_OK).requests, 0);
}

TEST(forward_allocates_nothing_without_an_executor) {
  if (SANITIZED)
    skip();
  visit_families(FORWARD, MIXED, assert_no_allocation);
  visit_large(assert_no_allocation);
}

/* Refusing only the first request leaves backward the memory that one thread needs. */
static void assert_same_without_scratch(problem p) {
  static const normops_executor executor = {run_backwards, NULL, 8};
  prepare(&p);
  const size_t alone = allocations_of(&p, 0, NORMOPS_OK).bytes;
  saved_outputs expected = run_and_save(&p);
  p.args.executor = &executor;
  const allocation_log log = allocations_of(&p, 0, NORMOPS_OK);
  assert_true(log.requests > 0 && log.frees == log.requests);
  assert_true(log.bytes <= alone + (size_t)(p.rows * p.cols));
  allocations = (allocation_log){.refuse_only = 1};
  const normops_status status = run(&p);
  allocations.refuse_only = 0;
  assert_ok(status);
  assert_as_saved(&p, &expected);
  discard(&expected);
  release(&p);
}

TEST(threads_do_without_their_scratch) {
  if (SANITIZED)
    skip();
  for (int i = 0; i < UNDIVIDED; i++)
    if (affordable())
      assert_same_without_scratch(
          undivided_problem(i % 2 ? BACKWARD : FORWARD, NORMOPS_LAYER, NORMOPS_F32, i));
  assert_same_without_scratch(matrix_problem(NORMOPS_LAYER, NORMOPS_F32, 1024, 256));
}

TEST(backward_without_memory_writes_nothing) {
  if (SANITIZED)
    skip();
  size_t refused = 0;
  EACH_LAYOUT (l) {
    problem p = layout_problem(BACKWARD, NORMOPS_LAYER, NORMOPS_F32, l, 20000);
    prepare(&p);
    const allocation_log log = allocations_of(&p, 0, NORMOPS_OK);
    refused += log.requests;
    assert_int_equal(log.frees, log.requests);
    for (size_t request = 1; request <= log.requests; request++) {
      assert_int_equal(allocations_of(&p, request, NORMOPS_OUT_OF_MEMORY).frees, request - 1);
      assert_true(wrote_nothing(&p));
      assert_non_null(strstr(normops_last_error(), "dweight"));
    }
    release(&p);
  }
  assert_true(refused > 0);
}

static size_t scratch_for(int64_t rows) {
  problem p = begin(BACKWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(1, 512));
  add(&p, WEIGHT, NORMOPS_F32);
  add(&p, DWEIGHT, NORMOPS_F32);
  add(&p, DY, NORMOPS_F32);
  prepare(&p);
  for (role r = X; r <= DY; r += DY) { /* many rows, without their memory */
    p.operands[r].tensor.shape[0] = rows;
    p.operands[r].tensor.strides[0] = 0;
  }
  const size_t bytes = allocations_of(&p, 1, NORMOPS_OUT_OF_MEMORY).bytes;
  release(&p);
  return bytes;
}

TEST(backward_scratch_stops_growing_with_the_rows) {
  if (SANITIZED)
    skip();
  assert_int_equal(scratch_for(1 << 17), scratch_for(1 << 19));
  assert_true(scratch_for(1 << 19) <= sizeof(float) * 512 * 1024);
}

static void assert_scratch_within_tensors(problem p) {
  static const normops_executor executor = {run_backwards, NULL, 64};
  allocate(&p);
  int64_t tensors = 0;
  EACH_ROLE (r) {
    if (has(&p, r)) {
      memset(p.operands[r].initial, 0x3c, (size_t)p.operands[r].size);
      tensors += p.operands[r].size;
    }
  }
  for (int threaded = 0; threaded < 2; threaded++) {
    p.args.executor = threaded ? &executor : NULL;
    const size_t scratch = allocations_of(&p, 0, NORMOPS_OK).bytes;
    if (scratch > (size_t)tensors) {
      print_problem(&p);
      fail_msg("%zu bytes of scratch for %zu of tensors", scratch, (size_t)tensors);
    }
  }
  release(&p);
}

TEST(backward_scratch_is_no_larger_than_the_tensors) {
  if (SANITIZED)
    skip();
  for (normops_dtype dtype = NORMOPS_F32; dtype <= NORMOPS_BF16; dtype += 2) {
    EACH_LAYOUT (l) {
      if (affordable())
        assert_scratch_within_tensors(
            layout_problem(BACKWARD, NORMOPS_LAYER, dtype, l, THREADED_ELEMENTS));
    }
    for (int64_t rows = 1; rows <= 64 && affordable(); rows *= 2)
      assert_scratch_within_tensors(matrix_problem(NORMOPS_LAYER, dtype, rows, (1 << 19) / rows));
  }
}

enum { STACK_BYTES = 256 << 10, PAINT = 0xa5 };
static _Alignas(4096) unsigned char stack[STACK_BYTES];
static size_t deepest_stack;

static void *measure_stack(void *staged) {
  const unsigned char *top = __builtin_frame_address(0), *bottom = stack;
  const normops_status status = invoke(staged);
  while (*bottom == PAINT)
    bottom++;
  if ((size_t)(top - bottom) > deepest_stack)
    deepest_stack = (size_t)(top - bottom);
  return status == NORMOPS_OK ? staged : NULL;
}

static void run_on_painted_stack(problem *p) {
  call c;
  pthread_t thread;
  pthread_attr_t attributes;
  void *succeeded;
  stage(p, &c);
  memset(stack, PAINT, sizeof stack);
  assert_int_equal(pthread_attr_init(&attributes), 0);
  assert_int_equal(pthread_attr_setstack(&attributes, stack, sizeof stack), 0);
  assert_int_equal(pthread_create(&thread, &attributes, measure_stack, &c), 0);
  assert_int_equal(pthread_join(thread, &succeeded), 0);
  assert_int_equal(pthread_attr_destroy(&attributes), 0);
  assert_non_null(succeeded);
}

TEST(calls_use_under_32_kib_of_stack) {
  if (SANITIZED)
    skip();
  visit_families(BACKWARD, MIXED, run_on_painted_stack);
  visit_large(run_on_painted_stack);
  for (int i = 0; i < UNDIVIDED; i++) {
    if (!affordable())
      continue;
    static const normops_executor executor = {run_backwards, NULL, 8};
    problem p = undivided_problem(i % 2 ? FORWARD : BACKWARD, NORMOPS_LAYER, NORMOPS_BF16, i);
    p.args.executor = &executor;
    visit(p, i % 3 ? NORMAL : HUGE_VALUES, run_on_painted_stack);
  }
  print_message("deepest stack: %zu bytes\n", deepest_stack);
  assert_true(deepest_stack > 0 && deepest_stack < 32 << 10);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(forward_allocates_nothing_without_an_executor),
      cmocka_unit_test(threads_do_without_their_scratch),
      cmocka_unit_test(backward_without_memory_writes_nothing),
      cmocka_unit_test(backward_scratch_stops_growing_with_the_rows),
      cmocka_unit_test(backward_scratch_is_no_larger_than_the_tensors),
      cmocka_unit_test(calls_use_under_32_kib_of_stack),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
