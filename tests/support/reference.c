/* Holds a problem's outputs to the formula, within the documented bounds. */
#include "formula.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* An output may be off by half an ulp + fixed + slack. slack is the part proportional to unit. */
typedef struct {
  wide value;
  double fixed, slack;
} expectation;

/* A sum over rows, for one element of dweight or dbias. */
typedef expectation column_sum;

static bool is_f64(const problem *p) { return dtype_of(p, X) == NORMOPS_F64; }
static double epsilon(const problem *p) { return is_f64(p) ? 0x1p-52 : 0x1p-23; }
static double tiny(const problem *p) { return is_f64(p) ? DBL_MIN : FLT_MIN; }
static double at_least_one(double value) { return fabs(value) > 1 ? fabs(value) : 1; }

static double unit(const problem *p) {
  if (p->unit > 0)
    return p->unit;
  return is_f64(p) ? 0x1p-45 : 0x1p-18;
}

static bool is_near(problem *p, role r, double result, expectation e) {
  const normops_dtype dtype = dtype_of(p, r);
  if (isnan(e.value.high) || isnan(result))
    return isnan(e.value.high) && isnan(result);
  if (isinf(e.value.high))
    e.value = widen(copysign(DBL_MAX, e.value.high));
  if (isinf(result))
    return copysign(1, result) * e.value.high + e.fixed + e.slack >= format_of(dtype)->largest;
  const double error = fabs(result - e.value.high - e.value.low);
  const double excess = error - ulp(dtype, e.value.high) / 2 - e.fixed;
  if (excess > 0 && excess / e.slack * unit(p) > p->worst[r])
    p->worst[r] = excess / e.slack * unit(p);
  return !(excess > e.slack);
}

static bool complain(role r, int64_t row, int64_t col, double result, expectation e) {
  (void)fprintf(stderr, "%s, row %" PRId64 ", column %" PRId64 ": %.17g is not %.17g within %.3g\n",
                role_names[r], row, col, result, e.value.high, e.fixed + e.slack);
  return false;
}

static bool expect_near(problem *p, role r, int64_t row, int64_t col, expectation e) {
  const double result = output(p, r, row, col);
  return is_near(p, r, result, e) || complain(r, row, col, result, e);
}

static bool expect_exactly(const problem *p, role r, int64_t row, int64_t col, double value) {
  const double result = output(p, r, row, col), rounded = round_to(dtype_of(p, r), value);
  const bool flushed = dtype_of(p, r) == NORMOPS_BF16 && fabs(value) < FLT_MIN && result == 0;
  return result == rounded || (isnan(result) && isnan(rounded)) || flushed ||
         complain(r, row, col, result, (expectation){widen(rounded), 0, 0});
}

/* Forward */

static bool read_sums(const problem *p, int64_t row, double *s) {
  for (int64_t col = 0; col < p->cols; col++) {
    s[col] = input(p, X, row, col);
    if (has(p, RESIDUAL))
      s[col] = working_sum(p, s[col], input(p, RESIDUAL, row, col));
    if (is_output(p, RESIDUAL_OUT)) {
      if (!expect_exactly(p, RESIDUAL_OUT, row, col, s[col]))
        return false;
      s[col] = output(p, RESIDUAL_OUT, row, col);
    }
  }
  return true;
}

static bool check_statistics(problem *p, int64_t row, const normalized_row *n) {
  const wide values[] = {n->mean, n->variance, n->rstd, n->norm};
  for (role r = MEAN; r <= NORM; r++) {
    if (!is_output(p, r))
      continue;
    const wide value = values[r - MEAN];
    const bool in_double = is_f64(p) && dtype_of(p, r) == NORMOPS_F64;
    const double relative = in_double ? 0x1p-44 : 0x1p-17;
    /* A 16-bit statistic may be rounded to fp32 first, which shows among the subnormals. */
    const double fixed = (size_of(dtype_of(p, r)) == 2 ? FLT_TRUE_MIN : DBL_TRUE_MIN) +
                         relative * fmin(fabs(value.high), DBL_MAX) +
                         (r == MEAN ? relative * n->deviation : 0);
    if (n->finite || has_flag(p, NORMOPS_GIVEN_STATS)
            ? !expect_near(p, r, row, 0, (expectation){value, fixed, 0})
            : !expect_exactly(p, r, row, 0, value.high))
      return false;
  }
  return true;
}

/* z * w + bias, where z * w alone may overflow. */
static wide affine(wide z, double w, double bias) {
  const int shift = fabs(w) > 0x1p800 || fabs(bias) > 0x1p800 ? 160 : 0;
  const wide product = wide_mul(z, widen(scaled(w, -shift)));
  return wide_scaled(wide_add(product, widen(scaled(bias, -shift))), shift);
}

/* The 16-bit type that z is rounded to, or 0. */
static normops_dtype early_rounding(const problem *p) {
  const normops_dtype x = dtype_of(p, X), y = dtype_of(p, Y);
  const normops_dtype narrower = size_of(x) < size_of(y) ? x : y;
  return has_flag(p, NORMOPS_ROUND_BEFORE_WEIGHT) && size_of(narrower) == 2 ? narrower : 0;
}

static bool check_y(problem *p, int64_t row, int64_t col, const normalized_row *n) {
  const double w = weight_at(p, row, col), bias = has(p, BIAS) ? input(p, BIAS, row, col) : 0;
  wide z = n->z[col];
  double z_slack = unit(p) * magnitude(p, z);
  if (!isfinite(w) && fabs(z.high) <= z_slack + ulp(NORMOPS_F16, 0))
    return !isfinite(output(p, Y, row, col)) || /* z's sign, or whether it is 0, is open */
           complain(Y, row, col, output(p, Y, row, col), (expectation){widen(NAN), 0, 0});
  if (!isfinite(z.high) || !isfinite(w) || !isfinite(bias))
    return expect_exactly(p, Y, row, col,
                          (isfinite(w) && isfinite(z.high) ? 0 : z.high * w) + bias);
  if (p->exact || n->constant)
    return expect_exactly(p, Y, row, col, working_sum(p, z.high * w, bias));

  double fixed = tiny(p) * at_least_one(w);
  const normops_dtype early = early_rounding(p);
  if (early) { /* z may round to anything between what the ends of its bound round to */
    const double low = round_to(early, z.high - z_slack), high = round_to(early, z.high + z_slack);
    z = widen((low + high) / 2);
    fixed += ((high - low) / 2 + epsilon(p) * fabs(z.high)) * fabs(w);
    fixed +=
        high > low ? ulp(dtype_of(p, Y), fmax(fabs(low * w + bias), fabs(high * w + bias))) : 0;
    z_slack = 0;
  }
  const wide y = affine(z, w, bias);
  fixed += epsilon(p) * (isinf(y.high) ? DBL_MAX : fabs(y.high));
  return expect_near(p, Y, row, col, (expectation){y, fixed, z_slack * fabs(w)});
}

static bool check_forward(problem *p, int64_t row, const normalized_row *n) {
  for (int64_t col = 0; col < p->cols && has(p, Y); col++)
    if (!check_y(p, row, col, n))
      return false;
  return check_statistics(p, row, n);
}

/* Backward. With g = dy * w,
 *
 *   dx = rstd * (g - avg(g) - z * avg(g * z)) + dresidual_out
 *
 * where avg(g) is for LAYER only, and L2 has the sum of g * z, or 0 under an active clamp. A
 * gradient's slack is unit times its formula with every term made positive, and m for z. */

static wide weighted_gradient(const problem *p, int64_t row, int64_t col) {
  return wide_mul(widen(input(p, DY, row, col)), widen(weight_at(p, row, col)));
}

/* Whether the formula leaves no doubt about a row's dx. */
static bool has_gradient(const problem *p, const normalized_row *n) {
  const double eps = p->args.eps;
  const bool on_kink = has_flag(p, NORMOPS_L2_CLAMP) && fabs(n->deviation - eps) < 0x1p-17 * eps;
  return !on_kink && isfinite(p->args.weight_offset) && (n->finite || isnan(n->rstd.high));
}

static bool check_dx(problem *p, int64_t row, const normalized_row *n) {
  wide level = widen(0), slope = widen(0);
  double level_size = 0, slope_size = 0;
  for (int64_t col = 0; col < p->cols && !n->clamped; col++) {
    const wide g = weighted_gradient(p, row, col);
    if (p->args.kind == NORMOPS_LAYER) {
      level = wide_add(level, g);
      level_size += fabs(g.high);
    }
    slope = wide_add(slope, wide_mul(g, n->z[col]));
    slope_size += fabs(g.high) * magnitude(p, n->z[col]);
  }
  const double count = p->args.kind == NORMOPS_L2 ? 1 : (double)p->cols;
  level = wide_div(level, widen(count));
  slope = wide_div(slope, widen(count));
  for (int64_t col = 0; col < p->cols; col++) {
    const wide g = weighted_gradient(p, row, col), z = n->z[col];
    const wide inner = wide_sub(wide_sub(g, level), wide_mul(z, slope));
    const double size = fabs(g.high) + (level_size + magnitude(p, z) * slope_size) / count;
    const double added = has(p, DRESIDUAL_OUT) ? input(p, DRESIDUAL_OUT, row, col) : 0;
    const wide through_y = wide_scaled(wide_mul(inner, n->scaled_rstd), -n->shift);
    const expectation dx = {
        isinf(through_y.high) ? through_y : wide_add(through_y, widen(added)), tiny(p),
        scaled(unit(p) * size * n->scaled_rstd.high, -n->shift) + unit(p) * fabs(added)};
    if (!expect_near(p, DX, row, col, dx))
      return false;
  }
  return true;
}

/* sums has one entry for each element of the gradient's buffer. F64 has no wider type to sum in,
 * so each of its additions may also round once. */
static void accumulate(const problem *p, role r, int64_t row, const wide *z, column_sum *sums) {
  for (int64_t col = 0; col < p->cols; col++) {
    column_sum *sum = &sums[offset_of(p, r, row, col) / size_of(dtype_of(p, r))];
    const wide dy = widen(input(p, DY, row, col));
    sum->value = wide_add(sum->value, r == DWEIGHT ? wide_mul(dy, z[col]) : dy);
    sum->slack += unit(p) * fabs(dy.high) * (r == DWEIGHT ? magnitude(p, z[col]) : 1);
    sum->fixed += tiny(p) * at_least_one(dy.high);
    sum->fixed += is_f64(p) ? 0x1p-53 * fabs(sum->value.high) : 0;
  }
}

static bool check_sums(problem *p, role r, const column_sum *sums) {
  const operand *o = &p->operands[r];
  int64_t count, *offsets = list_elements(&o->tensor, &count);
  bool right = true;
  for (int64_t i = 0; i < count && right; i++) {
    const int64_t offset = o->origin + offsets[i];
    const double result = load(o->tensor.dtype, o->live + offset);
    const column_sum sum = sums[offset / size_of(o->tensor.dtype)];
    right = is_near(p, r, result, sum) || complain(r, 0, i, result, sum);
  }
  free(offsets);
  return right;
}

bool check(problem *p) {
  const int64_t cols = p->rows ? p->cols : 0;
  normalized_row n = {.s = zeroed(cols, sizeof *n.s), .z = zeroed(cols, sizeof *n.z)};
  column_sum *sums[ROLES] = {NULL};
  for (role r = DWEIGHT; r <= DBIAS; r++)
    if (is_output(p, r))
      sums[r] = zeroed(p->operands[r].size / size_of(dtype_of(p, r)), sizeof(column_sum));

  bool right = true;
  for (int64_t row = 0; row < p->rows && right; row++) {
    if (!read_sums(p, row, n.s)) {
      right = false;
      break;
    }
    normalize(p, row, &n);
    if (p->entry != BACKWARD)
      right = check_forward(p, row, &n);
    else if (has(p, DX) && has_gradient(p, &n))
      right = check_dx(p, row, &n);
    for (role r = DWEIGHT; r <= DBIAS; r++)
      if (sums[r])
        accumulate(p, r, row, n.z, sums[r]);
  }
  for (role r = DWEIGHT; r <= DBIAS; r++) {
    right = right && (!sums[r] || check_sums(p, r, sums[r]));
    free(sums[r]);
  }
  free(n.s);
  free(n.z);

  if (right && !wrote_only_outputs(p)) {
    (void)fputs("an input or a gap was written\n", stderr);
    right = false;
  }
  if (!right)
    print_problem(p);
  return right;
}

bool verify(problem *p) {
  if (run(p) == NORMOPS_OK)
    return check(p);
  (void)fprintf(stderr, "refused: %s\n", normops_last_error());
  print_problem(p);
  return false;
}
