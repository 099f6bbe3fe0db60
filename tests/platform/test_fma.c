/* The software FMA against this system's. */
#include "platform/fma.h"
#include "suite.h"

#include <float.h>

/* Few significant bits and close exponents make ties and cancellation common. */
static double draw_factor(generator *random, int digits, int exponent) {
  const uint64_t bits = draw(random) >> (64 - digits);
  const int gap = (int)(draw(random) % digits), start = (int)(draw(random) % (digits - gap));
  const uint64_t run = ((UINT64_C(1) << gap) - 1) << start;
  const double size =
      ldexp((double)(draw(random) % 2 ? bits | run : bits & ~run), exponent - digits);
  return draw(random) % 2 ? size : -size;
}

static int draw_within(generator *random, int most) {
  return (int)(draw(random) % (2 * most + 1)) - most;
}

static void assert_same(double a, double b, double c, double result, double expected) {
  if (isnan(expected) ? !isnan(result) : bits_of(result) != bits_of(expected))
    fail_msg("%a * %a + %a is %a, not %a", a, b, c, expected, result);
}

static void check_double(double a, double b, double c) {
  assert_same(a, b, c, normops_software_fma(a, b, c), fma(a, b, c));
}

static void check_float(double a, double b, double c) {
  const float x = (float)a, y = (float)b, z = (float)c;
  assert_same(x, y, z, normops_software_fmaf(x, y, z), fmaf(x, y, z));
}

static void check_random(void (*check)(double, double, double), int digits, int range) {
  generator random = seeded(1);
  for (int i = 0; i < cases(300000); i++) {
    const int first = draw_within(&random, range), second = draw_within(&random, range);
    const double a = draw_factor(&random, digits, first), b = draw_factor(&random, digits, second);
    check(a, b, draw_factor(&random, digits, first + second + draw_within(&random, 3 * digits)));
    check(a, b, -a * b);
  }
}

TEST(random_doubles) { check_random(check_double, DBL_MANT_DIG, 1080); }
TEST(random_floats) { check_random(check_float, FLT_MANT_DIG, 150); }

TEST(special_values) {
  const double sizes[] = {0, DBL_TRUE_MIN, DBL_MIN, FLT_TRUE_MIN, FLT_MIN, 0.5, 1,
                          2, FLT_MAX,      DBL_MAX, INFINITY,     NAN};
  const size_t n = COUNT(sizes);
  for (size_t i = 0; i < n * n * n * 4; i++) {
    const double a = sizes[i / 4 % n], b = sizes[i / 4 / n % n], c = sizes[i / 4 / n / n];
    check_double(i & 1 ? a : -a, b, i & 2 ? c : -c);
    check_float(i & 1 ? a : -a, b, i & 2 ? c : -c);
  }
}

/* The product is just under half a unit of c's last place, and c is odd. */
TEST(a_sum_that_is_a_tie_only_in_double) {
  check_float(1 + 0x1p-23, 0x1p-24 - 0x1p-47, 1 + 0x1p-23);
  check_float(0x1p-75 + 0x1p-98, 0x1p-75 - 0x1p-98, 0x1p-127 + 0x1p-149);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_doubles), cmocka_unit_test(random_floats),
      cmocka_unit_test(special_values), cmocka_unit_test(a_sum_that_is_a_tie_only_in_double)};
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
