/* One row at a time in double, for F64 and for rows that fp32 cannot be trusted with. A row is a
 * tile of one line, and `s_form` says how to read its s. */
#ifndef NORMOPS_EXACT_H
#define NORMOPS_EXACT_H

#include "plan.h"

typedef struct {
  double mean, variance, rstd, norm;
  double scale, centre, drift, divisor; /* z = (s * scale - centre - drift) / divisor */
  bool clamped;                         /* the norm is L2_CLAMP's eps */
} ExactStatistics;

ExactStatistics normops_exact_statistics(const Plan *plan, const Tile *row, Form s_form);

/* The rest, for a mean and variance that are already known. */
ExactStatistics normops_known_statistics(const Plan *plan, double mean, double variance);

/* Stores x + residual, for F64. */
void normops_exact_add(const Plan *plan, const Tile *row);

void normops_exact_output(const Plan *plan, const Tile *row, Form s_form,
                          const ExactStatistics *statistics);

/* Adds to OP_DWEIGHT and OP_DBIAS, and writes OP_DX. */
void normops_exact_gradients(const Plan *plan, const Tile *row);

#endif
