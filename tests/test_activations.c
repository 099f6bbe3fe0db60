/* The activations, on a sample of the floats and doubles. To try every float, which takes minutes:
 * test_activations TIER all. A flag's value after that tries only that activation. */
#include "formula.h"
#include "suite.h"

enum { BATCH_SIZE = 4096, USUAL_BATCHES = 256, ALL_BATCHES = 1 << 20, RUN = 256 };

static bool exhaustive;
static uint32_t chosen = ACTIVATIONS;

static const struct {
  uint32_t flag;
  const char *name;
} activations[] = {{NORMOPS_SILU, "SiLU"},
                   {NORMOPS_SIGMOID, "sigmoid"},
                   {NORMOPS_RELU, "ReLU"},
                   {NORMOPS_GELU, "GELU"},
                   {NORMOPS_GELU_TANH, "GELU's tanh form"}};

typedef union {
  float f32[BATCH_SIZE];
  double f64[BATCH_SIZE];
} batch;

/* Where a call takes t. The other factors are exactly 1. */
typedef enum { AS_GATE, AS_FIRST_GATE, AS_VALUE, USES } use;

static void activate(uint32_t flag, use how, normops_dtype dtype, const batch *t, batch *a) {
  static const float one = 1;
  const normops_tensor variance = normops_vector(&one, NORMOPS_F32, 1);
  const normops_tensor in = normops_vector(t, dtype, BATCH_SIZE), out = normops_like(&in, a);
  normops_args args = normops_make_args(NORMOPS_RMS, how == AS_VALUE ? &in : &out, &out, 0);
  args.flags = flag | NORMOPS_GIVEN_STATS | (how == AS_FIRST_GATE ? NORMOPS_GATE_FIRST : 0);
  args.variance = &variance;
  args.gate = how == AS_VALUE ? NULL : &in;
  for (int i = 0; i < BATCH_SIZE && dtype == NORMOPS_F32; i++)
    a->f32[i] = 1;
  for (int i = 0; i < BATCH_SIZE && dtype == NORMOPS_F64; i++)
    a->f64[i] = 1;
  assert_ok(normops_forward(&args));
}

static double at(normops_dtype dtype, const batch *values, int i) {
  return dtype == NORMOPS_F32 ? values->f32[i] : values->f64[i];
}

/* The reference's own doubles are exact enough for floats. */
static long double exact(uint32_t flag, normops_dtype dtype, double t) {
  if (fabs(t) > 800) /* spares libm's slow paths */
    return flag == NORMOPS_SIGMOID ? t > 0 : t > 0 ? t : flag == NORMOPS_RELU ? 0 : -0.0;
  if (fabs(t) < 0x1p-60 && flag != NORMOPS_RELU) /* and so does this */
    return flag == NORMOPS_SIGMOID ? 0.5 : t / 2;
  if (dtype == NORMOPS_F32 || flag == NORMOPS_RELU)
    return activation(flag, t);
  const long double u = t;
  if (flag == NORMOPS_GELU)
    return u / 2 * (1 + erfl(u / sqrtl(2)));
  if (flag == NORMOPS_GELU_TANH)
    return u / 2 * (1 + tanhl(sqrtl(2 / acosl(-1)) * (u + 0.044715L * u * u * u)));
  return (flag == NORMOPS_SILU ? u : 1) / (1 + expl(-u));
}

/* Returns the worst error as a share of the allowed one. */
static double assert_within_bound(uint32_t flag, normops_dtype dtype, const batch *t,
                                  const batch *a) {
  double worst = 0;
  for (int i = 0; i < BATCH_SIZE; i++) {
    const double input = at(dtype, t, i), result = at(dtype, a, i);
    if (!isfinite(input)) {
      assert_true(!isnan(input) || isnan(result));
      continue;
    }
    const long double expected = exact(flag, dtype, input);
    const double error = fabs((double)(result - expected));
    const double allowed = activation_bound(flag, dtype == NORMOPS_F64, input, (double)expected);
    if (!(error <= allowed) || !signbit(result) != !signbit(expected))
      fail_msg("flag %u: a(%a) is %a, not %a", flag, input, result, (double)expected);
    if (error > worst * allowed)
      worst = error / allowed;
  }
  return worst;
}

/* The same for floats that are consecutive, many times faster. Over a run of them a(t) is so close
 * to a parabola through three exact values that the error, at most 2^-30 relative, hardly counts.
 */
static double assert_run_within_bound(uint32_t flag, const float *t, const float *a, double worst) {
  const double first = t[0], half = ((double)t[RUN - 1] - first) / 2;
  const double start = (double)exact(flag, NORMOPS_F32, first),
               middle = (double)exact(flag, NORMOPS_F32, first + half),
               end = (double)exact(flag, NORMOPS_F32, first + 2 * half);
  const double slope = (middle - start) / half,
               bend = (end - middle - (middle - start)) / (2 * half * half);
  const double allowed = fmin(activation_bound(flag, false, first, start),
                              activation_bound(flag, false, first + 2 * half, end));
  const double limit = worst * allowed;
  for (int i = 0; i < RUN; i++) {
    const double way = t[i] - first,
                 error = fabs(a[i] - (start + way * (slope + (way - half) * bend)));
    if (error <= limit)
      continue;
    if (!(error <= allowed))
      fail_msg("flag %u: a(%a) is %a, off by %a", flag, t[i], a[i], error);
    worst = fmax(worst, error / allowed);
  }
  return worst;
}

static double assert_floats_within_bound(uint32_t flag, const batch *t, const batch *a,
                                         double worst) {
  if (!isfinite(t->f32[0]))
    return fmax(worst, assert_within_bound(flag, NORMOPS_F32, t, a));
  for (int i = 0; i < BATCH_SIZE; i += RUN)
    worst = assert_run_within_bound(flag, t->f32 + i, a->f32 + i, worst);
  return worst;
}

static void assert_same(normops_dtype dtype, const batch *t, const batch *a, const batch *b) {
  for (int i = 0; i < BATCH_SIZE; i++)
    if (isfinite(at(dtype, t, i)) && bits_of(at(dtype, a, i)) != bits_of(at(dtype, b, i)))
      fail_msg("a(%a) is both %a and %a", at(dtype, t, i), at(dtype, a, i), at(dtype, b, i));
}

static void assert_same_everywhere(uint32_t flag, normops_dtype dtype, const batch *t,
                                   const batch *a) {
  static batch other;
  for (use how = AS_FIRST_GATE; how < USES; how++) {
    activate(flag, how, dtype, t, &other);
    assert_same(dtype, t, a, &other);
  }
  if (!tier_has_fma())
    return;
  const char *tier = normops_isa();
  assert_ok(normops_set_isa("scalar"));
  activate(flag, AS_GATE, dtype, t, &other);
  assert_ok(normops_set_isa(tier));
  assert_same(dtype, t, a, &other);
}

typedef void batch_source(batch *t, int index, int count);

/* The start of each of `count` equal ranges of the bit patterns. */
static void consecutive_floats(batch *t, int index, int count) {
  const uint32_t first = (uint32_t)((uint64_t)index * ALL_BATCHES / (uint64_t)count * BATCH_SIZE);
  for (uint32_t i = 0; i < BATCH_SIZE; i++) {
    const uint32_t bits = first + i;
    memcpy(&t->f32[i], &bits, sizeof bits);
  }
}

static void sweep(normops_dtype dtype, batch_source *source, int count) {
  static batch t, a;
  for (size_t which = 0; which < COUNT(activations); which++) {
    const uint32_t flag = activations[which].flag;
    double worst = 0;
    if (!(flag & chosen))
      continue;
    for (int index = 0; index < count; index++) {
      source(&t, index, count);
      activate(flag, AS_GATE, dtype, &t, &a);
      worst = source == consecutive_floats ? assert_floats_within_bound(flag, &t, &a, worst)
                                           : fmax(worst, assert_within_bound(flag, dtype, &t, &a));
      if (index % (1 + count / 32) == 0)
        assert_same_everywhere(flag, dtype, &t, &a);
    }
    printf("%s: %.3f of the bound at worst\n", activations[which].name, worst);
  }
}

/* One float from each of count * BATCH_SIZE equal ranges of the bit patterns. */
static void spread_floats(batch *t, int index, int count) {
  const uint64_t range = ((uint64_t)ALL_BATCHES + (uint64_t)count - 1) / (uint64_t)count;
  for (int i = 0; i < BATCH_SIZE; i++) {
    const uint64_t number = (uint64_t)index * BATCH_SIZE + (uint64_t)i;
    const uint32_t bits = (uint32_t)(number * range + mix(number, 0) % range);
    memcpy(&t->f32[i], &bits, sizeof bits);
  }
}

/* Any bits, the range where the exponential matters, and the neighbourhood of 0, in turn. */
static void random_doubles(batch *t, int index, int count) {
  generator random = seeded(mix((uint64_t)index, (uint64_t)count));
  for (int i = 0; i < BATCH_SIZE; i++) {
    const uint64_t bits = draw(&random);
    const double uniform = (double)(int64_t)bits * 0x1p-63;
    t->f64[i] = i % 3 == 0 ? from_bits(bits) : uniform * (i % 6 == 1 ? 760 : i % 6 == 4 ? 8 : 40);
  }
}

static const double edges[] = {0,        DBL_TRUE_MIN, FLT_TRUE_MIN, FLT_MIN,     87.33654,
                               88.72284, 103.97208,    708.3964185,  709.7827129, 745.1332191,
                               FLT_MAX,  DBL_MAX,      NAN};

static void edge_floats(batch *t, int index, int count) {
  for (int i = 0; i < BATCH_SIZE; i++)
    t->f32[i] = (float)edges[i % COUNT(edges)] * (2 * index < count ? 1.0F : -1.0F);
}

static void edge_doubles(batch *t, int index, int count) {
  for (int i = 0; i < BATCH_SIZE; i++)
    t->f64[i] = edges[i % COUNT(edges)] * (2 * index < count ? 1 : -1);
}

TEST(floats) {
  const int count = cases(USUAL_BATCHES);
  sweep(NORMOPS_F32, spread_floats, count > ALL_BATCHES ? ALL_BATCHES : count);
  sweep(NORMOPS_F32, consecutive_floats, exhaustive || count > ALL_BATCHES ? ALL_BATCHES : count);
}

TEST(doubles) { sweep(NORMOPS_F64, random_doubles, exhaustive ? 1 << 11 : cases(64)); }

TEST(the_edges_of_the_exponential) {
  sweep(NORMOPS_F32, edge_floats, 2);
  sweep(NORMOPS_F64, edge_doubles, 2);
}

TEST(infinities_give_the_limits) {
  static batch t, a;
  for (normops_dtype dtype = NORMOPS_F32; dtype <= NORMOPS_F64; dtype += 3) {
    store(dtype, &t, INFINITY);
    store(dtype, (char *)&t + size_of(dtype), -INFINITY);
    activate(NORMOPS_SIGMOID, AS_GATE, dtype, &t, &a);
    assert_true(fabs(at(dtype, &a, 0) - 1) <= 0x1p-20 && fabs(at(dtype, &a, 1)) <= 0x1p-100);
    for (size_t which = 0; which < COUNT(activations); which++) {
      const uint32_t flag = activations[which].flag;
      activate(flag, AS_GATE, dtype, &t, &a);
      assert_true(flag == NORMOPS_SIGMOID || at(dtype, &a, 0) == INFINITY);
      assert_true(at(dtype, &a, 1) == 0 || /* or the formula's NaN */
                  (isnan(at(dtype, &a, 1)) && flag & (NORMOPS_SILU | NORMOPS_GELU_TANH)));
    }
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(floats),
      cmocka_unit_test(doubles),
      cmocka_unit_test(the_edges_of_the_exponential),
      cmocka_unit_test(infinities_give_the_limits),
  };
  exhaustive = argc > 2 && strcmp(argv[2], "all") == 0;
  if (argc > 3)
    chosen = (uint32_t)strtoul(argv[3], NULL, 0);
  return RUN_ON_TIER(argc, argv, tests);
}
