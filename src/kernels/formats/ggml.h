/* What ggml's blocks hold beside their bytes. */
#ifndef NORMOPS_FORMATS_GGML_H
#define NORMOPS_FORMATS_GGML_H

#include "kernels/line.h"

INLINE void finish_q8_0(char *block, float d) { reg_store(block, NORMOPS_F16, reg_splat(d), 1); }

/* Adds 16 signed bytes in four 16-bit fields at once, each byte with 128 added. */
INLINE int16_t sum_of_16(const char *bytes) {
  const uint64_t each_field = 0x0001000100010001, low_bytes = 0xFF * each_field;
  uint64_t halves[2], fields = 0;
  memcpy(halves, bytes, sizeof halves);
  EACH_PART (2) {
    const uint64_t biased = halves[part] ^ 0x8080 * each_field;
    fields += (biased & low_bytes) + (biased >> 8 & low_bytes);
  }
  return (int16_t)((int)(fields * each_field >> 48) - 16 * 128);
}

INLINE void finish_q8_k(char *block, float d) {
  memcpy(block, &d, sizeof d);
  for (size_t group = 0; group < 16; group++) {
    const int16_t sum = sum_of_16(block + sizeof d + 16 * group);
    memcpy(block + sizeof d + 256 + group * sizeof sum, &sum, sizeof sum);
  }
}

#endif
