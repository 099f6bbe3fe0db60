#include "exact.h"
#include "elements.h"
#include <limits.h>

enum { PIECE = 128, WAYS = 4 };

/* Part of a row. */
typedef struct {
  const Plan *plan;
  const Tile *row;
  size_t first, count;
} Piece;

static bool next_piece(Piece *piece) {
  piece->first += piece->count;
  piece->count = smaller(PIECE, piece->plan->cols - piece->first);
  return piece->count > 0;
}

#define EACH_PIECE(name, plan, row) for (Piece name = {plan, row, 0, 0}; next_piece(&(name));)

static void move(Movement movement, const Piece *piece, int op, double *values) {
  normops_move(movement, &piece->plan->normalized, op, type_of(piece->plan->form, op),
               piece->row->data[op], piece->first, piece->count, values);
}

static void read_or(const Piece *piece, int op, double absent, double *values) {
  if (has(piece->plan->form, op))
    move(READ_DOUBLES, piece, op, values);
  else
    for (size_t i = 0; i < piece->count; i++)
      values[i] = absent;
}

/* s and w are defined by an add in fp32, unless the data is F64. */
static double working_precision(const Plan *plan, double value) {
  return type_of(plan->form, OP_S) == NORMOPS_F64 ? value : (float)value;
}

static void read_sum(const Piece *piece, int op, bool add_residual, double *s) {
  double residual[PIECE];
  move(READ_DOUBLES, piece, op, s);
  if (!add_residual)
    return;
  move(READ_DOUBLES, piece, OP_RESIDUAL, residual);
  for (size_t i = 0; i < piece->count; i++)
    s[i] = working_precision(piece->plan, s[i] + residual[i]);
}

static void read_s(const Piece *piece, Form s_form, double *s) {
  read_sum(piece, OP_S, has(s_form, OP_RESIDUAL), s);
}

static void read_w(const Piece *piece, double *w) {
  const Plan *plan = piece->plan;
  read_or(piece, OP_WEIGHT, 1, w);
  if (plan->form & HAS_OFFSET)
    for (size_t i = 0; i < piece->count; i++)
      w[i] = working_precision(plan, w[i] + working_precision(plan, plan->weight_offset));
}

static void read_z(const Piece *piece, Form s_form, const ExactStatistics *of, double *z) {
  read_s(piece, s_form, z);
  for (size_t i = 0; i < piece->count; i++)
    z[i] = (z[i] * of->scale - of->centre - of->drift) / of->divisor;
}

/* Kahan's sum, which keeps the error independent of the number of pieces. */
typedef struct {
  double value, lost;
} Total;

static void add_to(Total *total, const double *ways) {
  const double term = (ways[0] + ways[1]) + (ways[2] + ways[3]) + total->lost;
  const double value = total->value + term;
  total->lost = isfinite(value) ? term - (value - total->value) : 0;
  total->value = value;
}

typedef struct {
  Total sum, products;
} Totals;

static void add_products(Totals *totals, const double *a, const double *b, size_t count) {
  double sum[WAYS] = {0}, products[WAYS] = {0};
  for (size_t i = 0; i < count; i += WAYS) {
    UNROLLED
    for (size_t way = 0; way < WAYS; way++) {
      sum[way] += i + way < count ? a[i + way] : 0;
      products[way] += i + way < count ? a[i + way] * b[i + way] : 0;
    }
  }
  add_to(&totals->sum, sum);
  add_to(&totals->products, products);
}

static double divisor_of_sums(const Plan *plan) {
  return plan->kind == NORMOPS_L2 ? 1 : (double)plan->cols;
}

/* Sets the drift for the given scale and centre, and returns avg((s * scale - centre)^2). */
static double mean_square(const Plan *plan, const Tile *row, Form s_form, ExactStatistics *of) {
  Totals totals = {{0, 0}, {0, 0}};
  EACH_PIECE (piece, plan, row) {
    double d[PIECE];
    read_s(&piece, s_form, d);
    for (size_t i = 0; i < piece.count; i++)
      d[i] = d[i] * of->scale - of->centre;
    add_products(&totals, d, d, piece.count);
  }
  of->drift = plan->form & HAS_MEAN ? totals.sum.value / divisor_of_sums(plan) : 0;
  return totals.products.value / divisor_of_sums(plan);
}

/* A power of two that brings the largest finite element near 1. */
static double safe_scale(const Plan *plan, const Tile *row, Form s_form) {
  double largest = 0;
  EACH_PIECE (piece, plan, row) {
    double s[PIECE];
    read_s(&piece, s_form, s);
    for (size_t i = 0; i < piece.count; i++)
      if (isfinite(s[i]) && fabs(s[i]) > largest)
        largest = fabs(s[i]);
  }
  return largest == 0 ? 1 : ldexp(1, -ilogb(fmin(fmax(largest, 0x1p-1000), 0x1p1000)));
}

/* The norm, from sqrt(variance) and the term that eps gives, without squaring either. libm's hypot
 * would differ between machines. */
static double combine(const Plan *plan, double deviation, double eps_term) {
  const double high = deviation < eps_term ? eps_term : deviation;
  const double low = deviation < eps_term ? deviation : eps_term;
  return plan->clamp || low == 0 || isinf(high) ? high
                                                : high * sqrt(1 + (low / high) * (low / high));
}

static double reciprocal(double norm) { return norm == 0 ? 0 : 1 / norm; }

ExactStatistics normops_exact_statistics(const Plan *plan, const Tile *row, Form s_form) {
  ExactStatistics of = {.scale = 1};
  double square = mean_square(plan, row, s_form, &of);
  if (type_of(s_form, OP_S) == NORMOPS_F64 && !(square > 0x1p-800 && square < 0x1p800)) {
    of.scale = safe_scale(plan, row, s_form);
    square = mean_square(plan, row, s_form, &of);
  }
  /* At the double nearest to the mean, the drift is at most the standard deviation. */
  for (int round = 0; round < 3 && 2 * of.drift * of.drift > square; round++) {
    of.centre += of.drift;
    square = mean_square(plan, row, s_form, &of);
  }
  const double variance = square - of.drift * of.drift, deviation = sqrt(variance);
  const double eps_term = plan->clamp ? plan->eps : sqrt(plan->eps);
  const double scaled_norm = combine(plan, deviation, eps_term * of.scale);
  of.mean = (of.centre + of.drift) / of.scale;
  of.variance = variance / of.scale / of.scale;
  of.norm = combine(plan, deviation / of.scale, eps_term);
  of.rstd = isnormal(of.norm) || deviation == 0 ? reciprocal(of.norm) : of.scale / scaled_norm;
  of.divisor = scaled_norm == 0 ? INFINITY : scaled_norm;
  of.clamped = plan->clamp && deviation < eps_term * of.scale;
  return of;
}

ExactStatistics normops_known_statistics(const Plan *plan, double mean, double variance) {
  double norm = sqrt(plan->clamp ? variance : variance + plan->eps);
  if (plan->clamp && norm < plan->eps)
    norm = plan->eps;
  if (isinf(norm))
    norm = 2 * sqrt(variance / 4 + plan->eps / 4);
  const double scale = fabs(mean) > 0x1p960 ? 0.5 : 1; /* or s - mean could overflow */
  return (ExactStatistics){.mean = mean,
                           .variance = variance,
                           .rstd = reciprocal(norm),
                           .norm = norm,
                           .scale = scale,
                           .centre = mean * scale,
                           .divisor = norm == 0 ? INFINITY : norm * scale};
}

void normops_exact_add(const Plan *plan, const Tile *row) {
  EACH_PIECE (piece, plan, row) {
    double s[PIECE];
    read_sum(&piece, OP_X, true, s);
    move(WRITE_DOUBLES, &piece, OP_S, s);
  }
}

/* fma is a call on some targets, so it is kept for a product that overflows alone. */
static double multiply_add(double a, double b, double c) {
  const double result = a * b + c;
  return isfinite(result) ? result : fma(a, b, c);
}

void normops_exact_output(const Plan *plan, const Tile *row, Form s_form,
                          const ExactStatistics *statistics) {
  const normops_dtype z_type = type_of(plan->form, ROUNDED_Z);
  EACH_PIECE (piece, plan, row) {
    double y[PIECE], w[PIECE], bias[PIECE];
    read_z(&piece, s_form, statistics, y);
    read_w(&piece, w);
    read_or(&piece, OP_BIAS, -0.0, bias);
    for (size_t i = 0; i < piece.count; i++)
      y[i] = multiply_add(z_type ? normops_round(y[i], z_type) : y[i], w[i], bias[i]);
    move(WRITE_DOUBLES, &piece, OP_Y, y);
  }
}

/* g = dy * w / 2^exponent */
static void read_g(const Piece *piece, int exponent, double *g) {
  double dy[PIECE];
  move(READ_DOUBLES, piece, OP_DY, dy);
  read_w(piece, g);
  for (size_t i = 0; i < piece->count; i++) {
    int of_dy = 0, of_w = 0;
    const double product = exponent ? frexp(dy[i], &of_dy) * frexp(g[i], &of_w) : dy[i] * g[i];
    g[i] = exponent ? ldexp(product, of_dy + of_w - exponent) : product;
  }
}

/* The exponent of the largest dy * w if F64 data takes it near the ends of the range, else 0. */
static int exponent_of_g(const Plan *plan, const Tile *row) {
  int largest = INT_MIN;
  EACH_PIECE (piece, plan, row) {
    double dy[PIECE], w[PIECE];
    move(READ_DOUBLES, &piece, OP_DY, dy);
    read_w(&piece, w);
    for (size_t i = 0; i < piece.count; i++) {
      const double size = fabs(dy[i] * w[i]);
      int exponent = 0;
      if (dy[i] == 0 || w[i] == 0 || !isfinite(dy[i]) || !isfinite(w[i]))
        continue;
      if (!(size > 0x1p-800 && size < 0x1p800))
        exponent = ilogb(dy[i]) + ilogb(w[i]);
      largest = exponent > largest ? exponent : largest;
    }
  }
  return largest == INT_MIN ? 0 : largest;
}

static void add_affine_gradients(const Piece *piece, double *z) {
  double dy[PIECE];
  move(READ_DOUBLES, piece, OP_DY, dy);
  for (size_t i = 0; i < piece->count; i++)
    z[i] *= dy[i];
  if (has(piece->plan->form, OP_DWEIGHT))
    move(ADD_DOUBLES, piece, OP_DWEIGHT, z);
  if (has(piece->plan->form, OP_DBIAS))
    move(ADD_DOUBLES, piece, OP_DBIAS, dy);
}

/* slope * 2^exponent * rstd + dresidual, even where a factor is beyond a double. */
static double finish_dx(double slope, int exponent, const ExactStatistics *of, double dresidual) {
  if (exponent == 0 && isnormal(of->rstd))
    return multiply_add(slope, of->rstd, dresidual);
  int of_divisor = 0;
  const double divisor = isfinite(of->divisor) ? frexp(of->divisor, &of_divisor) : of->divisor;
  return ldexp(slope / divisor, exponent + ilogb(of->scale) - of_divisor) + dresidual;
}

void normops_exact_gradients(const Plan *plan, const Tile *row) {
  const Form s_form = plan->form & FIELD(OP_S);
  const ExactStatistics of = normops_exact_statistics(plan, row, s_form);
  const int exponent = type_of(s_form, OP_S) == NORMOPS_F64 ? exponent_of_g(plan, row) : 0;
  double z[PIECE], g[PIECE], dx[PIECE];
  Totals totals = {{0, 0}, {0, 0}};
  EACH_PIECE (piece, plan, row) {
    read_z(&piece, s_form, &of, z);
    read_g(&piece, exponent, g);
    add_products(&totals, g, z, piece.count);
    add_affine_gradients(&piece, z);
  }
  if (!has(plan->form, OP_DX))
    return;
  const double mean_g = plan->form & HAS_MEAN ? totals.sum.value / divisor_of_sums(plan) : 0;
  const double mean_gz = of.clamped ? 0 : totals.products.value / divisor_of_sums(plan);
  EACH_PIECE (piece, plan, row) {
    read_z(&piece, s_form, &of, z);
    read_g(&piece, exponent, g);
    read_or(&piece, OP_DRESIDUAL, -0.0, dx);
    for (size_t i = 0; i < piece.count; i++)
      dx[i] = finish_dx(g[i] - mean_g - z[i] * mean_gz, exponent, &of, dx[i]);
    move(WRITE_DOUBLES, &piece, OP_DX, dx);
  }
}
