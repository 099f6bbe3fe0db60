#include "guard.h"

#include <stdlib.h>

enum { GUARD_BYTES = 1 << 16, MAPPED_BYTES = GUARDED_BYTES + 2 * GUARD_BYTES };

#if defined(_WIN32)
#include <windows.h>

char *map_guarded_area(void) {
  char *mapping = VirtualAlloc(NULL, MAPPED_BYTES, MEM_RESERVE, PAGE_NOACCESS);
  if (!mapping || !VirtualAlloc(mapping + GUARD_BYTES, GUARDED_BYTES, MEM_COMMIT, PAGE_READWRITE))
    abort();
  return mapping + GUARD_BYTES;
}
#elif defined(__wasi__)
char *map_guarded_area(void) {
  char *area = aligned_alloc(GUARD_BYTES, GUARDED_BYTES);
  if (!area)
    abort();
  return area;
}
#else
#include <sys/mman.h>

char *map_guarded_area(void) {
  char *mapping = mmap(NULL, MAPPED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED ||
      mprotect(mapping + GUARD_BYTES, GUARDED_BYTES, PROT_READ | PROT_WRITE) != 0)
    abort();
  return mapping + GUARD_BYTES;
}
#endif
