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

/* Where release 1.0's structs ended. Later ones only append fields, in whole pointers. */
#define FIRST_ARGS_SIZE offsetof(normops_args, gate)
#define FIRST_GRADS_SIZE (offsetof(normops_grads, dbias) + sizeof(void *))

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
  call->parts = 0;
  call->present = call->stages = call->summed = 0;
  call->s_storage = S_IS_X;
  call->rounding = 0;
  call->is_backward = call->in_double = call->dense = false;
  call->returns_s = true;
  UNROLLED /* one memset of them all may become a slow string instruction */
  for (size_t op = 0; op < sizeof call->type; op += 8)
    memset(call->type + op, 0, 8);
}

#endif
