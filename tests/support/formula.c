#include "formula.h"

static int exponent_of(double value) { return value == 0 ? -4000 : ilogb(value); }

/* A row with a NaN or an infinity has only zeros, infinities and NaNs to get right. */
static void follow_ieee(const problem *p, normalized_row *out) {
  double mean = 0, variance = 0;
  for (int64_t col = 0; col < p->cols && p->args.kind == NORMOPS_LAYER; col++)
    mean += isfinite(out->s[col]) ? 0 : out->s[col];
  for (int64_t col = 0; col < p->cols; col++)
    variance += (out->s[col] - mean) * (out->s[col] - mean);
  out->mean = widen(mean);
  out->variance = out->norm = widen(variance);
  out->rstd = out->scaled_rstd = widen(1 / variance);
  for (int64_t col = 0; col < p->cols; col++)
    out->z[col] = widen((out->s[col] - mean) / variance);
}

/* Subtracts the mean from z and returns it. Measuring from the first element keeps the mean of a
 * constant row exact. */
static wide centre(const problem *p, wide *z) {
  const wide first = z[0];
  wide sum = widen(0);
  for (int64_t col = 0; col < p->cols; col++) {
    z[col] = wide_sub(z[col], first);
    sum = wide_add(sum, z[col]);
  }
  const wide offset = wide_div(sum, widen((double)p->cols));
  for (int64_t col = 0; col < p->cols; col++)
    z[col] = wide_sub(z[col], offset);
  return wide_add(first, offset);
}

static wide variance_of(const problem *p, const wide *centred) {
  wide sum = widen(0);
  for (int64_t col = 0; col < p->cols; col++)
    sum = wide_add(sum, wide_mul(centred[col], centred[col]));
  return p->args.kind == NORMOPS_L2 ? sum : wide_div(sum, widen((double)p->cols));
}

/* From a variance in units of 4^exponent, everything but the mean and z. */
static void derive_statistics(const problem *p, wide variance, int exponent, normalized_row *out) {
  const bool clamp = has_flag(p, NORMOPS_L2_CLAMP);
  const double eps = p->args.eps;
  const int of_data = exponent + exponent_of(variance.high) / 2;
  const int of_eps = exponent_of(eps) / (clamp ? 1 : 2);
  const int shift = variance.high > 0 && of_data > of_eps ? of_data : of_eps;
  const wide square = wide_scaled(variance, 2 * (exponent - shift));
  wide norm = wide_sqrt(clamp ? square : wide_add(square, widen(scaled(eps, -2 * shift))));
  out->clamped = clamp && norm.high < scaled(eps, -shift);
  if (out->clamped)
    norm = widen(scaled(eps, -shift));
  out->shift = shift;
  out->scaled_rstd = norm.high == 0 ? norm : wide_div(widen(1), norm);
  out->variance = wide_scaled(variance, 2 * exponent);
  out->deviation = scaled(sqrt(variance.high), exponent);
  out->norm = wide_scaled(norm, shift);
  out->rstd = wide_scaled(out->scaled_rstd, -shift);
}

void normalize(const problem *p, int64_t row, normalized_row *out) {
  const bool given = has_flag(p, NORMOPS_GIVEN_STATS), layer = p->args.kind == NORMOPS_LAYER;
  const double given_mean = given && layer ? input(p, MEAN, row, 0) : 0;
  *out = (normalized_row){.s = out->s, .z = out->z, .finite = true};
  double peak = fabs(given_mean);
  for (int64_t col = 0; col < p->cols; col++) {
    if (!isfinite(out->s[col]))
      out->finite = false;
    else if (fabs(out->s[col]) > peak)
      peak = fabs(out->s[col]);
  }
  if (!out->finite && !given) {
    follow_ieee(p, out);
    return;
  }

  /* In units of the largest element, nothing that matters overflows or underflows. */
  const int exponent = peak > 0 ? ilogb(peak) : 0;
  for (int64_t col = 0; col < p->cols; col++)
    out->z[col] = exact_sum(scaled(out->s[col], -exponent), -scaled(given_mean, -exponent));
  if (given) {
    derive_statistics(p, widen(input(p, VARIANCE, row, 0)), 0, out);
  } else {
    out->mean = layer ? wide_scaled(centre(p, out->z), exponent) : widen(0);
    const wide variance = variance_of(p, out->z);
    out->constant = variance.high == 0;
    derive_statistics(p, variance, exponent, out);
  }
  for (int64_t col = 0; col < p->cols; col++)
    out->z[col] = isfinite(out->s[col])
                      ? wide_scaled(wide_mul(out->z[col], out->scaled_rstd), exponent - out->shift)
                      : widen(out->s[col] * out->scaled_rstd.high);
}

double activation(uint32_t flags, double t) {
  switch (flags & ACTIVATIONS) {
  case NORMOPS_SILU:
    return t / (1 + exp(-t));
  case NORMOPS_SIGMOID:
    return 1 / (1 + exp(-t));
  case NORMOPS_RELU:
    return t <= 0 ? 0 : t;
  case NORMOPS_GELU: /* erfc(-u) is 1 + erf(u), without the cancellation */
    return t == -INFINITY ? -0.0 : t * (erfc(-t / sqrt(2)) / 2);
  case NORMOPS_GELU_TANH:
    return t * ((1 + tanh(sqrt(2 / acos(-1)) * (t + 0.044715 * t * t * t))) / 2);
  default:
    return t;
  }
}

double activation_bound(uint32_t flags, bool in_double, double t, double a) {
  if (!(flags & ACTIVATIONS & ~NORMOPS_RELU))
    return 0;
  const double size = flags & (NORMOPS_GELU | NORMOPS_GELU_TANH) ? fmin(fabs(t), 8) : fabs(a);
  return in_double ? fmax(0x1p-48 * size, 0x1p-1000) : fmax(0x1p-20 * size, 0x1p-100);
}
