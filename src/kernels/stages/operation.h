/* Computes one register of an elementwise operation. */
#ifndef NORMOPS_STAGES_OPERATION_H
#define NORMOPS_STAGES_OPERATION_H

#include "activation.h"

#define APPLY_ACTIVATION(NAME, function, t, u)                                                     \
  case APPLY_##NAME:                                                                               \
    return function(t);                                                                            \
  case MULTIPLY_BY_##NAME:                                                                         \
    return (t)*function(u);

INLINE reg apply(Operation operation, reg t, reg u) {
  switch (operation) {
    EACH_ACTIVATION(APPLY_ACTIVATION, t, u)
  case MULTIPLY:
    return t * u;
  case ADD:
  case ADD_OFFSET:
    return t + u;
  case CONVERT:
  case ROTATE_HALVES:
  case ROTATE_ADJACENT:
    break;
  }
  return t;
}

INLINE bool has_activation(Operation operation) {
  return operation != CONVERT && operation != MULTIPLY && operation < ADD;
}

#endif
