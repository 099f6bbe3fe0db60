/* What a call may do to the process around it: its heap, its stack and its floating-point modes. */
#include "allocator.h"
#include "executors.h"

#include <fenv.h>
#include <pthread.h>

/* The ABI. A struct with tail padding could not grow: an old client leaves garbage there. */
#define ENDS_WITH(type, field) (offsetof(type, field) + sizeof(void *) == sizeof(type))
_Static_assert(ENDS_WITH(normops_args, reserved), "normops_args has tail padding");
_Static_assert(ENDS_WITH(normops_grads, dbias), "normops_grads has tail padding");
_Static_assert(sizeof(normops_args) == 64 + 12 * sizeof(void *), "normops_args changed");
_Static_assert(sizeof(normops_grads) == 8 + 5 * sizeof(void *), "normops_grads changed");
_Static_assert(sizeof(normops_executor) == 3 * sizeof(void *), "normops_executor changed");

/* The control register without its sticky exception flags, and its flush-to-zero bits. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_TO_ZERO = 0x8040 };
static uintptr_t get_modes(void) { return _mm_getcsr() & ~0x3fU; }
static void set_modes(uintptr_t modes) { _mm_setcsr((unsigned)modes); }
#elif defined(__aarch64__) || defined(__arm__)
#include <fpu_control.h>
enum { FLUSH_TO_ZERO = 1 << 24 };
static uintptr_t get_modes(void) {
  fpu_control_t modes;
  _FPU_GETCW(modes);
  return modes & 0x07ffff00;
}
static void set_modes(uintptr_t modes) { _FPU_SETCW((fpu_control_t)modes); }
#else
enum { FLUSH_TO_ZERO = 0 };
static uintptr_t get_modes(void) { return (uintptr_t)fegetround(); }
static void set_modes(uintptr_t modes) { fesetround((int)modes); }
#endif

static void visit(problem p, distribution data, void (*visitor)(problem *)) {
  p.data = has_flag(&p, NORMOPS_GIVEN_STATS) ? NORMAL : data;
  prepare(&p);
  visitor(&p);
  release(&p);
}

/* Prepared problems for every entry point up to the last, and every kernel family. */
static void visit_families(entry_point last, distribution data, void (*visitor)(problem *)) {
  static const normops_executor executor = {run_backwards, NULL, 4};
  generator random = seeded(1);
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      visit(row_problem(op, dtype, 20, 99, true), data, visitor);
    }
  for (entry_point entry = FORWARD; entry <= last; entry++) {
    EACH_LAYOUT (l)
      EACH_DTYPE (dtype) {
        const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
        if (affordable())
          visit(layout_problem(entry, kind, dtype, l, 2000), data, visitor);
      }
    problem split = layout_problem(entry, NORMOPS_LAYER, NORMOPS_BF16, FEW_LONG_ROWS, 140000);
    split.args.executor = &executor;
    visit(split, data, visitor);
  }
  for (int i = 0; i < cases(100) && data != NORMAL; i++)
    visit(random_problem(&random, FORWARD, 2000), data, visitor);
}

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
  allocations = (allocation_log){.refuse_from = refuse_from};
  const normops_status status = run(p);
  const allocation_log log = allocations;
  allocations.refuse_from = 0;
  assert_int_equal(status, expected);
  return log;
}

static void assert_no_allocation(problem *p) {
  assert_int_equal(allocations_of(p, 0, NORMOPS_OK).requests, 0);
}

TEST(forward_never_allocates) {
  if (SANITIZED)
    skip();
  visit_families(FORWARD, MIXED, assert_no_allocation);
  visit_large(assert_no_allocation);
}

TEST(backward_without_memory_writes_nothing) {
  if (SANITIZED)
    skip();
  EACH_LAYOUT (l) {
    problem p = layout_problem(BACKWARD, NORMOPS_LAYER, NORMOPS_F32, l, 20000);
    prepare(&p);
    const allocation_log log = allocations_of(&p, 0, NORMOPS_OK);
    assert_true(log.requests > 0);
    assert_int_equal(log.frees, log.requests);
    for (size_t request = 1; request <= log.requests; request++) {
      assert_int_equal(allocations_of(&p, request, NORMOPS_OUT_OF_MEMORY).frees, request - 1);
      assert_true(wrote_nothing(&p));
      assert_non_null(strstr(normops_last_error(), "dweight"));
    }
    release(&p);
  }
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
  assert_in_range(scratch_for(1 << 19), 1, sizeof(float) * 512 * 1024);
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

TEST(forward_uses_under_32_kib_of_stack) {
  if (SANITIZED)
    skip();
  visit_families(FORWARD, MIXED, run_on_painted_stack);
  visit_large(run_on_painted_stack);
  print_message("deepest stack: %zu bytes\n", deepest_stack);
  assert_in_range(deepest_stack, 1, (32 << 10) - 1);
}

static void assert_modes_kept(const problem *p, uintptr_t flush, int rounding) {
  const uintptr_t usual = get_modes();
  set_modes(usual | flush);
  fesetround(rounding);
  const uintptr_t before = get_modes();
  const normops_status status = run(p);
  const uintptr_t after = get_modes();
  fesetround(FE_TONEAREST);
  set_modes(usual);
  assert_ok(status);
  assert_int_equal(after, before);
}

static void assert_any_modes_kept(problem *p) {
  assert_modes_kept(p, 0, FE_TONEAREST);
  assert_modes_kept(p, FLUSH_TO_ZERO, FE_UPWARD);
}

TEST(floating_point_modes_are_left_alone) {
  assert_int_equal(get_modes() & FLUSH_TO_ZERO, 0); /* by loading the library, too */
  visit_families(BACKWARD, MIXED, assert_any_modes_kept);
}

static void assert_right_when_flushing(problem *p) {
  assert_modes_kept(p, FLUSH_TO_ZERO, FE_TONEAREST);
  assert_true(check(p));
}

TEST(a_flush_to_zero_host_gets_right_results) {
  if (!FLUSH_TO_ZERO)
    skip();
  visit_families(BACKWARD, NORMAL, assert_right_when_flushing);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(forward_never_allocates),
      cmocka_unit_test(backward_without_memory_writes_nothing),
      cmocka_unit_test(backward_scratch_stops_growing_with_the_rows),
      cmocka_unit_test(forward_uses_under_32_kib_of_stack),
      cmocka_unit_test(floating_point_modes_are_left_alone),
      cmocka_unit_test(a_flush_to_zero_host_gets_right_results),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
