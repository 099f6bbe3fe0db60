/* one_call TIER CALL TYPE ROWS COLS: makes a call on ordinary data, for scripts/estimate. */
#include <normops.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool is(const char *name, const char *other) { return strcmp(name, other) == 0; }

/* Bytes that read as numbers between 1/512 and 1 in every type. */
static normops_tensor matrix(normops_dtype dtype, int64_t rows, int64_t cols) {
  const size_t bytes = (size_t)(rows * cols) * sizeof(float);
  unsigned char *data = aligned_alloc(64, bytes);
  if (!data)
    abort();
  for (size_t at = 0; at < 64; at++)
    data[at] = at % 2 ? 0x3B | (at % 3 ? 0 : 0x80) : at * 37;
  for (size_t done = 64; done < bytes; done *= 2)
    memcpy(data + done, data, done < bytes - done ? done : bytes - done);
  return normops_matrix(data, dtype, rows, cols, cols);
}

int main(int argc, char **argv) {
  if (argc != 6 || normops_set_isa(argv[1]) != NORMOPS_OK)
    return EXIT_FAILURE;
  const char *call = argv[2], *type = argv[3];
  const int64_t rows = strtoll(argv[4], NULL, 10), cols = strtoll(argv[5], NULL, 10);
  const normops_dtype half = is(type, "f16") ? NORMOPS_F16 : NORMOPS_BF16;
  const normops_dtype dtype = is(type, "f32") ? NORMOPS_F32 : half;
  const normops_tensor x = matrix(dtype, rows, cols), y = matrix(dtype, rows, cols);
  const normops_tensor other = matrix(dtype, rows, cols), q = matrix(NORMOPS_Q8_0, rows, cols);
  const normops_tensor weight = matrix(dtype, 1, cols), bias = matrix(dtype, 1, cols);

  normops_args args = normops_make_args(NORMOPS_RMS, &x, &y, 1e-6);
  args.weight = &weight;
  if (is(call, "layer")) {
    args.kind = NORMOPS_LAYER;
    args.bias = &bias;
  } else if (is(call, "add-rms")) {
    args.y = &x;
    args.residual = args.residual_out = &other;
  } else if (is(call, "gated-rms")) {
    args.gate = &other;
    args.flags = NORMOPS_SILU;
  } else if (is(call, "rms-q8_0")) {
    args.y = NULL;
    args.q = &q;
  }
  if (normops_forward(&args) == NORMOPS_OK)
    return EXIT_SUCCESS;
  fprintf(stderr, "%s\n", normops_last_error());
  return EXIT_FAILURE;
}
