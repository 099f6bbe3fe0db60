/* The one description of a checked call, which every entry point fills and every pass reads. */
#ifndef NORMOPS_CALL_H
#define NORMOPS_CALL_H

#include "kernels/kernels.h"
#include "platform/fp_modes.h"
#include <math.h>

/* The operands that no tile has. OP_ROW is no tensor: its strides count a batch's rows. */
enum {
  OP_ROW = TILE_OPERANDS,
  OP_MEAN,
  OP_VARIANCE,
  OP_RSTD,
  OP_NORM,
  OP_Q,
  OP_Q_SCALE,
  OP_Q_ZERO,
  OPERANDS,
};

enum {
  STATISTICS = BIT(OP_MEAN) | BIT(OP_VARIANCE) | BIT(OP_RSTD) | BIT(OP_NORM),
  PARAMETER_GRADIENTS = BIT(OP_DWEIGHT) | BIT(OP_DBIAS),
  MAX_AXES = NORMOPS_MAX_DIMS + 1, /* a call has at least one of each sort */
};

/* Strides are in bytes, and 0 where an operand does not vary. On the normalized axis, those of
 * q_scale and q_zero go from block to block. */
typedef struct {
  size_t extent;
  ptrdiff_t stride[OPERANDS];
} Axis;

/* An absent operand has a type of 0, and its data and strides are not set. */
typedef struct {
  normops_kind kind;
  uint32_t flags;
  double eps, weight_offset;
  const normops_executor *executor;
  FpModes caller_modes;
  unsigned present; /* a bit for each operand */
  unsigned summed;  /* of dweight and dbias, those that stand for running sums in double */
  uint8_t type[OPERANDS];
  normops_dtype rounding; /* of z, or 0 */
  bool in_double;
  bool returns_s; /* there is a residual_out */
  bool dense;     /* one axis of contiguous rows, whose parameters are the same for all */
  char *data[OPERANDS];
  size_t rows, cols;
  size_t block_length; /* of q */
  /* x's own until normops_arrange. Then the kept ones come first, and each sort is innermost first.
   * A batch is a run of rows on axis 0. */
  int ndim, kept_axes;
  unsigned normalized; /* a bit for each of x's axes */
  Axis axes[MAX_AXES];
} Call;

INLINE bool takes(const Call *call, int op) { return has_bit(call->present, op); }
INLINE bool has_flag(const Call *call, uint32_t flags) { return (call->flags & flags) != 0; }
INLINE ptrdiff_t element_size(const Call *call, int op) {
  return (ptrdiff_t)dtype_size(call->type[op]);
}
INLINE normops_dtype working_type(const Call *call) {
  return call->in_double ? NORMOPS_F64 : NORMOPS_F32;
}

/* s is OP_S if that is x or a residual_out which the first pass stores. Otherwise every pass
 * computes it from OP_X. */
INLINE bool keeps_s(const Call *call) {
  return takes(call, OP_S) && !has_flag(call, NORMOPS_UNROUNDED_SUM);
}

/* The operand whose layout decides the order of a row's additions. */
INLINE int source_of_s(const Call *call) { return keeps_s(call) ? OP_S : OP_X; }

/* The type that NORMOPS_ROUND_BEFORE_WEIGHT rounds z to, if that changes it. y's may be 0. */
INLINE normops_dtype rounding_of(const Call *call, normops_dtype x, normops_dtype y) {
  const normops_dtype narrower = !y || dtype_size(x) < dtype_size(y) ? x : y;
  return has_flag(call, NORMOPS_ROUND_BEFORE_WEIGHT) && narrower != working_type(call) ? narrower
                                                                                       : 0;
}

INLINE Stage gate_stage(const Call *call) {
  return has_flag(call, NORMOPS_SILU)      ? SILU_GATE
         : has_flag(call, NORMOPS_SIGMOID) ? SIGMOID_GATE
                                           : GATE;
}

/* A NaN's payload must not reach a rounding to bf16. */
INLINE double working_offset(const Call *call) {
  const double offset = call->weight_offset;
  return isnan(offset) ? NAN : call->in_double ? offset : (float)offset;
}

/* Makes an operand the very same view as another. */
INLINE void add_twin(Call *call, int op, int model) {
  call->present |= BIT(op);
  call->type[op] = call->type[model];
  call->data[op] = call->data[model];
  for (int axis = 0; axis < call->ndim; axis++)
    call->axes[axis].stride[op] = call->axes[axis].stride[model];
}

INLINE void remove_operand(Call *call, int op) {
  call->present &= ~BIT(op);
  call->type[op] = 0;
}

/* Decides where a forward call's s is kept, if it is computed from x. */
void normops_place_s(Call *call);

/* Sorts and merges the axes of a call that has elements. */
void normops_arrange(Call *call);

#endif
