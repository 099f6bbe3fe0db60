/* What the CMocka suites share. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include "catalog.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Runs a suite on the tier that argv names, or else on the load-time one. 77 tells ctest that
 * this CPU lacks the tier. */
#define RUN_ON_TIER(argc, argv, tests)                                                             \
  ((argc) > 1 && normops_set_isa((argv)[1]) == NORMOPS_UNSUPPORTED                                 \
       ? 77                                                                                        \
       : cmocka_run_group_tests(tests, NULL, NULL) != 0)

/* A count of cases, scaled by NORMOPS_TEST_EFFORT percent. */
static inline int cases(int usual) {
  const char *effort = getenv("NORMOPS_TEST_EFFORT");
  return (int)((usual * (effort ? strtoll(effort, NULL, 10) : USUAL_EFFORT) + 99) / 100);
}

/* For loops over costly combinations: always true at full effort, and for a share of them below. */
static inline bool affordable(void) {
  static uint64_t asked;
  return asked++ == 0 || (int)(mix(asked, 0) % 100) < cases(100);
}

/* Prepares, verifies and releases. */
static inline void assert_right(problem *p) {
  prepare(p);
  assert_true(verify(p));
  release(p);
}

static inline void assert_ok(normops_status status) {
  if (status != NORMOPS_OK)
    fail_msg("status %d: %s", status, normops_last_error());
}

/* Verifies a prepared problem, and releases it. */
static inline void verify_and_release(problem *p) {
  assert_true(verify(p));
  release(p);
}

static inline bool tier_has_fma(void) {
  return strcmp(normops_isa(), "sse4") != 0 && strcmp(normops_isa(), "simd128") != 0;
}

static inline uint64_t run_and_digest(const problem *p) {
  assert_ok(run(p));
  return digest(p);
}

static inline void assert_same_bits(const problem *p, uint64_t result, uint64_t expected) {
  if (result != expected) {
    print_problem(p);
    fail_msg("%s", "the bits differ");
  }
}

#endif
