#ifndef NORMOPS_ERROR_H
#define NORMOPS_ERROR_H

#include <normops.h>

/* Sets this thread's normops_last_error. */
__attribute__((cold, format(__printf__, 1, 2))) void normops_set_error(const char *format, ...);

#define INVALID(...) (normops_set_error(__VA_ARGS__), NORMOPS_INVALID_ARGUMENT)
#define UNSUPPORTED(...) (normops_set_error(__VA_ARGS__), NORMOPS_UNSUPPORTED)

/* Returns a failed status to the caller. */
#define TRY(call)                                                                                  \
  do {                                                                                             \
    const normops_status tried = (call);                                                           \
    if (tried != NORMOPS_OK)                                                                       \
      return tried;                                                                                \
  } while (0)

#endif
