/* The plan of a pass: one trip through the elements of a batch, a piece at a time. An operand that
 * a kernel cannot take as it lies, for its layout or its type, goes through a strip in L1. That is
 * how a few kernels serve every call. */
#ifndef NORMOPS_PLAN_PASS_H
#define NORMOPS_PLAN_PASS_H

#include "choose.h"
#include "route.h"
#include "workspace.h"

typedef enum {
  NO_PASS,
  FIRST_SUMS,         /* of s and its squares; stores s if the call keeps it */
  STORED_SUMS,        /* the same for hard rows, whose s is stored already */
  CENTRED_SUMS,       /* the same of d = s * scale - centre, for doubtful rows */
  GRADIENT_SUMS,      /* backward's: those of d, and also of g and g * d */
  SCREENED_SUMS,      /* the same of screened inputs: see run/gradient_review.c */
  OUTPUT,             /* writes y, q and an s that is stored last */
  GRADIENT,           /* writes dx, and adds to dweight and dbias */
  EXTENDED_SUMS,      /* backward's two passes over a row beyond the range of doubles */
  EXTENDED_GRADIENTS, /* in scalar code */
} PassKind;

/* What holds for all of a call's ordinary rows, or for all its hard ones. */
typedef struct {
  const Call *call;
  const Kernels *kernels;
  Constants constants;
  Tuning tuning;
  PassKind first_sums, second_sums, last_pass;
  bool may_scale_rows;   /* the last pass can take a row whose scale is not 1 */
  bool has_fixed_slices; /* passes whose slices decide bits are sliced, even without threads */
  size_t slices;         /* how many the other passes should have */
} RowPlan;

/* A strip has every element of a piece, one line that all share, or one element for each line. */
typedef enum { WHOLE, SHARED, UNIFORM } StripShape;

/* How a pass gets at an operand. */
typedef struct {
  uint8_t widen; /* if it must become reals, 1 + that kernel's place in the list STAGES */
  uint8_t size;  /* of an element as the kernel takes it */
  uint8_t shape; /* a StripShape */
  bool in_place; /* the kernel takes it in its tensor */
  bool copied;   /* its layout is not that of lines */
} Access;

/* The kernels of some of a call's stages, in order, and the operand that each takes, if any. */
enum { MAX_STAGE_KERNELS = 3 };
typedef struct {
  const Kernel *kernels[MAX_STAGE_KERNELS];
  uint8_t operands[MAX_STAGE_KERNELS];
  uint8_t count;
} StageList;

enum {
  MIN_SLICE_ELEMENTS = 8192,
  MAX_SHARES = 32,
  TERMS_PER_SHARE = 64, /* a slice has this many elements for each double of a share of its own */
};

/* How a pass is cut for threads. */
typedef struct {
  size_t count, along; /* in all, and along a line */
  size_t unit_lines;   /* lines are cut at multiples of this, from the start of each run */
  size_t share_size;   /* if not 0, each slice but the first sums into that many doubles */
} Slices;

typedef struct {
  size_t line, end_line, element, end_element;
} Area;

typedef struct {
  PassKind kind;
  const Call *call;
  const Kernels *kernels;
  size_t rows; /* that it is planned for */
  Route route;

  /* A piece goes from x through `before` to s, through `kernel`, and through `after` to y. */
  StageList before, after;
  const Kernel *kernel; /* NULL if the pass only stores s */
  bool stores_s;
  bool quantizes;
  bool cuts_blocks; /* a block of q is longer than a piece */
  bool cuts_pairs;  /* a piece cannot hold both halves of a rotated line */
  bool streams;

  unsigned operands;   /* that it gets at */
  unsigned own_strips; /* the operands with a strip of their own */
  unsigned take_turns; /* those that share TURNS; the rest share WORK */
  unsigned inputs;     /* of `kernel`, beside s */
  unsigned outputs;    /* that go from their strips to their tensors or sums */
  unsigned screened;   /* the inputs that go through the kernel `screen` */
  bool needs_work;
  Access access[ELEMENTWISE_OPERANDS];
  Layout layout;

  /* A chunk is the pieces whose sums are added in reals, before they go to doubles. */
  size_t piece_lines, piece_length, chunk_lines, chunk_length;
  bool has_totals;          /* a row's sums take several chunks */
  int scale_planes;         /* how many of the first planes `kernel` reads */
  uintptr_t ahead, y_ahead; /* as in a Tile */

  size_t slice_length; /* a line may be cut between slices at multiples of this */
  Slices slices;
} Pass;

/* For a batch of that many rows. Like all of plan/, it is a pure function. */
void normops_plan_pass(Pass *pass, const RowPlan *plan, PassKind kind, size_t rows);

/* slices.c */
void normops_plan_slices(Pass *pass, const RowPlan *plan);
Area normops_area_of(const Pass *pass, size_t slice);
/* How many doubles there are from the first sum of dweight or dbias in a pass to the last. */
size_t normops_summed_span(const Pass *pass, int op);

/* Of a list of all the chunks' sums in a pass that adds up rows. */
INLINE size_t chunk_sums_bytes(const Pass *pass) {
  const Route *route = &pass->route;
  const size_t values = route->across
                            ? route->lines / route->line_run *
                                  divide_up(route->line_run, pass->chunk_lines) * route->length
                            : divide_up(route->length, pass->chunk_length) * route->lines;
  return values * sum_count(&pass->kernel->recipe) * pass->kernels->real_size;
}

INLINE bool is_sliced(const RowPlan *plan) { return plan->slices > 1 || plan->has_fixed_slices; }

INLINE bool pass_fits(const Pass *pass, const RowPlan *plan, PassKind kind, size_t rows) {
  return pass->kind == kind && pass->kernels == plan->kernels &&
         (rows == pass->rows || (rows < pass->rows && pass->route.whole_rows && !is_sliced(plan)));
}

/* What the call's options add to a recipe for y. */
INLINE void add_output_options(Recipe *recipe, const Call *call) {
  recipe->type[OP_WEIGHT] = call->type[OP_WEIGHT];
  recipe->type[OP_BIAS] = call->type[OP_BIAS];
  recipe->rounding = (uint8_t)call->rounding;
  recipe->mean = call->kind == NORMOPS_LAYER;
  recipe->offset = call->weight_offset != 0;
}

#endif
