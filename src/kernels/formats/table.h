/* The quantized formats. The checker, the plan and the kernels all derive from this table. */
#ifndef NORMOPS_FORMATS_TABLE_H
#define NORMOPS_FORMATS_TABLE_H

#include "kernels/kernels.h"

/* Where a block's scale is kept. */
typedef enum {
  SCALE_TENSOR,          /* in q_scale, whose shape sets the length of a block */
  SCALE_AND_ZERO_TENSOR, /* likewise, and the call may have a q_zero */
  SCALE_IN_BLOCK,        /* in the block's own header */
} ScaleRule;

/* A row has: the dtype in normops.h without its prefix; the elements and bytes of one item of q;
 * the bytes of its header; the largest value; the encoding in encode.h; the function that writes
 * the header; and the scale rule. */
#define EACH_FORMAT(FORMAT)                                                                        \
  FORMAT(I8, 1, 1, 0, 127, int8, NULL, SCALE_AND_ZERO_TENSOR)                                      \
  FORMAT(F8_E4M3, 1, 1, 0, 448, e4m3, NULL, SCALE_TENSOR)                                          \
  FORMAT(Q8_0, 32, 34, 2, 127, int8, finish_q8_0, SCALE_IN_BLOCK)                                  \
  FORMAT(Q8_K, 256, 292, 4, 127, int8, finish_q8_k, SCALE_IN_BLOCK)

typedef struct {
  const char *name;
  size_t elements, bytes, header;
  float limit;
  ScaleRule scale_rule;
} Format;

#define DESCRIBE_FORMAT(name, elements, bytes, header, limit, code, finish, scale_rule)            \
  [NORMOPS_##name] = {#name, elements, bytes, header, limit, scale_rule},
static const Format formats[] = {EACH_FORMAT(DESCRIBE_FORMAT)};

INLINE bool is_format(normops_dtype dtype) {
  return (size_t)dtype < sizeof formats / sizeof formats[0] && formats[dtype].name;
}

INLINE const Format *format_of(normops_dtype dtype) { return &formats[dtype]; }

#endif
