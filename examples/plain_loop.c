/* The obvious loops, left to the compiler. scripts/demo builds this file alone with -ffast-math,
 * and for the CPU that it runs on. */
#include "plain_loop.h"
#include <math.h>

#if defined(__FLT16_MAX__)
typedef _Float16 half;
#define HAS_HALF
#elif defined(__clang__)
typedef __fp16 half;
#define HAS_HALF
#endif

/* Inlining makes the type a constant in each loop. */
#define INLINE static inline __attribute__((always_inline))

INLINE float get(normops_dtype dtype, const void *from, size_t i) {
#ifdef HAS_HALF
  if (dtype == NORMOPS_F16)
    return (float)((const half *)from)[i];
#endif
  if (dtype == NORMOPS_F32)
    return ((const float *)from)[i];
  const uint32_t bits = (uint32_t)((const uint16_t *)from)[i] << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINE void put(normops_dtype dtype, void *to, size_t i, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  if (dtype == NORMOPS_F32)
    ((float *)to)[i] = value;
  else if (dtype == NORMOPS_BF16)
    ((uint16_t *)to)[i] = (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
#ifdef HAS_HALF
  else
    ((half *)to)[i] = (half)value;
#endif
}

INLINE void normalize(const job j, norm op, normops_dtype dtype) {
  for (size_t at = 0; at < j.rows * j.cols; at += j.cols) {
    float mean = 0, squares = 0;
    for (size_t i = 0; op == LAYER && i < j.cols; i++)
      mean += get(dtype, j.x, at + i);
    mean /= (float)j.cols;
    for (size_t i = 0; i < j.cols; i++) {
      float d = get(dtype, j.x, at + i) - mean;
      if (op == FUSED_ADD_RMS) {
        d += get(dtype, j.residual, at + i);
        put(dtype, j.residual, at + i, d);
      }
      squares += d * d;
    }
    const float rstd = 1 / sqrtf((op == L2 ? squares : squares / (float)j.cols) + j.eps);
    for (size_t i = 0; i < j.cols; i++) {
      float y = (get(dtype, op == FUSED_ADD_RMS ? j.residual : j.x, at + i) - mean) * rstd;
      y = op == L2 ? y : y * get(dtype, j.weight, i);
      y = op == LAYER ? y + get(dtype, j.bias, i) : y;
      put(dtype, op == FUSED_ADD_RMS ? j.x : j.y, at + i, y);
    }
  }
}

INLINE void normalize_as(const job *j, normops_dtype dtype) {
  switch (j->op) {
  case RMS:
    normalize(*j, RMS, dtype);
    break;
  case FUSED_ADD_RMS:
    normalize(*j, FUSED_ADD_RMS, dtype);
    break;
  case LAYER:
    normalize(*j, LAYER, dtype);
    break;
  default:
    normalize(*j, L2, dtype);
  }
}

bool run_plain_loop(const job *j) {
  switch (j->dtype) {
  case NORMOPS_F32:
    normalize_as(j, NORMOPS_F32);
    return true;
  case NORMOPS_BF16:
    normalize_as(j, NORMOPS_BF16);
    return true;
#ifdef HAS_HALF
  case NORMOPS_F16:
    normalize_as(j, NORMOPS_F16);
    return true;
#endif
  default:
    return false;
  }
}
