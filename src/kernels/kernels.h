/* What a tier offers. Kernels see tiles of contiguous lines, and know no tensors or errors. */
#ifndef NORMOPS_KERNELS_H
#define NORMOPS_KERNELS_H

#include <normops.h>
#include <stdbool.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

/* Forced inlining and unrolling fold a kernel's constant arguments. Without optimization they would
 * only grow the stack, and under a sanitizer they would take minutes to compile. */
#if defined(__OPTIMIZE__) && !defined(SANITIZED) && !defined(__SANITIZE_ADDRESS__) &&              \
    !defined(__SANITIZE_THREAD__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define INLINE static inline
#define UNROLLED
#endif
#define ROLLED _Pragma("GCC unroll 1")
#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)

enum {
  /* The order of every sum, on every tier: see sums.h. */
  LANES = 16,
  BLOCK = 768, /* the gathering buffer holds three, which bounds it */
  CHUNK = 6 * BLOCK,
  ACCUMULATORS = 4,
  ROUND = ACCUMULATORS * LANES,
  MAX_SHORT = 9 * LANES - 1, /* a longer line is summed in blocks */
  PIXEL_RUN = 8,             /* the order for channels-last groups: see pixels.h */
  MAX_PIXELS = 24 * PIXEL_RUN,
  ABREAST = 4,        /* see abreast.h */
  MAX_BATCH = 64,     /* rows that go through the passes together; a set of them is a uint64_t */
  MAX_CHANNELS = 640, /* in a line of the CHANNELS form */
  CACHE_LINE = 64,
};

enum operand {
  OP_S,        /* what is normalized: residual_out if there is one, else x */
  OP_RESIDUAL, /* added to OP_X if a pass has that, else to OP_S */
  OP_X,        /* only when there is a residual_out */
  OP_Y,
  OP_WEIGHT,
  OP_BIAS,
  OP_DWEIGHT,
  TILE_OPERANDS,
  OP_MEAN = TILE_OPERANDS,
  OP_VARIANCE,
  OP_RSTD,
  OP_NORM,
  OPERANDS,
  ROUNDED_Z = OPERANDS, /* not a tensor: in a form, the type that z is rounded to, if any */
  /* Other gradients take the place of their forward tensor, which backward does not use. */
  OP_DRESIDUAL = OP_RESIDUAL,
  OP_DY = OP_X,
  OP_DX = OP_Y,
  OP_DBIAS = OP_BIAS,
};

/* A pass's form is one word: four bits for each operand's dtype, 0 if the pass does not use it, and
 * then options. A kernel is specialized by calling its inline body with a constant form. */
typedef uint64_t Form;
#define TYPED(operand, dtype) ((Form)(dtype) << (4 * (operand)))
#define FIELD(operand) TYPED(operand, 15)
#define TILE_FIELDS (TYPED(TILE_OPERANDS, 1) - 1)
#define SUMS_OF_ROWS (FIELD(OP_DWEIGHT) | FIELD(OP_DBIAS))
#define SUMMED (FIELD(OP_S) | FIELD(OP_RESIDUAL) | FIELD(OP_X))
#define OPTION(number) (TYPED(ROUNDED_Z + 1, 1) << (number))
#define HAS_MEAN OPTION(0)
#define HAS_OFFSET OPTION(1)
#define RECENTRED OPTION(2) /* sum s - centre */
#define MAGNIFIED OPTION(3) /* scale up so that no square underflows */
#define GIVEN OPTION(4)     /* the caller's statistics, so z may be of any size */
#define ACROSS OPTION(5)  /* a line holds one element of each row, instead of a piece of one row */
#define UNIFORM OPTION(6) /* weight and bias have one value for a whole line */
#define FOLDED OPTION(7)  /* sum and products are ready */
#define SPECIALIZED OPTION(8) /* the form is a constant, so unrolling pays */
#define GRADIENT OPTION(9)    /* sum g and g z, or write dx */
#define ORDERED OPTION(10)    /* a reduction: its tiles must be whole blocks, in order */
#define PAIRED OPTION(11)     /* registers go in twos, of the even and of the odd elements */
#define PREFETCHED OPTION(12) /* a pipeline for distant rows of whole rounds */
#define CHANNELS OPTION(13)   /* each element of a line has its own place in state->channels */
/* Hints, which only a finder sees. It may then pick a kernel that takes several lines abreast. */
#define MANY OPTION(14)
#define SHORT OPTION(15) /* many, and too short for a block */
#define HINTS (MANY | SHORT)

INLINE normops_dtype type_of(Form form, int operand) {
  return (normops_dtype)(form >> (4 * operand) & 15);
}

INLINE bool has(Form form, int operand) { return (form & FIELD(operand)) != 0; }

/* The two passes' shares of a form that describes both, as a row call's or a pipeline's does. */
INLINE Form summing(Form form) { return form & (SUMMED | HAS_MEAN | SPECIALIZED); }
INLINE Form writing(Form form) {
  return has(form, OP_X) ? form & ~(FIELD(OP_X) | FIELD(OP_RESIDUAL)) : form;
}

INLINE size_t dtype_size(normops_dtype dtype) {
  static const uint8_t sizes[] = {
      [NORMOPS_F32] = 4, [NORMOPS_F16] = 2, [NORMOPS_BF16] = 2, [NORMOPS_F64] = 8};
  return sizes[dtype]; /* 0 for an absent operand */
}

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Into L2, as L1 has no room beside wide rows. It need not exist: a prefetch cannot fault. */
INLINE void prefetch_address(uintptr_t address) {
  __builtin_prefetch((const char *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

INLINE uint64_t all_rows(size_t rows) { return UINT64_MAX >> (MAX_BATCH - rows); }

INLINE size_t lowest(uint64_t rows) { return (size_t)__builtin_ctzll(rows); }

INLINE Form hints_for(size_t lines, size_t length) {
  return lines < ABREAST ? 0 : length <= MAX_SHORT ? MANY | SHORT : MANY;
}

/* Copies whole cache lines past the cache. `to` is the start of one. */
typedef void StreamCopy(char *to, const char *from, size_t bytes);

typedef struct {
  char *data[TILE_OPERANDS];
  ptrdiff_t stride[TILE_OPERANDS]; /* bytes from one line to the next */
  size_t lines, length;
  size_t first_row;           /* in the BatchState */
  uintptr_t ahead, sum_ahead; /* how many bytes on the output and sum passes prefetch, or 0 */
  StreamCopy *stream;         /* if set, and there is an `ahead`, y is stored past the cache */
  bool resume;                /* continue the sums instead of starting them */
  bool is_one_row;            /* every line takes first_row's scales; only if UNIFORM or CHANNELS */
  bool alternates;            /* a pipeline may write all of one line and then sum the next */
} Tile;

/* Some of a batch's rows. */
INLINE Tile rows_of(const Tile *batch, size_t first, size_t count) {
  Tile rows = *batch;
  for (int op = 0; op < TILE_OPERANDS; op++)
    rows.data[op] += (ptrdiff_t)first * batch->stride[op];
  rows.first_row += batch->is_one_row ? 0 : first;
  rows.lines = count;
  return rows;
}

/* What the passes over one batch hand to each other, a value for each row. */
typedef struct {
  _Alignas(CACHE_LINE) union {
    struct {
      float lane_sums[MAX_BATCH * LANES], lane_products[MAX_BATCH * LANES];
    };
    struct {
      float centre[MAX_CHANNELS];
      union {
        float sum[MAX_CHANNELS], rstd[MAX_CHANNELS];
      };
      union {
        float products[MAX_CHANNELS], shift[MAX_CHANNELS];
      };
    } channels; /* the CHANNELS form has no use for the lanes */
  };
  float sum[MAX_BATCH], products[MAX_BATCH];       /* of d and d d, or in backward g and g z */
  float centre[MAX_BATCH];                         /* d = s - centre */
  float drift[MAX_BATCH], variance[MAX_BATCH];     /* of d */
  float rstd[MAX_BATCH], shift[MAX_BATCH];         /* z = d * rstd + shift */
  float mean_g[MAX_BATCH], mean_gz[MAX_BATCH];     /* dx = (g - mean_g - z * mean_gz) * rstd */
  float per_element, added_eps, clamp_eps, offset; /* these hold for the whole call */
  bool recentred;                                  /* some centre may not be 0 */
} BatchState;

/* Below this variance, squares that underflowed might have mattered. */
#define MIN_VARIANCE 0x1p-90F
#define MAX_NORM 0x1p64F
/* The sums of g carry this factor, so that they overflow before any later pass could. */
#define GRADIENT_GUARD 0x1p24F

typedef void TileKernel(const Tile *tile, Form form, BatchState *state);

typedef TileKernel *KernelFinder(Form form);

/* The tile's lines, 1 or 3, are the first of a longer run and have trusted scales. Each turn writes
 * the next line of the run, and sums the one that many lines later. Returns the number of turns
 * taken: at least 1, and fewer than `turns` if a scale is in doubt. As many lines as the tile has
 * then remain with s stored and y unwritten, and the last one's sums stand first in the state. */
typedef size_t Pipeline(const Tile *tile, BatchState *state, size_t turns);

typedef struct {
  const char *name;
  /* Adds a tile to the lane sums, storing x + residual on the way if the form has OP_X. With
   * CHANNELS the form has only OP_S, and up to MAX_PIXELS lines add to the channels' sums. */
  KernelFinder *sum;
  /* Folds each row's lanes into sum and products. */
  void (*fold)(size_t rows, Form form, BatchState *state);
  /* Folds too, then derives drift, variance, rstd and shift. Returns the doubtful rows. */
  uint64_t (*scale)(size_t rows, Form form, BatchState *state);
  KernelFinder *output;
  size_t abreast; /* long lines that its output kernels can take at once */
  /* Takes the union of a sum's form and an output's. Most have none, and get NULL. */
  Pipeline *(*pipeline)(Form form);
  /* Adds dy * z to OP_DWEIGHT and dy to OP_DBIAS, which hold doubles. With OP_DX it writes that
   * too, but the finder returns NULL unless the form is a specialized one. */
  KernelFinder *daffine;
  StreamCopy *stream; /* NULL if the tier has no streaming stores */
  /* Orders streaming stores before all later ones. */
  void (*fence)(void);
} KernelTable;

#endif
