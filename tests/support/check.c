/* Hands a problem's outputs to the parts of the reference. */
#include "reference.h"

#include <stdio.h>

/* q is made from y in fp32, and does not depend on the tensor y. So the same call with such a y,
 * which is itself held to the formula, says what q must be. */
static bool check_q(const problem *p) {
  if (has(p, Y) && dtype_of(p, Y) == NORMOPS_F32)
    return check_quantized(p, p);
  problem twin = *p;
  twin.place = ON_HEAP;
  EACH_ROLE (r) {
    const operand *o = &p->operands[r];
    twin.operands[r] = (operand){.present = o->present, .owner = o->owner, .tensor = o->tensor};
  }
  add(&twin, Y, NORMOPS_F32);
  allocate(&twin);
  EACH_ROLE (r) {
    if (has(p, r) && !is_output(p, r))
      memcpy(twin.operands[r].initial, p->operands[r].initial, (size_t)p->operands[r].size);
  }
  const bool right = bind_rows(&twin) && run(&twin) == NORMOPS_OK && check_forward(&twin) &&
                     check_quantized(p, &twin);
  release(&twin);
  return right;
}

bool check(problem *p) {
  p->in_double = computes_in_double(p);
  bool right = p->entry == BACKWARD ? check_backward(p) : check_forward(p);
  right = right && (!has(p, Q) || check_q(p));
  if (right && !wrote_only_outputs(p)) {
    (void)fputs("an input or a gap was written\n", stderr);
    right = false;
  }
  if (!right)
    print_problem(p);
  return right;
}

bool verify(problem *p) {
  if (run(p) == NORMOPS_OK)
    return check(p);
  (void)fprintf(stderr, "refused: %s\n", normops_last_error());
  print_problem(p);
  return false;
}
