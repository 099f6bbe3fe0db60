/* Describes a Python object as a normops_tensor, without a copy. */
#ifndef NORMOPS_PYTHON_OPERAND_H
#define NORMOPS_PYTHON_OPERAND_H

#include <Python.h>
#include <normops.h>
#include <stdbool.h>

typedef struct {
  normops_tensor tensor;
  Py_buffer buffer;  /* held if its obj is set */
  PyObject *capsule; /* held if set */
} operand;

/* object has the buffer protocol or DLPack, or is a pair of such an object and the normops dtype to
 * read its bits as. Raises BufferError if the C ABI cannot describe it. Whatever the result,
 * operand_release must follow. */
bool operand_acquire(operand *self, PyObject *object, bool written);
void operand_release(operand *self);

/* Speeds up the operands of these types, which export through DLPack. Call it at most once. */
enum { KNOWN_TYPES = 2 };
void operand_remember_types(PyObject *const types[KNOWN_TYPES]);

/* Adds axes of extent 1 to reach ndim: `before` of them in front, and the others behind. */
bool tensor_pad(normops_tensor *tensor, int32_t before, int32_t ndim);

/* Splits an axis in two: the groups, and the elements of one. An extent of 1 still broadcasts. */
bool tensor_split(normops_tensor *tensor, int32_t axis, int64_t groups);

#endif
