/* The operations of lanes.h on doubles, from the few that a vocabulary gives for them. */
#ifndef NORMOPS_SIMD_DOUBLES_H
#define NORMOPS_SIMD_DOUBLES_H

#define reg_fma doubles_fma
#define reg_sqrt doubles_sqrt

INLINE reg reg_splat(double value) { return value - (reg){0}; }
INLINE reg reg_max(reg a, reg b) { return reg_select(MASK(a > b), a, b); }
INLINE reg reg_min(reg a, reg b) { return reg_select(MASK(a < b), a, b); }
INLINE reg reg_held(reg a) { return a; }
INLINE reg reg_ready_for_bf16(reg a) { return a; } /* to_floats sees to it */

INLINE unsigned reg_at_most(reg a, reg b) {
  const reg_bits holds = MASK(a <= b);
  unsigned set = 0;
  UNROLLED
  for (int lane = 0; lane < REG_LANES; lane++)
    set |= (unsigned)LANE(holds, lane) & BIT(lane);
  return set;
}

#if FLOAT_LANES > 1 /* a double moves as two floats */
INLINE reg reg_keep(reg a, size_t count) { return (reg)floats_keep((floats)a, 2 * count); }
INLINE reg reg_swap(reg a, size_t distance) { return (reg)floats_swap((floats)a, 2 * distance); }

INLINE reg reg_zip(reg a, reg b, bool upper) {
  reg zipped = a;
  UNROLLED
  for (int lane = 0; lane < REG_LANES; lane++)
    zipped[lane] = (lane % 2 ? b : a)[(lane + (upper ? REG_LANES : 0)) / 2];
  return zipped;
}

INLINE reg load_doubles(const void *from, size_t count) {
  return (reg)floats_load(from, NORMOPS_F32, 2 * count);
}

INLINE void store_doubles(void *to, reg a, size_t count, bool stream) {
  if (stream)
    words_store(to, (words)a, true);
  else
    floats_store(to, NORMOPS_F32, (floats)a, 2 * count);
}
#else
INLINE reg reg_keep(reg a, size_t count) { return count ? a : 0; }
INLINE reg reg_swap(reg a, size_t distance) { return distance ? 0 : a; }
INLINE reg reg_zip(reg a, reg b, bool upper) { return upper ? b : a; }

INLINE reg load_doubles(const void *from, size_t count) {
  double value = 0;
  memcpy(&value, from, count ? sizeof value : 0);
  return value;
}

INLINE void store_doubles(void *to, reg a, size_t count, bool stream) {
  (void)count, (void)stream;
  memcpy(to, &a, sizeof a);
}
#endif

/* Narrows to floats. If they are to become 16 bits, it rounds to odd, so that the two roundings
 * give what one would. */
INLINE floats to_floats(reg a, normops_dtype dtype) {
  const lane_bits dropped = BIT(29) - 1;
  if (dtype == NORMOPS_F32)
    return floats_of(a);
  const reg_bits odd = (to_bits(a) | ((to_bits(a) & dropped) + dropped)) & ~dropped;
  const floats narrowed = floats_of(to_reg(odd));
  return dtype == NORMOPS_BF16 ? floats_ready_for_bf16(narrowed) : narrowed;
}

INLINE reg reg_round(reg a, normops_dtype dtype) {
  const floats narrowed = to_floats(a, dtype);
  return doubles_of(dtype == NORMOPS_F32 ? narrowed : floats_round(narrowed, dtype));
}

INLINE reg reg_load(const void *from, normops_dtype dtype, size_t count) {
  return dtype == NORMOPS_F64 ? load_doubles(from, count)
                              : doubles_of(floats_load(from, dtype, count));
}

INLINE void reg_store(void *to, normops_dtype dtype, reg a, size_t count) {
  if (dtype == NORMOPS_F64)
    store_doubles(to, a, count, false);
  else
    floats_store(to, dtype, to_floats(a, dtype), count);
}

#define reg_store_last reg_store

INLINE void reg_store_pair(char *to, normops_dtype dtype, reg a, reg b, bool stream) {
  char *second = to + REG_LANES * dtype_size(dtype);
  if (dtype == NORMOPS_F64) {
    store_doubles(to, a, REG_LANES, RARELY(stream));
    store_doubles(second, b, REG_LANES, RARELY(stream));
  } else if (FLOAT_LANES > 1 &&
             dtype != NORMOPS_F32) { /* narrowing costs the same for both as for one */
    floats both = to_floats(a, dtype);
    const floats upper = to_floats(b, dtype);
    UNROLLED
    for (int lane = 0; lane < REG_LANES; lane++)
      LANE(both, REG_LANES + lane) = LANE(upper, lane);
    floats_store(to, dtype, both, FLOAT_LANES);
  } else {
    reg_store(to, dtype, a, REG_LANES);
    reg_store(second, dtype, b, REG_LANES);
  }
}

#endif
