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

typedef struct {
  char *of[ROLES];
} saved_outputs;

static inline saved_outputs run_and_save(const problem *p) {
  saved_outputs saved = {{NULL}};
  assert_ok(run(p));
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    if (is_output(p, r))
      saved.of[r] = memcpy(zeroed(o->size, 1), o->live, (size_t)o->size);
  }
  return saved;
}

static inline void assert_as_saved(const problem *p, const saved_outputs *saved) {
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    assert_same_bits(p, saved->of[r] && memcmp(o->live, saved->of[r], (size_t)o->size) != 0, false);
  }
}

static inline void discard(saved_outputs *saved) {
  EACH_ROLE (r) {
    free(saved->of[r]);
  }
}

/* Each executor must leave every buffer exactly as a call without one does. */
static inline void assert_same_with(problem *p, const normops_executor *executors, size_t count) {
  prepare(p);
  saved_outputs expected = run_and_save(p);
  for (size_t i = 0; i < count; i++) {
    p->args.executor = &executors[i];
    assert_ok(run(p));
    assert_as_saved(p, &expected);
  }
  discard(&expected);
}

#endif
