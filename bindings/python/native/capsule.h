/* Opens DLPack's capsules for _dlpack.py. _native.pyi documents this. */
#ifndef NORMOPS_PYTHON_CAPSULE_H
#define NORMOPS_PYTHON_CAPSULE_H

#include <Python.h>

PyObject *describe_capsule(PyObject *module, PyObject *capsule);

#endif
