/* The choice of route, tuning and kernel, which are pure functions. The tables state rules, with
 * sizes far from any threshold. */
#include "plan/choose.h"
#include "plan/route.h"
#include "plan/tuning.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define EACH_ROW(row, table)                                                                       \
  for (__typeof__ (&*(table))(row) = (table); (row) < (table) + sizeof(table) / sizeof *(table);   \
       (row)++)
#define EXPECT(name, condition) expect(name, condition, #condition)

static void expect(const char *name, bool holds, const char *condition) {
  if (!holds)
    fail_msg("%s: not %s", name, condition);
}

enum { RANK = 4, LANES = 16, FAR_ROWS = 1 << 18 };

/* A layer norm of a dense tensor. `axes` has an N for each normalized axis. */
typedef struct {
  const char *axes;
  size_t shape[RANK];
  normops_dtype dtype;
} Job;

/* The addresses are never used. */
static Call describe(Job job) {
  Call call = {.kind = NORMOPS_LAYER, .ndim = (int)strlen(job.axes), .rows = 1, .cols = 1};
  call.type[OP_S] = job.dtype ? job.dtype : NORMOPS_F32;
  call.in_double = job.dtype == NORMOPS_F64;
  call.present = BIT(OP_S);
  call.data[OP_S] = (char *)(uintptr_t)0x1000;
  for (int axis = call.ndim - 1; axis >= 0; axis--) {
    call.axes[axis].extent = job.shape[axis];
    call.axes[axis].stride[OP_S] = element_size(&call, OP_S) * (ptrdiff_t)(call.rows * call.cols);
    call.normalized |= (unsigned)(job.axes[axis] == 'N') << axis;
    *(job.axes[axis] == 'N' ? &call.cols : &call.rows) *= job.shape[axis];
  }
  add_twin(&call, OP_Y, OP_S);
  call.data[OP_Y] = (char *)(uintptr_t)0x80000000;
  return call;
}

static Call arranged(Call call) {
  normops_arrange(&call);
  return call;
}

TEST(axes_are_sorted_and_merged) {
  static const struct {
    const char *name;
    Job job;
    int kept_axes, ndim;
    size_t first_kept, first_normalized;
  } table[] = {
      {"tokens", {"..N", {4, 7, 768}, 0}, 1, 2, 28, 768},
      {"NCHW groups", {"..NN", {2, 8, 4, 49}, 0}, 1, 2, 16, 196},
      {"NHWC groups", {".N.N", {2, 49, 8, 4}, 0}, 2, 4, 8, 4},
      {"NCHW batch", {"N.NN", {8, 5, 7, 7}, 0}, 1, 3, 5, 49},
      {"extents of 1", {".N.N", {1, 30, 1, 20}, 0}, 1, 2, 1, 600},
  };
  EACH_ROW (row, table) {
    const Call call = arranged(describe(row->job));
    EXPECT(row->name, call.kept_axes == row->kept_axes && call.ndim == row->ndim);
    EXPECT(row->name, call.axes[0].extent == row->first_kept);
    EXPECT(row->name, call.axes[call.kept_axes].extent == row->first_normalized);
  }
}

typedef enum { ALONG, ACROSS, NARROW } Way;

static Way way_of(const Route *route) {
  return route->narrow ? NARROW : route->across ? ACROSS : ALONG;
}

/* Each batch is all the rows on the first axis. */
static const struct {
  const char *name;
  Job job;
  Way sums, output;
  size_t summed_length;
  bool interleaves;
} routes[] = {
    {"rows", {".N", {32, 768}, 0}, ALONG, ALONG, 768, false},
    {"NCHW groups", {"..NN", {2, 8, 4, 784}, 0}, ALONG, ALONG, 3136, false},
    {"NCHW batch", {"N.N", {8, 5, 784}, 0}, ALONG, ALONG, 784, true},
    {"NCHW channels", {".N.", {2, 96, 200}, 0}, ACROSS, ACROSS, 200, true},
    {"columns", {"N.", {500, 128}, NORMOPS_F64}, ACROSS, ACROSS, 128, true},
    {"NHWC groups", {".N.N", {2, 784, 32, 4}, 0}, ACROSS, ACROSS, 128, true},
    {"NHWC wide groups", {".N.N", {2, 4, 2, 640}, 0}, ALONG, ALONG, 640, true},
    {"normals", {".N", {192, 3}, 0}, NARROW, ACROSS, 192, false},
};

TEST(each_layout_takes_its_route) {
  EACH_ROW (row, routes) {
    const Call call = arranged(describe(row->job));
    const size_t rows = call.axes[0].extent;
    Route sums, output;
    normops_route_sums(&sums, &call, rows, LANES, BIT(OP_S), 0);
    normops_route_output(&output, &call, rows, call.present, OP_Y, false);
    EXPECT(row->name, way_of(&sums) == row->sums && sums.length == row->summed_length);
    EXPECT(row->name, way_of(&output) == row->output && output.contiguous == call.present);
    EXPECT(row->name, sums.length * sums.lines == rows * call.cols);
    EXPECT(row->name, output.length * output.lines == rows * call.cols);
    EXPECT(row->name, normops_rows_interleave(&call) == row->interleaves);
  }
}

/* It decides a row's bits. */
TEST(the_order_of_the_sums_depends_neither_on_the_batch_nor_on_y) {
  EACH_ROW (row, routes) {
    Call reversed = describe(row->job);
    for (ptrdiff_t axis = 0, stride = 4; axis < reversed.ndim; axis++) {
      reversed.axes[axis].stride[OP_Y] = stride;
      stride *= (ptrdiff_t)reversed.axes[axis].extent;
    }
    const Call calls[] = {arranged(describe(row->job)), arranged(reversed)};
    EACH_ROW (call, calls) {
      Route alone;
      normops_route_sums(&alone, call, 1, LANES, BIT(OP_S), 0);
      EXPECT(row->name, normops_sums_go_across(call, 1) == (row->sums == ACROSS));
      EXPECT(row->name, alone.across == (row->sums == ACROSS));
      EXPECT(row->name, row->sums != ALONG || alone.length == row->summed_length);
    }
  }
}

static const struct {
  Caches caches;
  bool one_register;
} machines[] = {
    {{.l1_bytes = 32 << 10}, false},
    {{.l1_bytes = 32 << 10, .skip_prefetch = true}, true},
    {{.l1_bytes = 48 << 10, .has_slow_l3 = true}, true},
    {{.l1_bytes = 64 << 10, .has_crowded_l3 = true}, false},
};

typedef enum { APART, IN_PLACE, ODD_Y, NO_Y, GRADIENT } Variant;

static Call vary(Job job, Variant variant) {
  Call call = describe(job);
  if (variant == IN_PLACE)
    call.data[OP_Y] = call.data[OP_S];
  if (variant == ODD_Y)
    call.data[OP_Y] = (char *)((uintptr_t)call.data[OP_Y] + 4);
  if (variant == NO_Y)
    remove_operand(&call, OP_Y);
  if (variant == GRADIENT)
    add_twin(&call, OP_DY, OP_S);
  return arranged(call);
}

static Tuning tuned(const Call *call, Caches caches, bool one_register) {
  Tuning tuning;
  const Kernels kernels = {.lanes = CACHE_LINE / dtype_size(working_type(call)),
                           .prefers = {one_register, one_register, !one_register},
                           .streams = true};
  (takes(call, OP_DY) ? normops_tune_backward : normops_tune_forward)(&tuning, call, &kernels,
                                                                      caches);
  return tuning;
}

TEST(only_large_calls_prefetch_and_stream) {
  static const struct {
    const char *name;
    Job job;
    Variant variant;
    bool far, stream;
  } table[] = {
      {"one row", {".N", {1, 1024}, 0}, APART, false, false},
      {"in L2", {".N", {64, 1024}, 0}, APART, false, false},
      {"in memory", {".N", {FAR_ROWS, 1024}, 0}, APART, true, true},
      {"bf16 in memory", {".N", {FAR_ROWS, 1024}, NORMOPS_BF16}, APART, true, true},
      {"in place", {".N", {FAR_ROWS, 1024}, 0}, IN_PLACE, true, false},
      {"statistics alone", {".N", {FAR_ROWS, 1024}, 0}, NO_Y, true, false},
      {"columns", {"N.", {1024, FAR_ROWS}, 0}, APART, true, false},
  };
  EACH_ROW (row, table)
    EACH_ROW (machine, machines) {
      const Call call = vary(row->job, row->variant);
      const Tuning tuning = tuned(&call, machine->caches, machine->one_register);
      EXPECT(row->name, tuning.past_cache == row->far && tuning.stream == row->stream);
    }
}

TEST(pipelines) {
  EACH_ROW (machine, machines) {
    const Call few = vary((Job){".N", {2, 768}, 0}, APART),
               many = vary((Job){".N", {256, 768}, 0}, APART);
    const Job huge = {".N", {FAR_ROWS, 1024}, 0};
    const Call aligned = vary(huge, APART), odd = vary(huge, ODD_Y);
    EXPECT("few rows", tuned(&few, machine->caches, machine->one_register).pipeline.lag == 0);
    EXPECT("many rows", tuned(&many, machine->caches, machine->one_register).pipeline.lag > 0);
    EXPECT("aligned", tuned(&aligned, machine->caches, machine->one_register).pipeline.streams);
    EXPECT("odd", !tuned(&odd, machine->caches, machine->one_register).pipeline.streams);
  }
}

/* The planes must hold a batch, and backward's batches decide the bits of dweight. */
static void expect_sound_batches(Job job, Variant variant) {
  const Call call = vary(job, variant);
  const size_t first = tuned(&call, machines->caches, machines->one_register).batch_rows;
  EACH_ROW (machine, machines) {
    const Tuning tuning = tuned(&call, machine->caches, machine->one_register);
    EXPECT(job.axes, tuning.batch_rows >= 1);
    EXPECT(job.axes, tuning.batch_rows * dtype_size(working_type(&call)) <= PLANE_BYTES);
    EXPECT(job.axes, tuning.pipeline.lag <= 1 || tuning.pipeline.lag == 3);
    EXPECT(job.axes, variant != GRADIENT || tuning.batch_rows == first);
  }
}

TEST(every_size_gets_sound_batches) {
  for (normops_dtype dtype = NORMOPS_F32; dtype <= NORMOPS_F64; dtype++)
    for (size_t rows = 1; rows < 1 << 24; rows = 3 * rows + 1)
      for (size_t cols = 1; cols < (1 << 27) / rows; cols += 1 + cols / 3 * 2)
        for (Variant variant = APART; variant <= GRADIENT; variant++) {
          expect_sound_batches((Job){".N", {rows, cols}, dtype}, variant);
          expect_sound_batches((Job){"N.", {cols, rows}, dtype}, variant);
        }
}

static void nothing(const Tile *tile) { (void)tile; }

TEST(the_kernel_with_the_fewest_conversions_is_chosen) {
  enum { F32 = NORMOPS_F32, F16 = NORMOPS_F16, BF16 = NORMOPS_BF16 };
  /* The types are those of s, y, the weight and the bias. */
  static const Kernel list[] = {{{.type = {F32, F32, F32, F32}, .mean = true}, nothing},
                                {{.type = {F32, F32, F32}}, nothing},
                                {{.type = {BF16, BF16, F32}}, nothing},
                                {{.type = {BF16, BF16, BF16}}, nothing},
                                {.run = NULL}};
  static const struct {
    const char *name;
    Recipe wanted;
    int chosen;
  } table[] = {
      {"the very recipe", {.type = {BF16, BF16, BF16}}, 3},
      {"a weight converts before the data does", {.type = {BF16, BF16, F16}}, 2},
      {"an offset needs a weight of reals", {.type = {BF16, BF16, BF16}, .offset = true}, 2},
      {"no needless mean or bias", {.type = {F16, F16, F16}}, 1},
      {"a bias cannot be left out", {.type = {BF16, BF16, BF16, BF16}}, 0},
      {"nor can a mean", {.type = {F32, F32, F32}, .mean = true}, 0},
  };
  EACH_ROW (row, table)
    EXPECT(row->name, normops_choose(list, &row->wanted, F32) == &list[row->chosen]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(axes_are_sorted_and_merged),
      cmocka_unit_test(each_layout_takes_its_route),
      cmocka_unit_test(the_order_of_the_sums_depends_neither_on_the_batch_nor_on_y),
      cmocka_unit_test(only_large_calls_prefetch_and_stream),
      cmocka_unit_test(pipelines),
      cmocka_unit_test(every_size_gets_sound_batches),
      cmocka_unit_test(the_kernel_with_the_fewest_conversions_is_chosen),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
