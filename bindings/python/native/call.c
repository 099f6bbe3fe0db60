#include "call.h"

#include "operand.h"
#include "threads.h"

/* How a weight and a bias line up with x. _abi.py names the same values. */
enum { ALIGN_AS_IN_C, ALIGN_TRAILING, ALIGN_CHANNELS };

/* The shape of an operand: x's, one that broadcasts to it, or another. */
typedef enum { FULL, PARAMETER, OTHER } extent;
typedef enum { READ, WRITTEN, WRITTEN_UNLESS_GIVEN_STATS, WRITTEN_UNLESS_GIVEN_SCALE } direction;

enum { MAX_OPERANDS = 17 };

typedef struct {
  normops_args args;
  normops_grads grads;
  long alignment, groups;
  bool on_torch;
  Py_ssize_t held;
  operand operands[MAX_OPERANDS];
} call;

typedef struct {
  size_t field; /* the offset in a call of the pointer to it */
  extent extent;
  direction direction;
} role;

static const role forward_roles[MAX_OPERANDS] = {
    {offsetof(call, args.x), FULL, READ},
    {offsetof(call, args.y), FULL, WRITTEN},
    {offsetof(call, args.weight), PARAMETER, READ},
    {offsetof(call, args.bias), PARAMETER, READ},
    {offsetof(call, args.gate), FULL, READ},
    {offsetof(call, args.residual), FULL, READ},
    {offsetof(call, args.residual_out), FULL, WRITTEN},
    {offsetof(call, args.mean), OTHER, WRITTEN_UNLESS_GIVEN_STATS},
    {offsetof(call, args.variance), OTHER, WRITTEN_UNLESS_GIVEN_STATS},
    {offsetof(call, args.rstd), OTHER, WRITTEN},
    {offsetof(call, args.norm), OTHER, WRITTEN},
    {offsetof(call, args.q), OTHER, WRITTEN},
    {offsetof(call, args.q_scale), OTHER, WRITTEN_UNLESS_GIVEN_SCALE},
    {offsetof(call, args.q_zero), OTHER, WRITTEN_UNLESS_GIVEN_SCALE},
    {offsetof(call, args.input_bias), PARAMETER, READ},
    {offsetof(call, args.rotary_cos), OTHER, READ},
    {offsetof(call, args.rotary_sin), OTHER, READ},
};

static const role backward_roles[] = {
    {offsetof(call, args.x), FULL, READ},
    {offsetof(call, grads.dy), FULL, READ},
    {offsetof(call, args.weight), PARAMETER, READ},
    {offsetof(call, grads.dx), FULL, WRITTEN},
    {offsetof(call, grads.dweight), PARAMETER, WRITTEN},
    {offsetof(call, grads.dbias), PARAMETER, WRITTEN},
};

static PyObject *refusal_error;

bool add_refusal_error(PyObject *module) {
  refusal_error = PyErr_NewException("normops._native.RefusalError", PyExc_ValueError, NULL);
  return PyModule_AddObjectRef(module, "RefusalError", refusal_error) == 0;
}

static bool read_axis(PyObject *object, int32_t *axis) {
  const Py_ssize_t value = PyNumber_AsSsize_t(object, NULL);
  if (value == -1 && PyErr_Occurred())
    return false;
  if (value < -NORMOPS_MAX_DIMS || value >= NORMOPS_MAX_DIMS) {
    PyErr_Format(refusal_error, "axis %S is out of range", object);
    return false;
  }
  *axis = (int32_t)value;
  return true;
}

static bool read_axes(PyObject *axes, normops_args *args) {
  const bool several = PyTuple_Check(axes);
  const Py_ssize_t count = several ? PyTuple_Size(axes) : 1;
  if (count < 1 || count > NORMOPS_MAX_DIMS) {
    PyErr_Format(refusal_error, "axis must name 1 to %d axes", NORMOPS_MAX_DIMS);
    return false;
  }
  for (Py_ssize_t i = 0; i < count; i++)
    if (!read_axis(several ? PyTuple_GetItem(axes, i) : axes, &args->axes[i]))
      return false;
  /* The default means the last axis too, and also suits an x without axes. */
  args->num_axes = count == 1 && args->axes[0] == -1 ? 0 : (int32_t)count;
  return true;
}

static bool read_real(PyObject *object, const char *name, double *value) {
  *value = PyFloat_AsDouble(object);
  if (*value != -1 || !PyErr_Occurred())
    return true;
  if (!PyErr_ExceptionMatches(PyExc_Exception))
    return false;
  PyErr_Clear();
  PyErr_Format(PyExc_TypeError, "%s must be a real number, not %R", name, object);
  return false;
}

static bool read_settings(call *self, PyObject *settings) {
  enum { KIND, FLAGS, AXES, EPS, WEIGHT_OFFSET, ALIGNMENT, GROUPS, ON_TORCH, COUNT };
  PyObject *items[COUNT];
  for (int i = 0; i < COUNT; i++) {
    items[i] = PyTuple_GetItem(settings, i);
    if (!items[i])
      return false;
  }
  self->args = normops_make_args((normops_kind)PyLong_AsLong(items[KIND]), NULL, NULL, 0);
  self->args.flags = (uint32_t)PyLong_AsLong(items[FLAGS]);
  self->grads = normops_make_grads(NULL, NULL);
  self->alignment = PyLong_AsLong(items[ALIGNMENT]);
  self->groups = PyLong_AsLong(items[GROUPS]);
  self->on_torch = items[ON_TORCH] == Py_True;
  if (PyTuple_Size(settings) > COUNT)
    self->args.rotary_dim = PyNumber_AsSsize_t(PyTuple_GetItem(settings, COUNT), NULL);
  return !PyErr_Occurred() && read_axes(items[AXES], &self->args) &&
         read_real(items[EPS], "eps", &self->args.eps) &&
         read_real(items[WEIGHT_OFFSET], "weight_offset", &self->args.weight_offset);
}

static bool is_written(direction way, uint32_t flags) {
  return way == WRITTEN || (way == WRITTEN_UNLESS_GIVEN_STATS && !(flags & NORMOPS_GIVEN_STATS)) ||
         (way == WRITTEN_UNLESS_GIVEN_SCALE && !(flags & NORMOPS_GIVEN_SCALE));
}

/* Gives the call a tensor, viewed as the library takes it: Tensor.view would cost microseconds. */
static bool attach(call *self, const role *part, normops_tensor *tensor, int32_t x_ndim) {
  *(const normops_tensor **)((char *)self + part->field) = tensor;
  const extent shape = part->extent;
  const bool channels = self->alignment == ALIGN_CHANNELS;
  if (shape == PARAMETER && self->alignment != ALIGN_AS_IN_C &&
      !tensor_pad(tensor, channels ? 1 : x_ndim - tensor->ndim, x_ndim))
    return false;
  /* Python holds ggml's blocks as dense bytes. */
  if (tensor->dtype == NORMOPS_Q8_0 || tensor->dtype == NORMOPS_Q8_K)
    *tensor = normops_dense(tensor->data, tensor->dtype, x_ndim, self->args.x->shape);
  return shape == OTHER || self->groups < 1 ||
         tensor_split(tensor, channels ? 1 : x_ndim - 1, self->groups);
}

static bool read_operands(call *self, const role *roles, PyObject *const *objects,
                          Py_ssize_t count) {
  /* A call in place takes one view for both, since NumPy is slow to export one. */
  const bool in_place = roles == forward_roles && count > 1 && objects[1] == objects[0];
  int32_t x_ndim = 0;
  for (Py_ssize_t i = 0; i < count; i++) {
    if (i == 1 && in_place) {
      self->args.y = self->args.x;
      continue;
    }
    if (i > 0 && objects[i] == Py_None)
      continue;
    operand *next = &self->operands[self->held++];
    const bool written = is_written(roles[i].direction, self->args.flags) || (i == 0 && in_place);
    if (!operand_acquire(next, objects[i], written))
      return false;
    if (i == 0)
      x_ndim = next->tensor.ndim;
    if (!attach(self, &roles[i], &next->tensor, x_ndim))
      return false;
  }
  return true;
}

static int64_t count_elements(const normops_tensor *tensor) {
  uint64_t elements = 1;
  for (int32_t axis = 0; axis < tensor->ndim; axis++)
    elements *= (uint64_t)tensor->shape[axis];
  return (int64_t)elements;
}

void raise_status(normops_status status) {
  if (status != NORMOPS_OK)
    PyErr_SetString(status == NORMOPS_OUT_OF_MEMORY ? PyExc_MemoryError : refusal_error,
                    normops_last_error());
}

static void execute(call *self, bool is_forward) {
  team threads;
  self->args.executor = team_begin(&threads, self->on_torch, count_elements(self->args.x));
  const normops_status status =
      is_forward ? normops_forward(&self->args) : normops_backward(&self->args, &self->grads);
  team_end(&threads);
  raise_status(status);
}

static bool run(call *self, const role *roles, PyObject *const *objects, Py_ssize_t count) {
  self->held = 0;
  if (read_operands(self, roles, objects, count))
    execute(self, roles == forward_roles);
  while (self->held > 0)
    operand_release(&self->operands[--self->held]);
  return !PyErr_Occurred();
}

/* Consumes the result of a short way. A refusal becomes None, for a longer way to explain. */
static PyObject *unless_refused(PyObject *result) {
  if (!PyErr_Occurred())
    return result;
  Py_XDECREF(result);
  if (!PyErr_ExceptionMatches(PyExc_BufferError) && !PyErr_ExceptionMatches(PyExc_TypeError) &&
      !PyErr_ExceptionMatches(refusal_error))
    return NULL;
  PyErr_Clear();
  return Py_NewRef(Py_None);
}

static PyObject *run_with_settings(const role *roles, Py_ssize_t role_count, PyObject *const *args,
                                   Py_ssize_t count) {
  if (count < 2 || count > 1 + role_count)
    return PyErr_Format(PyExc_TypeError, "expected settings and 1 to %zd operands", role_count);
  call self;
  const bool done = read_settings(&self, args[0]) && run(&self, roles, args + 1, count - 1);
  return done ? Py_NewRef(Py_None) : NULL;
}

PyObject *forward(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
  return run_with_settings(forward_roles, MAX_OPERANDS, args, count);
}

PyObject *try_forward(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  PyObject *result = forward(module, args, count);
  const bool done = result != NULL;
  result = unless_refused(result);
  if (!result)
    return NULL;
  Py_DECREF(result);
  return PyBool_FromLong(done);
}

PyObject *backward(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
  return run_with_settings(backward_roles, sizeof backward_roles / sizeof(role), args, count);
}

PyObject *try_described(PyObject *settings, normops_tensor *const inputs[4], PyObject *y) {
  call self;
  operand output;
  bool ready = operand_acquire(&output, y, true) && read_settings(&self, settings);
  normops_tensor *const tensors[] = {inputs[0], &output.tensor, inputs[1], inputs[2], inputs[3]};
  const int32_t x_ndim = inputs[0]->ndim;
  for (int i = 0; ready && i < 5; i++)
    ready = !tensors[i] || attach(&self, &forward_roles[i], tensors[i], x_ndim);
  if (ready)
    execute(&self, true);
  operand_release(&output);
  return unless_refused(y);
}

/* The short way for plain NumPy arrays */

static PyObject *ndarray, *empty_like, *try_others;

PyObject *use_numpy(PyObject *Py_UNUSED(module), PyObject *args) {
  if (!PyArg_ParseTuple(args, "OOO", &ndarray, &empty_like, &try_others))
    return NULL;
  Py_INCREF(args); /* keeps them for good */
  return Py_NewRef(Py_None);
}

PyObject *try_arrays(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
  enum { KIND, EPS, AXES, X, OUT, WEIGHT, BIAS, STREAM, COUNT };
  if (count != COUNT)
    return PyErr_Format(PyExc_TypeError, "expected %d arguments", COUNT);
  if ((PyObject *)Py_TYPE(args[X]) != ndarray)
    return PyObject_CallFunctionObjArgs(try_others, args[KIND], args[EPS], args[AXES], args[X],
                                        args[OUT], args[WEIGHT], args[BIAS], args[STREAM], NULL);
  for (int i = OUT; i < COUNT; i++)
    if ((PyObject *)Py_TYPE(args[i]) != ndarray && args[i] != Py_None)
      return Py_NewRef(Py_None);
  PyObject *out = args[OUT] == Py_None ? PyObject_CallFunctionObjArgs(empty_like, args[X], NULL)
                                       : Py_NewRef(args[OUT]);
  if (!out)
    return NULL;

  call self;
  self.args = normops_make_args((normops_kind)PyLong_AsLong(args[KIND]), NULL, NULL, 0);
  self.alignment = ALIGN_AS_IN_C;
  self.groups = 0;
  self.on_torch = false;
  PyObject *const objects[] = {args[X], out,          args[WEIGHT], args[BIAS],
                               Py_None, args[STREAM], args[STREAM]};
  if (read_axes(args[AXES], &self.args) && read_real(args[EPS], "eps", &self.args.eps))
    run(&self, forward_roles, objects, sizeof objects / sizeof(PyObject *));
  return unless_refused(out);
}
