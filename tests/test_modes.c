/* The host's floating-point modes change no result, never trap, and are back after each call. */
#include "examples.h"
#include "families.h"

#include <fenv.h>
#include <pthread.h>

/* The control register without its sticky exception flags, and the bits that differ from the usual
 * in each mode. Most Arm cores cannot trap, and ignore those bits. */
#if defined(__SSE2__)
#include <xmmintrin.h>
enum { DOWNWARD = 0x2000, UPWARD = 0x4000, FLUSH = 0x8040, TRAPS = 0x1f80, OTHER_FORMATS = 0 };
static uintptr_t get_modes(void) { return _mm_getcsr() & ~0x3fU; }
static void set_modes(uintptr_t modes) { _mm_setcsr((unsigned)modes); }
#elif defined(__aarch64__) || defined(__arm__)
#include <fpu_control.h>
enum {
  DOWNWARD = 1 << 23,
  UPWARD = 1 << 22,
  FLUSH = 1 << 24 | 1 << 19,
  TRAPS = 0x9f00,
  OTHER_FORMATS = 3 << 25
};
static uintptr_t get_modes(void) {
  fpu_control_t modes;
  _FPU_GETCW(modes);
  return modes & 0x07ffff00;
}
static void set_modes(uintptr_t modes) { _FPU_SETCW((fpu_control_t)modes); }
#else
enum { DOWNWARD = FE_DOWNWARD, UPWARD = FE_UPWARD, FLUSH = 0, TRAPS = 0, OTHER_FORMATS = 0 };
static uintptr_t get_modes(void) { return (uintptr_t)fegetround(); }
static void set_modes(uintptr_t modes) { fesetround((int)modes); }
#endif

enum { EVERYTHING = UPWARD | FLUSH | TRAPS | OTHER_FORMATS };

static normops_status invoke_under(uintptr_t change, const call *c) {
  const uintptr_t usual = get_modes();
  set_modes(usual ^ change);
  const uintptr_t before = get_modes();
  const normops_status status = invoke(c);
  const uintptr_t after = get_modes();
  set_modes(usual);
  assert_int_equal(after, before);
  return status;
}

static void run_under(uintptr_t change, const problem *p) {
  call c;
  stage(p, &c);
  assert_ok(invoke_under(change, &c));
}

TEST(loading_the_library_flushes_nothing) { assert_int_equal(get_modes() & FLUSH, 0); }

static void assert_row_under(uintptr_t change, operation op, values x, values y) {
  for (int64_t cols = x.count; cols <= 4096; cols *= 1024) {
    problem p = row_problem(op, NORMOPS_F32, 1, cols, false);
    p.args.eps = 0;
    prepare(&p);
    put_values(&p, X, x);
    run_under(change, &p);
    assert_values(&p, Y, 0, y, false);
    release(&p);
  }
}

TEST(the_host_rounds_down) {
  assert_row_under(DOWNWARD, RMS_NORM, VALUES(3e20, -4e20, 0, 0), VALUES(1.2, -1.6, 0, 0));
}

TEST(the_host_flushes_to_zero) {
  assert_row_under(FLUSH, LAYER_NORM, VALUES(2e-38, 3e-38), VALUES(-1, 1));
}

TEST(the_host_traps) {
  problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(1, 100, 3, 4));
  set_axes(&p, DIMS(1, 3));
  add(&p, Y, NORMOPS_F32);
  prepare(&p);
  run_under(TRAPS, &p);
  assert_true(check(&p));
  release(&p);
}

static void assert_same_in_any_mode(problem *p) {
  static const uintptr_t changes[] = {0, DOWNWARD, DOWNWARD | UPWARD, FLUSH, TRAPS, EVERYTHING};
  saved_outputs expected = run_and_save(p);
  for (size_t i = 0; i < COUNT(changes); i++) {
    run_under(changes[i], p);
    assert_as_saved(p, &expected);
  }
  discard(&expected);
}

TEST(no_mode_changes_a_bit) { visit_families(BACKWARD, MIXED, assert_same_in_any_mode); }

TEST(no_mode_changes_a_refusal) {
  const double bad[] = {-DBL_TRUE_MIN, NAN, from_bits(UINT64_C(0x7ff4) << 48), -0.1};
  problem problems[] = {row_problem(RMS_NORM, NORMOPS_F32, 2, 9, false),
                        layout_problem(FORWARD, NORMOPS_RMS, NORMOPS_F32, GROUPS, 1),
                        matrix_problem(NORMOPS_RMS, NORMOPS_F32, 2, 9)};
  for (problem *p = problems; p < problems + COUNT(problems); p++) {
    prepare(p);
    for (size_t i = 0; i < COUNT(bad); i++) {
      call c;
      stage(p, &c);
      c.args.eps = bad[i];
      assert_int_equal(invoke_under(EVERYTHING, &c), NORMOPS_INVALID_ARGUMENT);
    }
    release(p);
  }
}

typedef struct {
  uintptr_t modes;
  void (*task)(void *, size_t);
  void *arg;
  size_t count, tasks_run, modes_lost;
} worker;

static void *work(void *context) {
  worker *w = context;
  set_modes(w->modes);
  const uintptr_t before = get_modes();
  for (size_t i = 0; i < w->count; i++, w->tasks_run++) {
    w->task(w->arg, i);
    w->modes_lost += get_modes() != before;
  }
  return NULL;
}

static void run_on_worker(void *context, void (*task)(void *, size_t), void *arg, size_t count) {
  worker *w = context;
  pthread_t thread;
  w->task = task;
  w->arg = arg;
  w->count = count;
  if (pthread_create(&thread, NULL, work, w) != 0 || pthread_join(thread, NULL) != 0)
    abort();
}

TEST(the_modes_of_the_executors_threads_change_nothing) {
  static const layout layouts[] = {DENSE_ROWS, GROUPS_LAST, CHANNELS, NARROW_ROWS, TRANSPOSED_X};
  for (int i = 0; i < cases(2 * COUNT(layouts)); i++) {
    problem p = layout_problem(i % 2 ? BACKWARD : FORWARD, NORMOPS_LAYER, NORMOPS_F32 + i % 4,
                               layouts[i % COUNT(layouts)], THREADED_ELEMENTS);
    p.data = SELDOM_MIXED;
    prepare(&p);
    saved_outputs expected = run_and_save(&p);
    worker w = {.modes = get_modes() ^ EVERYTHING};
    const normops_executor executor = {run_on_worker, &w, 4};
    p.args.executor = &executor;
    run_under(i % 3 ? 0 : DOWNWARD, &p);
    assert_as_saved(&p, &expected);
    assert_true(w.tasks_run > 0);
    assert_int_equal(w.modes_lost, 0);
    discard(&expected);
    release(&p);
  }
}

__attribute__((noinline)) static void paint_stack(uint32_t paint) {
  uint32_t below[10 << 10];
  for (size_t i = 0; i < COUNT(below); i++)
    below[i] = paint;
  __asm__ volatile("" : : "r"(below) : "memory");
}

/* Arithmetic on a lane that was never written meets a signalling NaN, as a float or a double. */
static void assert_nothing_invalid(problem *p) {
  static const uint32_t paints[] = {0x7fa07fa0, 0x7ff47ff4};
  for (size_t i = 0; i < COUNT(paints); i++) {
    call c;
    stage(p, &c);
    feclearexcept(FE_ALL_EXCEPT);
    paint_stack(paints[i]);
    const normops_status status = invoke(&c);
    const bool raised = fetestexcept(FE_INVALID);
    assert_ok(status);
    if (raised) {
      print_problem(p);
      fail_msg("%s", "FE_INVALID was raised");
    }
  }
}

TEST(ordinary_data_raises_no_invalid_operation) {
  visit_families(BACKWARD, NORMAL, assert_nothing_invalid);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(loading_the_library_flushes_nothing),
      cmocka_unit_test(the_host_rounds_down),
      cmocka_unit_test(the_host_flushes_to_zero),
      cmocka_unit_test(the_host_traps),
      cmocka_unit_test(no_mode_changes_a_bit),
      cmocka_unit_test(no_mode_changes_a_refusal),
      cmocka_unit_test(the_modes_of_the_executors_threads_change_nothing),
      cmocka_unit_test(ordinary_data_raises_no_invalid_operation),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
