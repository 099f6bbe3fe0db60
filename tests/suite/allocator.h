/* Replaces the process's malloc, to count and to refuse. A sanitizer has replaced it already, so
 * under one nothing is counted and the tests that need this skip. */
#ifndef TESTS_ALLOCATOR_H
#define TESTS_ALLOCATOR_H

#include <stddef.h>

typedef struct {
  size_t requests, bytes, frees;
  size_t refuse_from; /* the first request to fail, counting from 1; 0 for none */
  size_t refuse_only; /* one more request to fail, likewise */
} allocation_log;

/* This thread's. */
extern _Thread_local allocation_log allocations;

#endif
