/* What the suites of the executors share. */
#ifndef TESTS_EXECUTORS_H
#define TESTS_EXECUTORS_H

#include "suite.h"

/* Large enough to be split among threads. */
enum { THREADED_ELEMENTS = 200000 };

/* An executor with no threads and no allocation. */
static inline void run_backwards(void *context, void (*task)(void *, size_t), void *arg,
                                 size_t count) {
  (void)context;
  while (count--)
    task(arg, count);
}

/* Each executor must leave every buffer exactly as a call without one does. */
static inline void assert_same_with(problem *p, const normops_executor *executors, size_t count) {
  char *expected[ROLES] = {NULL};
  prepare(p);
  assert_ok(run(p));
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    if (is_output(p, r))
      expected[r] = memcpy(zeroed(o->size, 1), o->live, (size_t)o->size);
  }
  for (size_t i = 0; i < count; i++) {
    p->args.executor = &executors[i];
    assert_ok(run(p));
    EACH_ROLE (r) {
      const operand *o = &p->operands[r];
      assert_same_bits(p, expected[r] && memcmp(o->live, expected[r], (size_t)o->size) != 0, false);
    }
  }
  EACH_ROLE (r) {
    free(expected[r]);
  }
}

#endif
