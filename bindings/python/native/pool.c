#include <Python.h>

#include "pool.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#ifndef _WIN32
#include <pthread.h>
#endif
#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

enum { MAX_HELPERS = 1023 };

/* Threads claim tasks as they arrive, the caller among them. */
typedef struct {
  task_function *task; /* NULL tells a helper to end */
  void *arg;
  size_t count;
  atomic_size_t claimed;
} job;

/* Whoever sets `reserved` owns the fields that are not atomic, so the pool needs no lock. */
struct helper {
  atomic_bool reserved;
  bool running;
  atomic_bool woken;             /* `wake` has been released, and must not be released twice */
  helper *next;                  /* in its owner's list */
  _Atomic(job *) offer;          /* the helper takes it, or else its owner takes it back */
  PyThread_type_lock wake, done; /* used as signals: held until the other side releases them */
  long os_thread;
};

static helper pool[MAX_HELPERS];

#ifdef __linux__
static long current_os_thread(void) { return syscall(SYS_gettid); }

/* Python cannot join these threads, and its warning about fork counts those that are exiting. */
static void await_exit(long os_thread) {
  while (syscall(SYS_tgkill, getpid(), os_thread, 0) == 0)
    sched_yield();
}
#else
static long current_os_thread(void) { return 0; }
static void await_exit(long Py_UNUSED(os_thread)) {}
#endif

static void work_on(job *shared) {
  for (size_t index; (index = atomic_fetch_add(&shared->claimed, 1)) < shared->count;)
    shared->task(shared->arg, index);
}

static void serve(void *argument) {
  helper *self = argument;
  self->os_thread = current_os_thread();
  for (bool ending = false; !ending;) {
    PyThread_acquire_lock(self->wake, WAIT_LOCK);
    atomic_store(&self->woken, false);
    job *taken = atomic_exchange(&self->offer, NULL);
    if (!taken)
      continue;
    ending = !taken->task;
    work_on(taken);
    PyThread_release_lock(self->done);
  }
}

static void offer(helper *self, job *shared) {
  atomic_store(&self->offer, shared);
  if (!atomic_exchange(&self->woken, true))
    PyThread_release_lock(self->wake);
}

static bool make_signal(PyThread_type_lock *signal) {
  if (*signal)
    return true;
  *signal = PyThread_allocate_lock();
  return *signal && PyThread_acquire_lock(*signal, WAIT_LOCK);
}

static bool start(helper *self) {
  if (!make_signal(&self->wake) || !make_signal(&self->done))
    return false;
  /* threading.stack_size may be as low as 32 KiB, which the library alone can need. */
  const size_t stack_size = PyThread_get_stacksize();
  if (stack_size)
    PyThread_set_stacksize(0);
  self->running = PyThread_start_new_thread(serve, self) != (unsigned long)-1;
  if (stack_size)
    PyThread_set_stacksize(stack_size);
  return self->running;
}

helper *pool_reserve(size_t wanted, size_t *count) {
  helper *list = NULL;
  *count = 0;
  for (size_t i = 0; i < wanted && i < MAX_HELPERS; i++) {
    helper *candidate = &pool[i];
    if (atomic_exchange(&candidate->reserved, true))
      continue;
    if (!candidate->running && !start(candidate)) {
      atomic_store(&candidate->reserved, false);
      break;
    }
    candidate->next = list;
    list = candidate;
    ++*count;
  }
  return list;
}

void pool_release(helper *helpers) {
  while (helpers) {
    helper *next = helpers->next;
    atomic_store(&helpers->reserved, false);
    helpers = next;
  }
}

void pool_run(void *helpers, task_function *task, void *arg, size_t count) {
  job shared = {.task = task, .arg = arg, .count = count};
  helper *unasked = helpers;
  for (size_t threads = 1; unasked && threads < count; threads++, unasked = unasked->next)
    offer(unasked, &shared);
  work_on(&shared);
  /* A helper that has not woken yet loses its offer, so it delays nothing. */
  for (helper *asked = helpers; asked != unasked; asked = asked->next)
    if (!atomic_exchange(&asked->offer, NULL))
      PyThread_acquire_lock(asked->done, WAIT_LOCK);
}

void pool_stop(void) {
  static job end;
  for (helper *each = pool; each < pool + MAX_HELPERS; each++) {
    if (atomic_exchange(&each->reserved, true))
      continue;
    if (each->running) {
      offer(each, &end);
      PyThread_acquire_lock(each->done, WAIT_LOCK);
      await_exit(each->os_thread);
      each->running = false;
    }
    atomic_store(&each->reserved, false);
  }
}

#ifdef _WIN32
int pool_watch_forks(void) { return 0; }
#else
/* The child has none of the helpers that another thread's call kept running. */
static void forget_helpers(void) { memset(pool, 0, sizeof pool); }

int pool_watch_forks(void) { return pthread_atfork(pool_stop, NULL, forget_helpers); }
#endif
