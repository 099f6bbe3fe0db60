/* Decides whether a call on PyTorch's tensors can go around PyTorch. In Python these checks would
 * take longer than the norm of a row. _native.pyi documents these. */
#ifndef NORMOPS_PYTHON_SIGNATURE_H
#define NORMOPS_PYTHON_SIGNATURE_H

#include <Python.h>

PyObject *use_torch_state(PyObject *module, PyObject *args);
PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *try_planned(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
