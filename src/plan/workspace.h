/* The workspace: a task's memory on the stack. It starts with the planes, and each step of a batch
 * has its own use for what follows them. */
#ifndef NORMOPS_PLAN_WORKSPACE_H
#define NORMOPS_PLAN_WORKSPACE_H

#include "kernels/aligned.h"
#include "platform/stack.h"
#include "tuning.h"

enum {
  /* How many planes there are up to the last one that y, the statistics and the sums of d need. */
  OUTPUT_PLANES = SHIFT + 1,
  STATISTICS_PLANES = VARIANCE + 1,
  FORWARD_PLANES = SUM + 1,
  /* Forward's last pass has room for a row of 4,096 floats, to find its scale and quantize it. */
  WORKSPACE_BYTES = OUTPUT_PLANES * PLANE_BYTES + (16 << 10) + 512,
};

/* A pass's regions. Below these, each operand's number names its strip. */
enum {
  WORK = ELEMENTWISE_OPERANDS, /* a strip of reals for s and then y, between the stages */
  TURNS,                       /* one strip for several operands, none of which has to stay in it */
  SPREAD,                      /* planes with a row's scales repeated for each of its elements */
  TOTALS,                      /* each row's sums over the chunks so far, in double */
  LANE_SUMS,                   /* each line's sums, one for each lane, before they are folded */
  STAGING,
  HALVES, /* of a long rotated line: some elements of the first half, and then their partners */
  SPAN,   /* of such a line: some elements of y in order, for q */
  REGIONS,
};

enum { HALVES_PAIRS = 128, SPAN_FLOATS = 256 }; /* how many those two hold */

/* Under AddressSanitizer, a poisoned gap comes before each region. It takes none of their room. */
enum { REGION_GAP = HAS_ADDRESS_SANITIZER ? CACHE_LINE : 0 };

typedef union {
  _Alignas(CACHE_LINE) char bytes[WORKSPACE_BYTES + REGIONS * REGION_GAP]; /* by a pass's Layout */
  struct {
    char planes[FORWARD_PLANES][PLANE_BYTES];
    char lane_sums[MAX_ROWS_ALONG][2][CACHE_LINE];
  } direct_sum;
  struct {
    char planes[STATISTICS_PLANES][PLANE_BYTES];
    char staging[STAGING_BYTES];
  } direct_output;
  struct {
    char planes[PLANES][PLANE_BYTES];
    double values[2][MAX_BATCH];
    double packed[MAX_BATCH]; /* a statistic in the caller's type, without its stride */
  } statistics;
} Workspace;

typedef struct {
  uint16_t offset, bytes; /* no bytes if the pass does not have it */
} Region;

typedef struct {
  uint16_t start, end; /* of the regions, past the planes */
  uint16_t room;       /* bytes that are not reserved yet */
  Region regions[REGIONS];
} Layout;

INLINE void start_layout(Layout *layout, int planes) {
  const uint16_t start = (uint16_t)(planes * PLANE_BYTES);
  *layout = (Layout){.start = start, .end = start, .room = WORKSPACE_BYTES - start};
}

/* Regions start on cache lines, and cannot collide, as each begins where the last has ended. */
INLINE void reserve(Layout *layout, int region, size_t bytes) {
  const size_t taken = round_up(bytes, CACHE_LINE);
  ASSERT(!layout->regions[region].bytes && taken <= layout->room);
  layout->regions[region] = (Region){(uint16_t)(layout->end + REGION_GAP), (uint16_t)bytes};
  layout->end += (uint16_t)(REGION_GAP + taken);
  layout->room -= (uint16_t)taken;
}

#endif
