/* What a tier offers. Kernels see tiles of contiguous lines, and know no tensors or errors.
 *
 * Every kernel is compiled twice, for lanes of float and of double. A `real` is one such lane. */
#ifndef NORMOPS_KERNELS_H
#define NORMOPS_KERNELS_H

#include "platform/compiler.h"
#include "stages/table.h"
#include <normops.h>

enum operand {
  OP_S, /* what is normalized */
  OP_Y,
  OP_WEIGHT,
  OP_BIAS,
  OP_X, /* only if s is computed from it */
  OP_RESIDUAL,
  OP_GATE,
  OP_DY,
  OP_DRESIDUAL,
  OP_DWEIGHT,
  OP_DBIAS,
  TILE_OPERANDS,
  OP_DX = OP_Y,
  /* A few kernels take these, each in the place of an operand that those kernels never have. */
  TILE_INPUT_BIAS = OP_GATE,
  TILE_COS = OP_GATE,
  TILE_SIN = OP_RESIDUAL,
};

enum { PARAMETERS = BIT(OP_WEIGHT) | BIT(OP_BIAS), TYPED_OPERANDS = OP_DY + 1 };

INLINE size_t dtype_size(normops_dtype dtype) {
  static const uint8_t sizes[] = {
      [NORMOPS_F32] = 4, [NORMOPS_F16] = 2, [NORMOPS_BF16] = 2, [NORMOPS_F64] = 8};
  return sizes[dtype]; /* 0 for an absent operand */
}

/* A stage's kernel goes from OP_S to OP_Y. This is where it takes its second operand, if any. */
INLINE int second_operand(Operation operation) { return operation == ADD ? OP_RESIDUAL : OP_GATE; }

enum { ANY_ROUNDING = 255 };

/* What a kernel is compiled for. Its body is an inline function of a constant recipe. */
typedef struct {
  uint8_t type[TYPED_OPERANDS]; /* a dtype, or 0 for an operand that it does not take */
  uint8_t rounding;             /* the dtype that z is rounded to, or ANY_ROUNDING for the tile's */
  uint8_t operation;            /* of a stage */
  bool mean;                    /* it sums d too, or shifts z by the mean */
  bool offset;                  /* it adds the tile's offset to the weight */
  bool uniform;   /* weight and bias, or a stage's second operand, have one value for each line */
  bool recentred; /* the sums are of d = s * scale - centre, and not of s */
  bool across;    /* each element of a line has its own scales or sums, and not each line */
  bool streams;   /* a pipeline for distant rows */
} Recipe;

INLINE bool is_same_recipe(const Recipe *a, const Recipe *b) {
  return memcmp(a, b, sizeof *a) == 0;
}

/* The order of every sum, on every tier, counted in lanes' worth: see reduce/along.h and across.h.
 * There are as many logical lanes as a cache line has reals. */
enum {
  ACCUMULATORS = 4,
  TERMS_PER_BLOCK = 48,
  TERMS_PER_CHUNK = 6 * TERMS_PER_BLOCK,
  MIN_BLOCKED_TERMS = 9,
  TERMS_PER_GRADIENT_RUN = 16,
  LINES_PER_RUN = 8,
  LINES_PER_CHUNK = 24 * LINES_PER_RUN,
};

/* What the passes over a batch of rows hand to each other: planes of one real for each row. */
enum plane {
  SCALE, /* d = s * scale - centre. These two count only once a batch is recentred. */
  CENTRE,
  RSTD, /* z = d * rstd + shift */
  SHIFT,
  DRIFT, /* the mean and variance of d */
  VARIANCE,
  SQUARES, /* the sums of d d and d; in backward also of g d and g, where g = dy * w */
  SUM,
  G_PRODUCTS,
  G_SUM,
  MEAN_G = DRIFT, /* dx = (g - mean_g - z * mean_gz) * rstd */
  MEAN_GZ = VARIANCE,
};

enum { PLANES = G_SUM + 1, PLANE_BYTES = 1024, MAX_BATCH = PLANE_BYTES / sizeof(float) };

INLINE char *plane(const char *planes, int which) {
  return (char *)planes + (ptrdiff_t)which * PLANE_BYTES;
}

INLINE size_t sum_count(const Recipe *recipe) { return recipe->type[OP_DY] ? 4 : 1 + recipe->mean; }

/* A bit for each row of a batch. */
typedef struct {
  uint64_t words[MAX_BATCH / 64];
} RowSet;

/* A doubtful row of doubles whose squares add up to less or more needs a scale. */
#define MIN_SQUARES 0x1p-700
#define MAX_SQUARES 0x1p900

/* Values that are the same for every row of a call: norm is
 * max(sqrt(squares * per_element - drift^2 + added_eps), clamp_eps). */
typedef struct {
  double per_element, added_eps, clamp_eps;
  bool mean;
  float drift_factor; /* a row is in doubt if this times its drift squared exceeds its variance */
} Constants;

/* A kernel's arguments: `lines` lines of `length` contiguous elements of each operand. */
typedef struct {
  char *data[TILE_OPERANDS];
  ptrdiff_t stride[TILE_OPERANDS]; /* bytes from one line to the next */
  size_t lines, length;
  size_t pairs;               /* at the start of each line, which a rotation turns */
  const char *scales;         /* planes, at the first line's row; across, at the first element's */
  ptrdiff_t scale_stride;     /* rows from one line to the next, 0 or 1 */
  char *sums;                 /* along, each line's lanes; across, planes from SQUARES on */
  const Constants *constants; /* if set, NARROW_SUMS also recentre the rows that need it */
  double offset;
  uintptr_t ahead, y_ahead; /* how many bytes on to prefetch, or 0 */
  normops_dtype rounding;   /* of z with ANY_ROUNDING; F32 makes a stage compute in floats */
  bool recentred;
  bool resume;     /* continue the sums instead of starting them */
  bool stream;     /* store y past the cache. It starts on a cache line, and there is an `ahead`. */
  bool alternates; /* a pipeline writes all of one line, and then sums the next */
  bool given_scales; /* the scales are the caller's, and so say nothing about s */
} Tile;

typedef struct {
  Recipe recipe;
  void (*run)(const Tile *tile);
} Kernel;

/* The tile's lines, 1 or 3, are the first of a longer run and have trusted scales. Each turn writes
 * the next line of the run, and sums the one that many lines later. Returns the number of turns
 * taken: at least 1, and fewer than `turns` if a scale is in doubt. Line i's sums are then at
 * tile->sums, in row i modulo the size of a plane. */
typedef struct {
  Recipe recipe;
  size_t (*run)(const Tile *tile, const Constants *constants, size_t turns);
} Pipeline;

/* Takes each line through the whole norm, and stores its rstd as a real unless that is NULL.
 * Returns the number of lines written. If it stopped at a doubtful one, that line's s is stored,
 * and tile->sums has two reals: the sum of its squares and its sum. */
typedef size_t RowFunction(const Tile *tile, const Constants *constants, char *rstd);
typedef struct {
  Recipe recipe;
  RowFunction *run;
} RowKernel;

/* Each list ends with a NULL `run`. recipes.h has their members. */
typedef enum { SUMS, NARROW_SUMS, OUTPUTS, GRADIENTS, STAGES, KERNEL_LISTS } KernelList;

/* Sums of reals in double: totals[i * stride] += values[i * step + j * term_step] for each j. */
typedef struct {
  double *totals;
  double *lost; /* if not NULL, beside the totals: collects their rounding errors */
  char *values; /* may be overwritten */
  size_t count, terms, step, term_step;
  ptrdiff_t stride;
} Accumulation;

/* The bits of the largest magnitude above zero, and below. */
typedef struct {
  uint32_t above, below;
} Range;

/* q, q_scale or q_zero. */
typedef struct {
  char *data;             /* NULL if absent */
  ptrdiff_t stride, step; /* bytes to the next line; to the next block, or element of q */
} StridedOutput;

enum { BLOCKS_SLACK = 4 * CACHE_LINE };

/* Lines of floats that lie end to end, each of whole blocks or else part of one. */
typedef struct {
  float *values; /* may be overwritten, and so may BLOCKS_SLACK bytes after them */
  size_t lines, blocks, block_length;
  const Range *range; /* of the whole block, if this is a part */
  StridedOutput q, scale, zero;
  bool given;
} Blocks;

/* The loops that suit a tier, for plan/tuning.c. */
typedef struct {
  bool four_rows;        /* its output kernels gain from being given four rows at once */
  bool four_16_bit_rows; /* the same, but perhaps only for 16-bit rows with weights */
  bool distant_prefetch; /* its pipelines gain from prefetching two pages ahead */
  bool separate_add;     /* a fused add from memory is faster if sums and output take turns */
  bool narrow_rows;      /* its output kernels have a loop for rows of a register or two */
} Preferences;

/* A tier's kernels for one kind of lanes. */
typedef struct Kernels {
  const char *name;
  normops_dtype real;
  size_t real_size, lanes;
  Preferences prefers;
  bool streams; /* it has stores that bypass the cache */
  const Kernel *lists[KERNEL_LISTS];
  const struct Kernels *in_float, *in_double;
  const RowKernel *row_kernels;
  const Pipeline *pipelines;
  const Pipeline *(*find_pipeline)(const Recipe *recipe); /* NULL if none suits this tier */

  /* Folds the lanes that the sum along some lines left, `count` for each, into planes of sums. */
  void (*fold)(const char *lanes, size_t lines, size_t count, char *sums);
  void (*accumulate)(const Accumulation *accumulation);
  /* From the sums to the drift, variance, rstd and shift. Returns whether any row is in doubt. */
  bool (*scale)(char *planes, size_t rows, const Constants *constants, bool recentred,
                RowSet *doubtful);
  /* Moves those rows' centres to their means. Returns whether any moved. */
  bool (*recentre)(char *planes, size_t rows, const RowSet *doubtful);
  /* From the sums of g to mean_g and mean_gz. Adds the rows that come near the lanes' limits. */
  void (*coefficients)(char *planes, size_t rows, size_t cols, const Constants *constants,
                       bool frozen, RowSet *doubtful);
  /* Replaces what is not finite by 0, and what could underflow in a product by NaN. */
  void (*screen)(char *values, size_t count);

  /* These two are for float lanes only. */
  void (*widen_range)(const float *values, size_t count, Range *range);
  void (*quantize)(normops_dtype format, const Blocks *blocks);

  /* Copies whole cache lines past the cache. `to` is the start of one. */
  void (*stream)(char *to, const char *from, size_t bytes);
  /* Orders streaming stores before all later ones. */
  void (*fence)(void);
} Kernels;

#endif
