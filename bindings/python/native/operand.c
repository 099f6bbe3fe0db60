#include "operand.h"

#include "dlpack_abi.h"

#include <stdatomic.h>

static bool refuse(const char *cause) {
  PyErr_SetString(PyExc_BufferError, cause);
  return false;
}

/* A producer says in its own way that it cannot export an object. Interrupts pass through. */
static bool refuse_export(void) {
  if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception))
    refuse("an array does not expose its memory, or is read-only and would be written");
  return false;
}

static normops_dtype buffer_dtype(const char *format) {
  const char native_order = PY_LITTLE_ENDIAN ? '<' : '>';
  if (*format == '@' || *format == '=' || *format == '^' || *format == native_order)
    format++;
  if (!format[0] || format[1])
    return 0;
  switch (*format) {
  case 'e':
    return NORMOPS_F16;
  case 'f':
    return NORMOPS_F32;
  case 'd':
    return NORMOPS_F64;
  default:
    return 0;
  }
}

/* The buffer protocol has no format for ml_dtypes' bfloat16, so NumPy's dtype has to tell. */
static bool is_bfloat16(PyObject *array) {
  PyObject *dtype = PyObject_GetAttrString(array, "dtype");
  PyObject *native = dtype ? PyObject_GetAttrString(dtype, "isnative") : NULL;
  PyObject *scalar = native == Py_True ? PyObject_GetAttrString(dtype, "type") : NULL;
  PyObject *name = scalar && PyType_Check(scalar) ? PyType_GetName((PyTypeObject *)scalar) : NULL;
  const bool matches = name && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
  Py_XDECREF(name);
  Py_XDECREF(scalar);
  Py_XDECREF(native);
  Py_XDECREF(dtype);
  return matches;
}

static bool from_buffer(operand *self, PyObject *object, bool written) {
  const Py_buffer *buffer = &self->buffer;
  const int request = written ? PyBUF_STRIDED : PyBUF_STRIDED_RO;
  const bool has_format = PyObject_GetBuffer(object, &self->buffer, request | PyBUF_FORMAT) == 0;
  if (!has_format) {
    if (!PyErr_ExceptionMatches(PyExc_Exception))
      return false;
    PyErr_Clear();
    if (!is_bfloat16(object) || PyObject_GetBuffer(object, &self->buffer, request) != 0)
      return refuse_export();
  }
  if (buffer->ndim > NORMOPS_MAX_DIMS)
    return refuse("an array has too many axes");
  normops_tensor *tensor = &self->tensor;
  tensor->data = buffer->buf;
  tensor->dtype = has_format ? buffer_dtype(buffer->format) : NORMOPS_BF16;
  tensor->ndim = buffer->ndim;
  if (buffer->itemsize == 0)
    return refuse("an array's elements are empty");
  for (int axis = 0; axis < buffer->ndim; axis++) {
    tensor->shape[axis] = buffer->shape[axis];
    tensor->strides[axis] = buffer->strides[axis] / buffer->itemsize;
    if (buffer->shape[axis] > 1 && buffer->len > 0 && buffer->strides[axis] % buffer->itemsize != 0)
      return refuse("an array's strides are not whole elements");
  }
  return true;
}

static normops_dtype dlpack_dtype(const dlpack_tensor *source) {
  if (source->type_lanes != 1)
    return 0;
  if (source->type_bits == 16 && source->type_code == DLPACK_BFLOAT)
    return NORMOPS_BF16;
  if (source->type_code != DLPACK_FLOAT)
    return 0;
  switch (source->type_bits) {
  case 16:
    return NORMOPS_F16;
  case 32:
    return NORMOPS_F32;
  case 64:
    return NORMOPS_F64;
  default:
    return 0;
  }
}

static bool describe_dlpack(const dlpack_tensor *source, normops_tensor *tensor) {
  if (source->device_type != DLPACK_CPU)
    return refuse("a tensor is not on the CPU");
  if (source->ndim > NORMOPS_MAX_DIMS)
    return refuse("a tensor has too many axes");
  tensor->data = source->data ? source->data + source->byte_offset : NULL;
  tensor->dtype = dlpack_dtype(source);
  tensor->ndim = source->ndim;
  uint64_t dense_stride = 1;
  for (int32_t axis = source->ndim; axis-- > 0;) {
    tensor->shape[axis] = source->shape[axis];
    tensor->strides[axis] = source->strides ? source->strides[axis] : (int64_t)dense_stride;
    dense_stride *= (uint64_t)source->shape[axis];
  }
  return true;
}

static const dlpack_exchange *look_up_exchange(PyObject *type) {
  PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
  const dlpack_exchange *table =
      capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
  PyErr_Clear();
  Py_XDECREF(capsule); /* the table lives as long as the process */
  return table && table->major == DLPACK_MAJOR && table->borrow ? table : NULL;
}

/* A table is stored before its type is published, and neither changes again. */
static struct {
  const dlpack_exchange *table;
  _Atomic(PyObject *) type;
} known_types[KNOWN_TYPES];

void operand_remember_types(PyObject *const types[KNOWN_TYPES]) {
  for (int i = 0; i < KNOWN_TYPES; i++) {
    known_types[i].table = look_up_exchange(types[i]);
    atomic_store(&known_types[i].type, Py_NewRef(types[i]));
  }
}

/* The exchange table of an object's type, or NULL. */
static const dlpack_exchange *exchange_of(PyObject *object) {
  PyObject *type = (PyObject *)Py_TYPE(object);
  for (int i = 0; i < KNOWN_TYPES; i++)
    if (atomic_load(&known_types[i].type) == type)
      return known_types[i].table;
  return look_up_exchange(type);
}

static bool from_dlpack(operand *self, PyObject *object) {
  const dlpack_exchange *exchange = exchange_of(object);
  if (exchange) {
    dlpack_tensor borrowed;
    if (exchange->borrow(object, &borrowed) != 0)
      return refuse_export();
    return describe_dlpack(&borrowed, &self->tensor);
  }
  /* The capsule is never marked as used, so dropping it frees the export. */
  self->capsule = PyObject_CallMethod(object, "__dlpack__", NULL);
  const dlpack_tensor *exported =
      self->capsule ? PyCapsule_GetPointer(self->capsule, "dltensor") : NULL;
  return exported ? describe_dlpack(exported, &self->tensor) : refuse_export();
}

bool operand_acquire(operand *self, PyObject *object, bool written) {
  self->buffer.obj = NULL;
  self->capsule = NULL;
  int dtype = 0;
  if (PyTuple_CheckExact(object) && !PyArg_ParseTuple(object, "Oi", &object, &dtype))
    return false;
  if (!(PyObject_CheckBuffer(object) ? from_buffer(self, object, written)
                                     : from_dlpack(self, object)))
    return false;
  if (dtype)
    self->tensor.dtype = dtype;
  return self->tensor.dtype || refuse("an array is not of a native floating-point type");
}

void operand_release(operand *self) {
  if (self->buffer.obj)
    PyBuffer_Release(&self->buffer);
  Py_XDECREF(self->capsule);
}

static void insert_unit_axis(normops_tensor *tensor, int32_t axis) {
  for (int32_t later = tensor->ndim++; later > axis; later--) {
    tensor->shape[later] = tensor->shape[later - 1];
    tensor->strides[later] = tensor->strides[later - 1];
  }
  tensor->shape[axis] = 1;
  tensor->strides[axis] = 0;
}

bool tensor_pad(normops_tensor *tensor, int32_t before, int32_t ndim) {
  if (before < 0 || before + tensor->ndim > ndim)
    return refuse("a parameter has more axes than fit");
  for (int32_t i = 0; i < before; i++)
    insert_unit_axis(tensor, 0);
  while (tensor->ndim < ndim)
    insert_unit_axis(tensor, tensor->ndim);
  return true;
}

bool tensor_split(normops_tensor *tensor, int32_t axis, int64_t groups) {
  if (axis < 0 || axis >= tensor->ndim || tensor->ndim == NORMOPS_MAX_DIMS)
    return refuse("a tensor has too few or too many axes for groups");
  const int64_t extent = tensor->shape[axis];
  if (extent != 1 && extent % groups != 0)
    return refuse("the groups do not divide the channels");
  insert_unit_axis(tensor, axis);
  if (extent != 1) {
    tensor->shape[axis] = groups;
    tensor->shape[axis + 1] = extent / groups;
    tensor->strides[axis] = tensor->strides[axis + 1] * (extent / groups);
  }
  return true;
}
