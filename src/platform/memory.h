/* Heap memory in whole cache lines. */
#ifndef NORMOPS_PLATFORM_MEMORY_H
#define NORMOPS_PLATFORM_MEMORY_H

#include "compiler.h"

/* allocate_lines takes a multiple of 64 bytes, aligns them to 64, and returns NULL on failure. */
#ifdef _WIN32
#include <malloc.h>

static inline void *allocate_lines(size_t bytes) {
  return bytes <= PTRDIFF_MAX ? _aligned_malloc(bytes, 64) : NULL;
}
static inline void free_lines(void *lines) { _aligned_free(lines); }
#elif defined(__ANDROID__) /* which has aligned_alloc only from API level 28 */
static inline void *allocate_lines(size_t bytes) {
  void *lines;
  return bytes <= PTRDIFF_MAX && posix_memalign(&lines, 64, bytes) == 0 ? lines : NULL;
}
static inline void free_lines(void *lines) { free(lines); }
#else
static inline void *allocate_lines(size_t bytes) {
  return bytes <= PTRDIFF_MAX ? aligned_alloc(64, bytes) : NULL;
}
static inline void free_lines(void *lines) { free(lines); }
#endif

#endif
