/* A client with 1.0's struct layouts, run against today's library. Every struct is read-only and
 * ends at a guard page, or else at garbage, so looking at a newer field fails the test. */
#include "abi_1_0.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define EACH(index, count) for (int(index) = 0; (index) < (count); (index)++)

enum { ROWS = 1024, COLS = 200 }; /* enough for the executor to be used */
#define EPS 0.25

static float x[ROWS][COLS], residual[ROWS][COLS], dy[ROWS][COLS], weight[COLS], bias[COLS];
static struct {
  float y[ROWS][COLS], sum[ROWS][COLS], dx[ROWS][COLS], dweight[COLS], dbias[COLS];
  float mean[ROWS], variance[ROWS], rstd[ROWS], norm[ROWS];
  size_t tasks;
} out;

static size_t garbage_bytes;

static const void *place(const void *object, size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_true(pages != MAP_FAILED);
  memset(pages, 0xA5, page);
  const void *copy = memcpy(pages + page - garbage_bytes - size, object, size);
  assert_int_equal(mprotect(pages, page, PROT_READ), 0);
  assert_int_equal(mprotect(pages + page, page, PROT_NONE), 0);
  return copy;
}
#define PLACE(object) place(&(object), sizeof(object))

static const tensor_1_0 *vector(void *data, int64_t count) {
  const tensor_1_0 tensor = {data, F32, 1, {count}, {1}};
  return PLACE(tensor);
}

/* Rows lie along the axis named, which is the contiguous one. */
static const tensor_1_0 *matrix(void *data, int axis) {
  const tensor_1_0 tensors[2] = {{data, F32, 2, {COLS, ROWS}, {1, COLS}},
                                 {data, F32, 2, {ROWS, COLS}, {COLS, 1}}};
  return PLACE(tensors[axis]);
}

static void run_tasks(void *count_so_far, void (*task)(void *, size_t), void *arg, size_t count) {
  for (size_t index = 0; index < count; index++)
    task(arg, index);
  *(size_t *)count_so_far += count;
}

static args_1_0 make_args(int32_t kind, int axis) {
  return (args_1_0){.struct_size = sizeof(args_1_0),
                    .kind = kind,
                    .num_axes = axis == 0,
                    .eps = EPS,
                    .x = matrix(x, axis),
                    .y = matrix(out.y, axis),
                    .weight = vector(weight, COLS)};
}

typedef struct {
  double mean, variance, norm, z[COLS];
} normalized;

static normalized normalize(const float *row, bool centred) {
  normalized n = {0};
  EACH (col, centred ? COLS : 0)
    n.mean += (double)row[col] / COLS;
  EACH (col, COLS)
    n.variance += (row[col] - n.mean) * (row[col] - n.mean) / COLS;
  n.norm = sqrt(n.variance + EPS);
  EACH (col, COLS)
    n.z[col] = (row[col] - n.mean) / n.norm;
  return n;
}

static void assert_near(double actual, double expected) {
  if (!(fabs(actual - expected) <= 1e-4 * (1 + fabs(expected))))
    fail_msg("%.9g is not %.9g", actual, expected);
}

static void assert_ok(int32_t status) {
  if (status != OK)
    fail_msg("status %d: %s", status, normops_last_error());
}

TEST(dense_rows) {
  const args_1_0 args = make_args(RMS, 1);
  assert_ok(normops_forward(PLACE(args)));
  EACH (row, ROWS) {
    const normalized n = normalize(x[row], false);
    EACH (col, COLS)
      assert_near(out.y[row][col], n.z[col] * weight[col]);
  }
}

TEST(forward_with_every_field) {
  const executor_1_0 executor = {run_tasks, &out.tasks, 2};
  args_1_0 args = make_args(LAYER, 0);
  args.weight_offset = 1;
  args.bias = vector(bias, COLS);
  args.residual = matrix(residual, 0);
  args.residual_out = matrix(out.sum, 0);
  args.mean = vector(out.mean, ROWS);
  args.variance = vector(out.variance, ROWS);
  args.rstd = vector(out.rstd, ROWS);
  args.norm = vector(out.norm, ROWS);
  args.executor = PLACE(executor);
  assert_ok(normops_forward(PLACE(args)));
  assert_true(out.tasks > 1);
  EACH (row, ROWS) {
    const normalized n = normalize(out.sum[row], true);
    assert_near(out.mean[row], n.mean);
    assert_near(out.variance[row], n.variance);
    assert_near(out.rstd[row], 1 / n.norm);
    assert_near(out.norm[row], n.norm);
    EACH (col, COLS) {
      assert_near(out.sum[row][col], x[row][col] + residual[row][col]);
      assert_near(out.y[row][col], n.z[col] * (weight[col] + 1) + bias[col]);
    }
  }
}

TEST(backward_with_every_field) {
  const args_1_0 args = make_args(LAYER, 1);
  const grads_1_0 grads = {.struct_size = sizeof grads,
                           .dy = matrix(dy, 1),
                           .dresidual_out = matrix(residual, 1),
                           .dx = matrix(out.dx, 1),
                           .dweight = vector(out.dweight, COLS),
                           .dbias = vector(out.dbias, COLS)};
  assert_ok(normops_backward(PLACE(args), PLACE(grads)));
  double dweight[COLS] = {0}, dbias[COLS] = {0};
  EACH (row, ROWS) {
    const normalized n = normalize(x[row], true);
    double dz[COLS], mean_dz = 0, mean_z_dz = 0;
    EACH (col, COLS) {
      dz[col] = (double)dy[row][col] * weight[col];
      mean_dz += dz[col] / COLS;
      mean_z_dz += n.z[col] * dz[col] / COLS;
      dweight[col] += dy[row][col] * n.z[col];
      dbias[col] += dy[row][col];
    }
    EACH (col, COLS)
      assert_near(out.dx[row][col],
                  (dz[col] - mean_dz - n.z[col] * mean_z_dz) / n.norm + residual[row][col]);
  }
  EACH (col, COLS) {
    assert_near(out.dweight[col], dweight[col]);
    assert_near(out.dbias[col], dbias[col]);
  }
}

TEST(a_bad_call_is_refused_for_its_own_fault) {
  args_1_0 args = make_args(RMS, 1);
  args.eps = -1;
  assert_int_equal(normops_forward(PLACE(args)), INVALID_ARGUMENT);
  assert_non_null(strstr(normops_last_error(), "eps"));
  assert_true(isnan(out.y[0][0]));
}

static int reset(void **state __attribute__((unused))) {
  EACH (col, COLS) {
    weight[col] = (float)(col % 7 - 2) / 4;
    bias[col] = (float)(col % 5);
    EACH (row, ROWS) {
      x[row][col] = (float)((row * 31 + col * 17) % 101) / 16 - 2;
      residual[row][col] = (float)((row + col * 3) % 13) / 8;
      dy[row][col] = (float)((row * 5 + col) % 11 - 4) / 32;
    }
  }
  memset(&out, 0xFF, sizeof out); /* NaNs */
  out.tasks = 0;
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup(dense_rows, reset),
      cmocka_unit_test_setup(forward_with_every_field, reset),
      cmocka_unit_test_setup(backward_with_every_field, reset),
      cmocka_unit_test_setup(a_bad_call_is_refused_for_its_own_fault, reset),
  };
  const int failures = cmocka_run_group_tests_name("before a guard page", tests, NULL, NULL);
  garbage_bytes = 256;
  return failures + cmocka_run_group_tests_name("before garbage", tests, NULL, NULL) != 0;
}
