/* Refuses a bad call before anything is written, and describes a good one on x's axes. */
#ifndef NORMOPS_CHECK_H
#define NORMOPS_CHECK_H

#include "error.h"
#include "plan/call.h"

typedef enum {
  TENSOR_CALL,
  ROW_CALL,  /* when fused, its messages call y "x" and residual_out "residual" */
  PART_CALL, /* ignores the executor */
} Entry;

normops_status normops_check_forward(Call *call, const normops_args *given, Entry entry);

normops_status normops_check_backward(Call *call, const normops_args *given_args,
                                      const normops_grads *given_grads);

/* Release 1.0's normops_args ended here. */
#define FIRST_ARGS_SIZE offsetof(normops_args, gate)

INLINE bool is_float_type(normops_dtype dtype) {
  return dtype >= NORMOPS_F32 && dtype <= NORMOPS_F64;
}
INLINE bool is_valid_eps(double eps) { return eps >= 0 && eps < INFINITY; }

/* All but the operands and the axes. */
INLINE void start_call(Call *call, normops_kind kind, uint32_t flags, double eps,
                       double weight_offset, const normops_executor *executor) {
  call->kind = kind;
  call->flags = flags;
  call->eps = eps;
  call->weight_offset = weight_offset;
  call->executor = executor;
  call->present = call->summed = 0;
  call->rounding = 0;
  call->in_double = false;
  call->returns_s = true;
  memset(call->type, 0, sizeof call->type);
}

#endif
