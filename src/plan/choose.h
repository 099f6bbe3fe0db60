/* Finds the kernel for a recipe. */
#ifndef NORMOPS_CHOOSE_H
#define NORMOPS_CHOOSE_H

#include "kernels/kernels.h"

/* NULL if the list does not have that very recipe. */
INLINE const Kernel *find_kernel(const Kernel *list, const Recipe *recipe) {
  for (; list->run; list++)
    if (is_same_recipe(&list->recipe, recipe))
      return list;
  return NULL;
}

/* The kernel that does the recipe's work with the fewest strips. Any of its operands that is not of
 * the wanted type is of type `real`, and a weight or bias that was not wanted must be neutral.
 * `uniform` is wanted if the operands allow it. */
const Kernel *normops_choose(const Kernel *list, const Recipe *wanted, normops_dtype real);

/* The stage that converts between reals and another type. */
INLINE const Kernel *find_conversion(const Kernels *kernels, normops_dtype from, normops_dtype to,
                                     Stage stage) {
  const Kernel *kernel = kernels->lists[STAGES];
  while (kernel->recipe.type[OP_S] != from || kernel->recipe.type[OP_Y] != to ||
         kernel->recipe.stage != stage)
    kernel++;
  return kernel;
}

#endif
