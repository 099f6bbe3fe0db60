/* Prints how the two WebAssembly tiers compare on 16 x 4096 fp32, taking turns. */
#include <math.h>
#include <normops.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 16, COLS = 4096, TURNS = 30, CALLS = 10 };

static float x[ROWS * COLS], y[ROWS * COLS], weight[COLS], bias[COLS];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static normops_status rms(void) {
  return normops_rms_norm(NORMOPS_F32, ROWS, COLS, x, weight, 1e-6, y);
}

static normops_status layer(void) {
  return normops_layer_norm(NORMOPS_F32, ROWS, COLS, x, weight, bias, 1e-5, y);
}

static double microseconds(normops_status (*call)(void), const char *tier) {
  normops_status status = normops_set_isa(tier);
  const double start = now();
  for (int i = 0; i < CALLS && status == NORMOPS_OK; i++)
    status = call();
  if (status != NORMOPS_OK) {
    fprintf(stderr, "%s\n", normops_last_error());
    exit(EXIT_FAILURE);
  }
  return (now() - start) / CALLS;
}

static void compare(const char *name, normops_status (*call)(void)) {
  double scalar = INFINITY, simd = INFINITY;
  for (int turn = 0; turn < TURNS; turn++) {
    scalar = fmin(scalar, microseconds(call, "scalar"));
    simd = fmin(simd, microseconds(call, "simd128"));
  }
  printf("%s: scalar %.0f us, simd128 %.0f us, ratio %.1f\n", name, scalar, simd, scalar / simd);
}

int main(void) {
  for (int i = 0; i < ROWS * COLS; i++)
    x[i] = weight[i % COLS] = bias[i % COLS] = sinf((float)i);
  compare("rms_norm", rms);
  compare("layer_norm", layer);
  return EXIT_SUCCESS;
}
