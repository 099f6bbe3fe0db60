/* A problem is one call of the library with all its buffers. A test describes it (begin, add),
 * prepares it, runs it as often as it likes, and releases it. */
#ifndef TESTS_PROBLEM_H
#define TESTS_PROBLEM_H

#include "random.h"

typedef enum {
  X,
  RESIDUAL,
  WEIGHT,
  BIAS,
  GATE,
  INPUT_BIAS,
  ROTARY_COS,
  ROTARY_SIN,
  DY,
  DRESIDUAL_OUT,
  Y,
  RESIDUAL_OUT,
  MEAN,
  VARIANCE,
  RSTD,
  NORM,
  Q,
  Q_SCALE,
  Q_ZERO,
  DX,
  DWEIGHT,
  DBIAS,
  ROLES
} role;
#define EACH_ROLE(r) for (role r = X; (r) < ROLES; (r)++)
extern const char *const role_names[ROLES];

typedef enum { ROW_CALL, FORWARD, BACKWARD } entry_point;

/* HUGE_VALUES, TINY and SUBNORMAL are relative to the type. MIXED draws one of the others for each
 * row, with NORMAL for half of them; MIXED_FINITE leaves out NON_FINITE. SELDOM_MIXED has long
 * runs of NORMAL rows between its MIXED_FINITE ones. */
typedef enum {
  NORMAL,
  HUGE_VALUES,
  TINY,
  SUBNORMAL,
  ANY_SCALE,
  EVERY_SCALE,
  SPARSE, /* half are zeros of either sign */
  LARGE_MEAN,
  CONSTANT,
  NEARLY_CONSTANT,
  ZEROS,
  OUTLIERS,
  ABSORBED,
  SORTED,
  SCALED_SPARSE,
  NON_FINITE,
  MIXED,
  MIXED_FINITE,
  SELDOM_MIXED
} distribution;

/* On the heap a buffer has exactly the described size. MISALIGNED shifts it by whole elements, and
 * ANY_ADDRESS by bytes. The guarded places hold one problem at a time; a buffer too large for them
 * goes on the heap. */
typedef enum { ON_HEAP, MISALIGNED, ANY_ADDRESS, AFTER_GUARD, BEFORE_GUARD, PLACEMENTS } placement;

typedef struct {
  int32_t ndim;
  int64_t at[NORMOPS_MAX_DIMS];
} dims;
#define DIMS(...)                                                                                  \
  ((dims){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

typedef struct {
  bool present;
  role owner; /* whose buffer it uses: itself, unless it is in place */
  normops_tensor tensor;
  /* Set by allocate. Every run starts from a copy of initial; gaps and outputs hold NaN there. */
  char *live, *initial, *allocation;
  int64_t size, origin; /* in bytes: the buffer, and where index 0 lies in it */
  /* Set by bind. Offsets are in bytes from origin. */
  int own_axis[NORMOPS_MAX_DIMS]; /* for each axis of x; -1 where it is broadcast */
  int64_t *row_offsets, *col_offsets;
} operand;

typedef struct {
  normops_args args; /* without the tensors */
  operand operands[ROLES];
  uint64_t seed;
  int64_t rows, cols;
  double unit;         /* the factor of m |w| in the bound; 0 means the documented one */
  double worst[ROLES]; /* the smallest unit that each output would have passed with */
  size_t parts;        /* above 0, forward goes through normops_forward_part */
  entry_point entry;
  distribution data;       /* of x and residual */
  distribution parameters; /* of the other inputs, but for given statistics */
  distribution gradients;  /* of dy and dresidual_out */
  placement place;
  bool exact;     /* y must be the correctly rounded result */
  bool in_double; /* computes_in_double, as check found it */
} problem;

/* The descriptors that the library is handed; a test may edit them. */
typedef struct {
  entry_point entry;
  normops_args args;
  normops_grads grads;
  size_t parts;
  normops_tensor tensors[ROLES];
} call;

/* Describing: describe.c */

/* A dense x, normalized over its last axis with eps 1e-5. */
problem begin(entry_point entry, normops_kind kind, normops_dtype dtype, dims shape);
void set_axes(problem *p, dims axes);
/* A dense tensor of the role's usual shape. */
normops_tensor *add(problem *p, role r, normops_dtype dtype);
normops_tensor *add_shaped(problem *p, role r, normops_dtype dtype, dims shape);
void add_in_place(problem *p, role output, role input);
void set_strides(problem *p, role r, dims strides);
/* One bit for each normalized axis; 0 if there are none, or they are illegal. */
unsigned normalized_axes(const problem *p);
/* x's extents on the axes in mask. The others are dropped, or kept with extent 1. */
dims extents(const problem *p, unsigned mask, bool keep);
dims shape_of(const problem *p, role r);
bool is_output(const problem *p, role r);
bool computes_in_double(const problem *p);
void print_problem(const problem *p);

static inline bool has(const problem *p, role r) { return p->operands[r].present; }
static inline normops_dtype dtype_of(const problem *p, role r) {
  return p->operands[r].tensor.dtype;
}
static inline bool is_parameter(role r) {
  return r == WEIGHT || r == BIAS || r == INPUT_BIAS || r >= DWEIGHT;
}
static inline bool is_statistic(role r) { return r >= MEAN && r <= NORM; }
static inline bool has_flag(const problem *p, uint32_t flag) { return (p->args.flags & flag) != 0; }
static inline bool is_scale(role r) { return r == Q_SCALE || r == Q_ZERO; }
static inline bool is_table(role r) { return r == ROTARY_COS || r == ROTARY_SIN; }

enum {
  ACTIVATIONS = NORMOPS_SILU | NORMOPS_SIGMOID | NORMOPS_RELU | NORMOPS_GELU | NORMOPS_GELU_TANH
};

/* The rules: rules.c */

bool is_empty(const normops_tensor *t);
/* Applies the rules for shapes: fills every own_axis, or returns false. */
bool match_shapes(problem *p);
/* Whether the types, the flags and the set of tensors go together. */
bool has_legal_options(const problem *p);
/* How many elements of a row share a scale. */
int64_t block_length(const problem *p);
/* How many elements of the last axis are rotated. */
int64_t rotated_length(const problem *p);

/* A column's part in the rotation. */
typedef struct {
  bool rotated, is_second;
  int64_t partner; /* a column */
  int64_t pair;    /* an index on the tables' last axis */
} pairing;
pairing pairing_of(const problem *p, int64_t col);

/* Buffers: buffers.c and fill.c */

/* allocate, bind and fill. */
void prepare(problem *p);
void allocate(problem *p);
/* Maps every tensor onto rows and columns. False if the shapes break the rules. */
bool bind_rows(problem *p);
void fill(problem *p);
void release(problem *p);
/* Zeroed memory; aborts if there is none. */
void *zeroed(int64_t count, size_t size);
/* The byte offsets of a tensor's elements, or blocks, in row-major order. The caller frees them. */
int64_t *list_elements(const normops_tensor *tensor, int64_t *count);

static inline int64_t stride_in_bytes(const normops_tensor *tensor, int axis) {
  return tensor->strides[axis] / format_of(tensor->dtype)->block * size_of(tensor->dtype);
}
static inline int64_t offset_of(const problem *p, role r, int64_t row, int64_t col) {
  const operand *o = &p->operands[r];
  return o->origin + o->row_offsets[row] + o->col_offsets[col];
}
static inline void *input_at(const problem *p, role r, int64_t row, int64_t col) {
  return p->operands[r].initial + offset_of(p, r, row, col);
}
static inline void *output_at(const problem *p, role r, int64_t row, int64_t col) {
  return p->operands[r].live + offset_of(p, r, row, col);
}
static inline double input(const problem *p, role r, int64_t row, int64_t col) {
  return load(dtype_of(p, r), input_at(p, r, row, col));
}
static inline double output(const problem *p, role r, int64_t row, int64_t col) {
  return load(dtype_of(p, r), output_at(p, r, row, col));
}
static inline void put(problem *p, role r, int64_t row, int64_t col, double value) {
  store(dtype_of(p, r), input_at(p, r, row, col), value);
}
/* Where the block of q starts that holds an element. */
static inline const char *block_at(const problem *p, int64_t row, int64_t col) {
  const format *type = format_of(dtype_of(p, Q));
  return (char *)output_at(p, Q, row, col - col % type->block) - type->scale_bytes;
}
/* The d of an element of q, as it is stored. */
static inline double scale_at(const problem *p, int64_t row, int64_t col) {
  if (!has_blocks(dtype_of(p, Q)))
    return output(p, Q_SCALE, row, col);
  return load(dtype_of(p, Q) == NORMOPS_Q8_0 ? NORMOPS_F16 : NORMOPS_F32, block_at(p, row, col));
}

/* Running: run.c */

/* Resets the buffers and writes the descriptors. */
void stage(const problem *p, call *c);
/* With parts, runs them from the last to the first, and returns -1 if their statuses differ. */
normops_status invoke(const call *c);
normops_status run(const problem *p);
/* After a fused add has run: the plain norm, with its residual_out as x. */
normops_status run_on_the_stored_sum(const problem *p);
bool wrote_nothing(const problem *p);
bool wrote_only_outputs(const problem *p);
/* Hashes of results in logical order, without what the same-bits promise exempts. */
uint64_t digest_row(const problem *p, role r, int64_t row);
uint64_t digest_of(const problem *p, role r);
uint64_t digest(const problem *p);

/* Judging: check.c. Both print what is wrong. */

/* Whether the outputs match the reference, and nothing else was written. */
bool check(problem *p);
/* run and check. */
bool verify(problem *p);

#endif
