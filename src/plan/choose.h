/* Finds the kernel for a recipe. */
#ifndef NORMOPS_CHOOSE_H
#define NORMOPS_CHOOSE_H

#include "kernels/kernels.h"

INLINE uint64_t types_of(const Recipe *recipe) {
  uint64_t types = 0;
  UNROLLED
  for (int op = 0; op < TYPED_OPERANDS; op++)
    types |= (uint64_t)recipe->type[op] << 8 * op;
  return types;
}

/* memcmp would stall on a recipe that was just stored byte by byte, for a tenth of a small call. */
INLINE bool is_wanted(const Recipe *have, const Recipe *wanted) {
  _Static_assert(sizeof(Recipe) == sizeof(uint64_t) + 8, "a new field must be compared too");
  return types_of(have) == types_of(wanted) && have->mean == wanted->mean &&
         have->offset == wanted->offset && have->rounding == wanted->rounding &&
         have->operation == wanted->operation && have->uniform == wanted->uniform &&
         have->recentred == wanted->recentred && have->across == wanted->across &&
         have->streams == wanted->streams;
}

/* NULL if the list does not have that very recipe. */
INLINE const Kernel *find_kernel(const Kernel *list, const Recipe *wanted) {
  for (; list->run; list++)
    if (is_wanted(&list->recipe, wanted))
      return list;
  return NULL;
}

/* The kernel that does the recipe's work with the fewest strips. Any of its operands that is not of
 * the wanted type is of type `real`, and a weight or bias that was not wanted must be neutral.
 * `uniform` is wanted if the operands allow it. */
const Kernel *normops_choose(const Kernel *list, const Recipe *wanted, normops_dtype real);

/* The kernel that converts between reals and another type. */
INLINE const Kernel *find_conversion(const Kernels *kernels, normops_dtype from, normops_dtype to,
                                     Operation operation) {
  const Kernel *kernel = kernels->lists[STAGES];
  while (kernel->recipe.type[OP_S] != from || kernel->recipe.type[OP_Y] != to ||
         kernel->recipe.operation != operation) {
    kernel++;
    ASSERT(kernel->run);
  }
  return kernel;
}

#endif
