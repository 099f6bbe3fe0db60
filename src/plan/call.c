/* Arranges a checked call. */
#include "call.h"

/* A y of the working type holds s exactly, which spares computing it twice. It must lie as x does,
 * for same bits, and must not be an input that is read after s is stored. */
static bool y_can_hold_s(const Call *call) {
  if (call->type[OP_Y] != working_type(call) || has_flag(call, NORMOPS_GIVEN_STATS))
    return false;
  const unsigned read_later = PARAMETERS | operands_of(call->stages & AFTER_NORM);
  EACH_BIT (op, call->present & read_later)
    if (call->data[op] == call->data[OP_Y])
      return false;
  const ptrdiff_t widening = element_size(call, OP_Y) / element_size(call, OP_X);
  for (int axis = 0; axis < call->ndim; axis++)
    if ((size_t)call->axes[axis].stride[OP_Y] !=
        (size_t)call->axes[axis].stride[OP_X] * (size_t)widening)
      return false;
  return true;
}

void normops_choose_sum_storage(Call *call) {
  call->returns_s = takes(call, OP_S);
  if (!(call->stages & BEFORE_NORM)) {
    call->s_storage = S_IS_X;
    add_twin(call, OP_S, OP_X);
    remove_operand(call, OP_X);
  } else if (call->returns_s) {
    const bool rounds = call->type[OP_S] != working_type(call);
    call->s_storage = rounds && has_flag(call, NORMOPS_UNROUNDED_SUM) ? S_STORED_LAST : S_STORED;
  } else if (y_can_hold_s(call)) {
    call->s_storage = S_STORED;
    add_twin(call, OP_S, OP_Y);
  } else {
    call->s_storage = S_RECOMPUTED;
  }
}

/* Makes dweight or dbias describe its sums, unless each of its elements has only one term. */
static void redirect_to_sums(Call *call, int op) {
  SummedGradient *gradient = &call->gradients[op - OP_DWEIGHT];
  *gradient = (SummedGradient){.start = call->share_size, .count = 1, .dtype = call->type[op]};
  ptrdiff_t strides_of_sums[NORMOPS_MAX_DIMS] = {0};
  Span *span = gradient->spans;
  for (int axis = call->ndim - 1; axis >= 0; axis--) {
    const size_t extent = call->axes[axis].extent;
    const ptrdiff_t stride = call->axes[axis].stride[op];
    if (!stride)
      continue;
    if (span->count && (size_t)stride != (size_t)span->to * span->count)
      span++;
    if (!span->count)
      *span = (Span){1, stride, (ptrdiff_t)gradient->count * element_size(call, op)};
    span->count *= extent;
    strides_of_sums[axis] = (ptrdiff_t)(gradient->count * sizeof(double));
    gradient->count *= extent;
  }
  if (gradient->count == call->rows * call->cols)
    return;
  for (int axis = 0; axis < call->ndim; axis++)
    call->axes[axis].stride[op] = strides_of_sums[axis];
  call->type[op] = NORMOPS_F64;
  call->summed |= BIT(op);
  call->share_size += round_up(gradient->count, CACHE_LINE / sizeof(double));
}

/* Subtracting one sends a stride of 0 outermost. */
static bool is_inside(const Axis *a, const Axis *b, int op) {
  return magnitude(a->stride[op]) - 1 < magnitude(b->stride[op]) - 1;
}

static bool continues(const Call *call, const Axis *inner, const Axis *outer) {
  EACH_BIT (op, call->present)
    if ((size_t)outer->stride[op] != (size_t)inner->stride[op] * inner->extent)
      return false;
  return true;
}

/* Appends some of x's axes to the call's, in the order of s's strides. The order of a row's
 * additions follows from this, and so from nothing but the layout of s. The axis `alone`, if there
 * is one, merges with no other, which does not change that order. */
static void append_axes(Call *call, const Axis *own, unsigned chosen, const Axis *alone) {
  const Axis *sorted[NORMOPS_MAX_DIMS];
  int count = 0;
  EACH_BIT (axis, chosen) {
    if (own[axis].extent == 1)
      continue;
    int place = count++;
    for (; place > 0 && !is_inside(sorted[place - 1], &own[axis], source_of_s(call)); place--)
      sorted[place] = sorted[place - 1];
    sorted[place] = &own[axis];
  }
  Axis *last = &call->axes[call->ndim++];
  call->line_axis = call->ndim - 1;
  *last = count ? *sorted[0] : (Axis){.extent = 1};
  last->stride[OP_ROW] = last == call->axes;
  for (int i = 1; i < count; i++) {
    if (sorted[i] != alone && sorted[i - 1] != alone && continues(call, last, sorted[i])) {
      last->extent *= sorted[i]->extent;
    } else {
      last = &call->axes[call->ndim++];
      *last = *sorted[i];
      last->stride[OP_ROW] = 0;
    }
    if (sorted[i] == alone)
      call->line_axis = call->ndim - 1;
  }
}

/* How many elements a run of rows may have and still not repay a batch. Heads that are sliced from
 * a buffer, or have a weight each, give such runs. Taking one head of every token then costs
 * nothing in the cache, and beyond it less than short batches do. */
static size_t few_elements(const Call *call) {
  enum { ANY_ROWS = 64, HEADS = 512, MIN_HEAD = 32 };
  const int s = source_of_s(call);
  if (call->is_backward || call->stages & AFTER_NORM || call->cols < MIN_HEAD ||
      call->ndim != call->kept_axes + 1 ||
      call->axes[call->kept_axes].stride[s] != element_size(call, s))
    return ANY_ROWS;
  return HEADS;
}

/* Whether the rows along an axis add to the same elements of dweight and dbias, and those along the
 * first do not. Only the former can share an update of those, as one head of many tokens does. */
static bool shares_more_sums(const Call *call, const Axis *axis) {
  enum { MIN_ROWS = 8 };
  EACH_BIT (op, call->summed)
    if (axis->stride[op] || !call->axes[0].stride[op] || !call->axes[call->kept_axes].stride[op])
      return false;
  return call->summed && axis->extent >= MIN_ROWS && call->ndim == call->kept_axes + 1 &&
         call->axes[call->kept_axes].stride[OP_S] == element_size(call, OP_S);
}

/* A batch is a run of the first kept axis. If that holds only a few elements, a much longer axis
 * takes its place, though its rows lie further apart. So does one whose rows share more sums. */
static void choose_first_axis(Call *call) {
  enum { MUCH_LONGER = 8 };
  Axis *first = call->axes;
  for (int axis = 1; axis < call->kept_axes; axis++)
    if ((first->extent * call->cols <= few_elements(call) &&
         call->axes[axis].extent >= MUCH_LONGER * first->extent) ||
        shares_more_sums(call, &call->axes[axis])) {
      const Axis better = call->axes[axis];
      call->axes[axis] = *first;
      *first = better;
      call->axes[axis].stride[OP_ROW] = 0;
      first->stride[OP_ROW] = 1;
    }
}

void normops_arrange(Call *call) {
  call->share_size = 0;
  EACH_BIT (op, call->present & PARAMETER_GRADIENTS)
    redirect_to_sums(call, op);
  if (call->cols == 0)
    call->rows = 0;
  if (call->rows == 0)
    return;
  if (takes(call, OP_X))
    normops_choose_sum_storage(call);

  Axis own[NORMOPS_MAX_DIMS];
  const unsigned all = BIT(call->ndim) - 1;
  memcpy(own, call->axes, (size_t)call->ndim * sizeof own[0]);
  const Axis *rotated = call->stages & ROTARY ? &own[call->ndim - 1] : NULL;
  call->ndim = 0;
  append_axes(call, own, all & ~call->normalized, NULL);
  call->kept_axes = call->ndim;
  append_axes(call, own, all & call->normalized, rotated);
  choose_first_axis(call);
}
