/* libFuzzer's input chooses a legal call and then damages its descriptors. The buffers have exactly
 * the size that the damaged descriptors give. A refusal must have written nothing, and a success
 * must have had legal shapes and match the reference. */
#include "catalog.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_ELEMENTS = 1024, MOST_BYTES = 1 << 18 };

static int64_t any_integer(generator *random) {
  static const int64_t extremes[] = {INT64_MIN,      INT64_MAX,         INT64_MAX / 2 + 1,
                                     -INT64_MAX / 4, INT64_MAX / 8 + 1, INT64_C(1) << 32,
                                     INT32_MIN,      INT32_MAX};
  return one_in(random, 4) ? PICK(random, extremes) : between(random, -4, 11);
}

static bool is_replaced(const problem *p, role input) {
  EACH_ROLE (r) {
    if (r != input && has(p, r) && p->operands[r].owner == input)
      return true;
  }
  return false;
}

static void damage(generator *random, problem *p) {
  static const double reals[] = {0, 1, -1, INFINITY, NAN};
  const role r = pick(random, ROLES);
  operand *o = &p->operands[p->operands[r].present ? p->operands[r].owner : X];
  const int axis = pick(random, NORMOPS_MAX_DIMS);
  const int64_t value = any_integer(random);
  int32_t *const fields[] = {&o->tensor.dtype,  &o->tensor.ndim,     &p->args.kind,
                             &p->args.num_axes, &p->args.axes[axis], (int32_t *)&p->args.flags};
  switch (pick(random, 8)) {
  case 0:
    o->tensor.shape[axis] = value;
    break;
  case 1:
    o->tensor.strides[axis] = value;
    break;
  case 2: /* the same extent everywhere, which keeps the shapes matched */
    EACH_ROLE (other) {
      if (!is_parameter(other) && !is_statistic(other))
        p->operands[other].tensor.shape[axis] = value;
    }
    break;
  case 3:
    *PICK(random, fields) = (int32_t)value;
    break;
  case 4:
    *(axis % 2 ? &p->args.eps : &p->args.weight_offset) = PICK(random, reals);
    break;
  case 5:
    p->args.flags ^= 1U << pick(random, 12);
    break;
  case 6:
    p->args.rotary_dim = value;
    break;
  default:
    if (r != X && r != DY && !is_replaced(p, r))
      p->operands[r].present = false;
  }
}

typedef enum { SMALL, TOO_LARGE_TO_RUN, OVERSIZED, MALFORMED } size_class;

static size_class classify(const normops_tensor *t) {
  if (t->ndim < 0 || t->ndim > NORMOPS_MAX_DIMS)
    return MALFORMED;
  double count = 1, span = 1;
  const bool empty = is_empty(t);
  for (int axis = 0; axis < t->ndim; axis++) {
    const double extent = (double)t->shape[axis];
    if (extent < 0)
      return MALFORMED;
    count *= extent == 0 ? 1 : extent;
    span += extent == 0 ? 0 : (extent - 1) * fabs((double)t->strides[axis]);
  }
  const double bytes = empty ? 0 : span * (double)size_of(t->dtype) / format_of(t->dtype)->block;
  if (!empty && (count > 0x1p64 || bytes > 0x1p64))
    return OVERSIZED;
  return count > MOST_ELEMENTS || bytes * format_of(t->dtype)->block > MOST_BYTES ? TOO_LARGE_TO_RUN
                                                                                  : SMALL;
}

static int compare_offsets(const void *a, const void *b) {
  return (int)(*(const int64_t *)a - *(const int64_t *)b);
}

static bool an_output_overlaps_itself(const problem *p) {
  bool overlaps = false;
  EACH_ROLE (r) {
    if (!is_output(p, r))
      continue;
    int64_t count, *offsets = list_elements(&p->operands[r].tensor, &count);
    qsort(offsets, (size_t)count, sizeof *offsets, compare_offsets);
    for (int64_t i = 1; i < count; i++)
      overlaps |= offsets[i] == offsets[i - 1];
    free(offsets);
  }
  return overlaps;
}

static bool damage_pointer(generator *random, const problem *p, call *c) {
  const role r = pick(random, ROLES);
  c->tensors[r].data = NULL;
  return has(p, r);
}

static void require(bool holds, const problem *p, const char *what) {
  if (holds)
    return;
  (void)fprintf(stderr, "%s (last error: %s)\n", what, normops_last_error());
  print_problem(p);
  abort();
}

static void choose_tier(generator *random) {
  static const char *const tiers[] = {"scalar",     "sse4", "avx2",     "avx512",
                                      "avx512bf16", "neon", "neonbf16", "simd128"};
  if (normops_set_isa(PICK(random, tiers)) != NORMOPS_OK)
    (void)normops_set_isa(NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  generator random = {.script = data, .script_size = size};
  uint64_t hash = 0;
  for (size_t i = 0; i < size; i++)
    hash = mix(hash, data[i]);
  choose_tier(&random);
  const int damages = pick(&random, 4);
  const int elements = hash % 32 ? 16 : 300; /* not the fuzzer's choice: it would favour slow */
  problem p = random_problem(&random, one_in(&random, 3) ? BACKWARD : FORWARD, elements);
  for (int i = 0; i < damages; i++)
    damage(&random, &p);
  p.seed = hash;
  if (has_flag(&p, NORMOPS_GIVEN_STATS))
    p.data = p.parameters = NORMAL;
  else if (p.entry == BACKWARD) /* which then never looks at them */
    p.operands[MEAN].present = p.operands[VARIANCE].present = false;
  if (p.entry == BACKWARD && p.args.kind != NORMOPS_LAYER) /* nor at a mean that it cannot use */
    p.operands[MEAN].present = false;

  /* A tensor that no buffer could hold gets one element, and the call must be refused. */
  normops_tensor described[ROLES];
  bool illegal = false, oversized = false;
  EACH_ROLE (r) {
    operand *o = &p.operands[r];
    described[r] = o->owner == r ? o->tensor : described[o->present ? o->owner : X];
    const size_class needs = o->present ? classify(&described[r]) : SMALL;
    if (needs == TOO_LARGE_TO_RUN)
      return 0;
    o->tensor.ndim = needs == SMALL ? o->tensor.ndim : 0;
    oversized |= needs == OVERSIZED;
    illegal |= needs != SMALL;
  }
  allocate(&p);
  illegal = illegal || !has_legal_options(&p) || !bind_rows(&p);
  const bool empty = illegal || p.rows == 0 || p.cols == 0;
  illegal = illegal || (!empty && an_output_overlaps_itself(&p));
  fill(&p);
  EACH_ROLE (r)
    p.operands[r].tensor.ndim = described[r].ndim;
  call c;
  stage(&p, &c);
  if (!empty && one_in(&random, 16))
    illegal |= damage_pointer(&random, &p, &c);

  if (invoke(&c) != NORMOPS_OK) {
    require(illegal || damages > 0, &p, "a legal call was refused");
    require(wrote_nothing(&p), &p, "a refused call wrote");
  } else if (illegal) { /* over zero rows, no offset is computed that could overflow */
    require(oversized && is_empty(&described[X]), &p, "an illegal call succeeded");
  } else {
    require(check(&p), &p, "a result is wrong");
  }
  release(&p);
  return 0;
}
