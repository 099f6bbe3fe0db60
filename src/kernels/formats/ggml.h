/* Fills in what ggml's blocks hold beside their elements: the scale and, for Q8_K, some sums. */
#ifndef NORMOPS_FORMATS_GGML_H
#define NORMOPS_FORMATS_GGML_H

#include "kernels/line.h"

/* A format's finish takes some blocks that lie `distance` apart, and their scales in whole
 * registers. */
static inline void finish_q8_0(char *blocks, ptrdiff_t distance, const float *d, size_t count) {
  for (size_t first = 0; first < count; first += REG_LANES) {
    uint16_t halves[REG_LANES];
    reg_store(halves, NORMOPS_F16, load_reals(d + first), REG_LANES);
    EACH_PART (REG_LANES) {
      if (first + part == count)
        break;
      memcpy(blocks + (ptrdiff_t)(first + part) * distance, &halves[part], sizeof *halves);
    }
  }
}

/* Q8_K holds the sum of each 16 elements. They are added in 16-bit fields, each byte plus 128. */
INLINE void finish_q8_k_block(char *block, float d) {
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

static inline void finish_q8_k(char *blocks, ptrdiff_t distance, const float *d, size_t count) {
  for (size_t i = 0; i < count; i++)
    finish_q8_k_block(blocks + (ptrdiff_t)i * distance, d[i]);
}

#endif
