/* The two sets of threads that a call can borrow: a pool of Python's, and PyTorch's. */
#ifndef NORMOPS_PYTHON_THREADS_H
#define NORMOPS_PYTHON_THREADS_H

#include <Python.h>
#include <normops.h>
#include <stdbool.h>

typedef struct {
  normops_executor executor;
  PyThreadState *caller; /* set while the GIL is released */
} team;

/* Chooses the threads for a call of that size, and releases the GIL unless the call is short.
 * Returns the executor, or NULL for the caller alone. */
const normops_executor *team_begin(team *self, bool on_torch, int64_t elements);

/* Takes the GIL back. An exception, such as an interrupt, may have been raised meanwhile. */
void team_end(team *self);

/* _native.pyi documents these. */
PyObject *use_pool(PyObject *module, PyObject *args);
PyObject *use_torch_threads(PyObject *module, PyObject *args);

#endif
