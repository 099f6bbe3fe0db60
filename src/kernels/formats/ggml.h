/* Fills in what ggml's blocks hold beside their elements: the scale and, for Q8_K, some sums. */
#ifndef NORMOPS_FORMATS_GGML_H
#define NORMOPS_FORMATS_GGML_H

#include "kernels/line.h"

static inline void finish_q8_0(char *block, float d) {
  reg_store(block, NORMOPS_F16, reg_splat(d), 1);
}

/* Q8_K holds the sum of each 16 elements. They are added in 16-bit fields, each byte plus 128. */
static inline void finish_q8_k(char *block, float d) {
  enum { WORDS = 4, REGS = FLOAT_LANES < WORDS ? WORDS : 1, GROUPS = REGS * FLOAT_LANES / WORDS };
  memcpy(block, &d, sizeof d);
  for (size_t group = 0; group < 16; group += GROUPS) {
    words fields = {0};
    EACH_PART (REGS) {
      const words biased =
          load_words(block + sizeof d + 16 * group + part * sizeof biased) ^ 0x80808080U;
      fields += (biased & 0x00FF00FFU) + (biased >> 8 & 0x00FF00FFU);
    }
    if (REGS == 1)
      EACH_PART (2)
        fields += bits_of(reg_swap(from_bits(fields), part + 1));
    fields += (fields >> 16) - 16 * 128;
    EACH_PART (GROUPS) {
      const uint16_t sum = (uint16_t)LANE(fields, part * WORDS);
      memcpy(block + sizeof d + 256 + (group + part) * sizeof sum, &sum, sizeof sum);
    }
  }
}

#endif
