#include "threads.h"

#include <stdatomic.h>

/* Below this a call takes a few microseconds, and winning the GIL back could take far longer. */
#define MIN_ELEMENTS_WITHOUT_GIL (1 << 14)
/* A sleeping pool thread takes some tens of microseconds to start on its share. */
#define MIN_ELEMENTS_PER_POOL_THREAD (1 << 19)

static _Atomic Py_ssize_t pool_threads = 1; /* counting the caller */

PyObject *get_pool_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
  return PyLong_FromSsize_t(pool_threads);
}

PyObject *set_pool_threads(PyObject *Py_UNUSED(module), PyObject *args) {
  Py_ssize_t threads = 0;
  if (!PyArg_ParseTuple(args, "n", &threads))
    return NULL;
  if (threads < 1)
    return PyErr_Format(PyExc_ValueError, "threads must be at least 1, not %zd", threads);
  if (atomic_exchange(&pool_threads, threads) > threads)
    pool_stop();
  return Py_NewRef(Py_None);
}

/* PyTorch's threads, through its stable C interface */

typedef void range_function(int64_t begin, int64_t end, void *context);
typedef int32_t parallel_for_function(int64_t begin, int64_t end, int64_t grain,
                                      range_function *body, void *context);
typedef int32_t thread_count_function(uint32_t *count);

static parallel_for_function *_Atomic torch_parallel_for;
static thread_count_function *_Atomic torch_get_num_threads;

typedef struct {
  task_function *task;
  void *arg;
} closure;

static void run_range(int64_t begin, int64_t end, void *context) {
  const closure *body = context;
  for (int64_t index = begin; index < end; index++)
    body->task(body->arg, (size_t)index);
}

/* PyTorch fails only for a negative grain or a body that throws. */
static void run_on_torch(void *Py_UNUSED(context), task_function *task, void *arg, size_t count) {
  closure body = {task, arg};
  torch_parallel_for(0, (int64_t)count, 1, run_range, &body);
}

PyObject *use_torch_threads(PyObject *Py_UNUSED(module), PyObject *args) {
  unsigned long long parallel_for = 0, get_num_threads = 0;
  if (!PyArg_ParseTuple(args, "KK", &parallel_for, &get_num_threads))
    return NULL;
  torch_parallel_for = (parallel_for_function *)(uintptr_t)parallel_for;
  torch_get_num_threads = (thread_count_function *)(uintptr_t)get_num_threads;
  return Py_NewRef(Py_None);
}

const normops_executor *team_begin(team *self, bool on_torch, int64_t elements) {
  self->caller = NULL;
  self->helpers = NULL;
  if (elements < MIN_ELEMENTS_WITHOUT_GIL)
    return NULL;
  if (on_torch) {
    uint32_t threads = 1;
    torch_get_num_threads(&threads);
    self->executor = (normops_executor){run_on_torch, NULL, threads};
  } else {
    const int64_t shares = elements / MIN_ELEMENTS_PER_POOL_THREAD;
    const int64_t limit = pool_threads, threads = shares < limit ? shares : limit;
    size_t helpers = 0;
    if (threads > 1)
      self->helpers = pool_reserve((size_t)threads - 1, &helpers);
    self->executor = (normops_executor){pool_run, self->helpers, 1 + helpers};
  }
  self->caller = PyEval_SaveThread();
  return self->executor.threads > 1 ? &self->executor : NULL;
}

void team_end(team *self) {
  pool_release(self->helpers);
  if (self->caller)
    PyEval_RestoreThread(self->caller);
}
