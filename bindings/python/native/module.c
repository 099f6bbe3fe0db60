/* normops._native. _native.pyi documents it. */
#include "call.h"
#include "signature.h"
#include "threads.h"

#define FASTCALL(function)                                                                         \
  { #function, (PyCFunction)(void (*)(void))(function), METH_FASTCALL, NULL }

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
  return PyUnicode_FromString(normops_version());
}

static PyObject *isa(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
  return PyUnicode_FromString(normops_isa());
}

static PyObject *set_isa(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *name = NULL;
  if (PyArg_ParseTuple(args, "z:set_isa", &name))
    raise_status(normops_set_isa(name));
  return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    FASTCALL(forward),
    FASTCALL(backward),
    FASTCALL(try_arrays),
    FASTCALL(signature),
    FASTCALL(try_planned),
    {"use_numpy", use_numpy, METH_VARARGS, NULL},
    {"use_torch_state", use_torch_state, METH_VARARGS, NULL},
    {"use_pool", use_pool, METH_VARARGS, NULL},
    {"use_torch_threads", use_torch_threads, METH_VARARGS, NULL},
    {"version", version, METH_NOARGS, NULL},
    {"isa", isa, METH_NOARGS, "isa()\n--\n\nThe tier in use, such as 'avx2' or 'neon'."},
    {"set_isa", set_isa, METH_VARARGS,
     "set_isa(name, /)\n--\n\nSwitches the process to a tier. None restores the default."},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__native(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "normops._native", .m_size = -1,
                                   .m_methods = methods};
  return PyModule_Create(&definition);
}
