/* The scalar tier's kernels and table for lanes of double. */
#define TIER_PART DOUBLES
#include "scalar.h"
