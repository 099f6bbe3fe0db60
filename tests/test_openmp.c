/* The OpenMP adapter. It has its own program because ThreadSanitizer cannot follow libgomp. */
#include "executors.h"

#include <normops/openmp.h>

static void note_thread(void *threads, size_t index) {
  ((int *)threads)[index] += 1 + omp_get_thread_num();
}

TEST(each_task_runs_once_on_the_threads_asked_for) {
  const normops_executor executor = normops_openmp_executor(3);
  const int expected[] = {1, 1, 2, 2, 3, 3};
  int threads[COUNT(expected)] = {0};
  executor.parallel_for(executor.context, note_thread, threads, COUNT(threads));
  assert_memory_equal(threads, expected, sizeof threads);
  assert_int_equal(executor.threads, 3);
  assert_int_equal(normops_openmp_executor(0).threads, omp_get_max_threads());
}

TEST(every_layout_has_the_same_bits) {
  const normops_executor executors[] = {normops_openmp_executor(0), normops_openmp_executor(3)};
  for (entry_point entry = FORWARD; entry <= BACKWARD; entry++)
    EACH_LAYOUT (l) {
      if (!affordable())
        continue;
      problem p = layout_problem(entry, NORMOPS_LAYER, NORMOPS_F32, l, THREADED_ELEMENTS);
      assert_same_with(&p, executors, COUNT(executors));
      release(&p);
    }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_task_runs_once_on_the_threads_asked_for),
      cmocka_unit_test(every_layout_has_the_same_bits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
