/* normops: RMS norm, fused add + RMS norm, layer norm and L2 norm on CPUs.
 *
 * A row is the set of elements of x that share their indices on the axes that are not normalized.
 * Every call computes, for each row:
 *
 *   s        = (x + input_bias) * a(gate) + residual, with a(gate) only under NORMOPS_GATE_FIRST:
 *              each step in fp32, and then rounded to residual_out's type if there is one
 *   mean     = avg(s)                  for LAYER, else 0
 *   variance = avg((s - mean)^2)       for L2: sum(s^2)
 *   norm     = sqrt(variance + eps)    with NORMOPS_L2_CLAMP: max(sqrt(variance), eps)
 *   rstd     = 1 / norm                0 where norm is 0
 *   z        = (s - mean) * rstd
 *   w        = weight + weight_offset  an fp32 add
 *   v        = z * w + bias            in fp32
 *   y        = a(v)                    without a gate; then rounded to y's type, to nearest even
 *              v * a(gate)             with a gate, but v with NORMOPS_GATE_FIRST
 *              v rotated               with rotary_cos and rotary_sin: see normops_args
 *
 * An absent tensor's step is left out. a(t) is t unless a flag names an activation.
 * If any tensor but the statistics is F64, read double for fp32.
 *
 * For every finite s and w, in any floating-point mode of the caller's, with v exact:
 *
 *   |result - v| <= ulp(v) / 2 + 2^-23 |v| + 2^-18 m |w| + 2^-126 max(1, |w|)
 *
 * where m is |z|, or |z| + 1 for LAYER. A row's bits depend neither on the other rows, the thread
 * count nor alignment, and are the same on every tier with FMA. See docs/numerics.md.
 *
 * A refused call returns a status, sets normops_last_error and has written nothing. The library
 * never aborts or prints, owns no threads or locks, and needs no init call. Any thread may call it.
 */
#ifndef NORMOPS_H
#define NORMOPS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* On Windows, a client of the DLL may define NORMOPS_DLL to spare each call a jump. The CMake
 * target does so. Without it, the declarations suit both the DLL and the static library. */
#ifndef NORMOPS_API
#if defined(_WIN32) && defined(NORMOPS_BUILDING_DLL)
#define NORMOPS_API __declspec(dllexport)
#elif defined(_WIN32) && defined(NORMOPS_DLL)
#define NORMOPS_API __declspec(dllimport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define NORMOPS_API __attribute__((visibility("default")))
#else
#define NORMOPS_API
#endif
#endif

/* The platform's C calling convention, whatever default the client is compiled with. */
#if defined(_MSC_VER)
#define NORMOPS_CALL __cdecl
#elif defined(__GNUC__) && defined(__i386__)
#define NORMOPS_CALL __attribute__((cdecl))
#else
#define NORMOPS_CALL
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t normops_status;
#define NORMOPS_OK 0
#define NORMOPS_INVALID_ARGUMENT 1
#define NORMOPS_UNSUPPORTED 2   /* a dtype, kind, flag, field or tier that this library lacks */
#define NORMOPS_OUT_OF_MEMORY 3 /* normops_backward only */

typedef int32_t normops_dtype;
#define NORMOPS_F32 1
#define NORMOPS_F16 2
#define NORMOPS_BF16 3
#define NORMOPS_F64 4
/* For q and q_zero only. */
#define NORMOPS_I8 5
#define NORMOPS_F8_E4M3 6 /* OCP e4m3fn: no infinities, largest 448 */
#define NORMOPS_Q8_0 7    /* ggml's block of 32, 34 bytes:   f16 d, int8 q[32] */
#define NORMOPS_Q8_K 8    /* ggml's block of 256, 292 bytes: f32 d, int8 q[256], int16 sums[16] */

typedef int32_t normops_kind;
#define NORMOPS_RMS 1
#define NORMOPS_LAYER 2
#define NORMOPS_L2 3

/* L2 only: eps is a floor under the norm, as in PyTorch's normalize. */
#define NORMOPS_L2_CLAMP 1U
/* Round z to the narrower of x's and y's types (y's on a tie), as Hugging Face's Llama does. */
#define NORMOPS_ROUND_BEFORE_WEIGHT 2U
/* Read variance, and mean for LAYER, instead of computing and writing them. */
#define NORMOPS_GIVEN_STATS 4U
/* Activations, of which a call has at most one: a(t) = t / (1 + e^-t), or 1 / (1 + e^-t). */
#define NORMOPS_SILU 8U
#define NORMOPS_SIGMOID 16U
/* The gate multiplies x before the norm, instead of v after it. */
#define NORMOPS_GATE_FIRST 32U
/* residual_out gets the rounded s, and the norm is of the unrounded one. */
#define NORMOPS_UNROUNDED_SUM 64U
/* Read q_scale and q_zero, instead of computing and writing them. */
#define NORMOPS_GIVEN_SCALE 128U
/* More activations: max(t, 0), t / 2 (1 + erf(t / sqrt(2))), and
 * t / 2 (1 + tanh(sqrt(2 / pi) (t + 0.044715 t^3))). */
#define NORMOPS_RELU 256U
#define NORMOPS_GELU 512U
#define NORMOPS_GELU_TANH 1024U
/* A rotated pair is elements 2i and 2i + 1, as in GPT-J, instead of i and i + R / 2. */
#define NORMOPS_ROTARY_ADJACENT 2048U

/* A flag of normops_grads, for NORMOPS_GIVEN_STATS: the statistics are constants. */
#define NORMOPS_FROZEN_STATS 1U

#define NORMOPS_MAX_DIMS 8

/* The library's version, "major.minor.patch". */
NORMOPS_API const char *NORMOPS_CALL normops_version(void);

/* The tier in use: "scalar", "sse4", "avx2", "avx512", "avx512bf16", "neon", "neonbf16" or
 * "simd128". The best one is chosen at load time; the environment variable NORMOPS_ISA=name caps
 * that choice. */
NORMOPS_API const char *NORMOPS_CALL normops_isa(void);

/* Switches the whole process to a tier, for tests and benchmarks. NULL restores the load-time
 * choice. Returns NORMOPS_UNSUPPORTED if this CPU or build has no such tier. */
NORMOPS_API normops_status NORMOPS_CALL normops_set_isa(const char *name);

/* This thread's last failure, naming argument and cause. Never NULL; a success leaves it. */
NORMOPS_API const char *NORMOPS_CALL normops_last_error(void);

/* Row calls: contiguous rows x cols, one type throughout. weight and bias have cols elements or
 * are NULL. y may be x; any other overlap with an output is refused. */

NORMOPS_API normops_status NORMOPS_CALL normops_rms_norm(normops_dtype dtype, size_t rows,
                                                         size_t cols, const void *x,
                                                         const void *weight, double eps, void *y);

/* Writes s to residual and y to x. */
NORMOPS_API normops_status NORMOPS_CALL normops_fused_add_rms_norm(normops_dtype dtype, size_t rows,
                                                                   size_t cols, void *x,
                                                                   void *residual,
                                                                   const void *weight, double eps);

NORMOPS_API normops_status NORMOPS_CALL normops_layer_norm(normops_dtype dtype, size_t rows,
                                                           size_t cols, const void *x,
                                                           const void *weight, const void *bias,
                                                           double eps, void *y);

NORMOPS_API normops_status NORMOPS_CALL normops_l2_norm(normops_dtype dtype, size_t rows,
                                                        size_t cols, const void *x, double eps,
                                                        void *y);

/* Tensor calls: any axes, strides and mix of types. */

typedef struct {
  void *data; /* the element at index 0 of every axis, at any alignment */
  normops_dtype dtype;
  int32_t ndim;
  int64_t shape[NORMOPS_MAX_DIMS];
  int64_t strides[NORMOPS_MAX_DIMS]; /* in elements; may be negative; ignored where shape is 1 */
} normops_tensor;

/* The host's threads. parallel_for runs task(arg, i) once for each i < count, in any order and on
 * any threads, and returns when all are done. */
typedef struct {
  void(NORMOPS_CALL *parallel_for)(void *context, void(NORMOPS_CALL *task)(void *arg, size_t index),
                                   void *arg, size_t count);
  void *context;
  size_t threads; /* a hint; 0 or 1 means run on the caller */
} normops_executor;

/* Zero or NULL means absent. Fields are only ever appended.
 *
 * - x has 0 to 8 axes. y, residual, residual_out and q have its shape, each with its own strides.
 * - gate has x's rank, with each extent equal to x's or 1. So have weight and bias, or else exactly
 *   the extents of the normalized axes, in x's axis order. If those are the trailing axes, a weight
 *   or bias with no more axes than they aligns from the last, as in NumPy. input_bias is as bias.
 * - residual_out needs a residual or an input_bias.
 * - rotary_cos and rotary_sin come together, and rotate the first R elements of v on the last axis,
 *   which must be normalized. R is rotary_dim, or that axis's extent if rotary_dim is 0, and is
 *   even. The tables have x's rank, a last extent of R / 2, and other extents equal to x's or 1.
 *   The pair (a, b), elements i and i + R / 2, becomes (a cos_i - b sin_i, b cos_i + a sin_i) in
 *   fp32. A gate or an activation is unsupported then, unless NORMOPS_GATE_FIRST puts it before
 *   the norm.
 * - mean (LAYER only), variance, rstd and norm have x's shape with the normalized axes dropped, or
 *   kept with extent 1. Without y and q, only they and residual_out are written.
 * - F32, F16, BF16 and F64 mix freely.
 * - q is y quantized, before y's own rounding. Only the last axis may be normalized then. I8 and
 *   F8_E4M3 need q_scale: F32, of x's shape but for the last extent, which divides x's and so
 *   cuts a row into blocks. q_zero is I8, of the same shape. See docs/api.md for the arithmetic.
 * - Inputs may overlap each other and have stride 0. An output may be the very same view as x or
 *   residual, and y as weight, bias or gate. Any other byte that an output shares is refused.
 * - An x with no elements is a success, even with NULL data, unless an empty row has statistics. */
typedef struct {
  uint32_t struct_size; /* sizeof(normops_args) */
  normops_kind kind;
  uint32_t flags;
  int32_t num_axes;               /* 0: the last axis */
  int32_t axes[NORMOPS_MAX_DIMS]; /* negative counts from the end */
  double eps, weight_offset;
  const normops_tensor *x, *y, *weight, *bias, *residual, *residual_out;
  const normops_tensor *mean, *variance, *rstd, *norm;
  const normops_executor *executor;
  const void *reserved; /* NULL */
  const normops_tensor *gate, *q, *q_scale, *q_zero;
  const normops_tensor *input_bias, *rotary_cos, *rotary_sin;
  int64_t rotary_dim;
} normops_args;

/* Uses under 32 KiB of stack. Allocates only with an executor, and can then do without. */
NORMOPS_API normops_status NORMOPS_CALL normops_forward(const normops_args *args);

/* For hosts whose every thread enters the operator. Parts 0 to parts - 1, in any order or at once,
 * together do what normops_forward does, in near-equal shares. Ignores the executor. */
NORMOPS_API normops_status NORMOPS_CALL normops_forward_part(const normops_args *args, size_t part,
                                                             size_t parts);

/* dy is required. dx is the gradient through y, plus dresidual_out if given, and may be the very
 * same view as either or as x. dweight has weight's shape; dbias follows the rules for bias. Each
 * output is optional and is overwritten. */
typedef struct {
  uint32_t struct_size; /* sizeof(normops_grads) */
  uint32_t flags;       /* 0 or NORMOPS_FROZEN_STATS */
  const normops_tensor *dy, *dresidual_out, *dx, *dweight, *dbias;
} normops_grads;

/* Takes the forward call's args, with x set to s and no residual or input_bias. Recomputes the
 * statistics, never looks at bias or the forward outputs, and treats rounding as the identity.
 * NORMOPS_GIVEN_STATS needs NORMOPS_FROZEN_STATS. A gate, an activation, a rotation and q are
 * unsupported. Allocates scratch in proportion to dweight and dbias, and uses under 32 KiB of
 * stack. */
NORMOPS_API normops_status NORMOPS_CALL normops_backward(const normops_args *args,
                                                         const normops_grads *grads);

/* Helpers:
 *
 *   normops_tensor x = normops_dense(in, NORMOPS_F32, 4, shape), y = normops_like(&x, out);
 *   normops_args args = normops_make_args(NORMOPS_RMS, &x, &y, 1e-6);
 *   normops_status status = normops_forward(&args);
 */

/* A row-major tensor without gaps. A bad ndim or shape is left for the call to refuse. */
static inline normops_tensor normops_dense(const void *data, normops_dtype dtype, int32_t ndim,
                                           const int64_t *shape) {
  normops_tensor tensor;
  uint64_t stride = 1;
  int32_t axis = ndim <= NORMOPS_MAX_DIMS ? ndim : 0;
  memset(&tensor, 0, sizeof tensor);
  memcpy(&tensor.data, &data, sizeof data); /* drops const without a cast to warn about */
  tensor.dtype = dtype;
  tensor.ndim = ndim;
  while (axis > 0) {
    axis--;
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = (int64_t)stride;
    stride *= (uint64_t)shape[axis];
  }
  return tensor;
}

static inline normops_tensor normops_vector(const void *data, normops_dtype dtype, int64_t count) {
  return normops_dense(data, dtype, 1, &count);
}

/* Contiguous rows that start row_stride elements apart. */
static inline normops_tensor normops_matrix(const void *data, normops_dtype dtype, int64_t rows,
                                            int64_t cols, int64_t row_stride) {
  const int64_t shape[2] = {rows, cols};
  normops_tensor tensor = normops_dense(data, dtype, 2, shape);
  tensor.strides[0] = row_stride;
  return tensor;
}

/* Other data with the same type, shape and strides. */
static inline normops_tensor normops_like(const normops_tensor *model, const void *data) {
  normops_tensor tensor = *model;
  memcpy(&tensor.data, &data, sizeof data);
  return tensor;
}

/* Arguments for a norm over the last axis, with everything else absent. */
static inline normops_args normops_make_args(normops_kind kind, const normops_tensor *x,
                                             const normops_tensor *y, double eps) {
  normops_args args;
  memset(&args, 0, sizeof args);
  args.struct_size = sizeof args;
  args.kind = kind;
  args.eps = eps;
  args.x = x;
  args.y = y;
  return args;
}

static inline normops_grads normops_make_grads(const normops_tensor *dy, const normops_tensor *dx) {
  normops_grads grads;
  memset(&grads, 0, sizeof grads);
  grads.struct_size = sizeof grads;
  grads.dy = dy;
  grads.dx = dx;
  return grads;
}

#ifdef __cplusplus
}
#endif

#endif
