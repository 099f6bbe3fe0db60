// PyTorch and ONNX Runtime, through an embedded Python, so that they work on the same buffers and
// take turns with the others in one process. peers/ holds the Python side.
#include <Python.h>

#include "contenders.h"

#include <stdexcept>

namespace {

using Object = std::shared_ptr<PyObject>;

PyObject *checked(PyObject *result) {
  if (result)
    return result;
  PyErr_Print();
  throw std::runtime_error("a Python peer failed");
}

Object own(PyObject *result) { return {checked(result), Py_DecRef}; }

Object import_peer(const std::string &name) {
  if (!Py_IsInitialized()) {
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    PyConfig_SetBytesString(&config, &config.executable, PYTHON_EXECUTABLE);
    const PyStatus status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status))
      Py_ExitStatusException(status);
    PyList_Insert(PySys_GetObject("path"), 0, own(PyUnicode_FromString(PEERS_DIRECTORY)).get());
  }
  return own(PyImport_ImportModule((name + "_peer").c_str()));
}

template <class Integer> PyObject *list(const Integer *values, size_t count) {
  PyObject *result = checked(PyList_New(0));
  for (size_t i = 0; i < count; i++)
    PyList_Append(result, own(PyLong_FromLongLong(values[i])).get());
  return result;
}

// The fields of problem.py's Buffer, or None.
PyObject *describe(const normops_tensor &tensor) {
  if (!tensor.data)
    return Py_BuildValue("");
  return Py_BuildValue("NLsNN", PyLong_FromVoidPtr(tensor.data),
                       static_cast<long long>(span_bytes(tensor)), dtype_name(tensor.dtype),
                       list(tensor.shape, tensor.ndim), list(tensor.strides, tensor.ndim));
}

std::function<void()> caller(PyObject *borrowed) {
  Py_IncRef(borrowed);
  return [function = own(borrowed)] { Py_DecRef(checked(PyObject_CallNoArgs(function.get()))); };
}

} // namespace

Contenders python_contenders(const std::string &name, const Problem &p) {
  const Object peer = import_peer(name);
  PyObject *buffers =
      Py_BuildValue("{sNsNsNsNsNsNsNsNsN}", "x", describe(p.x), "y", describe(p.y), "residual",
                    describe(p.residual), "weight", describe(p.weight), "bias", describe(p.bias),
                    "dy", describe(p.dy), "dx", describe(p.dx), "dweight", describe(p.dweight),
                    "dbias", describe(p.dbias));
  const Object methods =
      own(PyObject_CallMethod(peer.get(), "prepare", "sNdiN", norm_name(p.task.norm),
                              list(p.axes.data(), p.axes.size()), p.eps, p.task.threads, buffers));
  Contenders contenders;
  for (Py_ssize_t i = 0; i < PyList_Size(methods.get()); i++) {
    const auto field = [&](Py_ssize_t index) {
      return checked(PyTuple_GetItem(PyList_GetItem(methods.get(), i), index));
    };
    Contender &contender = contenders.emplace_back();
    contender.name = name;
    contender.method = PyUnicode_AsUTF8(field(0));
    contender.call = caller(field(1));
    contender.call_and_deliver = caller(field(2));
  }
  return contenders;
}

std::string python_version(const std::string &name) {
  return PyUnicode_AsUTF8(own(PyObject_GetAttrString(import_peer(name).get(), "VERSION")).get());
}
