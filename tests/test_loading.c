/* The shared library through dlopen, which gives each test a copy that was never called. */
#include "allocator.h"
#include "kernels/tiers/list.h"
#include "smoke.h"
#include "suite.h"

#include <dlfcn.h>
#include <pthread.h>

enum { RACERS = 8 };

static void *library;
#define SYMBOL(name) ((__typeof__(name) *)dlsym(library, #name))

static void open_library(const char *cap) {
  assert_int_equal(cap ? setenv("NORMOPS_ISA", cap, 1) : unsetenv("NORMOPS_ISA"), 0);
  library = dlopen(LIBRARY_PATH, RTLD_NOW);
  if (!library)
    fail_msg("%s", dlerror());
}

static void close_library(void) {
  assert_int_equal(dlclose(library), 0);
  assert_null(dlopen(LIBRARY_PATH, RTLD_NOW | RTLD_NOLOAD));
}

/* Each thread returns its argument if all went well. */
static void assert_on_threads(int count, void *(*body)(void *), void *argument) {
  pthread_t threads[RACERS];
  for (int i = 0; i < count; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, body, argument), 0);
  for (int i = 0; i < count; i++) {
    void *result;
    assert_int_equal(pthread_join(threads[i], &result), 0);
    assert_ptr_equal(result, argument);
  }
}

static bool fails_naming(const char *word, normops_dtype dtype, double eps) {
  float x = 1;
  return SYMBOL(normops_l2_norm)(dtype, 1, 1, &x, eps, &x) == NORMOPS_INVALID_ARGUMENT &&
         strstr(SYMBOL(normops_last_error)(), word);
}

TEST(repeated_dlopen_and_dlclose) {
  for (int i = 0; i < 50; i++) {
    open_library(NULL);
    assert_string_equal(SYMBOL(normops_version)(), VERSION);
    assert_string_equal(SYMBOL(normops_last_error)(), "");
    assert_true(gives_known_answer(SYMBOL(normops_l2_norm)));
    assert_true(fails_naming("eps", NORMOPS_F32, -1));
    close_library();
  }
}

/* The loader allocates a thread's TLS on first use, so a success must not touch the message. */
static void *race(void *start) {
  l2_norm_function *l2_norm = SYMBOL(normops_l2_norm);
  pthread_barrier_wait(start);
  const size_t requests = allocations.requests;
  return gives_known_answer(l2_norm) && allocations.requests == requests ? start : NULL;
}

TEST(first_calls_race_and_allocate_nothing) {
  pthread_barrier_t start;
  assert_int_equal(pthread_barrier_init(&start, NULL, RACERS), 0);
  for (int i = 0; i < cases(30); i++) {
    open_library(NULL);
    assert_on_threads(RACERS, race, &start);
    close_library();
  }
  assert_int_equal(pthread_barrier_destroy(&start), 0);
}

static void *fail_differently(void *token) {
  return !strstr(SYMBOL(normops_last_error)(), "eps") && fails_naming("dtype", 0, 0) ? token : NULL;
}

TEST(the_last_error_belongs_to_its_thread_and_outlasts_a_success) {
  open_library(NULL);
  assert_true(fails_naming("eps", NORMOPS_F32, -1));
  assert_on_threads(RACERS, fail_differently, &library);
  assert_true(gives_known_answer(SYMBOL(normops_l2_norm)));
  assert_non_null(strstr(SYMBOL(normops_last_error)(), "eps"));
  close_library();
}

/* This architecture's tiers, lowest first, and how many of them the compiler's runtime finds. */
#define NAME(tier) #tier,
static const char *const tiers[] = {EACH_TIER(NAME)};
#define BUILT(tier) IS_BUILT(tier),
static const bool is_built[] = {EACH_TIER(BUILT)};

#if defined(__x86_64__) || defined(__i386__)
static size_t count_usable(void) {
#if IS_BUILT(avx512bf16) /* older compilers do not know the name */
  if (__builtin_cpu_supports("avx512bf16"))
    return 5;
#endif
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    return 4;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return 3;
  return __builtin_cpu_supports("sse4.1") ? 2 : 1;
}
#elif defined(__aarch64__)
/* Linux lets a program read the CPU's ID registers, which the library does not use. */
static size_t count_usable(void) {
#ifdef __linux__
  uint64_t isar0, isar1;
  __asm__("mrs %0, ID_AA64ISAR0_EL1; mrs %1, ID_AA64ISAR1_EL1" : "=r"(isar0), "=r"(isar1));
  const bool has_fhm = isar0 >> 48 & 0xF, has_bf16 = isar1 >> 44 & 0xF;
  return has_fhm && has_bf16 ? 3 : 2;
#else
  return 2;
#endif
}
#else
static size_t count_usable(void) { return 1; }
#endif

static const char *best_up_to(size_t tier) {
  while (tier >= count_usable() || !is_built[tier])
    tier--;
  return tiers[tier];
}

static void assert_choice(const char *cap, const char *expected) {
  open_library(cap);
  assert_string_equal(SYMBOL(normops_isa)(), expected);
  for (size_t i = 0; i < COUNT(tiers); i++) { /* the cap does not bind normops_set_isa */
    const bool usable = i < count_usable() && is_built[i];
    assert_int_equal(SYMBOL(normops_set_isa)(tiers[i]), usable ? NORMOPS_OK : NORMOPS_UNSUPPORTED);
    assert_string_equal(SYMBOL(normops_isa)(), best_up_to(i));
  }
  assert_int_equal(SYMBOL(normops_set_isa)(NULL), NORMOPS_OK);
  assert_string_equal(SYMBOL(normops_isa)(), expected);
  close_library();
}

TEST(the_best_tier_is_chosen) { assert_choice(NULL, best_up_to(COUNT(tiers) - 1)); }

TEST(normops_isa_caps_the_choice) {
  for (size_t i = 0; i < COUNT(tiers); i++)
    assert_choice(tiers[i], best_up_to(i));
}

TEST(an_unknown_normops_isa_is_ignored) {
  assert_choice("avx9000", best_up_to(COUNT(tiers) - 1));
  assert_choice("", best_up_to(COUNT(tiers) - 1));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(repeated_dlopen_and_dlclose),
      cmocka_unit_test(first_calls_race_and_allocate_nothing),
      cmocka_unit_test(the_last_error_belongs_to_its_thread_and_outlasts_a_success),
      cmocka_unit_test(the_best_tier_is_chosen),
      cmocka_unit_test(normops_isa_caps_the_choice),
      cmocka_unit_test(an_unknown_normops_isa_is_ignored),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
