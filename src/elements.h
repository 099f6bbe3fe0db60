/* Moves elements of any layout and type to and from a contiguous buffer. */
#ifndef NORMOPS_ELEMENTS_H
#define NORMOPS_ELEMENTS_H

#include "space.h"

typedef enum {
  GATHER, /* the buffer has the operand's type */
  SCATTER,
  READ_DOUBLES,
  WRITE_DOUBLES,
  ADD_DOUBLES, /* to an F64 operand */
} Movement;

/* Moves elements first to first + count - 1 of an operand that starts at data. */
void normops_move(Movement movement, const Space *space, int op, normops_dtype dtype, char *data,
                  size_t first, size_t count, void *buffer);

/* The value as a tensor of that type would hold it. */
double normops_round(double value, normops_dtype dtype);

#endif
