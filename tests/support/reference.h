/* What the parts of the reference share. Each check prints what is wrong. */
#ifndef TESTS_REFERENCE_H
#define TESTS_REFERENCE_H

#include "formula.h"

/* An output may be off by half an ulp + fixed + slack. slack is the part proportional to unit. */
typedef struct {
  wide value;
  double fixed, slack;
} expectation;

/* The constants of the bound, which are double's for an output in F64. */
static inline bool is_f64(const problem *p, role r) { return dtype_of(p, r) == NORMOPS_F64; }
static inline double epsilon(const problem *p, role r) { return is_f64(p, r) ? 0x1p-52 : 0x1p-23; }
static inline double tiny(const problem *p, role r) { return is_f64(p, r) ? DBL_MIN : FLT_MIN; }
static inline double unit(const problem *p, role r) {
  return p->unit > 0 ? p->unit : is_f64(p, r) ? 0x1p-45 : 0x1p-18;
}
static inline double at_least_one(double value) { return fabs(value) > 1 ? fabs(value) : 1; }

/* expect.c */

bool is_near(problem *p, role r, double result, expectation e);
/* Prints, and returns false. */
bool complain(role r, int64_t row, int64_t col, double result, expectation e);
bool expect_near(problem *p, role r, int64_t row, int64_t col, expectation e);
/* The value rounded to the output's type. Either zero will do for the other. */
bool expect_exactly(const problem *p, role r, int64_t row, int64_t col, double value);
/* An output that is zero must have that value's sign. */
bool expect_sign(const problem *p, role r, int64_t row, int64_t col, double value);

/* Every float output of a forward call: forward_reference.c */
bool check_forward(problem *p);
/* backward_reference.c */
bool check_backward(problem *p);
/* q and its scales, given the same call with y in fp32: quantized_reference.c */
bool check_quantized(const problem *p, const problem *with_fp32_y);

#endif
