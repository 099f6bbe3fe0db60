#include "capsule.h"

#include "dlpack_abi.h"

static PyObject *tuple_of(const int64_t *values, int32_t count) {
  PyObject *tuple = PyTuple_New(count);
  for (int32_t i = 0; tuple && i < count; i++) {
    PyObject *value = PyLong_FromLongLong(values[i]);
    if (!value || PyTuple_SetItem(tuple, i, value) != 0)
      Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *describe(const dlpack_tensor *tensor, uint64_t flags) {
  const unsigned long long start = (uintptr_t)tensor->data;
  return Py_BuildValue(
      "Ki(iii)NNNN", start + tensor->byte_offset, (int)tensor->device_type, tensor->type_code,
      tensor->type_bits, tensor->type_lanes, tuple_of(tensor->shape, tensor->ndim),
      tensor->strides ? tuple_of(tensor->strides, tensor->ndim) : Py_NewRef(Py_None),
      PyBool_FromLong((flags & DLPACK_READ_ONLY) != 0),
      PyBool_FromLong((flags & DLPACK_IS_COPIED) != 0));
}

PyObject *describe_capsule(PyObject *Py_UNUSED(module), PyObject *capsule) {
  /* Before version 1, a producer could not say whether its memory may be written. */
  if (PyCapsule_IsValid(capsule, "dltensor"))
    return describe(PyCapsule_GetPointer(capsule, "dltensor"), DLPACK_READ_ONLY);
  if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
    return PyErr_Format(PyExc_BufferError, "__dlpack__ returned %R", capsule);
  const dlpack_versioned *export = PyCapsule_GetPointer(capsule, "dltensor_versioned");
  if (export->major != DLPACK_MAJOR)
    return PyErr_Format(PyExc_BufferError, "its major version is %u", (unsigned)export->major);
  return describe(&export->tensor, export->flags);
}
