/* The quantized formats. */
#ifndef NORMOPS_FORMATS_TABLE_H
#define NORMOPS_FORMATS_TABLE_H

#include "kernels/kernels.h"

/* name, elements and bytes of a block that holds its own scale, bytes before its first element,
 * largest value, how to encode a register, and what to add to a block once it is encoded */
#define EACH_FORMAT(FORMAT)                                                                        \
  FORMAT(I8, 1, 1, 0, 127, int8, NULL)                                                             \
  FORMAT(F8_E4M3, 1, 1, 0, 448, e4m3, NULL)                                                        \
  FORMAT(Q8_0, 32, 34, 2, 127, int8, finish_q8_0)                                                  \
  FORMAT(Q8_K, 256, 292, 4, 127, int8, finish_q8_k)

typedef struct {
  const char *name;
  size_t elements, bytes, header;
  float limit;
} Format;

#define DESCRIBE_FORMAT(name, elements, bytes, header, limit, ...)                                 \
  [NORMOPS_##name] = {#name, elements, bytes, header, limit},
static const Format formats[] = {EACH_FORMAT(DESCRIBE_FORMAT)};

INLINE bool is_format(normops_dtype dtype) {
  return dtype >= NORMOPS_I8 && (size_t)dtype < sizeof formats / sizeof formats[0];
}

INLINE const Format *format_of(normops_dtype dtype) { return &formats[dtype]; }

#endif
