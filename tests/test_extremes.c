/* Corners that the seeded properties leave out, with results that need no reference. */
#include "suite.h"

enum { MAX_COLS = 4 };

typedef struct {
  normops_kind kind;
  normops_dtype dtype; /* F32 or F64 */
  uint32_t flags;
  double eps, weight;
  int cols;
  double x[MAX_COLS], dy[MAX_COLS], dx[MAX_COLS];
} gradient_example;

typedef union {
  float f32[MAX_COLS];
  double f64[MAX_COLS];
} short_row;

static void set(short_row *row, normops_dtype dtype, int col, double value) {
  if (dtype == NORMOPS_F32)
    row->f32[col] = (float)value;
  else
    row->f64[col] = value;
}

static void assert_dx(gradient_example e) {
  short_row xs, weights, dys, dxs = {{0}};
  double largest = 0;
  for (int col = 0; col < e.cols; col++) {
    set(&xs, e.dtype, col, e.x[col]);
    set(&weights, e.dtype, col, e.weight);
    set(&dys, e.dtype, col, e.dy[col]);
    if (fabs(e.dx[col]) > largest) /* fmax here crashes GCC 12's AArch64 vectorizer */
      largest = fabs(e.dx[col]);
  }
  const normops_tensor x = normops_vector(&xs, e.dtype, e.cols), dy = normops_like(&x, &dys);
  const normops_tensor weight = normops_like(&x, &weights), dx = normops_like(&x, &dxs);
  normops_args args = normops_make_args(e.kind, &x, NULL, e.eps);
  args.flags = e.flags;
  args.weight = &weight;
  const normops_grads grads = normops_make_grads(&dy, &dx);
  assert_ok(normops_backward(&args, &grads));
  for (int col = 0; col < e.cols; col++) {
    const double result = e.dtype == NORMOPS_F32 ? dxs.f32[col] : dxs.f64[col];
    if (!(fabs(result - e.dx[col]) <= 0x1p-18 * largest))
      fail_msg("dx[%d] is %.9g, not %.9g", col, result, e.dx[col]);
  }
}

/* As in PyTorch, the gradient still passes through a norm that equals the clamp. */
TEST(norm_equal_to_the_clamp) {
  const normops_dtype dtypes[] = {NORMOPS_F32, NORMOPS_F64};
  for (int i = 0; i < 4; i++) {
    const double unit = i < 2 ? 1 : 0x1p70;
    assert_dx((gradient_example){NORMOPS_L2, dtypes[i % 2], NORMOPS_L2_CLAMP, unit, 1, 2,
                                 .x = {unit, 0}, .dy = {1, 1}, .dx = {0, 1 / unit}});
  }
}

TEST(dy_times_weight_leaves_the_range_of_a_double) {
  assert_dx((gradient_example){NORMOPS_L2, NORMOPS_F64, 0, 0, 1e200, 2, .x = {3e300, 4e300},
                               .dy = {1e200, 0}, .dx = {1.28e99, -0.96e99}});
  assert_dx((gradient_example){NORMOPS_L2, NORMOPS_F64, 0, 0, 1e-200, 2, .x = {3e-300, 4e-300},
                               .dy = {1e-200, 0}, .dx = {1.28e-101, -0.96e-101}});
  assert_dx((gradient_example){NORMOPS_LAYER, NORMOPS_F64, 0, 0, 1, 4, .x = {1, 1, -1, -1},
                               .dy = {1.5e308, 0.5e308, 1e308, 1e308},
                               .dx = {0.5e308, -0.5e308, 0, 0}});
}

TEST(dy_times_weight_underflows_and_its_sums_cancel) {
  assert_dx((gradient_example){
      NORMOPS_LAYER, NORMOPS_F32, 0, 0, 1e-23, 4, .x = {1e-12, 1e-12, -1e-12, -1e-12},
      .dy = {1e-23, -1e-23, 1e-23, -1e-23}, .dx = {1e-34, -1e-34, 1e-34, -1e-34}});
}

TEST(zero_row_under_a_tiny_eps) {
  assert_dx((gradient_example){NORMOPS_RMS, NORMOPS_F32, 0, 1e-60, 1, 2, .x = {0, 0}, .dy = {1, -2},
                               .dx = {1e30, -2e30}});
}

/* Enough rows for several partitions, with no sums to merge. */
TEST(dx_alone_over_many_rows) {
  enum { ROWS = 64, COLS = 1024 };
  static float xs[ROWS][COLS], dys[ROWS][COLS];
  for (int row = 0; row < ROWS; row++)
    for (int col = 0; col < COLS; col++) {
      xs[row][col] = 2;
      dys[row][col] = col % 2 ? 1 : -1;
    }
  const normops_tensor x = normops_matrix(xs, NORMOPS_F32, ROWS, COLS, COLS);
  const normops_tensor dy = normops_like(&x, dys);
  const normops_args args = normops_make_args(NORMOPS_RMS, &x, NULL, 0);
  const normops_grads grads = normops_make_grads(&dy, &dy);
  assert_ok(normops_backward(&args, &grads));
  for (int row = 0; row < ROWS; row++)
    for (int col = 0; col < COLS; col++)
      assert_true(dys[row][col] == (col % 2 ? 0.5F : -0.5F));
}

TEST(weight_offset_is_a_nan_with_a_payload) {
  uint16_t xs[2] = {0x3F80, 0x4000}, ys[2];
  const normops_tensor x = normops_vector(xs, NORMOPS_BF16, 2), y = normops_like(&x, ys);
  normops_args args = normops_make_args(NORMOPS_RMS, &x, &y, 0);
  args.weight = &x;
  memset(&args.weight_offset, 0xFF, sizeof args.weight_offset);
  assert_ok(normops_forward(&args));
  assert_true((ys[0] & 0x7FFF) > 0x7F80 && (ys[1] & 0x7FFF) > 0x7F80);
}

/* Rounding to bf16 by an integer add would carry out of such a NaN, and leave a zero. */
TEST(an_fp32_parameter_is_a_nan_with_a_payload) {
  static const uint32_t nans[] = {0x7FFFFFFF, 0xFFFFFFFF};
  EACH_LAYOUT (l) {
    for (int i = 0; i < 6; i++) {
      const normops_kind kind = i < 2 ? NORMOPS_RMS : NORMOPS_LAYER;
      const role poisoned = i < 4 ? WEIGHT : BIAS;
      problem p = layout_problem(FORWARD, kind, NORMOPS_BF16, l, 2000);
      p.operands[WEIGHT].tensor.dtype = p.operands[BIAS].tensor.dtype = NORMOPS_F32;
      prepare(&p);
      for (int64_t col = 0; col < p.cols; col++)
        memcpy(input_at(&p, poisoned, 0, col), &nans[i % 2], sizeof nans[0]);
      assert_ok(run(&p));
      for (int64_t col = 0; col < p.cols; col++)
        assert_true(isnan(output(&p, Y, 0, col)));
      release(&p);
    }
  }
}

/* Over many binades, so that ties and fp16's subnormals come up. */
TEST(round_before_weight_is_the_nearest_even_to_fp32_z) {
  enum { ROWS = 64, COLS = 1024, COUNT = ROWS * COLS };
  static uint16_t xs[COUNT];
  static float zs[COUNT], ys[COUNT];
  for (int round = 0; round < 4 * cases(8); round++) {
    const normops_dtype dtype = round % 2 ? NORMOPS_F16 : NORMOPS_BF16;
    for (int i = 0; i < COUNT; i++) {
      const uint64_t bits = mix((uint64_t)round, (uint64_t)i);
      const unsigned magnitude = dtype == NORMOPS_F16 ? bits % 0x7000 : 0x3000 + bits % 0x1000;
      xs[i] = (uint16_t)(magnitude | (bits >> 48 & 0x8000));
    }
    const normops_tensor x = normops_matrix(xs, dtype, ROWS, COLS, COLS);
    const normops_tensor z = normops_matrix(zs, NORMOPS_F32, ROWS, COLS, COLS);
    const normops_tensor y = normops_like(&z, ys);
    normops_args args = normops_make_args(round & 2 ? NORMOPS_LAYER : NORMOPS_RMS, &x, &z, 0);
    assert_ok(normops_forward(&args));
    args.y = &y;
    args.flags = NORMOPS_ROUND_BEFORE_WEIGHT;
    assert_ok(normops_forward(&args));
    for (int i = 0; i < COUNT; i++)
      if (ys[i] != round_to(dtype, zs[i]))
        fail_msg("z = %a became %a", zs[i], ys[i]);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(norm_equal_to_the_clamp),
      cmocka_unit_test(dy_times_weight_leaves_the_range_of_a_double),
      cmocka_unit_test(dy_times_weight_underflows_and_its_sums_cancel),
      cmocka_unit_test(zero_row_under_a_tiny_eps),
      cmocka_unit_test(dx_alone_over_many_rows),
      cmocka_unit_test(weight_offset_is_a_nan_with_a_payload),
      cmocka_unit_test(an_fp32_parameter_is_a_nan_with_a_payload),
      cmocka_unit_test(round_before_weight_is_the_nearest_even_to_fp32_z),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
