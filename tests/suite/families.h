/* Prepared problems for every entry point and every kernel family. */
#ifndef TESTS_FAMILIES_H
#define TESTS_FAMILIES_H

#include "executors.h"

typedef void visitor_function(problem *p);

static inline void visit(problem p, distribution data, visitor_function *visitor) {
  p.data = has_flag(&p, NORMOPS_GIVEN_STATS) ? NORMAL : data;
  if (data == NORMAL)
    p.parameters = p.gradients = NORMAL;
  prepare(&p);
  visitor(&p);
  release(&p);
}

static inline void visit_fusions(generator *random, distribution data, visitor_function *visitor) {
  EACH_FUSION (f) {
    for (int i = 0; i < cases(4); i++) {
      const layout l = i ? pick(random, LAYOUTS) : DENSE_ROWS;
      problem p = layout_problem(FORWARD, NORMOPS_RMS + i % 2, NORMOPS_F32 + (i + f) % 4, l, 2000);
      fuse(&p, f);
      visit(p, data, visitor);
    }
  }
  EACH_SCHEME (s) {
    for (int i = 0; i < cases(4); i++) {
      const int64_t cols = (i % 2 ? 10240 : 256) + (s < Q8_0 ? 5 : 0);
      problem p = row_problem(i % OPERATIONS, NORMOPS_F32 + i % 3, 3, cols, true);
      fuse(&p, pick(random, FUSIONS));
      quantize(&p, s, 1);
      visit(p, data, visitor);
    }
    problem held = row_problem(RMS_NORM, NORMOPS_F32, 5, 2560, true);
    quantize(&held, s, 40); /* with no y, the rows are held: the deepest stack */
    held.operands[Y].present = false;
    visit(held, data, visitor);
  }
}

/* For the entry points up to the last. */
static inline void visit_families(entry_point last, distribution data, visitor_function *visitor) {
  static const normops_executor executor = {run_backwards, NULL, 4};
  generator random = seeded(1);
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      visit(row_problem(op, dtype, 20, 99, true), data, visitor);
    }
  visit_fusions(&random, data, visitor);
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
    for (int i = 0; i < cases(100); i++) {
      problem p = random_problem(&random, entry, 2000);
      p.args.eps = data == NORMAL ? 1e-5 : p.args.eps;
      visit(p, data, visitor);
    }
  }
}

#endif
