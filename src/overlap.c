/* Refuses an output that certainly shares bytes with another tensor. Views whose spans merely
 * interleave, like q and k in one buffer, pass. */
#include "check.h"

/* Whether the elements fill their span, in any order of axes and either direction. */
static bool is_dense(const Call *call, const View *view) {
  const normops_tensor *x = call->args->x;
  size_t filled = dtype_size(view->dtype);
  for (int round = 0; round < x->ndim; round++)
    for (int axis = 0; axis < x->ndim; axis++)
      if (magnitude(view->stride[axis]) == filled)
        filled *= (size_t)x->shape[axis];
  return filled == view->high - view->low;
}

static bool is_same_view(const View *a, const View *b) {
  return a->data == b->data && a->dtype == b->dtype &&
         memcmp(a->stride, b->stride, sizeof a->stride) == 0;
}

normops_status normops_check_overlaps(const Call *call) {
  EACH_BIT (output, call->present) {
    if (!call->roles[output].written)
      continue;
    EACH_BIT (other, call->present & ~(1U << output)) {
      const View *a = &call->views[output], *b = &call->views[other];
      if (a->high <= b->low || b->high <= a->low)
        continue;
      const bool replaceable = has_bit(call->roles[other].replaceable_by, (int)output);
      if (replaceable && is_same_view(a, b))
        continue;
      if (a->data == b->data || (is_dense(call, a) && is_dense(call, b)))
        return INVALID("%s overlaps %s%s", call->roles[output].name, call->roles[other].name,
                       replaceable ? " without being the very same view" : "");
    }
  }
  return NORMOPS_OK;
}
