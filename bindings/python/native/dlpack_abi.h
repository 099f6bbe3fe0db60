/* The part of DLPack 1's binary interface that the extension reads, so that a build needs no
 * headers but Python's. */
#ifndef NORMOPS_PYTHON_DLPACK_ABI_H
#define NORMOPS_PYTHON_DLPACK_ABI_H

#include <stdint.h>

enum { DLPACK_MAJOR = 1, DLPACK_CPU = 1 };
enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };
enum { DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4 };

/* DLTensor, which is also how the contents of a "dltensor" capsule begin. */
typedef struct {
  char *data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
} dlpack_tensor;

/* DLManagedTensorVersioned, the contents of a "dltensor_versioned" capsule. */
typedef struct {
  uint32_t major, minor;
  void *owner;
  void (*deleter)(void *self);
  uint64_t flags;
  dlpack_tensor tensor;
} dlpack_versioned;

/* DLPackExchangeAPI, which a type publishes as __dlpack_c_exchange_api__. */
typedef struct {
  uint32_t major, minor;
  const void *older_table;
  void (*owning_conversions[3])(void);
  int (*borrow)(void *object, dlpack_tensor *tensor); /* may be NULL */
} dlpack_exchange;

#endif
