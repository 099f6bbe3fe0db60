/* normops_forward and normops_backward over Python objects. _native.pyi documents these. */
#ifndef NORMOPS_PYTHON_CALL_H
#define NORMOPS_PYTHON_CALL_H

#include <Python.h>

PyObject *forward(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *backward(PyObject *module, PyObject *const *args, Py_ssize_t count);

PyObject *use_numpy(PyObject *module, PyObject *args);
PyObject *try_arrays(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* Raises the exception for a status, if it is a failure. */
void raise_status(int32_t status);

#endif
