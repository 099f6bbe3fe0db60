/* The norms of a decoder layer, in an engine whose every thread enters each operator.
 *
 * - Before attention, each head of Q and K is normalized and rotated: Q where it lies in the QKV
 *   buffer, and K on its way into the KV cache.
 * - After it, residual += attention, and then its RMS norm goes straight into Q8_0 blocks, ready
 * for a quantized matrix product. No fp32 copy of the norm is ever written.
 *
 *   cc decoder_q8.c -pthread -lm $(pkg-config --cflags --libs normops) */
#include <math.h>
#include <normops.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

enum { TOKENS = 30, HIDDEN = 2048, BLOCK = 32, THREADS = 4 };
enum {
  Q_HEADS = 16,
  KV_HEADS = 4,
  QKV_HEADS = Q_HEADS + 2 * KV_HEADS,
  HEAD = 128,
  PAIRS = HEAD / 2
};
enum { CACHED = 7, CACHE_SLOTS = 64 }; /* earlier tokens fill the first slots */
static const double EPS = 1e-6;

typedef struct {
  uint16_t scale; /* fp16 */
  int8_t q[BLOCK];
} block_q8_0;

static float qkv[TOKENS][QKV_HEADS][HEAD], k_cache[KV_HEADS][CACHE_SLOTS][HEAD], head_weight[HEAD];
static float cosines[CACHE_SLOTS][PAIRS], sines[CACHE_SLOTS][PAIRS];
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

static bool run_on_threads(const normops_args *args) {
  worker workers[THREADS];
  size_t started = 0, succeeded = 0;
  for (; started < THREADS; started++) {
    workers[started] = (worker){.args = args, .part = started};
    if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
      break;
  }
  for (size_t i = 0; i < started; i++)
    succeeded += pthread_join(workers[i].thread, NULL) == 0 && workers[i].status == NORMOPS_OK;
  return succeeded == THREADS;
}

/* Some heads of each token in the QKV buffer. */
static normops_tensor heads_of_qkv(int first, int64_t count) {
  const int64_t shape[3] = {TOKENS, count, HEAD};
  normops_tensor heads = normops_dense(qkv[0][first], NORMOPS_F32, 3, shape);
  heads.strides[0] = (int64_t)QKV_HEADS * HEAD;
  return heads;
}

static bool normalize_and_rotate(const normops_tensor *x, const normops_tensor *y) {
  const int64_t shape[3] = {TOKENS, 1, PAIRS}; /* a token's heads share its angles */
  const normops_tensor cos_rows = normops_dense(cosines[CACHED], NORMOPS_F32, 3, shape);
  const normops_tensor sin_rows = normops_like(&cos_rows, sines[CACHED]);
  const normops_tensor gain = normops_vector(head_weight, NORMOPS_F32, HEAD);
  normops_args args = normops_make_args(NORMOPS_RMS, x, y, EPS);
  args.weight = &gain;
  args.rotary_cos = &cos_rows;
  args.rotary_sin = &sin_rows;
  return run_on_threads(&args);
}

static bool prepare_q_and_k(void) {
  const normops_tensor q = heads_of_qkv(0, Q_HEADS), k = heads_of_qkv(Q_HEADS, KV_HEADS);
  normops_tensor slots = normops_like(&k, k_cache[0][CACHED]);
  slots.strides[0] = HEAD;
  slots.strides[1] = (int64_t)CACHE_SLOTS * HEAD;
  return normalize_and_rotate(&q, &q) && normalize_and_rotate(&k, &slots);
}

static bool add_normalize_and_quantize(void) {
  const int64_t shape[2] = {TOKENS, HIDDEN};
  const normops_tensor x = normops_dense(attention, NORMOPS_F32, 2, shape);
  const normops_tensor stream = normops_like(&x, residual);
  const normops_tensor gain = normops_vector(weight, NORMOPS_F32, HIDDEN);
  const normops_tensor q = normops_dense(blocks, NORMOPS_Q8_0, 2, shape); /* counts elements */
  normops_args args = normops_make_args(NORMOPS_RMS, &x, NULL, EPS);
  args.residual = args.residual_out = &stream;
  args.weight = &gain;
  args.q = &q;
  return run_on_threads(&args);
}

static float projected(int token, int head, int i) {
  return sinf((float)((token * QKV_HEADS + head) * HEAD + i));
}

/* The worst error in one head of Q or K. */
static double error_of_head(int token, int head) {
  const float *y = head < Q_HEADS ? qkv[token][head] : k_cache[head - Q_HEADS][CACHED + token];
  double squares = 0, worst = 0;
  for (int i = 0; i < HEAD; i++)
    squares += pow(projected(token, head, i), 2);
  const double rstd = 1 / sqrt(squares / HEAD + EPS);
  for (int i = 0; i < PAIRS; i++) {
    const double a = projected(token, head, i) * rstd * head_weight[i];
    const double b = projected(token, head, PAIRS + i) * rstd * head_weight[PAIRS + i];
    const double c = cosines[CACHED + token][i], s = sines[CACHED + token][i];
    worst = fmax(worst, hypot(y[i] - (a * c - b * s), y[PAIRS + i] - (b * c + a * s)));
  }
  return worst;
}

static bool show_q_and_k(void) {
  for (int i = 0; i < HEAD; i++) {
    head_weight[i] = 1 + 0.1F * sinf((float)i);
    for (int token = 0; token < TOKENS; token++)
      for (int head = 0; head < QKV_HEADS; head++)
        qkv[token][head][i] = projected(token, head, i);
  }
  for (int position = 0; position < CACHE_SLOTS; position++)
    for (int i = 0; i < PAIRS; i++) {
      const double angle = position * pow(1e6, -(double)i / PAIRS);
      cosines[position][i] = (float)cos(angle);
      sines[position][i] = (float)sin(angle);
    }
  if (!prepare_q_and_k())
    return false;

  double worst = 0;
  for (int token = 0; token < TOKENS; token++)
    for (int head = 0; head < Q_HEADS + KV_HEADS; head++)
      worst = fmax(worst, error_of_head(token, head));
  printf("%d heads of Q and %d of K, normalized and rotated: off by at most %.1e\n", Q_HEADS,
         KV_HEADS, worst);
  return worst < 1e-5;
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

static bool show_quantized_norm(void) {
  static float sums[TOKENS][HIDDEN];
  for (int i = 0; i < HIDDEN; i++) {
    weight[i] = 1 + 0.1F * cosf((float)i);
    for (int token = 0; token < TOKENS; token++) {
      attention[token][i] = sinf((float)(token * HIDDEN + i));
      residual[token][i] = (float)token * cosf(0.37F * (float)i);
      sums[token][i] = attention[token][i] + residual[token][i];
    }
  }
  if (!add_normalize_and_quantize())
    return false;

  double worst = 0;
  for (int token = 0; token < TOKENS; token++)
    worst = fmax(worst, error_in_steps(token, sums[token]));
  printf("%d tokens into Q8_0 on %d threads (%s): at most %.3f steps from the exact norm\n", TOKENS,
         THREADS, normops_isa(), worst);
  /* Half a step for rounding q, and 127 * 2^-11 for rounding the scale to fp16. */
  return worst < 0.563;
}

int main(void) { return show_q_and_k() && show_quantized_norm() ? 0 : 1; }
