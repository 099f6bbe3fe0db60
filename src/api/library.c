/* The entry points that are about the library, and not about a norm. */
#include "error.h"
#include "kernels/dispatch.h"
#include "platform/message.h"
#include <stdarg.h>
#include <stdio.h>

const char *normops_version(void) { return NORMOPS_VERSION; }

const char *normops_isa(void) { return normops_kernels()->name; }

normops_status normops_set_isa(const char *name) {
  const Kernels *kernels = name ? normops_find_tier(name) : NULL;
  if (name && !kernels)
    return UNSUPPORTED(
        "name \"%.64s\" is not an ISA tier that this build and CPU support; its best is %s", name,
        normops_find_tier(NULL)->name);
  normops_use_tier(kernels);
  return NORMOPS_OK;
}

const char *normops_last_error(void) { return normops_kept_message(); }

void normops_set_error(const char *format, ...) {
  char message[MESSAGE_BYTES];
  va_list values;
  va_start(values, format);
  (void)vsnprintf(message, sizeof message, format, values);
  va_end(values);
  normops_keep_message(message);
}
