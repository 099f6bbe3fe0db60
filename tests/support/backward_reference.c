/* Holds the gradients to their formulas. With g = dy * w,
 *
 *   dx = rstd * (g - avg(g) - z * avg(g * z)) + dresidual_out
 *
 * where avg(g) is for LAYER only, and L2 has the sum of g * z. Both averages are 0 under an active
 * clamp or frozen statistics. A gradient's slack is unit times its formula with every term made
 * positive, and m for z. */
#include "reference.h"
#include "vast.h"

#include <stdlib.h>

/* A sum, and the same sum with every term made positive. */
typedef struct {
  vast value, size;
} signed_sum;

/* One element of dweight or dbias. */
typedef struct {
  signed_sum total;
  double fixed;
} column_sum;

static void add_term(signed_sum *sum, vast value, vast size) {
  sum->value = vast_add(sum->value, value);
  sum->size = vast_add(sum->size, vast_abs(size));
}

static vast rstd_of(const normalized_row *n) { return vast_scaled(n->scaled_rstd, -n->shift); }

/* A z that underflows still counts beside a large dy, except where m adds 1 to it. */
static vast z_at(const problem *p, const normalized_row *n, int64_t col) {
  if (p->args.kind == NORMOPS_LAYER || !n->finite)
    return vast_scaled(n->z[col], 0);
  return vast_mul(vast_of(n->s[col]), rstd_of(n));
}

static vast m_of(const problem *p, vast z) {
  return p->args.kind == NORMOPS_LAYER ? vast_of(magnitude(p, narrowed(z))) : vast_abs(z);
}

static vast g_at(const problem *p, int64_t row, int64_t col) {
  return vast_mul(vast_of(input(p, DY, row, col)), vast_of(weight_at(p, row, col)));
}

static double slack_of(const problem *p, role r, vast size) {
  return narrowed(vast_mul(size, vast_of(unit(p, r)))).high;
}

/* Whether the formula leaves no doubt about a row's dx. */
static bool has_gradient(const problem *p, const normalized_row *n) {
  const double eps = p->args.eps;
  const bool on_kink = has_flag(p, NORMOPS_L2_CLAMP) && fabs(n->deviation - eps) < 0x1p-17 * eps;
  return !on_kink && isfinite(p->args.weight_offset) && (n->finite || isnan(n->rstd.high));
}

static bool check_dx(problem *p, int64_t row, const normalized_row *n) {
  const bool constant_statistics = n->clamped || has_flag(p, NORMOPS_GIVEN_STATS);
  const double count = p->args.kind == NORMOPS_L2 ? 1 : (double)p->cols;
  const vast share = vast_scaled(wide_div(widen(1), widen(count)), 0);
  signed_sum level = {0}, slope = {0};
  for (int64_t col = 0; col < p->cols && !constant_statistics; col++) {
    const vast g = vast_mul(g_at(p, row, col), share), z = z_at(p, n, col);
    if (p->args.kind == NORMOPS_LAYER)
      add_term(&level, g, g);
    add_term(&slope, vast_mul(g, z), vast_mul(g, m_of(p, z)));
  }
  for (int64_t col = 0; col < p->cols; col++) {
    const vast g = g_at(p, row, col), z = z_at(p, n, col);
    signed_sum inner = {vast_sub(g, level.value), vast_add(vast_abs(g), level.size)};
    add_term(&inner, vast_negated(vast_mul(z, slope.value)), vast_mul(m_of(p, z), slope.size));
    signed_sum dx = {vast_mul(inner.value, rstd_of(n)), vast_mul(inner.size, rstd_of(n))};
    const vast added = vast_of(has(p, DRESIDUAL_OUT) ? input(p, DRESIDUAL_OUT, row, col) : 0);
    add_term(&dx, added, added);
    const expectation e = {narrowed(dx.value), tiny(p, DX), slack_of(p, DX, dx.size)};
    if (!expect_near(p, DX, row, col, e))
      return false;
  }
  return true;
}

/* sums has one entry for each element of the gradient's buffer. F64 has no wider type to sum in,
 * so each of its additions may also round once. */
static void accumulate(const problem *p, role r, int64_t row, const normalized_row *n,
                       column_sum *sums) {
  for (int64_t col = 0; col < p->cols; col++) {
    column_sum *sum = &sums[offset_of(p, r, row, col) / size_of(dtype_of(p, r))];
    const double dy = input(p, DY, row, col);
    if (r == DWEIGHT) {
      const vast z = z_at(p, n, col);
      add_term(&sum->total, vast_mul(vast_of(dy), z), vast_mul(vast_of(dy), m_of(p, z)));
    } else {
      add_term(&sum->total, vast_of(dy), vast_of(dy));
    }
    sum->fixed += (is_f64(p, r) ? DBL_TRUE_MIN : FLT_TRUE_MIN) * at_least_one(dy);
    sum->fixed += is_f64(p, r) ? 0x1p-53 * fabs(narrowed(sum->total.value).high) : 0;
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
    const expectation e = {narrowed(sum.total.value), sum.fixed + tiny(p, r),
                           slack_of(p, r, sum.total.size)};
    const bool may_overflow = isinf(narrowed(sum.total.size).high); /* on the way, in double */
    right = (may_overflow && !isfinite(result)) || is_near(p, r, result, e) ||
            complain(r, 0, i, result, e);
  }
  free(offsets);
  return right;
}

bool check_backward(problem *p) {
  const int64_t cols = p->rows ? p->cols : 0;
  normalized_row n = {.s = zeroed(cols, sizeof *n.s), .z = zeroed(cols, sizeof *n.z)};
  column_sum *sums[ROLES] = {NULL};
  for (role r = DWEIGHT; r <= DBIAS; r++)
    if (has(p, r))
      sums[r] = zeroed(p->operands[r].size / size_of(dtype_of(p, r)), sizeof(column_sum));

  bool right = true;
  for (int64_t row = 0; row < p->rows && cols > 0 && right; row++) {
    for (int64_t col = 0; col < cols; col++)
      n.s[col] = input(p, X, row, col);
    normalize(p, row, &n);
    right = !has(p, DX) || !has_gradient(p, &n) || check_dx(p, row, &n);
    for (role r = DWEIGHT; r <= DBIAS; r++)
      if (sums[r])
        accumulate(p, r, row, &n, sums[r]);
  }
  for (role r = DWEIGHT; r <= DBIAS; r++) {
    right = right && (!sums[r] || check_sums(p, r, sums[r]));
    free(sums[r]);
  }
  free(n.s);
  free(n.z);
  return right;
}
