/* normops_forward and normops_backward over Python objects. _native.pyi documents these. */
#ifndef NORMOPS_PYTHON_CALL_H
#define NORMOPS_PYTHON_CALL_H

#include <Python.h>
#include <normops.h>
#include <stdbool.h>

PyObject *forward(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *try_forward(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *backward(PyObject *module, PyObject *const *args, Py_ssize_t count);

PyObject *use_numpy(PyObject *module, PyObject *args);
PyObject *try_arrays(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* forward, with x, weight, bias and gate described already, or NULL. Consumes y. Returns it, or
 * None if the call is refused. */
PyObject *try_described(PyObject *settings, normops_tensor *const inputs[4], PyObject *y);

bool add_refusal_error(PyObject *module);

/* Raises the exception for a status, if it is a failure. */
void raise_status(normops_status status);

#endif
