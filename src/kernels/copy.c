/* Copying takes no arithmetic, so the 128-bit vectors that every target has are enough. */
#include "copy.h"
#include <string.h>

enum { VECTOR = 16 };
typedef uint16_t vector2 __attribute__((vector_size(VECTOR)));
typedef uint32_t vector4 __attribute__((vector_size(VECTOR)));
typedef uint64_t vector8 __attribute__((vector_size(VECTOR)));

#ifdef __clang__
#define SHUFFLE(type, a, b, ...)                                                                   \
  (vector8) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...)                                                                   \
  (vector8) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

/* Interleaves the lower halves of two vectors, or the upper ones. */
INLINE vector8 zip(vector8 a, vector8 b, size_t size, bool upper) {
  if (size == 2)
    return upper ? SHUFFLE(vector2, a, b, 4, 12, 5, 13, 6, 14, 7, 15)
                 : SHUFFLE(vector2, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
  if (size == 4)
    return upper ? SHUFFLE(vector4, a, b, 2, 6, 3, 7) : SHUFFLE(vector4, a, b, 0, 4, 1, 5);
  return upper ? SHUFFLE(vector8, a, b, 1, 3) : SHUFFLE(vector8, a, b, 0, 2);
}

/* Reads a square of vectors, and writes its first `wanted` columns. */
INLINE void transpose_square(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                             size_t size, size_t wanted) {
  const size_t side = VECTOR / size;
  vector8 rows[VECTOR / 2], zipped[VECTOR / 2];
  UNROLLED
  for (size_t i = 0; i < side; i++)
    memcpy(&rows[i], from + (ptrdiff_t)i * from_stride, VECTOR);
  UNROLLED
  for (size_t round = 1; round < side; round *= 2) {
    UNROLLED
    for (size_t i = 0; i < side; i++)
      zipped[i] = zip(rows[i / 2], rows[i / 2 + side / 2], size, i % 2);
    UNROLLED
    for (size_t i = 0; i < side; i++)
      rows[i] = zipped[i];
  }
  UNROLLED
  for (size_t i = 0; i < side; i++)
    if (i < wanted)
      memcpy(to + (ptrdiff_t)i * to_stride, &rows[i], VECTOR);
}

INLINE void copy_each(char *to, const char *from, Span inner, Span outer, size_t size) {
  for (ptrdiff_t j = 0; j < (ptrdiff_t)outer.count; j++)
    for (ptrdiff_t i = 0; i < (ptrdiff_t)inner.count; i++)
      memcpy(to + j * outer.to + i * inner.to, from + j * outer.from + i * inner.from, size);
}

/* `to` is contiguous on the inner span, and `from` on the outer. The last square of each may
 * overlap the one before. Fewer lines than a square must lie end to end, as a load takes the next
 * ones too. */
INLINE void transpose(char *to, const char *from, Span inner, Span outer, size_t size) {
  const size_t side = VECTOR / size;
  size_t done = 0;
  if (outer.count >= side && inner.count >= side) {
    for (done = 0; done < inner.count; done += side) {
      const ptrdiff_t i = (ptrdiff_t)smaller(done, inner.count - side);
      for (size_t line = 0; line < outer.count; line += side) {
        const ptrdiff_t j = (ptrdiff_t)smaller(line, outer.count - side);
        transpose_square(to + i * inner.to + j * outer.to, outer.to,
                         from + i * inner.from + j * outer.from, inner.from, size, side);
      }
    }
    return;
  }
  if ((size_t)inner.from == outer.count * size)
    for (;
         (done + side - 1) * outer.count + side <= inner.count * outer.count && outer.count < side;
         done += side)
      transpose_square(to + done * size, outer.to, from + (ptrdiff_t)done * inner.from, inner.from,
                       size, outer.count);
  inner.count -= done;
  if (inner.count)
    copy_each(to + done * size, from + (ptrdiff_t)done * inner.from, inner, outer, size);
}

INLINE vector8 repeated(const char *from, size_t size) {
  union {
    uint16_t two;
    uint32_t four;
    uint64_t eight;
  } element;
  memcpy(&element, from, size);
  return size == 2   ? (vector8)((vector2){0} + element.two)
         : size == 4 ? (vector8)((vector4){0} + element.four)
                     : (vector8){0} + element.eight;
}

/* Each line is one element, repeated. A line of less than a vector overruns into the next. */
INLINE void fill(char *to, const char *from, size_t bytes, Span outer, size_t size, bool is_long) {
  enum { LINES = 4 }; /* a loop of one store is up to 1.5x slower if its code spans cache lines */
  const size_t last = is_long ? bytes - VECTOR : 0;
  ptrdiff_t j = 0;
  for (; !is_long && j + LINES <= (ptrdiff_t)outer.count; j += LINES) {
    UNROLLED
    for (ptrdiff_t i = 0; i < LINES; i++) {
      const vector8 copies = repeated(from + (j + i) * outer.from, size);
      memcpy(to + (j + i) * outer.to, &copies, VECTOR);
    }
  }
  for (; j < (ptrdiff_t)outer.count; j++) {
    const vector8 copies = repeated(from + j * outer.from, size);
    for (size_t at = 0; is_long && at < last; at += VECTOR)
      memcpy(to + j * outer.to + at, &copies, VECTOR);
    memcpy(to + j * outer.to + last, &copies, VECTOR);
  }
}

/* Two pieces of a constant size, which may overlap, need no call and no loop. */
INLINE void copy_lines_by(char *to, const char *from, size_t bytes, Span outer, size_t piece) {
  for (ptrdiff_t j = 0; j < (ptrdiff_t)outer.count; j++) {
    memcpy(to + j * outer.to, from + j * outer.from, piece);
    if (piece != bytes)
      memcpy(to + j * outer.to + bytes - piece, from + j * outer.from + bytes - piece, piece);
  }
}

/* A line has at least two elements. */
static void copy_lines(char *to, const char *from, size_t bytes, Span outer) {
  if (outer.from == 0 && (size_t)outer.to == bytes) { /* one line, repeated by doubling */
    memcpy(to, from, bytes);
    for (size_t done = bytes; done < bytes * outer.count; done *= 2)
      memcpy(to + done, to, smaller(done, bytes * outer.count - done));
  } else if (bytes <= 8) {
    copy_lines_by(to, from, bytes, outer, 4);
  } else if (bytes <= 16) {
    copy_lines_by(to, from, bytes, outer, 8);
  } else if (bytes <= 32) {
    copy_lines_by(to, from, bytes, outer, 16);
  } else if (bytes <= 64) {
    copy_lines_by(to, from, bytes, outer, 32);
  } else {
    copy_lines_by(to, from, bytes, outer, bytes);
  }
}

INLINE void copy_plane(char *to, const char *from, Span inner, Span outer, size_t size,
                       bool may_overrun) {
  const size_t bytes = inner.count * size;
  const bool packs = (size_t)inner.to == size;
  if (packs && (size_t)inner.from == size && inner.count > 1)
    copy_lines(to, from, bytes, outer);
  else if (packs && inner.from == 0 && bytes > VECTOR)
    fill(to, from, bytes, outer, size, true);
  else if (packs && inner.from == 0 && (bytes == VECTOR || may_overrun))
    fill(to, from, bytes, outer, size, false);
  else if (packs && (size_t)outer.from == size)
    transpose(to, from, inner, outer, size);
  else
    copy_each(to, from, inner, outer, size);
}

void normops_copy(const Box *box, size_t size, bool into_strip) {
  static const Span none = {1, 0, 0};
  const Span *spans[3] = {&none, &none, &none};
  for (int i = 0, used = 0; i < 3; i++)
    if (box->spans[i].count > 1)
      spans[used++] = &box->spans[i];
  /* Of the two outer spans, a plane takes the one that lets it transpose, or else the longer. */
  const Span inner = *spans[0];
  bool swaps = spans[2]->count > 2 * spans[1]->count;
  if (inner.from && (size_t)inner.from != size)
    swaps = (size_t)spans[2]->from == size || (swaps && (size_t)spans[1]->from != size);
  const Span outer = *spans[1 + swaps], last = *spans[2 - swaps];
  const bool may_overrun = into_strip &&
                           (outer.count == 1 || (size_t)outer.to == inner.count * size) &&
                           (last.count == 1 || (size_t)last.to == outer.count * (size_t)outer.to);
  for (ptrdiff_t k = 0; k < (ptrdiff_t)last.count; k++) {
    char *to = box->to + k * last.to;
    const char *from = box->from + k * last.from;
    if (size == 2)
      copy_plane(to, from, inner, outer, 2, may_overrun);
    else if (size == 4)
      copy_plane(to, from, inner, outer, 4, may_overrun);
    else
      copy_plane(to, from, inner, outer, 8, may_overrun);
  }
}
