#include "signature.h"

#include "call.h"
#include "operand.h"

enum { MAX_TENSORS = 5, MAX_WORDS = 1 + MAX_TENSORS * (1 + 2 * NORMOPS_MAX_DIMS) };

/* Borrowed from `state`, which is kept for good. */
static PyObject *state, *tensor_type, *parameter_type, *observers, *forward_ad, *level_name,
    *is_grad_enabled, *is_neg, *requires_grad_name;

PyObject *use_torch_state(PyObject *Py_UNUSED(module), PyObject *args) {
  if (!PyArg_ParseTuple(args, "OOO!OUOOU", &tensor_type, &parameter_type, &PyTuple_Type, &observers,
                        &forward_ad, &level_name, &is_grad_enabled, &is_neg, &requires_grad_name))
    return NULL;
  state = Py_NewRef(args);
  return Py_NewRef(Py_None);
}

/* Consumes a result. An error counts as true, and stays set. */
static bool is_true(PyObject *result) {
  const bool truth = !result || PyObject_IsTrue(result) != 0;
  Py_XDECREF(result);
  return truth;
}

static bool is_observed(void) {
  for (Py_ssize_t i = PyTuple_Size(observers); i-- > 0;)
    if (is_true(PyObject_CallNoArgs(PyTuple_GetItem(observers, i))))
      return true;
  PyObject *level = PyObject_GetAttr(forward_ad, level_name);
  const bool dual = !level || PyLong_AsLong(level) >= 0;
  Py_XDECREF(level);
  return dual;
}

/* Appends the type, shape and strides of a tensor whose memory is all there is to it. */
static bool append(PyObject *tensor, operand *view, int64_t **end) {
  PyObject *type = (PyObject *)Py_TYPE(tensor);
  if (type != tensor_type && type != parameter_type)
    return false;
  const bool described = operand_acquire(view, tensor, false);
  operand_release(view);
  if (!described || is_true(PyObject_CallFunctionObjArgs(is_neg, tensor, NULL)))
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
  if (!state || count > MAX_TENSORS)
    return PyErr_Format(PyExc_TypeError, "expected use_torch_state, then up to 5 tensors");
  if (is_observed())
    return not_ours();
  const bool recording = is_true(PyObject_CallNoArgs(is_grad_enabled));
  bool needs_gradient = false;
  int64_t words[MAX_WORDS], *end = words + 1;
  for (Py_ssize_t i = 0; i < count; i++) {
    if (i > 0 && args[i] == Py_None) {
      *end++ = 0;
      continue;
    }
    if (!append(args[i], &views[i], &end))
      return not_ours();
    if (recording && !needs_gradient)
      needs_gradient = is_true(PyObject_GetAttr(args[i], requires_grad_name));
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
  PyObject *plan = key ? PyDict_GetItemWithError(plans, key) : NULL;
  const bool found = plan && PyTuple_Check(plan) && PyTuple_Size(plan) >= 2;
  plan = found ? Py_NewRef(plan) : NULL;
  Py_XDECREF(key);
  if (!found && PyErr_ExceptionMatches(PyExc_TypeError)) /* the context cannot be hashed */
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
