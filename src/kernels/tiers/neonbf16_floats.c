/* The neonbf16 tier's table for lanes of float, with its sums, stages and pipelines. */
#define TIER_PART OTHER_FLOATS
#include "neonbf16.h"
