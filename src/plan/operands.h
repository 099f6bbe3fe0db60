/* Numbers for a call's tensors. kernels.h has those that a kernel's tile can hold. */
#ifndef NORMOPS_PLAN_OPERANDS_H
#define NORMOPS_PLAN_OPERANDS_H

#include "kernels/kernels.h"

enum {
  OP_INPUT_BIAS = TILE_OPERANDS,
  OP_COS,
  OP_SIN,
  OP_ROW, /* no tensor: its strides count a batch's rows */
  OP_MEAN,
  OP_VARIANCE,
  OP_RSTD,
  OP_NORM,
  OP_Q,
  OP_Q_SCALE,
  OP_Q_ZERO,
  OPERANDS,
  ELEMENTWISE_OPERANDS = OP_ROW, /* those below this one go through pieces */
};

enum {
  ELEMENTWISE = BIT(ELEMENTWISE_OPERANDS) - 1,
  STATISTICS = BIT(OP_MEAN) | BIT(OP_VARIANCE) | BIT(OP_RSTD) | BIT(OP_NORM),
  PARAMETER_GRADIENTS = BIT(OP_DWEIGHT) | BIT(OP_DBIAS),
  ROTARY_TABLES = BIT(OP_COS) | BIT(OP_SIN),
};

#endif
