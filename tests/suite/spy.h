/* A copy of a tier's tables whose listed kernels count their calls. */
#ifndef TESTS_SPY_H
#define TESTS_SPY_H

#include "plans.h"

enum { MAX_SPIED = 8 * 8 * 8 };

static struct {
  Kernels floats, doubles;
  Kernel listed[MAX_SPIED], real[MAX_SPIED]; /* all the lists, end to end */
  size_t calls[MAX_SPIED], count;
} spy;

static __attribute__((noinline)) void relay(size_t number, const Tile *tile) {
  spy.calls[number]++;
  spy.real[number].run(tile);
}

/* A kernel is not told which one it is, so each needs a function of its own. They are numbered in
 * octal. */
/* clang-format off */
#define TIMES_8(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define TIMES_64(F, n) TIMES_8(F, n##0) TIMES_8(F, n##1) TIMES_8(F, n##2) TIMES_8(F, n##3) \
                       TIMES_8(F, n##4) TIMES_8(F, n##5) TIMES_8(F, n##6) TIMES_8(F, n##7)
#define TIMES_512(F) TIMES_64(F, 00) TIMES_64(F, 01) TIMES_64(F, 02) TIMES_64(F, 03) \
                     TIMES_64(F, 04) TIMES_64(F, 05) TIMES_64(F, 06) TIMES_64(F, 07)
#define DEFINE_RELAY(number) static void relay_##number(const Tile *tile) { relay(number, tile); }
#define LIST_RELAY(number) relay_##number,
TIMES_512(DEFINE_RELAY)
static void (*const relays[MAX_SPIED])(const Tile *) = {TIMES_512(LIST_RELAY)};
/* clang-format on */

static inline void copy_table(Kernels *copy, const Kernels *table) {
  *copy = *table;
  copy->in_float = &spy.floats;
  copy->in_double = &spy.doubles;
  for (int list = 0; list < KERNEL_LISTS; list++) {
    copy->lists[list] = &spy.listed[spy.count];
    const Kernel *kernel = table->lists[list];
    do {
      assert_true(spy.count < MAX_SPIED);
      spy.real[spy.count] = *kernel;
      spy.listed[spy.count] = (Kernel){kernel->recipe, kernel->run ? relays[spy.count] : NULL};
      spy.count++;
    } while (kernel++->run);
  }
}

static inline void spy_on(const Kernels *tier) {
  spy.count = 0;
  copy_table(&spy.floats, tier);
  copy_table(&spy.doubles, tier->in_double);
}

/* For a member of one of the spy's lists. */
static inline size_t *calls_of(const Kernel *kernel) { return &spy.calls[kernel - spy.listed]; }

#endif
