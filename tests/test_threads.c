/* Executors: a pthread pool, and tasks in shuffled order. */
#include "executors.h"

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

static size_t tasks_handed_out;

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
  for (int i = 0; i < LAYOUTS || i < cases(2 * LAYOUTS); i++) {
    if (!SANITIZED && !affordable()) /* an emulator takes a sample */
      continue;
    const layout l = i % LAYOUTS;
    const normops_kind kind = between(&random, NORMOPS_RMS, NORMOPS_L2);
    problem p =
        layout_problem(entry, kind, NORMOPS_F32 + (i + i / LAYOUTS) % 4, l, THREADED_ELEMENTS);
    p.data = one_in(&random, 2) ? NORMAL : MIXED_FINITE;
    tasks_handed_out = 0;
    assert_threads_change_nothing(&p);
    if (entry == BACKWARD && l == FEW_LONG_ROWS &&
        tasks_handed_out == 0) { /* too few rows to be worth partial sums */
      p.operands[DWEIGHT].present = p.operands[DBIAS].present = false;
      assert_threads_change_nothing(&p);
    }
    if (tasks_handed_out < 4)
      fail_msg("layout %d was not split among the threads", l);
  }
}

TEST(forward_in_every_layout) { assert_every_layout(FORWARD); }

TEST(backward_in_every_layout) { assert_every_layout(BACKWARD); }

/* A call without statistics takes a shorter path. */
TEST(plain_matrices) {
  problem p = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(THREADED_ELEMENTS / 256, 256));
  add(&p, Y, NORMOPS_F32);
  tasks_handed_out = 0;
  assert_threads_change_nothing(&p);
  assert_true(tasks_handed_out >= 4);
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

TEST(small_calls_and_a_single_thread_stay_on_the_caller) {
  const normops_executor single[] = {{run_on_pool, &pool, 0}, {run_on_pool, &pool, 1}, {0}};
  tasks_handed_out = 0;
  for (entry_point entry = FORWARD; entry <= BACKWARD; entry++) {
    problem small = layout_problem(entry, NORMOPS_LAYER, NORMOPS_F32, SHORT_ROWS, 4096);
    problem large = layout_problem(entry, NORMOPS_RMS, NORMOPS_F32, DENSE_ROWS, THREADED_ELEMENTS);
    assert_threads_change_nothing(&small);
    assert_same_with(&large, single, COUNT(single));
    release(&large);
  }
  assert_int_equal(tasks_handed_out, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(forward_in_every_layout),
      cmocka_unit_test(backward_in_every_layout),
      cmocka_unit_test(plain_matrices),
      cmocka_unit_test(random_descriptors),
      cmocka_unit_test(fusions_and_quantized_output),
      cmocka_unit_test(parts_at_once),
      cmocka_unit_test(small_calls_and_a_single_thread_stay_on_the_caller),
  };
  return cmocka_run_group_tests(tests, start_pool, stop_pool) != 0;
}
