/* The quantized formats. */
#ifndef NORMOPS_FORMATS_TABLE_H
#define NORMOPS_FORMATS_TABLE_H

#include "kernels/kernels.h"

typedef struct {
  const char *name;
  size_t elements, bytes; /* of a block that holds its own scale, or else 1 and 1 */
  size_t header;          /* bytes before a block's first element */
  float limit;
} Format;

INLINE bool is_format(normops_dtype dtype) { return dtype >= NORMOPS_I8 && dtype <= NORMOPS_Q8_K; }

INLINE const Format *format_of(normops_dtype dtype) {
  static const Format formats[] = {
      [NORMOPS_I8] = {"I8", 1, 1, 0, 127},
      [NORMOPS_F8_E4M3] = {"F8_E4M3", 1, 1, 0, 448},
      [NORMOPS_Q8_0] = {"Q8_0", 32, 34, 2, 127},
      [NORMOPS_Q8_K] = {"Q8_K", 256, 292, 4, 127},
  };
  return &formats[dtype];
}

#endif
