/* What the sources ask of GCC and Clang, and a few words that every layer uses. */
#ifndef NORMOPS_COMPILER_H
#define NORMOPS_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define NORMOPS_SANITIZED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define NORMOPS_SANITIZED
#endif

/* ASSERT is active only under a sanitizer or with NORMOPS_ASSERTIONS, which CMake defines for Debug
 * builds. It ignores NDEBUG, so that a build with no flags never aborts its host. */
#if defined(NORMOPS_SANITIZED) && !defined(NORMOPS_ASSERTIONS)
#define NORMOPS_ASSERTIONS
#endif
#ifdef NORMOPS_ASSERTIONS
#include <stdio.h>
#include <stdlib.h>
__attribute__((noreturn, noinline, cold, unused)) static void
fail_assertion(const char *condition, const char *file, int line) {
  (void)fprintf(stderr, "%s:%d: normops: assertion failed: %s\n", file, line, condition);
  abort();
}
#define ASSERT(condition) ((condition) ? (void)0 : fail_assertion(#condition, __FILE__, __LINE__))
#else
#define ASSERT(condition) ((void)(false && (condition)))
#endif

/* Forced inlining and unrolling fold a kernel's constant recipe. Without optimization they would
 * only grow the stack, and under a sanitizer or an emulation they would take minutes to compile. */
#if defined(__OPTIMIZE__) && !defined(NORMOPS_COMPACT) && !defined(NORMOPS_SANITIZED)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define INLINE static inline
#define UNROLLED
#endif
#define OUT_OF_LINE static __attribute__((noinline, unused))
#define ROLLED _Pragma("GCC unroll 1")
#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)

enum { CACHE_LINE = 64 };

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
INLINE size_t larger(size_t a, size_t b) { return a > b ? a : b; }
INLINE size_t round_down(size_t value, size_t grain) { return value - value % grain; }
INLINE size_t round_up(size_t value, size_t grain) { return round_down(value + grain - 1, grain); }
INLINE size_t magnitude(ptrdiff_t stride) { return stride < 0 ? -(size_t)stride : (size_t)stride; }

#define BIT(number) (1U << (number))
INLINE bool has_bit(unsigned set, int bit) { return set >> bit & 1; }

/* Declares `bit` and runs it through the members of a set. */
#define EACH_BIT(bit, set)                                                                         \
  for (int left_##bit = (int)(set), (bit) = 0;                                                     \
       left_##bit && ((bit) = __builtin_ctz((unsigned)left_##bit), true);                          \
       left_##bit &= left_##bit - 1)

/* Into L2, as L1 has no room beside wide rows. It need not exist: a prefetch cannot fault. */
INLINE void prefetch_address(uintptr_t address) { __builtin_prefetch((const char *)address, 0, 2); }

/* The same number, hidden from the optimizer. GCC would otherwise give each address in a loop's
 * rare branch a counter of its own, and update them all on every turn. */
INLINE size_t opaque(size_t counter) {
  __asm__ volatile("" : "+r"(counter));
  return counter;
}

#endif
