/* Defines a tier's kernels that add up rows, and their lists. */
#ifndef NORMOPS_SUMS_H
#define NORMOPS_SUMS_H

#include "reduce/across.h"
#include "reduce/along.h"
#include "stages/stage_recipes.h"

INLINE void sum_tile(const Tile *tile, const Recipe *recipe) {
  ASSERT(tile->sums);
  ASSERT(!recipe->recentred || tile->scales);
  if (recipe->across)
    sum_across(tile, recipe);
  else if (has(recipe, OP_DY))
    sum_gradient_along(tile, recipe);
  else
    sum_along(tile, recipe);
}

#define DEFINE_SUM(...) DEFINE_KERNEL(sum_tile, __VA_ARGS__)
SUM_RECIPES(DEFINE_SUM)
STAGED_SUM_RECIPES(DEFINE_SUM)
const Kernel OWN(sums)[] = {SUM_RECIPES(LIST_KERNEL) STAGED_SUM_RECIPES(LIST_KERNEL) END_OF_LIST};

#define DEFINE_NARROW_SUM(...) DEFINE_KERNEL(sum_narrow, __VA_ARGS__)
NARROW_SUM_RECIPES(DEFINE_NARROW_SUM)
const Kernel OWN(narrow_sums)[] = {NARROW_SUM_RECIPES(LIST_KERNEL) END_OF_LIST};

#endif
