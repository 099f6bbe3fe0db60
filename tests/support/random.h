/* Seeded choices that are the same on every target. Draw at most once in an expression, since
 * compilers evaluate operands in different orders. */
#ifndef TESTS_RANDOM_H
#define TESTS_RANDOM_H

#include "numbers.h"

typedef struct {
  uint64_t state;
  const uint8_t *script; /* the fuzzer's input: it decides the choices for as long as it lasts */
  size_t script_size;
} generator;

static inline uint64_t mix(uint64_t state, uint64_t value) {
  uint64_t bits = (state ^ value) + UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
  return bits ^ bits >> 31;
}

static inline generator seeded(uint64_t seed) { return (generator){mix(seed, 0), NULL, 0}; }

static inline uint64_t draw(generator *random) { return mix(random->state++, 0); }

/* From 0 to count - 1. */
static inline int pick(generator *random, int64_t count) {
  if (random->script_size == 0)
    return (int)((draw(random) >> 32) * (uint64_t)count >> 32);
  random->script_size--;
  return (int)(*random->script++ * count >> 8);
}

static inline int between(generator *random, int lowest, int highest) {
  return lowest + pick(random, highest - lowest + 1);
}

static inline bool one_in(generator *random, int count) { return pick(random, count) == count - 1; }

#define PICK(random, array) ((array)[pick(random, COUNT(array))])

/* Close to a standard normal, without libm: the sum of eight uniform numbers. */
static inline double normal(generator *random) {
  int32_t sum = -4 * 65535;
  for (int half = 0; half < 2; half++) {
    const uint64_t bits = draw(random);
    for (int shift = 0; shift < 64; shift += 16)
      sum += (int32_t)(bits >> shift & 0xffff);
  }
  return sum * (1.224744871391589 / 65536);
}

#endif
