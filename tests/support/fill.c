/* A problem's input values. They depend on its seed and their logical index, not on the layout. */
#include "problem.h"

#include <stdlib.h>

/* What the elements of one row have in common. */
typedef struct {
  distribution kind;
  normops_dtype dtype;
  int exponent;
  double centre, spread;
  int64_t special, count;
} profile;

static profile choose_profile(distribution kind, normops_dtype dtype, int64_t count,
                              uint64_t seed) {
  const format *type = format_of(dtype);
  generator random = seeded(seed);
  if (kind == SELDOM_MIXED && !one_in(&random, 6))
    kind = NORMAL;
  if (kind >= MIXED)
    kind = one_in(&random, 2) ? NORMAL : pick(&random, kind == MIXED ? MIXED : NON_FINITE);
  profile row = {.kind = kind, .dtype = dtype, .count = count};
  row.centre = normal(&random);
  row.spread = scaled(1, -between(&random, 0, type->fraction_bits + 1));
  row.special = pick(&random, count);
  if (kind == HUGE_VALUES)
    row.exponent = type->max_exponent - pick(&random, 4);
  else if (kind == TINY)
    row.exponent = type->min_exponent + pick(&random, 8);
  else if (kind == SUBNORMAL)
    row.exponent = type->min_exponent - between(&random, 1, type->fraction_bits);
  else if (kind == ANY_SCALE || (kind >= LARGE_MEAN && one_in(&random, 2)))
    row.exponent = between(&random, type->min_exponent, type->max_exponent);
  return row;
}

static double unscaled_value(const profile *row, int64_t col, generator *random) {
  static const double non_finite[] = {NAN, INFINITY, -INFINITY};
  const format *type = format_of(row->dtype);
  const double noise = normal(random);
  switch (row->kind) {
  case EVERY_SCALE:
    return scaled(noise,
                  between(random, type->min_exponent - type->fraction_bits, type->max_exponent));
  case LARGE_MEAN:
    return row->centre + noise * row->spread;
  case CONSTANT:
    return row->centre;
  case NEARLY_CONSTANT:
    return row->centre + (col == row->special ? ulp(row->dtype, row->centre) : 0);
  case ZEROS:
    return row->special % 2 ? copysign(0, noise) : 0;
  case OUTLIERS:
    return col == row->special || one_in(random, 500) ? noise : noise * row->spread * 0x1p-6;
  case ABSORBED: /* after a large start, each square is about half an ulp of an fp32 sum */
    return (col < 64 ? 1 : 0x1p-12 * (1 + row->centre / 16)) * (col & row->special & 1 ? -1 : 1);
  case SORTED:
    return row->centre * ((double)(col - row->special) / (double)row->count);
  case SPARSE:
  case SCALED_SPARSE:
    return one_in(random, 2) ? copysign(0, noise) : noise;
  case NON_FINITE:
    return col == row->special || one_in(random, 500) ? PICK(random, non_finite) : noise;
  default:
    return noise;
  }
}

static double next_value(const profile *row, int64_t col, generator *random) {
  const double value = scaled(unscaled_value(row, col, random), row->exponent);
  const double largest = format_of(row->dtype)->largest;
  return row->kind != NON_FINITE && fabs(value) > largest ? copysign(largest, value) : value;
}

/* x and residual draw each row's profile from the same seed, so their sum is as hard as each. */
static void fill_rows(problem *p, role r) {
  const bool gradient = r > RESIDUAL;
  for (int64_t row = 0; row < p->rows; row++) {
    const uint64_t seed = mix(mix(p->seed, gradient ? r : X), (uint64_t)row);
    const profile values =
        choose_profile(gradient ? p->gradients : p->data, dtype_of(p, r), p->cols, seed);
    generator random = seeded(seed + 1 + r);
    for (int64_t col = 0; col < p->cols; col++)
      put(p, r, row, col, next_value(&values, col, &random));
  }
}

/* Brings a value of about 1 to where the role's values are. */
static double fit_to(role r, double value) {
  if (r == VARIANCE)
    return value * value + 0.125;
  if (r == GATE && fabs(value) < 100)
    return 4 * value;
  return r == Q_SCALE ? fabs(value) / 32 : value;
}

static void fill_elements(problem *p, role r) {
  const operand *o = &p->operands[r];
  int64_t count, *offsets = list_elements(&o->tensor, &count);
  const distribution kind = is_statistic(r) ? NORMAL : p->parameters;
  const profile values = choose_profile(kind, o->tensor.dtype, count, mix(p->seed, r));
  generator random = seeded(mix(p->seed, r) + 1);
  for (int64_t i = 0; i < count; i++) {
    const double value =
        r == Q_ZERO ? between(&random, -128, 127) : fit_to(r, next_value(&values, i, &random));
    store(o->tensor.dtype, o->initial + o->origin + offsets[i], value);
  }
  free(offsets);
}

void fill(problem *p) {
  EACH_ROLE (r) {
    if (!has(p, r) || is_output(p, r) || p->operands[r].owner != r)
      continue;
    if ((r <= RESIDUAL || r == DY || r == DRESIDUAL_OUT) && p->operands[r].row_offsets)
      fill_rows(p, r);
    else if (r == Q_ZERO ? dtype_of(p, r) == NORMOPS_I8 : is_float(dtype_of(p, r)))
      fill_elements(p, r);
  }
}
