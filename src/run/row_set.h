/* Sets of a batch's rows. */
#ifndef NORMOPS_RUN_ROW_SET_H
#define NORMOPS_RUN_ROW_SET_H

#include "kernels/kernels.h"

INLINE void add_row(RowSet *set, size_t row) { set->words[row / 64] |= (uint64_t)1 << row % 64; }
INLINE void remove_row(RowSet *set, size_t row) {
  set->words[row / 64] &= ~((uint64_t)1 << row % 64);
}
INLINE bool has_row(const RowSet *set, size_t row) { return set->words[row / 64] >> row % 64 & 1; }
INLINE bool is_empty(const RowSet *set) {
  return !(set->words[0] | set->words[1] | set->words[2] | set->words[3]);
}

/* The first row from `row` on that is in the set, or that is not; `rows` if there is none. */
INLINE size_t next_row(const RowSet *set, bool member, size_t row, size_t rows) {
  for (; row < rows; row = round_down(row, 64) + 64) {
    const uint64_t word = (member ? set->words[row / 64] : ~set->words[row / 64]) >> row % 64;
    if (word)
      return smaller(row + (size_t)__builtin_ctzll(word), rows);
  }
  return rows;
}

#define EACH_ROW(row, set, count)                                                                  \
  for (size_t row = next_row(set, true, 0, count); (row) < (count);                                \
       (row) = next_row(set, true, (row) + 1, count))

/* Declares `first` and `end`, and runs them through the ranges of rows that are not in the set. */
#define EACH_RANGE(first, end, set, count)                                                         \
  for (size_t first = next_row(set, false, 0, count), (end) = 0;                                   \
       (first) < (count) && ((end) = next_row(set, true, first, count), true);                     \
       (first) = next_row(set, false, end, count))

#endif
