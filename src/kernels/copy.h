/* Copies elements between layouts, whatever their type. */
#ifndef NORMOPS_COPY_H
#define NORMOPS_COPY_H

#include "platform/compiler.h"

typedef struct {
  size_t count;
  ptrdiff_t to, from; /* strides in bytes */
} Span;

/* Elements on up to three axes. */
typedef struct {
  char *to;
  const char *from;
  Span spans[3];
} Box;

/* A copy into a strip goes in the order of its addresses, and may write this far past the end. */
enum { COPY_SLACK = 16 };

/* Elements have 2, 4 or 8 bytes. */
void normops_copy(const Box *box, size_t size, bool into_strip);

#endif
