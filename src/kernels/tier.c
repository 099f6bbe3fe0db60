/* Compiled once for each tier, with its flags, its name and its vocabulary. */
#include "gradients.h"
#include "output.h"
#include "scales.h"
#include "sums.h"

static void fence_kernel(void) { stream_fence(); }

const KernelTable NORMOPS_TABLE = {
    .name = NORMOPS_TIER,
    .sum = sum_kernel,
    .fold = fold_kernel,
    .scale = scale_kernel,
    .output = output_kernel,
    .input_gradient = input_gradient_kernel,
    .affine_gradients = affine_gradients_kernel,
    .fence = fence_kernel,
};
