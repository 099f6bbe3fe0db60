#include "signature.h"

#include "call.h"
#include "operand.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { MAX_TENSORS = 5, MAX_WORDS = 1 + MAX_TENSORS * (1 + 2 * NORMOPS_MAX_DIMS) };

/* A function of PyTorch's stable C interface that reads one number of an at::Tensor. */
typedef int32_t tensor_getter(void *const *tensor, int64_t *value);

/* The objects are borrowed from the arguments of use_torch_state, which are kept for good. */
typedef struct {
  PyObject *types[KNOWN_TYPES]; /* Tensor and Parameter */
  PyObject *observers, *forward_ad, *level_name, *is_grad_enabled, *is_neg, *requires_grad_name,
      *impl_name;
  tensor_getter *get_storage_size, *get_storage_offset;
} torch_state;

static const torch_state *_Atomic published_state;

PyObject *use_torch_state(PyObject *Py_UNUSED(module), PyObject *args) {
  torch_state given;
  unsigned long long get_storage_size = 0, get_storage_offset = 0;
  if (!PyArg_ParseTuple(args, "OOO!OUOOUUKK", &given.types[0], &given.types[1], &PyTuple_Type,
                        &given.observers, &given.forward_ad, &given.level_name,
                        &given.is_grad_enabled, &given.is_neg, &given.requires_grad_name,
                        &given.impl_name, &get_storage_size, &get_storage_offset))
    return NULL;
  given.get_storage_size = (tensor_getter *)(uintptr_t)get_storage_size;
  given.get_storage_offset = (tensor_getter *)(uintptr_t)get_storage_offset;

  torch_state *kept = malloc(sizeof *kept);
  if (!kept)
    return PyErr_NoMemory();
  *kept = given;
  Py_INCREF(args);
  const torch_state *none = NULL;
  if (atomic_compare_exchange_strong(&published_state, &none, kept)) {
    operand_remember_types(kept->types);
  } else {
    Py_DECREF(args);
    free(kept);
  }
  return Py_NewRef(Py_None);
}

static const torch_state *require_state(void) {
  const torch_state *torch = atomic_load(&published_state);
  if (!torch)
    PyErr_SetString(PyExc_RuntimeError, "use_torch_state must come first");
  return torch;
}

/* Consumes a result. An error counts as true, and stays set. */
static bool is_true(PyObject *result) {
  const bool truth = !result || PyObject_IsTrue(result) != 0;
  Py_XDECREF(result);
  return truth;
}

static bool is_observed(const torch_state *torch) {
  for (Py_ssize_t i = PyTuple_Size(torch->observers); i-- > 0;)
    if (is_true(PyObject_CallNoArgs(PyTuple_GetItem(torch->observers, i))))
      return true;
  PyObject *level = PyObject_GetAttr(torch->forward_ad, torch->level_name);
  const bool dual = !level || PyLong_AsLong(level) >= 0;
  Py_XDECREF(level);
  return dual;
}

/* How far a tensor reaches past its first element, counting that one. 0 if it is empty. */
static int64_t span_of(const normops_tensor *view) {
  int64_t span = 1;
  for (int32_t axis = 0; axis < view->ndim; axis++) {
    if (view->shape[axis] == 0)
      return 0;
    span += (view->shape[axis] - 1) * view->strides[axis]; /* PyTorch's are never negative */
  }
  return span;
}

/* A view keeps its shape when its storage is resized, as FSDP does to free a parameter. */
static bool is_in_storage(const torch_state *torch, PyObject *tensor, int64_t span,
                          int64_t element_size) {
  if (span == 0)
    return true;
  /* An at::Tensor is one pointer to a TensorImpl. Tensor.untyped_storage is several times slower.
   */
  PyObject *address = PyObject_GetAttr(tensor, torch->impl_name);
  void *const impl = address ? PyLong_AsVoidPtr(address) : NULL;
  Py_XDECREF(address);
  if (!impl)
    return false;
  int64_t size = 0, offset = 0;
  torch->get_storage_size(&impl, &size);
  torch->get_storage_offset(&impl, &offset);
  const int64_t needed = (offset + span) * element_size;
  if (needed > size)
    PyErr_Format(PyExc_ValueError,
                 "a tensor's storage has been freed or shrunk: it has %lld bytes, and the tensor "
                 "needs %lld",
                 (long long)size, (long long)needed);
  return needed <= size;
}

static int64_t size_of(normops_dtype dtype) {
  if (dtype == NORMOPS_F64)
    return 8;
  return dtype == NORMOPS_F32 ? 4 : 2;
}

/* Appends the type, shape and strides of a tensor whose memory is all there is to it. */
static bool append(const torch_state *torch, PyObject *tensor, operand *view, int64_t **end) {
  PyObject *type = (PyObject *)Py_TYPE(tensor);
  if (type != torch->types[0] && type != torch->types[1])
    return false;
  const bool described = operand_acquire(view, tensor, false);
  operand_release(view);
  if (!described)
    return false;
  const int64_t span = span_of(&view->tensor);
  if (!is_in_storage(torch, tensor, span, size_of(view->tensor.dtype)))
    return false;
  const bool is_zero_tensor = span > 0 && !view->tensor.data;
  if (is_zero_tensor || is_true(PyObject_CallFunctionObjArgs(torch->is_neg, tensor, NULL)))
    return false;
  *(*end)++ = view->tensor.dtype * (NORMOPS_MAX_DIMS + 1) + view->tensor.ndim;
  for (int32_t axis = 0; axis < view->tensor.ndim; axis++) {
    *(*end)++ = view->tensor.shape[axis];
    *(*end)++ = view->tensor.strides[axis];
  }
  return true;
}

static PyObject *not_ours(void) {
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_BufferError))
    return NULL;
  PyErr_Clear();
  return Py_NewRef(Py_None);
}

static PyObject *sign(PyObject *const *args, Py_ssize_t count, operand *views) {
  const torch_state *torch = require_state();
  if (!torch)
    return NULL;
  if (count > MAX_TENSORS)
    return PyErr_Format(PyExc_TypeError, "expected up to %d tensors", MAX_TENSORS);
  if (is_observed(torch))
    return not_ours();
  const bool recording = is_true(PyObject_CallNoArgs(torch->is_grad_enabled));
  bool needs_gradient = false;
  int64_t words[MAX_WORDS], *end = words + 1;
  for (Py_ssize_t i = 0; i < count; i++) {
    if (i > 0 && args[i] == Py_None) {
      *end++ = 0;
      continue;
    }
    if (!append(torch, args[i], &views[i], &end))
      return not_ours();
    if (recording && !needs_gradient)
      needs_gradient = is_true(PyObject_GetAttr(args[i], torch->requires_grad_name));
  }
  if (PyErr_Occurred())
    return NULL;
  words[0] = needs_gradient ? -1 : 0; /* the first byte, in either byte order */
  return PyBytes_FromStringAndSize((const char *)words, (char *)end - (char *)words);
}

PyObject *signature(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
  operand views[MAX_TENSORS];
  return sign(args, count, views);
}

/* The plan that is stored under (tensors, context), or NULL. */
static PyObject *find_plan(PyObject *plans, PyObject *tensors, PyObject *context) {
  PyObject *key = PyTuple_Pack(2, tensors, context);
  PyObject *plan = key ? PyObject_GetItem(plans, key) : NULL; /* another thread may remove it */
  Py_XDECREF(key);
  if (plan && (!PyTuple_Check(plan) || PyTuple_Size(plan) < 2))
    Py_CLEAR(plan);
  /* A TypeError means that the context cannot be hashed. */
  if (!plan && (PyErr_ExceptionMatches(PyExc_KeyError) || PyErr_ExceptionMatches(PyExc_TypeError)))
    PyErr_Clear();
  return plan;
}

PyObject *try_planned(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
  enum { PLANS, CONTEXT, X, INPUTS = 4 };
  if (count != X + INPUTS)
    return PyErr_Format(PyExc_TypeError, "expected %d arguments", X + INPUTS);
  operand views[INPUTS];
  PyObject *tensors = sign(args + X, INPUTS, views);
  if (!tensors || tensors == Py_None || PyBytes_AsString(tensors)[0])
    return tensors;
  PyObject *plan = find_plan(args[PLANS], tensors, args[CONTEXT]);
  if (!plan && !PyErr_Occurred())
    return tensors;
  Py_DECREF(tensors);
  if (!plan)
    return NULL;

  normops_tensor *inputs[INPUTS] = {&views[0].tensor};
  for (int i = 1; i < INPUTS; i++)
    inputs[i] = args[X + i] == Py_None ? NULL : &views[i].tensor;
  PyObject *y = PyObject_CallFunctionObjArgs(PyTuple_GetItem(plan, 1), args[X], NULL);
  if (y)
    y = try_described(PyTuple_GetItem(plan, 0), inputs, y);
  Py_DECREF(plan);
  return y;
}
