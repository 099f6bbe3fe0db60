/* Guards the stack: its end against a large frame, and parts of a frame against each other. */
#ifndef NORMOPS_PLATFORM_STACK_H
#define NORMOPS_PLATFORM_STACK_H

#include "compiler.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER 1
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(HAS_ADDRESS_SANITIZER)
#define HAS_ADDRESS_SANITIZER 1
#endif

/* These two have AddressSanitizer report any access to some bytes, or stop reporting. */
#ifdef HAS_ADDRESS_SANITIZER
BEGIN_SYSTEM_HEADERS
#include <sanitizer/asan_interface.h>
END_SYSTEM_HEADERS
#define poison __asan_poison_memory_region
#define unpoison __asan_unpoison_memory_region
#else
#define HAS_ADDRESS_SANITIZER 0
#define poison(start, bytes) ((void)(start), (void)(bytes))
#define unpoison(start, bytes) poison(start, bytes)
#endif

/* Touches every page of the next `bytes` of stack, from the top down, so that a stack with less
 * room faults at its guard. Call it before the function with the large frame: a compiler may store
 * to the bottom of a frame before its first statement, and Clang has no pragma for its own probes.
 *
 * A step is less than a page by enough for alloca's padding, and so that the bytes fall in
 * different sets of L1. */
OUT_OF_LINE void probe_stack(size_t bytes) {
  enum { STEP = 4096 - 2 * CACHE_LINE };
  const size_t step = opaque(STEP); /* a constant would let the steps merge into one frame */
  UNROLLED
  for (size_t done = 0; done < bytes; done += STEP)
    *(volatile char *)__builtin_alloca(step) = 0;
}

#endif
