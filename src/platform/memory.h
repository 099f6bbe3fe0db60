/* Heap memory in whole cache lines. */
#ifndef NORMOPS_PLATFORM_MEMORY_H
#define NORMOPS_PLATFORM_MEMORY_H

#include <stdlib.h>

/* allocate_lines takes a multiple of 64 bytes, aligns them to 64, and returns NULL on failure. */
#ifdef _WIN32
#include <malloc.h>

static inline void *allocate_lines(size_t bytes) { return _aligned_malloc(bytes, 64); }
static inline void free_lines(void *lines) { _aligned_free(lines); }
#else
static inline void *allocate_lines(size_t bytes) { return aligned_alloc(64, bytes); }
static inline void free_lines(void *lines) { free(lines); }
#endif

#endif
