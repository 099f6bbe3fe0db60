/* Loads and stores the operands of one line of a tile, and computes the terms of the formula that
 * several kernels share. */
#ifndef NORMOPS_LINE_H
#define NORMOPS_LINE_H

#include "lanes.h"

/* One step of a kernel's loop takes STEP_REGS registers. Some loops take four lines at once. */
enum { STEP_REGS = 4, STEP = STEP_REGS * REG_LANES, FOUR_ROWS = 4 };

/* How many rows a plane has room for. */
enum { PLANE_ROWS = PLANE_BYTES / sizeof(real) };

/* An unrolled loop whose counter is named `part`. */
#define EACH_PART(count)                                                                           \
  UNROLLED                                                                                         \
  for (size_t part = 0; part < (count); part++)

/* Where each operand of one line starts. */
typedef struct {
  char *data[TYPED_OPERANDS];
} Line;

INLINE bool has(const Recipe *recipe, int op) { return recipe->type[op] != 0; }

/* Whether a tile has elements, and an address for each operand that the recipe takes. */
static inline bool has_its_operands(const Tile *tile, const Recipe *recipe) {
  for (int op = 0; op < TYPED_OPERANDS; op++)
    if (has(recipe, op) && !tile->data[op])
      return false;
  return tile->lines > 0 && tile->length > 0;
}

/* Whether each line of y starts a cache line, as stores past the cache need. */
static inline bool y_is_aligned(const Tile *tile) {
  const uintptr_t stride = tile->lines > 1 ? (uintptr_t)tile->stride[OP_Y] : 0;
  return ((uintptr_t)tile->data[OP_Y] | stride) % CACHE_LINE == 0;
}

/* Moves the operands in the set `moved` on by a number of lines, if the recipe takes them. */
INLINE void advance(Line *line, const Recipe *recipe, unsigned moved, const Tile *tile,
                    size_t lines) {
  UNROLLED
  for (int op = 0; op < TYPED_OPERANDS; op++)
    if (has(recipe, op) && has_bit(moved, op))
      line->data[op] += (ptrdiff_t)lines * tile->stride[op];
}

INLINE void next_line(Line *line, const Recipe *recipe, const Tile *tile) {
  advance(line, recipe, ~0U, tile, 1);
}

INLINE Line line_of(const Tile *tile, const Recipe *recipe, size_t index) {
  Line line;
  UNROLLED
  for (int op = 0; op < TYPED_OPERANDS; op++)
    line.data[op] = has(recipe, op) ? tile->data[op] + (ptrdiff_t)index * tile->stride[op] : NULL;
  return line;
}

INLINE char *address(const Line *line, const Recipe *recipe, int op, size_t at) {
  return line->data[op] + at * dtype_size(recipe->type[op]);
}

INLINE bool is_bf16_or_absent(const Recipe *recipe, int op) {
  return recipe->type[op] == NORMOPS_BF16 || !has(recipe, op);
}

/* Whether every operand that is loaded for each element is bf16. A NaN computed from those has no
 * payload in its lower half, so it is already safe to store as bf16. */
INLINE bool is_all_bf16(const Recipe *recipe) {
  return is_bf16_or_absent(recipe, OP_S) && is_bf16_or_absent(recipe, OP_Y) &&
         is_bf16_or_absent(recipe, OP_X) && is_bf16_or_absent(recipe, OP_RESIDUAL) &&
         is_bf16_or_absent(recipe, OP_GATE) &&
         (recipe->uniform ||
          (is_bf16_or_absent(recipe, OP_WEIGHT) && is_bf16_or_absent(recipe, OP_BIAS)));
}

/* Makes a result safe to store as the operand's type: see floats_ready_for_bf16. */
INLINE reg ready_for(const Recipe *recipe, int op, reg value) {
  const bool may_have_payload = !is_all_bf16(recipe) || has(recipe, OP_DY);
  return recipe->type[op] == NORMOPS_BF16 && may_have_payload ? reg_ready_for_bf16(value) : value;
}

/* Two registers of bf16 convert without a shuffle if one takes the even elements of both, and the
 * other the odd ones. Arm's instructions need none for elements in order. */
INLINE bool goes_in_pairs(const Recipe *recipe) {
  return !IN_DOUBLE && REG_LANES > 1 && !HAS_HALF_ARITHMETIC && !recipe->across &&
         !has(recipe, OP_DY) && is_all_bf16(recipe);
}

/* Where a register's elements lie in a line. */
typedef struct {
  size_t at, count;
  enum { IN_ORDER, EVEN, ODD } pairing;
} Position;

INLINE Position position_at(size_t at, size_t count) { return (Position){at, count, IN_ORDER}; }

/* The position of register number `part`, among whole registers that start at element `at`. */
INLINE Position position_of_part(size_t at, size_t part, bool paired) {
  return paired ? (Position){at + part / 2 * 2 * REG_LANES, REG_LANES, part % 2 ? ODD : EVEN}
                : position_at(at + part * REG_LANES, REG_LANES);
}

/* A register of raw bits, at any alignment. */
INLINE words load_words(const void *from) {
  return bits_of(floats_held(floats_load(from, NORMOPS_F32, FLOAT_LANES)));
}

INLINE reg load(const Line *line, const Recipe *recipe, int op, Position position) {
  const char *from = address(line, recipe, op, position.at);
#if !IN_DOUBLE
  if (position.pairing != IN_ORDER)
    return position.pairing == ODD ? odd_bf16(load_words(from)) : even_bf16(load_words(from));
#endif
  return reg_load(from, recipe->type[op], position.count);
}

/* An operand that has one real for the whole line, in every lane. */
INLINE reg load_uniform(const Line *line, int op) {
  real value;
  memcpy(&value, line->data[op], sizeof value);
  return reg_splat(value);
}

/* Whether store_step can take results that have not been through ready_for. */
enum { STEPS_KEEP_NANS = PAIRS_KEEP_NANS };

/* Stores an even number of registers of y. With stream, they may bypass the cache. */
INLINE void store_step(const Line *line, const Recipe *recipe, size_t at, const reg *step,
                       size_t regs, bool stream) {
  UNROLLED
  for (size_t part = 0; part < regs; part += 2) {
    char *to = address(line, recipe, OP_Y, at + part * REG_LANES);
    const reg a = STEPS_KEEP_NANS ? step[part] : ready_for(recipe, OP_Y, step[part]);
    const reg b = STEPS_KEEP_NANS ? step[part + 1] : ready_for(recipe, OP_Y, step[part + 1]);
#if !IN_DOUBLE
    if (goes_in_pairs(recipe)) {
      words_store(to, floats_pack_bf16(a, b), stream);
      continue;
    }
#endif
    reg_store_pair(to, recipe->type[OP_Y], a, b, stream);
  }
}

INLINE void store_one(const Line *line, const Recipe *recipe, size_t at, reg y, size_t count) {
  reg_store(address(line, recipe, OP_Y, at), recipe->type[OP_Y], ready_for(recipe, OP_Y, y), count);
}

/* Prefetches what lies `ahead` bytes after `count` elements of an operand. */
INLINE void prefetch(const Line *line, const Recipe *recipe, int op, size_t at, size_t count,
                     uintptr_t ahead) {
  const uintptr_t start = (uintptr_t)address(line, recipe, op, at) + ahead;
  UNROLLED
  for (size_t byte = 0; byte < count * dtype_size(recipe->type[op]); byte += CACHE_LINE)
    prefetch_address(start + byte);
}

INLINE real *reals(const char *planes, int which) { return (real *)(void *)plane(planes, which); }

/* A row's values from the planes, in every lane. If the rows lie across, each lane has its own. */
typedef struct {
  reg scale, centre, rstd, shift, mean_g, mean_gz;
} RowScale;

INLINE reg plane_at(const char *planes, int which, bool across, size_t count) {
  return across ? reg_load(reals(planes, which), NORMOPS_REAL, count)
                : reg_splat(*reals(planes, which));
}

INLINE void load_centre(RowScale *row, const char *planes, bool recentred, bool across,
                        size_t count) {
  row->scale = recentred ? plane_at(planes, SCALE, across, count) : reg_splat(1);
  row->centre = recentred ? plane_at(planes, CENTRE, across, count) : reg_splat(0);
}

/* Forward's strips may lie where backward has the planes of its means. */
INLINE RowScale row_scale(const char *planes, const Recipe *recipe, bool across, size_t count) {
  const bool has_means = has(recipe, OP_DY);
  return (RowScale){plane_at(planes, SCALE, across, count),
                    plane_at(planes, CENTRE, across, count),
                    plane_at(planes, RSTD, across, count),
                    plane_at(planes, SHIFT, across, count),
                    has_means ? plane_at(planes, MEAN_G, across, count) : reg_splat(0),
                    has_means ? plane_at(planes, MEAN_GZ, across, count) : reg_splat(0)};
}

/* d = s * scale - centre. Lanes of float skip the scale: a row that needs one is redone in double.
 */
INLINE reg centred(reg s, const RowScale *row) {
  return IN_DOUBLE ? reg_fma(s, row->scale, -row->centre) : s - row->centre;
}

INLINE reg z_of(reg d, const Recipe *recipe, const RowScale *row) {
  return recipe->mean ? reg_fma(d, row->rstd, row->shift) : d * row->rstd;
}

/* z * w + bias */
INLINE reg affine(reg z, reg w, reg bias) {
  if (HAS_FMA)
    return reg_fma(z, w, bias);
  /* z * w alone may overflow where the sum does not. */
  const reg product = z * w, half = z * (real)0.5 * w;
  return reg_select(MASK(reg_abs(product) < (real)INFINITY), product + bias, half + bias + half);
}

#endif
