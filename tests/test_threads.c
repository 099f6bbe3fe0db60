/* Executors: a pthread pool, and tasks in shuffled order. */
#include "undivided.h"

#include <pthread.h>
#include <stdatomic.h>

enum { WORKERS = 3 };

typedef void task_function(void *arg, size_t index);

static struct {
  pthread_t workers[WORKERS];
  pthread_barrier_t barrier;
  task_function *task; /* NULL tells the workers to leave */
  void *arg;
  size_t count;
  atomic_size_t next;
} pool;

static size_t tasks_handed_out, fewest_tasks; /* the latter in one call of a shuffling executor */

/* Relaxed, so that ThreadSanitizer sees no order between tasks. */
static void take_tasks(void) {
  for (size_t i; (i = atomic_fetch_add_explicit(&pool.next, 1, memory_order_relaxed)) < pool.count;)
    pool.task(pool.arg, i);
  pthread_barrier_wait(&pool.barrier);
}

static void *work(void *unused) {
  for (pthread_barrier_wait(&pool.barrier); pool.task; pthread_barrier_wait(&pool.barrier))
    take_tasks();
  return unused;
}

static void run_on_pool(void *context, task_function *task, void *arg, size_t count) {
  assert_ptr_equal(context, &pool);
  tasks_handed_out += count;
  pool.task = task;
  pool.arg = arg;
  pool.count = count;
  pool.next = 0;
  pthread_barrier_wait(&pool.barrier);
  take_tasks();
}

static int start_pool(void **state) {
  (void)state;
  int failed = pthread_barrier_init(&pool.barrier, NULL, WORKERS + 1);
  for (int i = 0; i < WORKERS; i++)
    failed |= pthread_create(&pool.workers[i], NULL, work, NULL);
  return failed;
}

static int stop_pool(void **state) {
  (void)state;
  pool.task = NULL;
  pthread_barrier_wait(&pool.barrier);
  for (int i = 0; i < WORKERS; i++)
    pthread_join(pool.workers[i], NULL);
  return pthread_barrier_destroy(&pool.barrier);
}

static void run_shuffled(void *context, task_function *task, void *arg, size_t count) {
  size_t *order = zeroed((int64_t)count, sizeof *order);
  for (size_t i = 0; i < count; i++) {
    const int other = pick(context, (int64_t)i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  for (size_t i = 0; i < count; i++)
    task(arg, order[i]);
  free(order);
}

static generator shuffler;
static const normops_executor executors[] = {{run_shuffled, &shuffler, 3},
                                             {run_shuffled, &shuffler, SIZE_MAX},
                                             {run_on_pool, &pool, 2},
                                             {run_on_pool, &pool, 7}};

static void assert_threads_change_nothing(problem *p) {
  assert_same_with(p, executors, COUNT(executors));
  assert_true(check(p));
  release(p);
}

static void assert_every_layout(entry_point entry) {
  generator random = seeded(entry);
  for (int i = 0; i < LAYOUTS || i < cases(3 * LAYOUTS / 2); i++) {
    if (!SANITIZED && !affordable()) /* an emulator takes a sample */
      continue;
    const layout l = i % LAYOUTS;
    const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
    problem p =
        layout_problem(entry, kind, NORMOPS_F32 + (i + i / LAYOUTS) % 4, l, THREADED_ELEMENTS);
    p.data = one_in(&random, 2) ? NORMAL : MIXED_FINITE;
    tasks_handed_out = 0;
    assert_threads_change_nothing(&p);
    if (tasks_handed_out < 4)
      fail_msg("layout %d was not split among the threads", l);
  }
}

TEST(forward_in_every_layout) { assert_every_layout(FORWARD); }

TEST(backward_in_every_layout) { assert_every_layout(BACKWARD); }

static void count_and_shuffle(void *context, task_function *task, void *arg, size_t count) {
  tasks_handed_out += count;
  fewest_tasks = count < fewest_tasks ? count : fewest_tasks;
  run_shuffled(context, task, arg, count);
}

/* Both passes must be handed out, in several slices each. */
static void assert_divided(problem p, size_t least_tasks) {
  const normops_executor many = {count_and_shuffle, &shuffler, 11};
  assert_threads_change_nothing(&p);
  p.args.executor = &many;
  prepare(&p);
  tasks_handed_out = 0;
  fewest_tasks = SIZE_MAX;
  assert_ok(run(&p));
  if (tasks_handed_out < least_tasks || fewest_tasks < 2) {
    print_problem(&p);
    fail_msg("only %d tasks", (int)tasks_handed_out);
  }
  release(&p);
}

TEST(rows_that_are_few_or_lie_side_by_side) {
  static const distribution data[] = {NORMAL, LARGE_MEAN, HUGE_VALUES, MIXED_FINITE};
  for (int i = 0; i < 4 * UNDIVIDED; i++) {
    if (!affordable())
      continue;
    const entry_point entry = i / UNDIVIDED % 2 ? BACKWARD : FORWARD;
    const normops_kind kind = i % 5 == 4 ? NORMOPS_RMS : NORMOPS_LAYER;
    problem p = undivided_problem(entry, kind, NORMOPS_F32 + i % 4, i % UNDIVIDED);
    p.data = data[(i + i / 4) % 4];
    assert_divided(p, entry == BACKWARD && dtype_of(&p, X) == NORMOPS_F64 ? 8 : 14);
  }
}

TEST(their_given_statistics) {
  for (int i = 0; i < 2 * UNDIVIDED; i++)
    if (i % 3 && affordable())
      assert_divided(
          with_given_statistics(undivided_problem(i % 2 ? BACKWARD : FORWARD, NORMOPS_LAYER,
                                                  NORMOPS_F32 + i % 4, i % UNDIVIDED)),
          8);
}

TEST(their_fusions) {
  for (fusion f = PLAIN_GATE; f < FUSIONS; f++) {
    if (!affordable())
      continue;
    problem p = undivided_problem(FORWARD, NORMOPS_LAYER, NORMOPS_F32 + f % 3, f % UNDIVIDED);
    p.data = f % 2 ? LARGE_MEAN : NORMAL;
    fuse(&p, f);
    assert_divided(p, 14);
  }
}

/* Blocks of 32 to 25,600 elements, the last of which are longer than a strip. */
TEST(one_long_row_quantized) {
  for (scheme s = I8_SYMMETRIC; s < SCHEMES; s++) {
    if (!affordable())
      continue;
    problem p = row_problem(RMS_NORM, NORMOPS_F32 + s % 3, 1, 204800, true);
    quantize(&p, s, s == E4M3 ? 1600 : 8);
    assert_divided(p, 14);
  }
}

/* A call without statistics takes a shorter path. */
TEST(plain_matrices) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(THREADED_ELEMENTS / 256, 256));
  add(&p, Y, NORMOPS_F32);
  tasks_handed_out = 0;
  assert_threads_change_nothing(&p);
  assert_true(tasks_handed_out >= 4);
}

/* Each task has a row kernel, and passes after its first doubtful row. */
TEST(wide_rows) {
  for (int i = 0; i < 4; i++) {
    problem p = row_problem(i % 2 ? FUSED_ADD : RMS_NORM, NORMOPS_F32, 41, 3000, true);
    p.entry = FORWARD;
    p.data = i < 2 ? NORMAL : MIXED_FINITE;
    add(&p, RSTD, NORMOPS_F32);
    tasks_handed_out = 0;
    assert_threads_change_nothing(&p);
    assert_true(tasks_handed_out >= 4);
  }
}

TEST(random_descriptors) {
  generator random = seeded(3);
  for (int i = 0; i < cases(24); i++) {
    problem p = random_problem(&random, i % 2 ? BACKWARD : FORWARD, INT64_C(2) * THREADED_ELEMENTS);
    p.data = p.data == MIXED ? MIXED_FINITE : p.data; /* a NaN's payload may differ */
    assert_threads_change_nothing(&p);
  }
}

TEST(fusions_and_quantized_output) {
  for (int i = 0; i < cases(FUSIONS); i++) {
    problem p = row_problem(RMS_NORM, NORMOPS_F32 + i % 3, THREADED_ELEMENTS / 768, 768, true);
    fuse(&p, i % FUSIONS);
    if (i % 2 == 0)
      quantize(&p, i % SCHEMES, 1 + i % 3);
    tasks_handed_out = 0;
    assert_threads_change_nothing(&p);
    assert_true(tasks_handed_out >= 4);
  }
}

enum { PARTS = 7 };
static atomic_int parts_refused;

static void run_part(void *args, size_t part) {
  if (normops_forward_part(args, part, PARTS) != NORMOPS_OK)
    parts_refused++;
}

TEST(parts_at_once) {
  generator random = seeded(4);
  for (int i = 0; i < cases(100); i++) {
    problem p = random_problem(&random, FORWARD, 20000);
    p.data = p.data == MIXED ? MIXED_FINITE : p.data;
    prepare(&p);
    saved_outputs expected = run_and_save(&p);
    call c;
    stage(&p, &c);
    run_on_pool(&pool, run_part, &c.args, PARTS);
    assert_int_equal(parts_refused, 0);
    assert_as_saved(&p, &expected);
    discard(&expected);
    release(&p);
  }
}

static void assert_stays_on_the_caller(problem p) {
  tasks_handed_out = 0;
  assert_threads_change_nothing(&p);
  assert_int_equal(tasks_handed_out, 0);
}

TEST(small_calls_and_a_single_thread_stay_on_the_caller) {
  const normops_executor single[] = {{run_on_pool, &pool, 0}, {run_on_pool, &pool, 1}, {0}};
  for (entry_point entry = FORWARD; entry <= BACKWARD; entry++) {
    assert_stays_on_the_caller(layout_problem(entry, NORMOPS_LAYER, NORMOPS_F32, SHORT_ROWS, 4096));
    problem large = layout_problem(entry, NORMOPS_RMS, NORMOPS_F32, DENSE_ROWS, THREADED_ELEMENTS);
    assert_same_with(&large, single, COUNT(single));
    assert_int_equal(tasks_handed_out, 0);
    release(&large);
  }
}

/* On each of these, two threads can be slower than one. */
TEST(calls_that_would_not_repay_threads_stay_on_the_caller) {
  problem forward = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(8, 4096));
  add(&forward, Y, NORMOPS_F32);
  assert_stays_on_the_caller(forward);
  assert_stays_on_the_caller(matrix_problem(NORMOPS_LAYER, NORMOPS_F32, 2, 16384));
  static const int64_t backward[][2] = {{16, 4096}, {24, 2048}}; /* by slices, and by rows */
  for (size_t i = 0; i < COUNT(backward); i++) {
    problem p = matrix_problem(NORMOPS_RMS, NORMOPS_BF16, backward[i][0], backward[i][1]);
    p.operands[DBIAS].present = false;
    assert_stays_on_the_caller(p);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(forward_in_every_layout),
      cmocka_unit_test(backward_in_every_layout),
      cmocka_unit_test(rows_that_are_few_or_lie_side_by_side),
      cmocka_unit_test(their_given_statistics),
      cmocka_unit_test(their_fusions),
      cmocka_unit_test(one_long_row_quantized),
      cmocka_unit_test(plain_matrices),
      cmocka_unit_test(wide_rows),
      cmocka_unit_test(random_descriptors),
      cmocka_unit_test(fusions_and_quantized_output),
      cmocka_unit_test(parts_at_once),
      cmocka_unit_test(small_calls_and_a_single_thread_stay_on_the_caller),
      cmocka_unit_test(calls_that_would_not_repay_threads_stay_on_the_caller),
  };
  return cmocka_run_group_tests(tests, start_pool, stop_pool) != 0;
}
