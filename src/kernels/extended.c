/* Scalar arithmetic on numbers with exponents of their own, and the two kernels that use it. */
#include "extended.h"
#include <math.h>

enum { EXPONENT_OF_ZERO = -100000 };

static Extended scaled(double value, int exponent) {
  int own = 0;
  const double fraction = isfinite(value) ? frexp(value, &own) : value;
  return (Extended){fraction, value == 0 ? EXPONENT_OF_ZERO : exponent + own};
}

static Extended extend(double value) { return scaled(value, 0); }
static double at_exponent(Extended a, int exponent) {
  return ldexp(a.fraction, a.exponent - exponent);
}
static Extended negated(Extended a) { return (Extended){-a.fraction, a.exponent}; }
static int top_exponent(Extended a, Extended b) {
  return a.exponent > b.exponent ? a.exponent : b.exponent;
}

static Extended times(Extended a, Extended b) {
  return scaled(a.fraction * b.fraction, a.exponent + b.exponent);
}

static Extended plus(Extended a, Extended b) {
  const int exponent = top_exponent(a, b);
  return scaled(at_exponent(a, exponent) + at_exponent(b, exponent), exponent);
}

static Extended root(Extended a) {
  const int half = a.exponent / 2;
  return scaled(sqrt(at_exponent(a, 2 * half)), half);
}

static void add_to(ExtendedSum *sum, Extended term) {
  const int exponent = top_exponent(sum->value, term);
  const double a = at_exponent(sum->value, exponent), b = at_exponent(term, exponent),
               total = a + b;
  sum->lost = ldexp(sum->lost, sum->value.exponent - exponent) +
              ((a - (total - (total - a))) + (b - (total - a)));
  sum->value = (Extended){total, exponent};
}

static Extended mean_of(const ExtendedSum *sum, double per_element) {
  const double total = sum->value.fraction + (isfinite(sum->value.fraction) ? sum->lost : 0);
  return per_element == 0 ? extend(0) : scaled(total * per_element, sum->value.exponent);
}

static double real_at(const char *reals, size_t index) {
  double value;
  memcpy(&value, reals + index * sizeof value, sizeof value);
  return value;
}

void normops_start_extended(ExtendedRow *row, const Constants *constants, bool frozen,
                            const char *planes) {
  const int unscale = -ilogb(real_at(plane(planes, SCALE), 0));
  const ExtendedSum zero = {extend(0), 0};
  *row = (ExtendedRow){scaled(real_at(plane(planes, CENTRE), 0), unscale),
                       extend(0),
                       scaled(real_at(plane(planes, RSTD), 0), -unscale),
                       zero,
                       zero,
                       0,
                       0};
  if (frozen)
    return;
  const double drift =
      constants->mean ? real_at(plane(planes, SUM), 0) * constants->per_element : 0;
  const double variance =
      fmax(real_at(plane(planes, SQUARES), 0) * constants->per_element - drift * drift, 0);
  const Extended deviation =
      root(plus(scaled(variance, 2 * unscale), extend(constants->added_eps)));
  const bool is_clamped = plus(deviation, extend(-constants->clamp_eps)).fraction < 0;
  const Extended norm = is_clamped ? extend(constants->clamp_eps) : deviation;
  row->drift = scaled(drift, unscale);
  row->rstd = norm.fraction == 0 ? norm : scaled(1 / norm.fraction, -norm.exponent);
  row->per_g = constants->mean ? constants->per_element : 0;
  row->per_gz = is_clamped ? 0 : constants->per_element;
}

static char *element(const Tile *tile, int op, size_t line, size_t at) {
  return tile->data[op] + (ptrdiff_t)line * tile->stride[op] + at * sizeof(double);
}

static Extended input(const Tile *tile, int op, size_t line, size_t at) {
  return extend(real_at(element(tile, op, line, at), 0));
}

static void output(const Tile *tile, int op, size_t line, size_t at, Extended value) {
  const double rounded = at_exponent(value, 0);
  memcpy(element(tile, op, line, at), &rounded, sizeof rounded);
}

static void take_tile(const Tile *tile, bool writes) {
  ExtendedRow *row = (ExtendedRow *)(void *)tile->scales;
  const Extended mean_g = mean_of(&row->g, row->per_g), mean_gz = mean_of(&row->gz, row->per_gz);
  for (size_t line = 0; line < tile->lines; line++) {
    for (size_t at = 0; at < tile->length; at++) {
      const Extended d =
          plus(plus(input(tile, OP_S, line, at), negated(row->centre)), negated(row->drift));
      const Extended z = times(d, row->rstd), dy = input(tile, OP_DY, line, at);
      const Extended g = times(dy, input(tile, OP_WEIGHT, line, at));
      if (!writes) {
        add_to(&row->g, g);
        add_to(&row->gz, times(g, z));
        continue;
      }
      Extended dx = plus(g, negated(mean_g));
      dx = times(row->per_gz == 0 ? dx : plus(dx, negated(times(z, mean_gz))), row->rstd);
      output(tile, OP_DX, line, at,
             tile->data[OP_DRESIDUAL] ? plus(dx, input(tile, OP_DRESIDUAL, line, at)) : dx);
      output(tile, OP_DWEIGHT, line, at, plus(input(tile, OP_DWEIGHT, line, at), times(dy, z)));
      output(tile, OP_DBIAS, line, at, plus(input(tile, OP_DBIAS, line, at), dy));
    }
  }
}

static void add_up(const Tile *tile) { take_tile(tile, false); }
static void write_out(const Tile *tile) { take_tile(tile, true); }

#define ALL_DOUBLES                                                                                \
  {                                                                                                \
    .type = {[OP_S] = NORMOPS_F64,                                                                 \
             [OP_DX] = NORMOPS_F64,                                                                \
             [OP_WEIGHT] = NORMOPS_F64,                                                            \
             [OP_DY] = NORMOPS_F64},                                                               \
    .mean = true                                                                                   \
  }
const Kernel normops_extended_sums[2] = {{ALL_DOUBLES, add_up}};
const Kernel normops_extended_gradients[2] = {{ALL_DOUBLES, write_out}};
