/* Runs each norm in each type. Prints its error against a double reference, and its speed beside a
 * plain loop and a copy of the same bytes. Build it together with plain_loop.c. */
#include "plain_loop.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 16, COLS = 4096, COUNT = ROWS * COLS };
static const double EPS = 1e-5;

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

typedef enum { OURS, PLAIN_LOOP, COPY, CONTENDERS } contender;

/* Returns false if the contender lacks the type. */
static bool run(contender who, norm op, const format *type) {
  /* The compiler must not see that a copy is repeated. */
  void *(*volatile const copy)(void *, const void *, size_t) = memcpy;
  if (who == PLAIN_LOOP)
    return run_plain_loop(
        &(job){op, type->dtype, ROWS, COLS, &x, &residual, &weight, &bias, &y, (float)EPS});
  if (who == COPY) {
    copy(&y, &x, (size_t)(COUNT * type->bits / 8));
    if (op == FUSED_ADD_RMS)
      copy(&x, &residual, (size_t)(COUNT * type->bits / 8));
  } else if (call(op, type->dtype) != NORMOPS_OK) {
    fprintf(stderr, "normops: %s\n", normops_last_error());
    exit(EXIT_FAILURE);
  }
  return true;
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
static double measure_error(contender who, norm op, const format *type) {
  for (int start = 0; start < COUNT; start += COLS)
    reference_row(op, type, start);
  if (!run(who, op, type))
    return INFINITY;
  double worst = 0, largest = 0;
  for (int i = 0; i < COUNT; i++) {
    worst = fmax(worst, fabs(get(type, op == FUSED_ADD_RMS ? &x : &y, i) - expected[i]));
    largest = fmax(largest, fabs(expected[i]));
  }
  return worst / largest;
}

/* The contenders take turns, and each one's best counts, so that a busy moment harms none. */
static void time_in_turns(norm op, const format *type, double seconds[CONTENDERS]) {
  enum { TURNS = 8, CALLS = 25 };
  for (int turn = 0; turn < TURNS; turn++) {
    for (contender who = OURS; who < CONTENDERS; who++) {
      fill(type, &residual); /* or the fused add would grow it until it overflows */
      run(who, op, type);
      int calls = 0;
      const clock_t start = clock();
      for (; clock() - start < CLOCKS_PER_SEC / 500; calls += CALLS)
        for (int i = 0; i < CALLS; i++)
          run(who, op, type);
      const double time = (double)(clock() - start) / CLOCKS_PER_SEC / (calls ? calls : 1);
      seconds[who] = turn == 0 || (calls && time < seconds[who]) ? time : seconds[who];
    }
  }
}

/* Returns whether our result is right. A plain loop counts only if its own is nearly so. */
static bool report(norm op, const format *type) {
  buffer *const inputs[] = {&x, &residual, &weight, &bias};
  for (size_t i = 0; i < sizeof inputs / sizeof(buffer *); i++)
    fill(type, inputs[i]);
  const double allowed = ldexp(1, -type->fraction_bits) + ldexp(1, -20);
  const double error = measure_error(OURS, op, type);
  const bool has_loop = measure_error(PLAIN_LOOP, op, type) <= 4 * allowed + 1e-4;
  double seconds[CONTENDERS];
  time_in_turns(op, type, seconds);
  const double bytes = (op == FUSED_ADD_RMS ? 4.0 : 2.0) * COUNT * type->bits / 8;
  printf("%-16s %-5s %9.1e %9.1f %8.1f", NORM_NAMES[op], type->name, error, seconds[OURS] * 1e6,
         bytes / seconds[OURS] / 1e9);
  if (has_loop)
    printf(" %10.2fx", seconds[PLAIN_LOOP] / seconds[OURS]);
  else
    printf(" %11s", "-");
  printf(" %10.2fx%s\n", seconds[COPY] / seconds[OURS], error <= allowed ? "" : "  WRONG");
  return error <= allowed;
}

int main(void) {
  bool is_right = true;
  printf("normops %s, tier %s, %d x %d on one thread\n\n", normops_version(), normops_isa(), ROWS,
         COLS);
  printf("%-16s %-5s %9s %9s %8s %11s %11s\n", "norm", "type", "error", "us/call", "GB/s",
         "over loop", "over copy");
  for (norm op = RMS; op < NORM_COUNT; op++)
    for (size_t i = 0; i < sizeof FORMATS / sizeof *FORMATS; i++)
      is_right &= report(op, &FORMATS[i]);
  puts("\nerror: the largest difference from a double reference, over the largest output.\n"
       "Rounding a result to its type costs up to 6e-08 in fp32, 5e-04 in fp16 and 4e-03 in bf16.\n"
       "GB/s: bytes read and written.\n"
       "over loop, over copy: the time of a plain C loop, or of memcpy, over ours. Above 1, ours "
       "is\n"
       "faster. The loop is your compiler's, and Clang's is often much faster than GCC's.");
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
