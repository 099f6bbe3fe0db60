/* The norm between a decoder layer's attention and its MLP, in an engine whose every thread enters
 * each operator: residual += attention, then its RMS norm straight into Q8_0 blocks, ready for a
 * quantized matrix product. No fp32 copy of the norm is ever written.
 *
 *   cc decoder_q8.c -pthread -lm $(pkg-config --cflags --libs normops) */
#include <math.h>
#include <normops.h>
#include <pthread.h>
#include <stdio.h>

enum { TOKENS = 30, HIDDEN = 2048, BLOCK = 32, THREADS = 4 };
static const double EPS = 1e-6;

typedef struct {
  uint16_t scale; /* fp16 */
  int8_t q[BLOCK];
} block_q8_0;

static float attention[TOKENS][HIDDEN], residual[TOKENS][HIDDEN], weight[HIDDEN];
static block_q8_0 blocks[TOKENS][HIDDEN / BLOCK];

typedef struct {
  pthread_t thread;
  const normops_args *args;
  size_t part;
  normops_status status;
} worker;

static void *work(void *argument) {
  worker *self = argument;
  self->status = normops_forward_part(self->args, self->part, THREADS);
  if (self->status != NORMOPS_OK) /* the message belongs to this thread */
    fprintf(stderr, "part %zu: %s\n", self->part, normops_last_error());
  return NULL;
}

/* Returns how many parts succeeded. */
static size_t add_normalize_and_quantize(void) {
  const int64_t shape[2] = {TOKENS, HIDDEN};
  const normops_tensor x = normops_dense(attention, NORMOPS_F32, 2, shape);
  const normops_tensor stream = normops_like(&x, residual);
  const normops_tensor gain = normops_vector(weight, NORMOPS_F32, HIDDEN);
  const normops_tensor q = normops_dense(blocks, NORMOPS_Q8_0, 2, shape); /* counts elements */
  normops_args args = normops_make_args(NORMOPS_RMS, &x, NULL, EPS);
  args.residual = args.residual_out = &stream;
  args.weight = &gain;
  args.q = &q;

  worker workers[THREADS];
  size_t started = 0, succeeded = 0;
  for (; started < THREADS; started++) {
    workers[started] = (worker){.args = &args, .part = started};
    if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
      break;
  }
  for (size_t i = 0; i < started; i++)
    succeeded += pthread_join(workers[i].thread, NULL) == 0 && workers[i].status == NORMOPS_OK;
  return succeeded;
}

/* For a positive, normal fp16. */
static double from_fp16(uint16_t bits) { return ldexp(1024 + bits % 1024, bits / 1024 - 25); }

/* A token's worst error in steps of its block, or infinity if its residual is not the sum. */
static double error_in_steps(int token, const float *sum) {
  double squares = 0, worst = 0;
  for (int i = 0; i < HIDDEN; i++)
    squares += (double)sum[i] * sum[i];
  for (int i = 0; i < HIDDEN; i++) {
    const block_q8_0 *block = &blocks[token][i / BLOCK];
    const double exact = sum[i] / sqrt(squares / HIDDEN + EPS) * weight[i];
    const double error = fabs(block->q[i % BLOCK] - exact / from_fp16(block->scale));
    worst = fmax(worst, residual[token][i] == sum[i] ? error : INFINITY);
  }
  return worst;
}

int main(void) {
  static float sums[TOKENS][HIDDEN];
  for (int i = 0; i < HIDDEN; i++) {
    weight[i] = 1 + 0.1F * cosf((float)i);
    for (int token = 0; token < TOKENS; token++) {
      attention[token][i] = sinf((float)(token * HIDDEN + i));
      residual[token][i] = (float)token * cosf(0.37F * (float)i);
      sums[token][i] = attention[token][i] + residual[token][i];
    }
  }
  if (add_normalize_and_quantize() != THREADS)
    return 1;

  double worst = 0;
  for (int token = 0; token < TOKENS; token++)
    worst = fmax(worst, error_in_steps(token, sums[token]));
  printf("%d tokens into Q8_0 on %d threads (%s): at most %.3f steps from the exact norm\n", TOKENS,
         THREADS, normops_isa(), worst);
  /* Half a step for rounding q, and 127 * 2^-11 for rounding the scale to fp16. */
  return worst < 0.563 ? 0 : 1;
}
