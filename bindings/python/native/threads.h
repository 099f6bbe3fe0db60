/* Chooses the threads of a call: the extension's own pool, or PyTorch's. */
#ifndef NORMOPS_PYTHON_THREADS_H
#define NORMOPS_PYTHON_THREADS_H

#include <Python.h>
#include <normops.h>
#include <stdbool.h>

#include "pool.h"

typedef struct {
  normops_executor executor;
  helper *helpers;
  PyThreadState *caller; /* set while the GIL is released */
} team;

/* Chooses the threads for a call of that size, and releases the GIL unless the call is short.
 * Returns the executor, or NULL for the caller alone. No Python code runs on this thread until
 * team_end, so a signal's handler waits for the call to finish. */
const normops_executor *team_begin(team *self, bool on_torch, int64_t elements);
void team_end(team *self);

/* _native.pyi documents these. */
PyObject *get_pool_threads(PyObject *module, PyObject *nothing);
PyObject *set_pool_threads(PyObject *module, PyObject *args);
PyObject *use_torch_threads(PyObject *module, PyObject *args);

#endif
