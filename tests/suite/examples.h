/* Short rows whose results are written out. */
#ifndef TESTS_EXAMPLES_H
#define TESTS_EXAMPLES_H

#include "suite.h"

typedef struct {
  int count;
  double at[17];
} values;
#define VALUES(...) ((values){sizeof((double[]){__VA_ARGS__}) / sizeof(double), {__VA_ARGS__}})

/* One row. A shorter list of values repeats; an empty one means absent. */
typedef struct {
  operation op;
  normops_dtype dtype, residual_dtype; /* F32 by default */
  uint32_t flags;
  double eps, weight_offset;
  int64_t cols; /* x's count by default */
  values x, residual, weight, bias, gate, input_bias, y, residual_out;
  bool exact; /* as 16-bit results always are */
} example;

static inline void put_values(problem *p, role r, values list) {
  for (int64_t row = 0; row < p->rows && list.count; row++)
    for (int64_t col = 0; col < p->cols; col++)
      put(p, r, row, col, list.at[col % list.count]);
}

static inline void assert_values(const problem *p, role r, int64_t row, values list, bool exact) {
  for (int64_t col = 0; col < p->cols && list.count; col++) {
    const double result = output(p, r, row, col);
    const double expected = round_to(dtype_of(p, r), list.at[col % list.count]);
    const bool rounded = exact || size_of(dtype_of(p, r)) == 2;
    if (rounded ? bits_of(result) != bits_of(expected)
                : !(fabs(result - expected) <=
                    0x1p-18 * fabs(expected) + (has(p, GATE) ? 0x1p-100 : 0)))
      fail_msg("%s[%d] of %d is %.9g, not %.9g", role_names[r], (int)col, (int)p->cols, result,
               expected);
  }
}

static inline void assert_at_width(const example *e, int64_t cols) {
  problem p = row_problem(e->op, e->dtype ? e->dtype : NORMOPS_F32, 1, cols, e->weight.count);
  if (e->flags || e->weight_offset != 0 || e->residual_dtype || e->gate.count ||
      e->input_bias.count)
    p.entry = FORWARD;
  if (e->input_bias.count)
    add(&p, INPUT_BIAS, dtype_of(&p, X));
  if (e->gate.count)
    add(&p, GATE, dtype_of(&p, X));
  if (e->residual_dtype) {
    add(&p, RESIDUAL, e->residual_dtype);
    add(&p, RESIDUAL_OUT, e->residual_dtype);
  }
  p.args.flags = e->flags;
  p.args.eps = e->eps;
  p.args.weight_offset = e->weight_offset;
  prepare(&p);
  put_values(&p, X, e->x);
  put_values(&p, RESIDUAL, e->residual);
  put_values(&p, WEIGHT, e->weight);
  put_values(&p, BIAS, e->bias);
  put_values(&p, GATE, e->gate);
  put_values(&p, INPUT_BIAS, e->input_bias);
  assert_true(verify(&p));
  assert_values(&p, Y, 0, e->y, e->exact);
  assert_values(&p, RESIDUAL_OUT, 0, e->residual_out, false);
  release(&p);
}

/* Repeating a row changes no average, and takes it into the body of the vector loops. */
static inline void assert_example(example e) {
  const int64_t cols = e.cols ? e.cols : e.x.count;
  assert_at_width(&e, cols);
  if (e.op != L2_NORM && cols < 4096)
    assert_at_width(&e, 4096 / cols * cols);
}
#define EXAMPLE(...) assert_example((example){.op = __VA_ARGS__})

#endif
