/* The four element types, converted by arithmetic alone, so as to share nothing with the library.
 */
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
  int size, fraction_bits, min_exponent, max_exponent;
  double largest;
} format;

static inline bool is_dtype(normops_dtype dtype) {
  return dtype >= NORMOPS_F32 && dtype <= NORMOPS_F64;
}

static inline const format *format_of(normops_dtype dtype) {
  static const format formats[] = {{"unknown", 1, 0, 0, 0, 0},
                                   {"f32", 4, 23, -126, 127, FLT_MAX},
                                   {"f16", 2, 10, -14, 15, 65504},
                                   {"bf16", 2, 7, -126, 127, 0x1.fep127},
                                   {"f64", 8, 52, -1022, 1023, DBL_MAX}};
  return &formats[is_dtype(dtype) ? dtype : 0];
}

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

static inline double load(normops_dtype dtype, const void *element) {
  if (dtype == NORMOPS_F64)
    return *(const double *)element;
  if (dtype == NORMOPS_F32)
    return *(const float *)element;
  return decode_half(dtype, *(const uint16_t *)element);
}

static inline void store(normops_dtype dtype, void *element, double value) {
  if (dtype == NORMOPS_F64)
    *(double *)element = value;
  else if (dtype == NORMOPS_F32)
    *(float *)element = (float)value;
  else
    *(uint16_t *)element = encode_half(dtype, value);
}

#endif
