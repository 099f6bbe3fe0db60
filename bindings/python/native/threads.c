#include "threads.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Below this a call takes a few microseconds, and winning the GIL back could take far longer. */
#define MIN_ELEMENTS_WITHOUT_GIL (1 << 14)
/* A sleeping pool thread takes some tens of microseconds to start on its share. */
#define MIN_ELEMENTS_PER_POOL_THREAD (1 << 19)

typedef void task_function(void *arg, size_t index);

/* Python's pool */

static PyObject *pool_lend;
static Py_ssize_t pool_threads = 1;

/* Threads claim tasks as they arrive, the caller among them, so a busy or dead pool delays nothing.
 * The job outlives the call for the sake of those that arrive after it. */
typedef struct {
  task_function *task;
  void *arg;
  size_t count;
  atomic_size_t claimed, finished;
  PyThread_type_lock unfinished;
} job;

static void work_on(job *self) {
  for (size_t index; (index = atomic_fetch_add(&self->claimed, 1)) < self->count;) {
    self->task(self->arg, index);
    if (atomic_fetch_add(&self->finished, 1) + 1 == self->count)
      PyThread_release_lock(self->unfinished);
  }
}

static PyObject *help(PyObject *capsule, PyObject *Py_UNUSED(nothing)) {
  job *self = PyCapsule_GetPointer(capsule, NULL);
  PyThreadState *state = PyEval_SaveThread();
  work_on(self);
  PyEval_RestoreThread(state);
  return Py_NewRef(Py_None);
}

static void free_job(PyObject *capsule) {
  job *self = PyCapsule_GetPointer(capsule, NULL);
  PyThread_free_lock(self->unfinished);
  free(self);
}

/* A capsule that owns a new job, or NULL if memory is short. */
static PyObject *new_job(task_function *task, void *arg, size_t count) {
  job *self = malloc(sizeof *self);
  PyThread_type_lock lock = PyThread_allocate_lock();
  PyObject *capsule = self && lock ? PyCapsule_New(self, NULL, free_job) : NULL;
  if (!capsule) {
    PyErr_Clear();
    free(self);
    if (lock)
      PyThread_free_lock(lock);
    return NULL;
  }
  *self = (job){.task = task, .arg = arg, .count = count, .unfinished = lock};
  PyThread_acquire_lock(lock, WAIT_LOCK);
  return capsule;
}

static void ask_for_help(PyObject *capsule, size_t helpers) {
  static PyMethodDef method = {"help", help, METH_NOARGS, NULL};
  PyObject *work = PyCFunction_New(&method, capsule);
  if (work)
    Py_XDECREF(PyObject_CallFunction(pool_lend, "On", work, (Py_ssize_t)helpers));
  Py_XDECREF(work);
}

static void run_on_pool(void *context, task_function *task, void *arg, size_t count) {
  team *self = context;
  const size_t threads = count < self->executor.threads ? count : self->executor.threads;
  PyEval_RestoreThread(self->caller);
  PyObject *capsule = threads > 1 && !PyErr_Occurred() ? new_job(task, arg, count) : NULL;
  if (!capsule) {
    self->caller = PyEval_SaveThread();
    for (size_t index = 0; index < count; index++)
      task(arg, index);
    return;
  }
  job *shared = PyCapsule_GetPointer(capsule, NULL);
  ask_for_help(capsule, threads - 1);
  self->caller = PyEval_SaveThread();

  work_on(shared);
  PyThread_acquire_lock(shared->unfinished, WAIT_LOCK);
  PyEval_RestoreThread(self->caller);
  Py_DECREF(capsule);
  self->caller = PyEval_SaveThread();
}

PyObject *use_pool(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *lend = NULL, *previous = pool_lend;
  if (!PyArg_ParseTuple(args, "On", &lend, &pool_threads))
    return NULL;
  pool_lend = Py_NewRef(lend);
  Py_XDECREF(previous);
  return Py_NewRef(Py_None);
}

/* PyTorch's threads, through its stable C interface */

typedef void range_function(int64_t begin, int64_t end, void *context);
typedef int32_t parallel_for_function(int64_t begin, int64_t end, int64_t grain,
                                      range_function *body, void *context);
typedef int32_t thread_count_function(uint32_t *count);

static parallel_for_function *torch_parallel_for;
static thread_count_function *torch_get_num_threads;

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
  if (elements < MIN_ELEMENTS_WITHOUT_GIL)
    return NULL;
  if (on_torch) {
    uint32_t threads = 1;
    torch_get_num_threads(&threads);
    self->executor = (normops_executor){run_on_torch, NULL, threads};
  } else {
    const int64_t shares = elements / MIN_ELEMENTS_PER_POOL_THREAD;
    const int64_t threads = shares < pool_threads ? shares : pool_threads;
    self->executor = (normops_executor){run_on_pool, self, (size_t)threads};
  }
  self->caller = PyEval_SaveThread();
  return self->executor.threads > 1 ? &self->executor : NULL;
}

void team_end(team *self) {
  if (self->caller)
    PyEval_RestoreThread(self->caller);
}
