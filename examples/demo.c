/* Runs each norm in each type, and prints its error against a double reference and its speed. */
#include <math.h>
#include <normops.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 16, COLS = 4096, COUNT = ROWS * COLS };
static const double EPS = 1e-5;

typedef enum { RMS, FUSED_ADD_RMS, LAYER, L2, NORM_COUNT } norm;
static const char *const NORM_NAMES[] = {"rms", "fused add + rms", "layer", "l2"};

typedef struct {
  const char *name;
  normops_dtype dtype;
  int bits, fraction_bits, exponent_bias;
} format;
static const format FORMATS[] = {{"fp32", NORMOPS_F32, 32, 23, 127},
                                 {"fp16", NORMOPS_F16, 16, 10, 15},
                                 {"bf16", NORMOPS_BF16, 16, 7, 127}};

/* Elements are handled as their bits, since C has no portable 16-bit float. */
typedef union {
  _Alignas(64) uint32_t wide[COUNT];
  uint16_t narrow[COUNT];
} buffer;
static buffer x, y, residual, weight, bias;
static double expected[COUNT];

/* Inf and NaN come out as finite values past the type's range, so they count as large errors. */
static double get(const format *type, const buffer *from, int index) {
  const uint32_t bits = type->bits == 32 ? from->wide[index] : from->narrow[index];
  const uint32_t sign = 1U << (type->bits - 1), one = 1U << type->fraction_bits;
  const int exponent = (int)((bits & ~sign) / one);
  const double significand = exponent ? one + bits % one : 2 * (bits % one);
  const double size = ldexp(significand, exponent - type->exponent_bias - type->fraction_bits);
  return bits & sign ? -size : size;
}

static uint32_t random_bits(int count) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(state >> (64 - count));
}

/* Random values of either sign, from 1/8 to 2 in size. */
static void fill(const format *type, buffer *to) {
  for (int i = 0; i < COUNT; i++) {
    const uint32_t exponent = (uint32_t)type->exponent_bias - random_bits(2);
    uint32_t bits = random_bits(1) << (type->bits - 1) | exponent << type->fraction_bits;
    bits |= random_bits(type->fraction_bits);
    if (type->bits == 32)
      to->wide[i] = bits;
    else
      to->narrow[i] = (uint16_t)bits;
  }
}

static normops_status call(norm op, normops_dtype dtype) {
  switch (op) {
  case RMS:
    return normops_rms_norm(dtype, ROWS, COLS, &x, &weight, EPS, &y);
  case FUSED_ADD_RMS:
    return normops_fused_add_rms_norm(dtype, ROWS, COLS, &x, &residual, &weight, EPS);
  case LAYER:
    return normops_layer_norm(dtype, ROWS, COLS, &x, &weight, &bias, EPS, &y);
  default:
    return normops_l2_norm(dtype, ROWS, COLS, &x, EPS, &y);
  }
}

static void reference_row(norm op, const format *type, int start) {
  double *row = expected + start, mean = 0, squares = 0;
  for (int i = 0; i < COLS; i++) {
    row[i] = get(type, &x, start + i) + (op == FUSED_ADD_RMS ? get(type, &residual, start + i) : 0);
    mean += op == LAYER ? row[i] / COLS : 0;
  }
  for (int i = 0; i < COLS; i++)
    squares += (row[i] - mean) * (row[i] - mean);
  const double rstd = 1 / sqrt((op == L2 ? squares : squares / COLS) + EPS);
  for (int i = 0; i < COLS; i++) {
    row[i] = (row[i] - mean) * rstd * (op == L2 ? 1 : get(type, &weight, i));
    row[i] += op == LAYER ? get(type, &bias, i) : 0;
  }
}

/* The largest difference from the reference, as a share of the largest output. */
static double measure_error(norm op, const format *type) {
  for (int start = 0; start < COUNT; start += COLS)
    reference_row(op, type, start);
  if (call(op, type->dtype) != NORMOPS_OK) {
    fprintf(stderr, "normops: %s\n", normops_last_error());
    exit(EXIT_FAILURE);
  }
  double worst = 0, largest = 0;
  for (int i = 0; i < COUNT; i++) {
    worst = fmax(worst, fabs(get(type, op == FUSED_ADD_RMS ? &x : &y, i) - expected[i]));
    largest = fmax(largest, fabs(expected[i]));
  }
  return worst / largest;
}

static double seconds_per_call(norm op, const format *type) {
  enum { BATCH = 100 }; /* reading the clock costs a good part of a call */
  clock_t ticks = 0;
  int calls = 0;
  for (; ticks < CLOCKS_PER_SEC / 10; calls += BATCH) {
    fill(type, &residual); /* or the fused add would grow it until it overflows */
    const clock_t start = clock();
    for (int i = 0; i < BATCH; i++)
      call(op, type->dtype);
    ticks += clock() - start;
  }
  return (double)ticks / CLOCKS_PER_SEC / calls;
}

int main(void) {
  int status = EXIT_SUCCESS;
  printf("normops %s, tier %s, %d x %d on one thread\n\n", normops_version(), normops_isa(), ROWS,
         COLS);
  printf("%-16s %-5s %9s %9s %8s\n", "norm", "type", "error", "us/call", "GB/s");
  for (norm op = RMS; op < NORM_COUNT; op++) {
    for (size_t i = 0; i < sizeof FORMATS / sizeof *FORMATS; i++) {
      const format *type = &FORMATS[i];
      fill(type, &x);
      fill(type, &residual);
      fill(type, &weight);
      fill(type, &bias);
      const double error = measure_error(op, type);
      const double seconds = seconds_per_call(op, type);
      const double bytes = (op == FUSED_ADD_RMS ? 4.0 : 2.0) * COUNT * type->bits / 8;
      const int wrong = error > ldexp(1, -type->fraction_bits) + ldexp(1, -20);
      printf("%-16s %-5s %9.1e %9.1f %8.1f%s\n", NORM_NAMES[op], type->name, error, seconds * 1e6,
             bytes / seconds / 1e9, wrong ? "  WRONG" : "");
      if (wrong)
        status = EXIT_FAILURE;
    }
  }
  puts("\nerror: the largest difference from a double reference, over the largest output.\n"
       "Rounding a result to its type costs up to 6e-08 in fp32, 5e-04 in fp16 and 4e-03 in bf16.\n"
       "GB/s: bytes read and written.");
  return status;
}
