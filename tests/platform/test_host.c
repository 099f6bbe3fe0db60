/* What loading the library that argv names, and keeping its messages, costs the process. */
#include "allocator.h"
#include "smoke.h"
#include "suite.h"

#include <dlfcn.h>
#include <float.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *path;
static void *library;
static l2_norm_function *l2_norm;
static const char *(*last_error)(void);

static bool open_library(void) {
  library = dlopen(path, RTLD_NOW);
  if (!library)
    return false;
  l2_norm = (l2_norm_function *)dlsym(library, "normops_l2_norm");
  last_error = (const char *(*)(void))dlsym(library, "normops_last_error");
  return true;
}

static bool refuses(void) {
  float x = 1;
  return l2_norm(NORMOPS_F32, 1, 1, &x, -1, &x) == NORMOPS_INVALID_ARGUMENT;
}

static bool refuses_with_cause(void) { return refuses() && strstr(last_error(), "eps"); }

static void *refuse_on_thread(void *token) { return refuses_with_cause() ? token : NULL; }

static bool passes_on_thread(void *(*body)(void *)) {
  pthread_t thread;
  void *result = NULL;
  return pthread_create(&thread, NULL, body, &library) == 0 && pthread_join(thread, &result) == 0 &&
         result;
}

/* In a child, which may use up what it likes. */
static void assert_in_child(bool (*passes)(void)) {
  const pid_t child = fork();
  if (child == 0)
    _exit(!passes());
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

static bool keeps_subnormals(void) {
  volatile float least_normal = FLT_MIN, half = least_normal / 2;
  return half * 2 == least_normal;
}

static bool loads_and_keeps_subnormals(void) {
  return open_library() && gives_known_answer(l2_norm) && keeps_subnormals();
}

TEST(loading_does_not_flush_to_zero) { assert_in_child(loads_and_keeps_subnormals); }

static char **tls_place; /* shared with the children, whose memory is laid out alike */

static bool load_static_tls_user(void) {
  void *user = dlopen(STATIC_TLS_USER, RTLD_NOW);
  if (user)
    *tls_place = ((char *(*)(void))dlsym(user, "static_tls_block"))();
  return user;
}

static bool load_both(void) {
  return open_library() && refuses_with_cause() && load_static_tls_user();
}

TEST(a_later_library_gets_all_the_static_tls) {
  assert_in_child(load_static_tls_user);
  const char *alone = *tls_place;
  assert_in_child(load_both);
  assert_ptr_equal(*tls_place, alone);
}

static void *call_with_full_heap(void *token) {
  allocations.refuse_from = allocations.requests + 1;
  const bool survived = gives_known_answer(l2_norm) && refuses() && *last_error();
  allocations.refuse_from = 0;
  return survived && refuses_with_cause() ? token : NULL;
}

static bool survives_full_heap(void) {
  return load_static_tls_user() && open_library() && passes_on_thread(call_with_full_heap);
}

TEST(a_refusal_needs_no_heap) {
  if (SANITIZED)
    skip();
  assert_in_child(survives_full_heap);
}

static int take_all_keys(void) {
  int count = 0;
  for (pthread_key_t key; pthread_key_create(&key, NULL) == 0;)
    count++;
  return count;
}

static bool survives_without_keys(void) {
  return take_all_keys() && open_library() && refuses() && *last_error();
}

TEST(a_refusal_needs_no_key) { assert_in_child(survives_without_keys); }

enum { ROUNDS = 100, LEAK_BYTES = ROUNDS * 128 };

static bool returns_its_keys(void) {
  for (int i = 0; i < ROUNDS; i++)
    if (!open_library() || !refuses_with_cause() || dlclose(library) != 0)
      return false;
  return take_all_keys() > PTHREAD_KEYS_MAX - ROUNDS / 2;
}

TEST(unloading_returns_the_key) { assert_in_child(returns_its_keys); }

static bool frees_messages(void) {
  bool passed = open_library() && passes_on_thread(refuse_on_thread);
  const size_t in_use = mallinfo2().uordblks;
  for (int i = 0; i < ROUNDS; i++)
    passed = passed && passes_on_thread(refuse_on_thread);
  return passed && mallinfo2().uordblks < in_use + LEAK_BYTES;
}

TEST(a_message_ends_with_its_thread) {
  if (SANITIZED)
    skip();
  assert_in_child(frees_messages);
}

static void *outlive_library(void *barrier) {
  const bool refused = refuses_with_cause();
  pthread_barrier_wait(barrier);
  pthread_barrier_wait(barrier);
  return refused ? barrier : NULL;
}

static bool unloads_under_a_thread(void) {
  pthread_barrier_t barrier;
  pthread_t thread;
  if (!open_library() || pthread_barrier_init(&barrier, NULL, 2) != 0 ||
      pthread_create(&thread, NULL, outlive_library, &barrier) != 0)
    return false;
  pthread_barrier_wait(&barrier);
  const bool unloaded = dlclose(library) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  pthread_barrier_wait(&barrier);
  void *result = NULL;
  return pthread_join(thread, &result) == 0 && result && unloaded;
}

TEST(a_thread_with_a_message_may_outlive_the_library) { assert_in_child(unloads_under_a_thread); }

int main(int argc, char **argv) {
  tls_place =
      mmap(NULL, sizeof *tls_place, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (argc != 2 || tls_place == MAP_FAILED)
    return EXIT_FAILURE;
  path = argv[1];
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(loading_does_not_flush_to_zero),
      cmocka_unit_test(a_later_library_gets_all_the_static_tls),
      cmocka_unit_test(a_refusal_needs_no_heap),
      cmocka_unit_test(a_refusal_needs_no_key),
      cmocka_unit_test(unloading_returns_the_key),
      cmocka_unit_test(a_message_ends_with_its_thread),
      cmocka_unit_test(a_thread_with_a_message_may_outlive_the_library),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
