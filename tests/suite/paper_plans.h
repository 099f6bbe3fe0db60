/* Plans that are looked at and never run. No element is read, so tensors need no memory. */
#ifndef TESTS_PAPER_PLANS_H
#define TESTS_PAPER_PLANS_H

#include "plans.h"

#define EXPECT(name, condition) expect(name, condition, #condition)

/* What is being planned, for the message of a failure. */
static const problem *subject;

static inline void expect(const char *name, bool holds, const char *condition) {
  if (holds)
    return;
  if (subject)
    print_problem(subject);
  fail_msg("%s: not %s", name, condition);
}

/* Gives each tensor addresses of its own. MISALIGNED ones start an element after a cache line. */
static inline void invent_addresses(problem *p) {
  static char no_memory[2];
  uint64_t next = 1 << 16;
  EACH_ROLE (r) {
    operand *o = &p->operands[r];
    if (!o->present)
      continue;
    uint64_t below = 0, above = 0;
    for (int axis = 0; axis < o->tensor.ndim && !is_empty(&o->tensor); axis++) {
      const int64_t steps = o->tensor.shape[axis] - 1; /* with none, the stride may be anything */
      const int64_t reach = steps ? steps * stride_in_bytes(&o->tensor, axis) : 0;
      *(reach < 0 ? &below : &above) += (uint64_t)llabs(reach);
    }
    above += has_blocks(o->tensor.dtype) ? 2 * (uint64_t)o->tensor.shape[o->tensor.ndim - 1] : 0;
    const uint64_t start = (next + below) / 4096 * 4096 + 4096 +
                           (p->place == MISALIGNED ? (uint64_t)size_of(o->tensor.dtype) : 0);
    o->tensor.data = o->owner == r ? (void *)(uintptr_t)start : p->operands[o->owner].tensor.data;
    o->live = no_memory;
    o->initial = no_memory + 1;
    next = start + above + 4096;
  }
  assert_true(next == (uintptr_t)next);
}

/* The result lasts until the next call. */
static inline const Plan *plan_of(problem p, Caches caches) {
  static problem kept;
  static planned made;
  kept = p;
  subject = &kept;
  invent_addresses(&kept);
  plan_as_if(&made, &kept, 0, caches);
  return &made.plan;
}

static inline problem with(problem p, role r) {
  add(&p, r, NORMOPS_F32);
  return p;
}

static inline problem fused(problem p, fusion f) {
  fuse(&p, f);
  return p;
}

static inline problem strided(problem p, role r, dims strides) {
  set_strides(&p, r, strides);
  return p;
}

enum { FAR_ROWS = FAR_ELEMENTS / 1024 };

#define NAME_OF(tier) #tier,

/* Returns the program's exit status. */
static inline int run_on_each_tier(const struct CMUnitTest *tests, size_t count) {
  static const char *const tiers[] = {EACH_TIER(NAME_OF)};
  int failures = 0;
  EACH_ROW (tier, tiers)
    if (normops_set_isa(*tier) == NORMOPS_OK)
      failures += _cmocka_run_group_tests(*tier, tests, count, NULL, NULL);
    else
      print_message("skipped %s, which this build or CPU lacks\n", *tier);
  return failures != 0;
}

#endif
