/* The activations, and the operations that a stage's kernel can compute. */
#ifndef NORMOPS_STAGES_TABLE_H
#define NORMOPS_STAGES_TABLE_H

/* One row for each activation: its flag in normops.h without the prefix, and its function in
 * activation.h. Its kernels, its gated form and its refusals all derive from the row. The rest of a
 * row passes on the caller's own arguments. */
#define EACH_ACTIVATION(ROW, ...)                                                                  \
  ROW(SILU, silu, __VA_ARGS__)                                                                     \
  ROW(SIGMOID, sigmoid, __VA_ARGS__)                                                               \
  ROW(RELU, relu, __VA_ARGS__)                                                                     \
  ROW(GELU, gelu, __VA_ARGS__)                                                                     \
  ROW(GELU_TANH, gelu_tanh, __VA_ARGS__)

#define ACTIVATION_WITH_PREFIX(NAME, function, prefix) prefix##NAME,

/* From an input t and a second operand u. Adding an activation's number, which counts from 1, to
 * CONVERT gives a(t), and to MULTIPLY gives t * a(u). */
/* clang-format off */
typedef enum {
  CONVERT,    /* t in another type */
  EACH_ACTIVATION(ACTIVATION_WITH_PREFIX, APPLY_)
  MULTIPLY,   /* t * u */
  EACH_ACTIVATION(ACTIVATION_WITH_PREFIX, MULTIPLY_BY_)
  ADD,        /* t + u */
  ADD_OFFSET, /* t + the tile's offset */
  /* These turn pairs of a line's elements by two tables: see rotation.h. */
  ROTATE_HALVES,
  ROTATE_ADJACENT,
} Operation;
/* clang-format on */

#endif
