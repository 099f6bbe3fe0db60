/* Moves the first bytes of a 128-bit register on tiers without byte masks. The pieces pass through
 * integer registers, since a trip through memory would stall on store forwarding. Little-endian. */
#ifndef NORMOPS_SIMD_PREFIX_H
#define NORMOPS_SIMD_PREFIX_H

typedef uint64_t bytes16 __attribute__((vector_size(16)));

/* size is even and below 16. The short load and store stay out of line, or every kernel's tail
 * would repeat them. */
OUT_OF_LINE bytes16 load_short(const char *from, size_t size) {
  uint64_t eight = 0;
  uint32_t four = 0;
  uint16_t two = 0;
  if (size & 8)
    memcpy(&eight, from, 8);
  if (size & 4)
    memcpy(&four, from + (size & 8), 4);
  if (size & 2)
    memcpy(&two, from + (size & 12), 2);
  const uint64_t rest = four | (uint64_t)two << (8 * (size & 4));
  return size & 8 ? (bytes16){eight, rest} : (bytes16){rest, 0};
}

OUT_OF_LINE void store_short(char *to, bytes16 whole, size_t size) {
  const uint64_t eight = whole[0], rest = size & 8 ? whole[1] : eight;
  const uint32_t four = (uint32_t)rest;
  const uint16_t two = (uint16_t)(rest >> (8 * (size & 4)));
  if (size & 8)
    memcpy(to, &eight, 8);
  if (size & 4)
    memcpy(to + (size & 8), &four, 4);
  if (size & 2)
    memcpy(to + (size & 12), &two, 2);
}

/* A size of 16 or more is the whole register. */
INLINE bytes16 load_prefix(const char *from, size_t size) {
  bytes16 whole;
  uint64_t half = 0;
  if (__builtin_constant_p(size) && size <= sizeof half) {
    memcpy(&half, from, size);
    return (bytes16){half, 0};
  }
  if (size < sizeof whole)
    return load_short(from, size);
  memcpy(&whole, from, sizeof whole);
  return whole;
}

INLINE void store_prefix(char *to, bytes16 bytes, size_t size) {
  if (__builtin_constant_p(size) && size <= sizeof(uint64_t))
    memcpy(to, &bytes, size);
  else if (size < sizeof bytes)
    store_short(to, bytes, size);
  else
    memcpy(to, &bytes, sizeof bytes);
}

#endif
