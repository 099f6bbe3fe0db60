/* As much of mmap as the tests' guard pages take. WebAssembly has no pages to guard. */
#ifndef TESTS_SHIM_MMAN_H
#define TESTS_SHIM_MMAN_H

#include <stdlib.h>

#define MAP_FAILED NULL
enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 0, MAP_ANONYMOUS = 0 };

#ifdef _WIN32
/* <windows.h> would take names that the tests use. */
__declspec(dllimport) void *VirtualAlloc(void *start, size_t size, unsigned long type,
                                         unsigned long protection);
enum { WINDOWS_COMMIT = 0x1000, WINDOWS_RESERVE = 0x2000, WINDOWS_READ_WRITE = 4 };

#define mmap(start, size, protection, flags, file, offset)                                         \
  VirtualAlloc(NULL, size, WINDOWS_RESERVE | ((protection) ? WINDOWS_COMMIT : 0),                  \
               WINDOWS_READ_WRITE)
#define mprotect(start, size, protection)                                                          \
  (!VirtualAlloc(start, size, WINDOWS_COMMIT, WINDOWS_READ_WRITE))
#else
#define mmap(start, size, protection, flags, file, offset) aligned_alloc(1 << 16, size)
#define mprotect(start, size, protection) 0
#endif

#endif
