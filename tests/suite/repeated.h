/* Tests a call too large for the caches against a small one that the reference can afford. */
#ifndef TESTS_REPEATED_H
#define TESTS_REPEATED_H

#include "suite.h"

enum { CACHE_LINE = 64 };

static inline int64_t period_of(const operand *o) {
  return o->tensor.shape[0] * stride_in_bytes(&o->tensor, 0);
}

/* Repeats a small batch along its first axis until x has that many MiB, in buffers that start
 * `shift` elements after a cache line does, and for ANY_ADDRESS one byte more. */
static inline void assert_same_when_repeated(problem *p, int64_t mebibytes, int64_t shift) {
  static const char zeros[2 * CACHE_LINE];
  char *allocations[ROLES] = {NULL};
  prepare(p);
  const int64_t times = (mebibytes << 20) / p->operands[X].size;
  call c;
  stage(p, &c);
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    if (!o->present || is_parameter(r))
      continue;
    c.tensors[r].shape[0] *= times;
    if (o->owner != r) {
      c.tensors[r].data = c.tensors[o->owner].data;
      continue;
    }
    char *large = allocations[r] = zeroed(times * period_of(o) + 3 * (int64_t)CACHE_LINE, 1);
    large += -(uintptr_t)large % CACHE_LINE + shift * size_of(o->tensor.dtype) % CACHE_LINE;
    large += p->place == ANY_ADDRESS;
    for (int64_t i = 0; i < times; i++)
      memcpy(large + i * period_of(o), o->initial, (size_t)o->size);
    c.tensors[r].data = large;
  }
  assert_ok(invoke(&c));
  assert_true(verify(p));
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    if (!is_output(p, r) || is_parameter(r))
      continue;
    const char *large = c.tensors[r].data;
    for (int64_t i = 0; i < times; i++, large += period_of(o)) {
      assert_same_bits(p, memcmp(large, o->live, (size_t)o->size) != 0, false);
      assert_memory_equal(large + o->size, zeros, (size_t)(period_of(o) - o->size));
    }
    assert_memory_equal(large, zeros, CACHE_LINE);
  }
  EACH_ROLE (r) {
    free(allocations[r]);
  }
  release(p);
}

#endif
