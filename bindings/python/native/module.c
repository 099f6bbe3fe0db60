/* normops._native. _native.pyi documents it.
 *
 * It may run without a GIL, so every global is either atomic or set during the import. */
#include "call.h"
#include "capsule.h"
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
    FASTCALL(try_forward),
    FASTCALL(backward),
    FASTCALL(try_arrays),
    FASTCALL(signature),
    FASTCALL(try_planned),
    {"use_numpy", use_numpy, METH_VARARGS, NULL},
    {"use_torch_state", use_torch_state, METH_VARARGS, NULL},
    {"describe_capsule", describe_capsule, METH_O, NULL},
    {"get_pool_threads", get_pool_threads, METH_NOARGS, NULL},
    {"set_pool_threads", set_pool_threads, METH_VARARGS, NULL},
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
  if (pool_watch_forks() != 0)
    return PyErr_NoMemory();
  PyObject *module = PyModule_Create(&definition);
  if (module && !add_refusal_error(module))
    Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
  if (module)
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  return module;
}
