/* Views a DLPack tensor as a normops_tensor, without a copy. Needs <dlpack/dlpack.h>, 0.6 or later.
 *
 *   normops_tensor x;
 *   if (normops_from_dlpack(&managed->dl_tensor, &x) != NORMOPS_OK) ...
 */
#ifndef NORMOPS_DLPACK_H
#define NORMOPS_DLPACK_H

#include <dlpack/dlpack.h>
#include <normops.h>

/* The matching dtype, or 0 if there is none. */
static inline normops_dtype normops_dtype_from_dlpack(DLDataType type) {
  if (type.lanes != 1)
    return 0;
  if (type.code == kDLBfloat)
    return type.bits == 16 ? NORMOPS_BF16 : 0;
  if (type.code != kDLFloat)
    return 0;
  switch (type.bits) {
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

/* Pinned memory is ordinary host memory that a GPU's driver has locked in place. */
static inline int normops_dlpack_is_host(DLDevice device) {
  return device.device_type == kDLCPU || device.device_type == kDLCUDAHost ||
         device.device_type == kDLROCMHost;
}

/* Fills tensor, which then borrows source's data. NULL strides mean dense and row-major.
 *
 * Returns NORMOPS_UNSUPPORTED for memory that is not the host's, vector lanes or another type, and
 * NORMOPS_INVALID_ARGUMENT for a NULL pointer, an ndim outside 0 to NORMOPS_MAX_DIMS, or a
 * byte_offset past the address space. A refusal leaves tensor and normops_last_error alone. */
static inline normops_status normops_from_dlpack(const DLTensor *source, normops_tensor *tensor) {
  normops_dtype dtype;
  if (!source || !tensor)
    return NORMOPS_INVALID_ARGUMENT;
  dtype = normops_dtype_from_dlpack(source->dtype);
  if (!normops_dlpack_is_host(source->device) || dtype == 0)
    return NORMOPS_UNSUPPORTED;
  if (source->ndim < 0 || source->ndim > NORMOPS_MAX_DIMS || (source->ndim > 0 && !source->shape))
    return NORMOPS_INVALID_ARGUMENT;
  if (source->byte_offset > UINTPTR_MAX - (uintptr_t)source->data)
    return NORMOPS_INVALID_ARGUMENT;

  *tensor = normops_dense(source->data, dtype, source->ndim, source->shape);
  if (source->data) /* an empty tensor may have none */
    tensor->data = (char *)source->data + source->byte_offset;
  if (source->strides)
    memcpy(tensor->strides, source->strides, (size_t)source->ndim * sizeof *source->strides);
  return NORMOPS_OK;
}

#endif
