/* Runs a checked call on contiguous rows of one type. */
#ifndef NORMOPS_ROWS_H
#define NORMOPS_ROWS_H

#include "caching.h"

typedef struct {
  Tile tile; /* every row */
  Form form;
  normops_kind kind;
  bool clamp;
  double eps;
  const normops_executor *executor;
} Rows;

void normops_run_rows(const Rows *call);

/* For rows that make one batch and one chunk. Planning would take as long as their passes. */
void normops_run_one_batch(const Rows *call);

#endif
