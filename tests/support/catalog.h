/* Ready-made problems, described but not yet prepared. */
#ifndef TESTS_CATALOG_H
#define TESTS_CATALOG_H

#include "problem.h"

typedef enum { RMS_NORM, FUSED_ADD, LAYER_NORM, L2_NORM, OPERATIONS } operation;
#define EACH_OPERATION(op) for (operation op = RMS_NORM; (op) < OPERATIONS; (op)++)

/* A row call, with the weight and bias that it takes if affine. */
problem row_problem(operation op, normops_dtype dtype, int64_t rows, int64_t cols, bool affine);

/* Backward over the rows of a matrix, with a weight and every gradient. */
problem matrix_problem(normops_kind kind, normops_dtype dtype, int64_t rows, int64_t cols);

/* Between them these reach every kernel family, and every way to split work among threads. */
typedef enum {
  DENSE_ROWS,
  SHORT_ROWS,
  FEW_LONG_ROWS,
  HEADS,         /* inside a wider buffer, with a weight for each head */
  GROUPS,        /* group norm of NCHW */
  GROUPS_LAST,   /* group norm of NHWC */
  CHANNELS,      /* over the C of NCHW */
  BATCH,         /* over the N, H and W of NCHW */
  LEADING_AXIS,  /* over the first axis of a matrix */
  SCATTERED,     /* no stride is 1 */
  NARROW_ROWS,   /* of 2 to 16 elements, by the seed */
  MAPS_2X2,      /* group norm of NCHW */
  MAPS_7X7,      /* over the N, H and W of NCHW */
  RGB_PLANES,    /* over the 3 channels of NCHW */
  RGB_PIXELS,    /* instance norm of NHWC with 3 channels */
  BATCH_LAST,    /* over the N, H and W of NHWC */
  INSTANCE_LAST, /* over the H and W of NHWC */
  TRANSPOSED_X,
  TRANSPOSED_Y,   /* in backward, dy and dx */
  TOKEN_WEIGHTS,  /* a weight for each element */
  SHIFTED_GROUPS, /* GROUPS with a residual for each channel, as a UNet's time embedding is */
  SHIFTED_GROUPS_LAST,
  LAYOUTS
} layout;
#define EACH_LAYOUT(l) for (layout l = DENSE_ROWS; (l) < LAYOUTS; (l)++)

/* A tensor call of about that many elements, with parameters and every output that applies. */
problem layout_problem(entry_point entry, normops_kind kind, normops_dtype dtype, layout l,
                       int64_t elements);

/* What models put beside a norm. */
typedef enum {
  PLAIN_GATE,
  SILU_GATE,       /* Qwen3-Next */
  SIGMOID_GATE,    /* Kimi Linear */
  SILU_GATE_FIRST, /* Mamba2 */
  SILU_ALONE,      /* a diffusion UNet */
  SIGMOID_ALONE,
  GATED_RESIDUAL,  /* adaLN: one gate for each index of the first and last axes */
  SCALED_RESIDUAL, /* Granite: one gate for all */
  ADD_AFTER,       /* Gemma 2: y in place of a bias of x's shape */
  UNROUNDED_ADD,   /* SGLang, in place */
  BIASED_ADD,      /* BERT: an input bias, and then a residual */
  RELU_ALONE,      /* a ResNet */
  GELU_ALONE,      /* wav2vec2 */
  ROTATED_HALVES,  /* Qwen3. This and the next do nothing unless can_rotate. */
  ROTATED_PAIRS,   /* GLM: adjacent pairs, in about half of the last axis */
  FUSIONS
} fusion;
#define EACH_FUSION(f) for (fusion f = PLAIN_GATE; (f) < FUSIONS; (f)++)

/* Makes a problem a forward call with that fusion. The new tensors have x's type. */
void fuse(problem *p, fusion f);

/* Whether the last axis is normalized, and has a pair. */
bool can_rotate(const problem *p);

/* Makes a problem a forward call with dense tables, which vary along the axes in mask. A length of
 * 0 rotates all of the last axis, but for an odd element. */
void rotate(problem *p, int64_t length, normops_dtype dtype, unsigned mask);

typedef enum { I8_SYMMETRIC, I8_WITH_ZERO, E4M3, Q8_0, Q8_K, SCHEMES } scheme;
#define EACH_SCHEME(s) for (scheme s = I8_SYMMETRIC; (s) < SCHEMES; (s)++)

/* Makes a problem a forward call with a dense q. Where the scales are tensors, they cut each row
 * into that many blocks. */
void quantize(problem *p, scheme s, int64_t blocks);

/* Any legal tensor call of at most that many elements, or else of one block of q. */
problem random_problem(generator *random, entry_point entry, int64_t elements);

/* Zero, the usual values, or anything that a double holds. */
double random_eps(generator *random);

#endif
