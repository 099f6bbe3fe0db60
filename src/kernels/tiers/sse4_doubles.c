/* The sse4 tier's kernels and table for lanes of double. */
#define TIER_PART DOUBLES
#include "sse4.h"
