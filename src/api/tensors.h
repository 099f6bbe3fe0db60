/* The rules about each tensor's type, shape and memory. */
#ifndef NORMOPS_TENSORS_H
#define NORMOPS_TENSORS_H

#include "check.h"

/* What an entry point demands of one of its tensors. */
typedef struct {
  const char *name;
  enum { LIKE_X, BROADCAST, PARAMETER, PER_ROW, PER_BLOCK, PER_PAIR } shape;
  unsigned replaceable_by; /* a bit for each output that may be the very same view */
} Role;

typedef struct {
  const Role *roles;
  const normops_tensor *x, *of[OPERANDS]; /* NULL where absent */
  unsigned written;
} Tensors;

/* x's shape and the normalized axes. */
normops_status normops_check_x(Call *call, const normops_args *args);

/* Adds those that the call touches to it. */
normops_status normops_check_tensors(Call *call, const Tensors *tensors);

normops_status normops_check_same_shape(const char *name, const normops_tensor *tensor,
                                        const char *model_name, const normops_tensor *model);

#endif
