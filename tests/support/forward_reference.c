/* Holds the float outputs of a forward call to the formula, within the documented bounds. */
#include "reference.h"

#include <stdlib.h>

/* How far the library's a(t) may be from activation's. */
static double activation_error(const problem *p, bool in_double, double t) {
  return activation_bound(p->args.flags, in_double, t, activation(p->args.flags, t)) *
         (in_double ? 1.25 : 1);
}

/* The bound is relative to s as computed, so s needs the very bits of a(gate). A second call,
 * which gates a row of ones, shows them. Each is held to the formula before it is used. */
static bool read_first_gates(const problem *p, int64_t row, double *a) {
  for (int64_t col = 0; col < p->cols; col++)
    a[col] = input(p, GATE, row, col);
  if (!has_flag(p, ACTIVATIONS))
    return true;
  const normops_dtype dtype = p->in_double ? NORMOPS_F64 : NORMOPS_F32;
  const int64_t size = size_of(dtype);
  char *gates = zeroed(2 * p->cols, (size_t)size), *results = gates + p->cols * size;
  for (int64_t col = 0; col < p->cols; col++) {
    store(dtype, gates + col * size, a[col]);
    store(dtype, results + col * size, 1);
  }
  const float one = 1;
  const normops_tensor gate = normops_vector(gates, dtype, p->cols),
                       x = normops_like(&gate, results);
  const normops_tensor variance = normops_vector(&one, NORMOPS_F32, 1);
  normops_args args = normops_make_args(NORMOPS_RMS, &x, &x, 0);
  args.flags = NORMOPS_GIVEN_STATS | (p->args.flags & ACTIVATIONS);
  args.gate = &gate;
  args.variance = &variance;
  bool right = normops_forward(&args) == NORMOPS_OK;
  for (int64_t col = 0; col < p->cols && right; col++) {
    const double exact = activation(args.flags, a[col]);
    const expectation e = {widen(exact), activation_error(p, p->in_double, a[col]), 0};
    const bool finite = isfinite(a[col]);
    a[col] = load(dtype, results + col * size);
    right = !finite || fabs(a[col] - exact) <= e.fixed || complain(GATE, row, col, a[col], e);
  }
  free(gates);
  return right;
}

static bool read_sums(const problem *p, int64_t row, double *s) {
  const bool gated = has_flag(p, NORMOPS_GATE_FIRST);
  if (gated && !read_first_gates(p, row, s))
    return false;
  for (int64_t col = 0; col < p->cols; col++) {
    double x = input(p, X, row, col);
    if (has(p, INPUT_BIAS))
      x = working_sum(p, x, input(p, INPUT_BIAS, row, col));
    s[col] = gated ? working(p, x * s[col]) : x;
    if (has(p, RESIDUAL))
      s[col] = working_sum(p, s[col], input(p, RESIDUAL, row, col));
    if (!has(p, RESIDUAL_OUT))
      continue;
    if (!expect_exactly(p, RESIDUAL_OUT, row, col, s[col]) ||
        !expect_sign(p, RESIDUAL_OUT, row, col, s[col]))
      return false;
    if (!has_flag(p, NORMOPS_UNROUNDED_SUM))
      s[col] = output(p, RESIDUAL_OUT, row, col);
  }
  return true;
}

static bool check_statistics(problem *p, int64_t row, const normalized_row *n) {
  const wide values[] = {n->mean, n->variance, n->rstd, n->norm};
  for (role r = MEAN; r <= NORM; r++) {
    if (!is_output(p, r))
      continue;
    const wide value = values[r - MEAN];
    const bool in_double = p->in_double && is_f64(p, r);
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

/* The type that z is rounded to, or 0 if it has that type already. */
static normops_dtype early_rounding(const problem *p) {
  const normops_dtype x = dtype_of(p, X), y = dtype_of(p, Y);
  const normops_dtype narrower = has(p, Q) || size_of(x) < size_of(y) ? x : y;
  const bool narrows = size_of(narrower) < (p->in_double ? 8 : 4);
  return has_flag(p, NORMOPS_ROUND_BEFORE_WEIGHT) && narrows ? narrower : 0;
}

/* Whether z rounds to an infinity, at the inner (side -1) or outer (side 1) end of its bound. Only
 * given statistics make it that large. */
static bool overflows_early(const problem *p, wide z, int side) {
  return fabs(z.high) > 0x1p15 && early_rounding(p) &&
         isinf(round_to(early_rounding(p), fabs(z.high) + side * unit(p, Y) * magnitude(p, z)));
}

static bool gates_last(const problem *p) {
  return has(p, GATE) && !has_flag(p, NORMOPS_GATE_FIRST);
}
static bool activates(const problem *p) { return !has(p, GATE) && has_flag(p, ACTIVATIONS); }

/* y from v, in plain double. */
static double finish(const problem *p, int64_t row, int64_t col, double v) {
  if (gates_last(p))
    return v * activation(p->args.flags, input(p, GATE, row, col));
  return activates(p) ? activation(p->args.flags, v) : v;
}

/* Where v is an infinity or a NaN. */
static bool check_non_finite(problem *p, int64_t row, int64_t col, double v) {
  const double result = output(p, Y, row, col), t = gates_last(p) ? input(p, GATE, row, col) : 0;
  const double floor = activation_error(p, is_f64(p, Y), t);
  if (gates_last(p) && fabs(finish(p, row, col, 1)) < floor && !isfinite(result))
    return true; /* a(gate) may or may not be 0 */
  if (activates(p) && v == -INFINITY && fabs(result) <= floor)
    return true; /* the limit, though SiLU's formula gives a NaN */
  return expect_exactly(p, Y, row, col, finish(p, row, col, v));
}

/* How far a(v) can move when v moves that much. SiLU and the GELUs have a minimum on the way. */
static double swing(uint32_t flags, double v, double radius) {
  const double lowest = fmax(v - radius, -DBL_MAX), highest = fmin(v + radius, DBL_MAX);
  const double minimum = flags & NORMOPS_GELU        ? -0.7517915246935645
                         : flags & NORMOPS_GELU_TANH ? -0.7524614220710163
                                                     : -1.2784645427610738;
  const double trough = fmin(fmax(minimum, lowest), highest), a = activation(flags, v);
  return fmax(fabs(activation(flags, trough) - a),
              fmax(fabs(activation(flags, lowest) - a), fabs(activation(flags, highest) - a)));
}

/* Carries the bound on v, whose own rounding it lacks so far, through the gate or activation. */
static bool check_last_stage(problem *p, int64_t row, int64_t col, expectation v) {
  const double size = fabs(v.value.high), result = output(p, Y, row, col);
  const double radius = v.fixed + v.slack + epsilon(p, Y) * size / 2;
  const bool may_overflow = !(size + radius < (p->in_double ? DBL_MAX : FLT_MAX));
  if (!isfinite(size)) /* beyond double's range, where only its sign is known here */
    return !isfinite(result) || check_non_finite(p, row, col, v.value.high);
  if (may_overflow && !isfinite(result))
    return true;
  if (activates(p)) {
    const double a = activation(p->args.flags, v.value.high);
    const double error = swing(p->args.flags, v.value.high, radius) * (1 + 0x1p-19);
    const double own = activation_error(p, is_f64(p, Y), v.value.high);
    return expect_near(p, Y, row, col,
                       (expectation){widen(a), error + own + (own > 0) * 0x1p-20 * radius, 0});
  }
  const double a = finish(p, row, col, 1);
  const double a_error = activation_error(p, is_f64(p, Y), input(p, GATE, row, col));
  if (!isfinite(a)) /* v's sign, or whether it is 0, may be open */
    return size <= radius ? !isfinite(result) : expect_exactly(p, Y, row, col, v.value.high * a);
  const double y = v.value.high * a;
  const double error = radius * (fabs(a) + a_error) + size * a_error +
                       epsilon(p, Y) * fmin(fabs(y), DBL_MAX) + tiny(p, Y);
  return expect_near(p, Y, row, col, (expectation){widen(y), error, 0});
}

static expectation expect_v(const problem *p, wide z, double w, double bias) {
  double z_slack = unit(p, Y) * magnitude(p, z), fixed = tiny(p, Y) * at_least_one(w);
  const normops_dtype early = early_rounding(p);
  if (early) { /* z may round to anything between what the ends of its bound round to */
    const double low = round_to(early, z.high - z_slack), high = round_to(early, z.high + z_slack);
    z = widen((low + high) / 2);
    fixed += ((high - low) / 2 + epsilon(p, Y) * fabs(z.high)) * fabs(w);
    fixed +=
        high > low ? ulp(dtype_of(p, Y), fmax(fabs(low * w + bias), fabs(high * w + bias))) : 0;
    z_slack = 0;
  }
  const wide v = affine(z, w, bias);
  fixed += epsilon(p, Y) * (isinf(v.high) ? DBL_MAX : fabs(v.high));
  return (expectation){v, fixed, z_slack * fabs(w)};
}

/* Without a mean, z has the sign of s. Nothing can cancel then, unless there is a bias. */
static bool check_sign(const problem *p, int64_t row, int64_t col, double s, double w) {
  const double bias = has(p, BIAS) ? input(p, BIAS, row, col) : -0.0;
  if (p->args.kind == NORMOPS_LAYER || w == 0 || (has(p, BIAS) && (bias != 0 || s != 0)))
    return true;
  return expect_sign(p, Y, row, col, finish(p, row, col, copysign(0, s) * w + bias));
}

/* What is known of one element of v. */
typedef struct {
  enum { BOUNDED, NON_FINITE_VALUE, ANY_NON_FINITE, TOO_CLOSE_TO_CALL } kind;
  expectation e; /* a NON_FINITE_VALUE has only the value */
} knowledge;

static knowledge know_v(const problem *p, int64_t row, int64_t col, wide z) {
  const double w = weight_at(p, row, col), bias = has(p, BIAS) ? input(p, BIAS, row, col) : 0;
  if (!isfinite(w) && fabs(z.high) <= unit(p, Y) * magnitude(p, z) + ulp(NORMOPS_F16, 0))
    return (knowledge){.kind = ANY_NON_FINITE}; /* z's sign is open */
  if (!isfinite(z.high) || !isfinite(w) || !isfinite(bias))
    return (knowledge){NON_FINITE_VALUE,
                       {.value = widen((isfinite(w) && isfinite(z.high) ? 0 : z.high * w) + bias)}};
  if (overflows_early(p, z, -1))
    return (knowledge){NON_FINITE_VALUE, {.value = widen(copysign(INFINITY, z.high) * w + bias)}};
  if (overflows_early(p, z, 1))
    return (knowledge){.kind = TOO_CLOSE_TO_CALL};
  return (knowledge){BOUNDED, expect_v(p, z, w, bias)};
}

static bool expect_non_finite(const problem *p, int64_t row, int64_t col) {
  return !isfinite(output(p, Y, row, col)) ||
         complain(Y, row, col, output(p, Y, row, col), (expectation){widen(NAN), 0, 0});
}

/* y is a sum of two terms, each an element of v times an entry of a table. */
static bool check_rotated(problem *p, int64_t row, int64_t col, const normalized_row *n) {
  const pairing pair = pairing_of(p, col);
  const knowledge v[] = {know_v(p, row, col, n->z[col]),
                         know_v(p, row, pair.partner, n->z[pair.partner])};
  const double factors[] = {input(p, ROTARY_COS, row, col),
                            (pair.is_second ? 1 : -1) * input(p, ROTARY_SIN, row, col)};
  for (int term = 0; term < 2; term++)
    if (isnan(factors[term]) || (v[term].kind == NON_FINITE_VALUE && isnan(v[term].e.value.high)))
      return expect_exactly(p, Y, row, col, NAN);
  expectation y = {widen(0), tiny(p, Y), 0};
  double reach = 0; /* above every intermediate result */
  for (int term = 0; term < 2; term++) {
    if (v[term].kind == TOO_CLOSE_TO_CALL)
      return true;
    if (v[term].kind != BOUNDED || !isfinite(factors[term]))
      return expect_non_finite(p, row, col);
    const expectation e = v[term].e;
    const double size = fabs(e.value.high), factor = fabs(factors[term]);
    y.value = wide_add(y.value, wide_mul(e.value, widen(factors[term])));
    y.fixed +=
        (e.fixed + (0.5 + 2) * epsilon(p, Y) * size) * factor; /* v's half ulp, and the sum's */
    y.slack += e.slack * factor;
    reach += (size + e.fixed + e.slack) * at_least_one(factor) * (1 + 0x1p-20);
  }
  if (!(reach < DBL_MAX) ||
      (!p->in_double && reach >= FLT_MAX && !isfinite(output(p, Y, row, col))))
    return true;
  return expect_near(p, Y, row, col, y);
}

static bool check_y(problem *p, int64_t row, int64_t col, const normalized_row *n) {
  if (pairing_of(p, col).rotated)
    return check_rotated(p, row, col, n);
  const knowledge v = know_v(p, row, col, n->z[col]);
  if (v.kind == NON_FINITE_VALUE)
    return check_non_finite(p, row, col, v.e.value.high);
  if (v.kind != BOUNDED)
    return v.kind == TOO_CLOSE_TO_CALL || activates(p) || expect_non_finite(p, row, col);
  const double w = weight_at(p, row, col), bias = has(p, BIAS) ? input(p, BIAS, row, col) : 0;
  if (!check_sign(p, row, col, n->s[col], w))
    return false;
  if (gates_last(p) || activates(p))
    return check_last_stage(p, row, col, v.e);
  if (p->exact || n->constant)
    return expect_exactly(p, Y, row, col, working_sum(p, n->z[col].high * w, bias));
  return expect_near(p, Y, row, col, v.e);
}

static bool check_row(problem *p, int64_t row, normalized_row *n) {
  if (!read_sums(p, row, n->s))
    return false;
  normalize(p, row, n);
  for (int64_t col = 0; col < p->cols && has(p, Y); col++)
    if (!check_y(p, row, col, n))
      return false;
  return check_statistics(p, row, n);
}

bool check_forward(problem *p) {
  const int64_t cols = p->rows ? p->cols : 0;
  normalized_row n = {.s = zeroed(cols, sizeof *n.s), .z = zeroed(cols, sizeof *n.z)};
  bool right = true;
  for (int64_t row = 0; row < p->rows && cols > 0 && right; row++)
    right = check_row(p, row, &n);
  free(n.s);
  free(n.z);
  return right;
}
