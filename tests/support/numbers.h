/* The element types, converted by arithmetic alone, so as to share nothing with the library. */
#ifndef TESTS_NUMBERS_H
#define TESTS_NUMBERS_H

#include <float.h>
#include <math.h>
#include <normops.h>
#include <stdbool.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EACH_DTYPE(dtype) for (normops_dtype dtype = NORMOPS_F32; (dtype) <= NORMOPS_F64; (dtype)++)
#define EACH_KIND(kind) for (normops_kind kind = NORMOPS_RMS; (kind) <= NORMOPS_L2; (kind)++)

typedef struct {
  const char *name;
  int size, block, scale_bytes; /* `size` bytes hold `block` elements, after their scale */
  int fraction_bits, min_exponent, max_exponent;
  double largest;
} format;

static inline bool is_float(normops_dtype dtype) {
  return dtype >= NORMOPS_F32 && dtype <= NORMOPS_F64;
}

static inline bool is_quantized(normops_dtype dtype) {
  return dtype >= NORMOPS_I8 && dtype <= NORMOPS_Q8_K;
}

static inline const format *format_of(normops_dtype dtype) {
  static const format formats[] = {
      {"unknown", 1, 1, 0, 0, 0, 0, 0},           {"f32", 4, 1, 0, 23, -126, 127, FLT_MAX},
      {"f16", 2, 1, 0, 10, -14, 15, 65504},       {"bf16", 2, 1, 0, 7, -126, 127, 0x1.fep127},
      {"f64", 8, 1, 0, 52, -1022, 1023, DBL_MAX}, {"i8", 1, 1, 0, 0, 0, 0, 127},
      {"f8_e4m3", 1, 1, 0, 3, -6, 8, 448},        {"q8_0", 34, 32, 2, 0, 0, 0, 127},
      {"q8_k", 292, 256, 4, 0, 0, 0, 127}};
  return &formats[is_float(dtype) || is_quantized(dtype) ? dtype : 0];
}

static inline bool has_blocks(normops_dtype dtype) { return format_of(dtype)->block > 1; }

static inline int64_t size_of(normops_dtype dtype) { return format_of(dtype)->size; }

static inline uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline double from_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* ldexp, without the call where one multiplication does. */
static inline double scaled(double value, int exponent) {
  if (exponent < -1022 || exponent > 1023)
    return ldexp(value, exponent);
  return value * from_bits((uint64_t)(exponent + 1023) << 52);
}

/* The exponent of a value in a type; subnormals share the lowest. */
static inline int exponent_in(normops_dtype dtype, double value) {
  const int exponent = (int)(bits_of(value) >> 52 & 0x7ff) - 1023;
  const int lowest = format_of(dtype)->min_exponent;
  return exponent < lowest ? lowest : exponent;
}

static inline double ulp(normops_dtype dtype, double value) {
  return scaled(1, exponent_in(dtype, value) - format_of(dtype)->fraction_bits);
}

/* To nearest even, and to infinity beyond the type's range. */
static inline double round_to(normops_dtype dtype, double value) {
  if (dtype == NORMOPS_F64 || !isfinite(value))
    return value;
  if (dtype == NORMOPS_F32)
    return (float)value;
  const double step = ulp(dtype, value), rounded = rint(value / step) * step;
  return fabs(rounded) > format_of(dtype)->largest ? copysign(INFINITY, value) : rounded;
}

static inline double decode_half(normops_dtype dtype, uint16_t bits) {
  const format *type = format_of(dtype);
  const int one = 1 << type->fraction_bits, fraction = bits & (one - 1);
  const int field = (bits & 0x7fff) >> type->fraction_bits;
  const int exponent = type->min_exponent + (field ? field - 1 : 0);
  double magnitude = scaled(field ? one + fraction : fraction, exponent - type->fraction_bits);
  if (exponent > type->max_exponent)
    magnitude = fraction ? NAN : INFINITY;
  return copysign(magnitude, 0x7fff - bits);
}

static inline uint16_t encode_half(normops_dtype dtype, double value) {
  if (isnan(value))
    return 0x7fff;
  const format *type = format_of(dtype);
  double magnitude = fabs(round_to(dtype, value));
  if (isinf(magnitude))
    magnitude = scaled(2, type->max_exponent);
  const int binade = exponent_in(dtype, magnitude) - type->min_exponent;
  const int steps = (int)(magnitude / ulp(dtype, magnitude));
  return (uint16_t)((bits_of(value) >> 63 << 15) + (binade << type->fraction_bits) + steps);
}

static inline double decode_e4m3(uint8_t bits) {
  const int field = bits >> 3 & 15, fraction = bits & 7;
  const double magnitude = field ? scaled(8 + fraction, field - 10) : scaled(fraction, -9);
  return copysign(magnitude > 448 ? NAN : magnitude, 0x7f - bits);
}

typedef union {
  double f64;
  float f32;
  uint16_t half;
} element_bits;

/* From any address. An element of a block format is its integer, without the scale. */
static inline double load(normops_dtype dtype, const void *element) {
  element_bits bits;
  switch (dtype) {
  case NORMOPS_F64:
    memcpy(&bits, element, sizeof bits.f64);
    return bits.f64;
  case NORMOPS_F32:
    memcpy(&bits, element, sizeof bits.f32);
    return bits.f32;
  case NORMOPS_F16:
  case NORMOPS_BF16:
    memcpy(&bits, element, sizeof bits.half);
    return decode_half(dtype, bits.half);
  case NORMOPS_F8_E4M3:
    return decode_e4m3(*(const uint8_t *)element);
  default:
    return *(const int8_t *)element;
  }
}

/* The float types, and I8 for a value in its range. */
static inline void store(normops_dtype dtype, void *element, double value) {
  if (dtype == NORMOPS_F64)
    memcpy(element, &value, sizeof value);
  else if (dtype == NORMOPS_F32)
    memcpy(element, &(float){(float)value}, sizeof(float));
  else if (dtype == NORMOPS_I8)
    *(int8_t *)element = (int8_t)value;
  else
    memcpy(element, &(uint16_t){encode_half(dtype, value)}, sizeof(uint16_t));
}

#endif
