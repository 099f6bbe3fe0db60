/* The library's private side, for the suites that look at plans. They link the static library. */
#ifndef TESTS_PLANS_H
#define TESTS_PLANS_H

/* These names mean something else in the tests, so the library's are renamed. */
#define has_flag call_has_flag
#define INPUT_BIAS INPUT_BIAS_STAGE
#define RESIDUAL RESIDUAL_STAGE
#define VARIANCE VARIANCE_PLANE
#define RSTD RSTD_PLANE
#define ROW_CALL ROW_ENTRY
#include "api/dense.h"
#include "kernels/tiers/list.h"
#include "run/run.h"
#undef has_flag
#undef INPUT_BIAS
#undef RESIDUAL
#undef VARIANCE
#undef RSTD
#undef ROW_CALL

#include "suite.h"

#define EACH_ROW(row, table)                                                                       \
  for (__typeof__ (&*(table))(row) = (table); (row) < (table) + COUNT(table); (row)++)

/* Made-up caches. */
static const Caches machines[] = {
    {.l1_bytes = 32 << 10},
    {.l1_bytes = 32 << 10, .skip_prefetch = true},
    {.l1_bytes = 48 << 10, .fetches_far = true},
    {.l1_bytes = 48 << 10, .has_slow_l3 = true},
    {.l1_bytes = 64 << 10, .has_slow_l3 = true, .has_crowded_l3 = true},
    {.l1_bytes = 32 << 10, .has_slow_l3 = true, .has_crowded_l3 = true, .streams_slowly = true},
};

/* It points into itself, so it cannot be copied. */
typedef struct {
  Call call;
  SummedGradient gradients[2];
  Plan plan;
} planned;

/* Does what an entry point does before it plans. A row call counts as its tensor call. */
static inline void describe_call(planned *made, const problem *p) {
  call c;
  stage(p, &c);
  made->call.gradients = made->gradients;
  if (p->entry != BACKWARD && normops_accept_dense(&made->call, &c.args))
    return;
  assert_ok(p->entry == BACKWARD ? normops_check_backward(&made->call, &c.args, &c.grads)
                                 : normops_check_forward(&made->call, &c.args, TENSOR_CALL));
  normops_arrange(&made->call);
}

/* No cache holds this many. */
enum { FAR_ELEMENTS = 1 << 26 };

/* Gives a problem the plan that it would have with that many rows on its first kept axis, or with
 * its own for 0. So a small problem can stream, or take a pipeline. */
static inline void plan_as_if(planned *made, const problem *p, size_t run, Caches caches) {
  describe_call(made, p);
  const size_t rows = made->call.rows, own_run = made->call.axes[0].extent;
  if (run) {
    made->call.rows = rows / own_run * run;
    made->call.axes[0].extent = run;
  }
  make_plan(&made->plan, &made->call, normops_kernels(), caches);
  made->call.rows = rows;
  made->call.axes[0].extent = own_run;
}

/* Runs a prepared problem's plan, which has no executor, and holds it to the reference. */
static inline void assert_plan_is_right(problem *p, const planned *made) {
  call c;
  size_t scratch_bytes;
  stage(p, &c);
  if (p->entry == BACKWARD)
    assert_true(normops_run_backward(&made->plan, &scratch_bytes));
  else
    run_forward(&made->plan);
  assert_true(check(p));
}

/* WHOLE_ROWS and SEGMENTS are both along. */
typedef enum { WHOLE_ROWS, SEGMENTS, ACROSS, NARROW, WAYS } way;

static inline way way_of(const Pass *pass) {
  const Route *route = &pass->route;
  if (route->across)
    return route->narrow ? NARROW : ACROSS;
  return route->length == pass->call->cols ? WHOLE_ROWS : SEGMENTS;
}

#endif
