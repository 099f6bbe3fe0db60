/* A checked call: what the user asked for. Every entry point fills one, and a plan is made of it.
 */
#ifndef NORMOPS_PLAN_CALL_H
#define NORMOPS_PLAN_CALL_H

#include "kernels/copy.h"
#include "platform/fp_modes.h"
#include "stages.h"

enum { MAX_AXES = NORMOPS_MAX_DIMS + 1 }; /* a call has a kept axis and a normalized one at least */

/* Strides are in bytes, and 0 where an operand does not vary. On the normalized axis, those of
 * q_scale and q_zero go from block to block. */
typedef struct {
  size_t extent;
  ptrdiff_t stride[OPERANDS];
} Axis;

/* Where the passes find s, the values that are normalized. */
typedef enum {
  S_IS_X,        /* no stage comes before the norm, and OP_S is x */
  S_STORED,      /* the first pass computes it into OP_S: residual_out, or else y */
  S_RECOMPUTED,  /* every pass computes it from OP_X */
  S_STORED_LAST, /* likewise, and the last pass also rounds it into OP_S */
} SumStorage;

/* How dweight or dbias gets from its sums, dense doubles in a share of scratch, to the caller. */
typedef struct {
  size_t start, count;          /* in doubles */
  normops_dtype dtype;          /* the caller's */
  Span spans[NORMOPS_MAX_DIMS]; /* innermost first, from dense elements of that type */
} SummedGradient;

/* An absent operand has a type of 0, and its data and strides are not set. */
typedef struct {
  normops_kind kind;
  uint32_t flags;
  double eps, weight_offset;
  const normops_executor *executor;
  size_t parts; /* of normops_forward_part, or 0 */
  FpModes caller_modes;
  unsigned present; /* a bit for each operand */
  unsigned stages;  /* a bit for each Stage */
  unsigned summed;  /* of dweight and dbias, those whose type and strides describe their sums */
  SumStorage s_storage;
  normops_dtype rounding; /* of z, or 0 */
  bool is_backward;
  bool in_double;
  bool returns_s; /* there is a residual_out */
  bool dense;     /* one axis of rows, along which every elementwise operand is contiguous */
  uint8_t type[(OPERANDS + 7) / 8 * 8];
  char *data[OPERANDS];
  size_t rows, cols;
  size_t block_length; /* of q */
  size_t rotary_pairs; /* on x's last axis, if the call has a ROTARY stage */
  /* x's own until normops_arrange. Then the kept ones come first, and each sort is innermost first.
   * A batch is a run of rows on axis 0. */
  int ndim, kept_axes;
  unsigned normalized; /* a bit for each of x's axes */
  int line_axis;       /* where x's last axis has gone, if a stage needs lines along it */
  Axis axes[MAX_AXES];
  /* Backward's. A share is whole cache lines of doubles, so that no two have one in common. */
  size_t share_size;
  SummedGradient *gradients; /* room for two, which the entry point provides */
} Call;

INLINE bool takes(const Call *call, int op) { return has_bit(call->present, op); }
INLINE bool has_flag(const Call *call, uint32_t flags) { return (call->flags & flags) != 0; }
INLINE bool has_stage(const Call *call, Stage stage) { return has_bit(call->stages, (int)stage); }
INLINE ptrdiff_t element_size(const Call *call, int op) {
  return (ptrdiff_t)dtype_size(call->type[op]);
}
INLINE normops_dtype working_type(const Call *call) {
  return call->in_double ? NORMOPS_F64 : NORMOPS_F32;
}

/* Whether the passes after the first read s from OP_S. */
INLINE bool keeps_s(const Call *call) { return call->s_storage <= S_STORED; }

/* The operand whose layout decides the order of a row's additions. */
INLINE int source_of_s(const Call *call) { return keeps_s(call) ? OP_S : OP_X; }

/* The type that NORMOPS_ROUND_BEFORE_WEIGHT rounds z to, if that changes it. y's may be 0. */
INLINE normops_dtype rounding_of(const Call *call, normops_dtype x, normops_dtype y) {
  const normops_dtype narrower = !y || dtype_size(x) < dtype_size(y) ? x : y;
  return has_flag(call, NORMOPS_ROUND_BEFORE_WEIGHT) && narrower != working_type(call) ? narrower
                                                                                       : 0;
}

/* weight_offset in the working type. A NaN loses its payload, which a rounding to bf16 could turn
 * into an infinity. */
INLINE double working_offset(const Call *call) {
  const double offset = call->weight_offset;
  return isnan(offset) ? NAN : call->in_double ? offset : (float)offset;
}

INLINE bool lies_like(const Call *call, int op, int model) {
  for (int axis = 0; axis < call->ndim && takes(call, op); axis++)
    if (call->axes[axis].stride[op] != call->axes[axis].stride[model])
      return false;
  return call->type[op] == call->type[model];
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

/* Sets s_storage, for a call whose x is OP_X and whose residual_out, if any, is OP_S. */
void normops_choose_sum_storage(Call *call);

/* Brings a call on x's own axes into the form that plans are made of: s has its storage, dweight
 * and dbias stand for their sums, and the axes are sorted and merged. A call without elements is
 * left with no rows. */
void normops_arrange(Call *call);

#endif
