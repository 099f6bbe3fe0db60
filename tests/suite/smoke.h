/* One known answer, for the programs that cannot link the rest of the support code. */
#ifndef TESTS_SMOKE_H
#define TESTS_SMOKE_H

#include "numbers.h"

typedef __typeof__(normops_l2_norm) l2_norm_function;

static inline bool gives_known_answer(l2_norm_function *l2_norm) {
  float row[100];
  for (size_t i = 0; i < COUNT(row); i++)
    row[i] = 3;
  bool right = l2_norm(NORMOPS_F32, 1, COUNT(row), row, 0, row) == NORMOPS_OK;
  for (size_t i = 0; i < COUNT(row); i++)
    right = right && fabs(row[i] - 0.1) < 1e-6;
  return right;
}

#endif
