/* Sets the compiler up for the library, so that it needs no flags, and defines a few words that
 * every layer uses. Each source includes this before any other header, itself or through one. */
#ifndef NORMOPS_COMPILER_H
#define NORMOPS_COMPILER_H

#if defined(__clang__) ? __clang_major__ >= 10 : defined(__GNUC__) && __GNUC__ >= 8
#define COMPILER_IS_SUPPORTED 1
#include "float_rules.h"
#else
#define COMPILER_IS_SUPPORTED 0
#error "normops needs GCC 8 or later, or Clang 10 or later. In place of MSVC, use clang-cl."
#endif

/* Outside the kernels, vector loads of fields that were just stored one by one would stall a short
 * call. Clang has only a flag for this, which CMake passes. */
#if !defined(NORMOPS_TIER) && !defined(__clang__)
#pragma GCC optimize("no-tree-slp-vectorize")
#endif

#if defined(_MSC_VER) && !defined(_CRT_SECURE_NO_WARNINGS)
#define _CRT_SECURE_NO_WARNINGS /* or Microsoft's headers call standard C deprecated */
#endif

#include "version.h"
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whatever is declared from here on is private to the shared object that it ends up in, unless
 * normops.h exports it. That would be wrong for the system's functions, so any other header that
 * declares some goes between the two macros. Tests, which include many, opt out. */
#if defined(_WIN32) || defined(__CYGWIN__) || defined(NORMOPS_KEEP_VISIBILITY)
#define BEGIN_SYSTEM_HEADERS
#define END_SYSTEM_HEADERS
#else
#pragma GCC visibility push(hidden)
#define BEGIN_SYSTEM_HEADERS _Pragma("GCC visibility push(default)")
#define END_SYSTEM_HEADERS _Pragma("GCC visibility pop")
#endif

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
__attribute__((noreturn, noinline, cold, unused)) static void
fail_assertion(const char *condition, const char *file, int line) {
  (void)fprintf(stderr, "%s:%d: normops: assertion failed: %s\n", file, line, condition);
  abort();
}
#define ASSERT(condition) ((condition) ? (void)0 : fail_assertion(#condition, __FILE__, __LINE__))
#else
#define ASSERT(condition) ((void)(false && (condition)))
#endif

#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define UNROLL(times) PRAGMA(unroll times)
#else
#define UNROLL(times) PRAGMA(GCC unroll times)
#endif

/* Forced inlining and unrolling fold a kernel's constant recipe. Without optimization they would
 * only grow the stack, and under a sanitizer or an emulation they would take minutes to compile. */
#if defined(__OPTIMIZE__) && !defined(NORMOPS_COMPACT) && !defined(NORMOPS_SANITIZED)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED UNROLL(16)
#else
#define INLINE static inline
#define UNROLLED
#endif
#define OUT_OF_LINE static __attribute__((noinline, unused))
#define ROLLED UNROLL(1)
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

/* Prefetches into L2, as wide rows leave no room in L1. Any address is safe: it cannot fault. */
INLINE void prefetch_address(uintptr_t address) { __builtin_prefetch((const char *)address, 0, 2); }

/* The same number, hidden from the optimizer. GCC would otherwise give each address in a loop's
 * rare branch a counter of its own, and update them all on every turn. */
INLINE size_t opaque(size_t counter) {
  __asm__ volatile("" : "+r"(counter));
  return counter;
}

/* GCC 8 warns about the size of a memcpy even in a branch that rules that size out. */
#if !defined(__clang__) && __GNUC__ == 8
#pragma GCC diagnostic ignored "-Warray-bounds"
#endif

#endif
