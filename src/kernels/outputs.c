/* The kernels that write y or dx. */
#include "normalize/columns.h"
#include "normalize/four_rows.h"
#include "recipes.h"

/* The sums of a uniform weight go along each line, even where its rows lie across. */
INLINE void write_tile(const Tile *tile, const Recipe *recipe) {
  if (has(recipe, OP_DY) && (recipe->uniform || !recipe->across))
    write_gradient_lines(tile, recipe);
  else if (recipe->across)
    write_columns(tile, recipe);
  else
    write_lines(tile, recipe);
}

#define DEFINE_OUTPUT(...) DEFINE_KERNEL(write_tile, __VA_ARGS__)
OUTPUT_RECIPES(DEFINE_OUTPUT)
const Kernel OWN(outputs)[] = {OUTPUT_RECIPES(LIST_KERNEL) END_OF_LIST};

GRADIENT_RECIPES(DEFINE_OUTPUT)
const Kernel OWN(gradients)[] = {GRADIENT_RECIPES(LIST_KERNEL) END_OF_LIST};
