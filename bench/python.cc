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
    PyPreConfig early;
    PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    Py_PreInitialize(&early);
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

// The fields of problem.py's Buffer.
PyObject *describe(const normops_tensor &tensor) {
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
  PyObject *buffers = checked(PyDict_New());
  const std::pair<const char *, normops_tensor> tensors[] = {{"x", p.x},
                                                             {"y", p.y},
                                                             {"residual", p.residual},
                                                             {"residual_out", p.residual_out},
                                                             {"weight", p.weight},
                                                             {"bias", p.bias},
                                                             {"gate", p.gate},
                                                             {"rotary_cos", p.rotary_cos},
                                                             {"rotary_sin", p.rotary_sin},
                                                             {"mean", p.mean},
                                                             {"variance", p.variance},
                                                             {"q", p.q},
                                                             {"q_scale", p.q_scale},
                                                             {"dy", p.dy},
                                                             {"dx", p.dx},
                                                             {"dweight", p.dweight},
                                                             {"dbias", p.dbias}};
  for (const auto &[role, tensor] : tensors)
    if (tensor.data)
      PyDict_SetItemString(buffers, role, own(describe(tensor)).get());
  const auto has = [&](uint32_t flag) { return PyBool_FromLong(p.task.flags & flag); };
  const Object job = own(PyObject_CallMethod(
      own(PyImport_ImportModule("problem")).get(), "make_job", "NssNdiNN", buffers,
      norm_name(p.task.norm), p.task.torch_operator.c_str(), list(p.axes.data(), p.axes.size()),
      p.eps, p.task.threads, has(NORMOPS_SILU), has(NORMOPS_GATE_FIRST)));
  const Object methods = own(PyObject_CallMethod(peer.get(), "prepare", "(O)", job.get()));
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
