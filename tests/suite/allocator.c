#include "allocator.h"

#include <errno.h>
#include <stdbool.h>

_Thread_local allocation_log allocations;

#if !SANITIZED
/* glibc's own allocator. */
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *memory);

static bool granted(size_t size) {
  allocations.requests++;
  allocations.bytes += size;
  return allocations.requests != allocations.refuse_only &&
         (allocations.refuse_from == 0 || allocations.requests < allocations.refuse_from);
}

void *aligned_alloc(size_t alignment, size_t size) {
  return granted(size) ? __libc_memalign(alignment, size) : NULL;
}

void *malloc(size_t size) { return aligned_alloc(_Alignof(max_align_t), size); }

int posix_memalign(void **memory, size_t alignment, size_t size) {
  *memory = aligned_alloc(alignment, size);
  return *memory ? 0 : ENOMEM;
}

void *calloc(size_t count, size_t size) {
  return granted(count * size) ? __libc_calloc(count, size) : NULL;
}

void *realloc(void *memory, size_t size) {
  return granted(size) ? __libc_realloc(memory, size) : NULL;
}

void free(void *memory) {
  allocations.frees += memory != NULL;
  __libc_free(memory);
}
#endif
