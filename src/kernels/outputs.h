/* Defines a tier's kernels that write y or dx, and their lists. */
#ifndef NORMOPS_OUTPUTS_H
#define NORMOPS_OUTPUTS_H

#include "normalize/columns.h"
#include "normalize/four_rows.h"
#include "stages/rotation.h"
#include "stages/stage_recipes.h"
#include "stages/unrounded.h"

INLINE void write_tile(const Tile *tile, const Recipe *recipe) {
  ASSERT(tile->scales);
  ASSERT(recipe->across || tile->scale_stride == 0 || tile->scale_stride == 1);
  ASSERT(recipe->across || tile->lines * (size_t)tile->scale_stride <= PLANE_ROWS);
  ASSERT(!recipe->across || tile->length <= PLANE_ROWS);
  ASSERT(recipe->rounding != ANY_ROUNDING || dtype_size(tile->rounding) > 0);
  ASSERT(!has(recipe, OP_DY) || (tile->data[OP_DWEIGHT] && tile->data[OP_DBIAS]));
  /* A uniform weight's gradient is summed along each line, even where the rows lie across. */
  if (has(recipe, OP_DY) && (recipe->uniform || !recipe->across))
    write_gradient_lines(tile, recipe);
  else if (recipe->operation >= ROTATE_HALVES)
    rotate_lines(tile, recipe);
  else if (recipe->operation == ADD)
    write_unrounded(tile, recipe);
  else if (recipe->across)
    write_columns(tile, recipe);
  else
    write_lines(tile, recipe);
}

#define DEFINE_OUTPUT(...) DEFINE_KERNEL(write_tile, __VA_ARGS__)
OUTPUT_RECIPES(DEFINE_OUTPUT)
STAGED_OUTPUT_RECIPES(DEFINE_OUTPUT)
const Kernel OWN(outputs)[] = {OUTPUT_RECIPES(LIST_KERNEL) STAGED_OUTPUT_RECIPES(LIST_KERNEL)
                                   END_OF_LIST};

GRADIENT_RECIPES(DEFINE_OUTPUT)
const Kernel OWN(gradients)[] = {GRADIENT_RECIPES(LIST_KERNEL) END_OF_LIST};

#endif
