/* Prices each listed recipe by the strips that it would need, and takes the cheapest. */
#include "choose.h"

/* Roughly, in loads and stores for each register. */
enum { NEEDLESS = 1, PARAMETER_STRIP = 2, DATA_STRIP = 6, IMPOSSIBLE = 1000 };

static int cost_of_parameter(const Recipe *have, const Recipe *wanted, int op, normops_dtype real) {
  if (!have->type[op])
    return wanted->type[op] ? IMPOSSIBLE : 0;
  const bool lacks_offset = op == OP_WEIGHT && wanted->offset && !have->offset;
  const bool converted = have->type[op] != wanted->type[op] || lacks_offset;
  if (converted && have->type[op] != real)
    return IMPOSSIBLE;
  if (have->uniform)
    return NEEDLESS;
  return (converted ? PARAMETER_STRIP : 0) + (wanted->uniform && wanted->type[op] ? DATA_STRIP : 0);
}

static int cost_of(const Recipe *have, const Recipe *wanted, normops_dtype real) {
  if (have->across != wanted->across || have->operation != wanted->operation ||
      have->mean < wanted->mean || have->recentred < wanted->recentred ||
      have->uniform > wanted->uniform || have->offset > wanted->offset ||
      (have->rounding != wanted->rounding && !(wanted->rounding && have->rounding == ANY_ROUNDING)))
    return IMPOSSIBLE;
  int cost = NEEDLESS * (have->mean - wanted->mean + have->recentred - wanted->recentred);
  for (int op = 0; op < TYPED_OPERANDS && cost < IMPOSSIBLE; op++) {
    if (has_bit(PARAMETERS, op))
      cost += cost_of_parameter(have, wanted, op, real);
    else if (op == OP_RESIDUAL && have->type[op] && wanted->type[op] && wanted->uniform)
      cost += have->uniform ? 0 : have->type[op] == real ? DATA_STRIP : IMPOSSIBLE;
    else if (have->type[op] != wanted->type[op])
      cost += wanted->type[op] && have->type[op] == real ? DATA_STRIP : IMPOSSIBLE;
  }
  return cost;
}

const Kernel *normops_choose(const Kernel *list, const Recipe *wanted, normops_dtype real) {
  const Kernel *best = find_kernel(list, wanted);
  if (best)
    return best;
  int least = IMPOSSIBLE;
  for (; list->run; list++) {
    if (list->recipe.type[OP_S] != wanted->type[OP_S] && list->recipe.type[OP_S] != real)
      continue;
    const int cost = cost_of(&list->recipe, wanted, real);
    if (cost < least) {
      least = cost;
      best = list;
    }
  }
  ASSERT(best); /* every list has recipes on reals, which can serve any call */
  return best;
}
