/* The kernels that write y or dx. */
#include "normalize/abreast.h"
#include "normalize/gradient.h"
#include "recipes.h"

#define DEFINE_OUTPUT(...) DEFINE_KERNEL(write_lines, __VA_ARGS__)
OUTPUT_RECIPES(DEFINE_OUTPUT)
const Kernel OWN(outputs)[] = {OUTPUT_RECIPES(LIST_KERNEL) END_OF_LIST};

#define DEFINE_GRADIENT(...) DEFINE_KERNEL(write_gradients, __VA_ARGS__)
GRADIENT_RECIPES(DEFINE_GRADIENT)
const Kernel OWN(gradients)[] = {GRADIENT_RECIPES(LIST_KERNEL) END_OF_LIST};
