/* Writes one line of y = z * w + bias. */
#ifndef NORMOPS_NORMALIZE_OUTPUT_H
#define NORMOPS_NORMALIZE_OUTPUT_H

#include "kernels/stages/operation.h"

enum { HAS_FOUR_ROW_LOOP = !IN_DOUBLE && REGISTERS >= 32 }; /* in four_rows.h */

/* What one register of y is made from, beside s. */
typedef struct {
  RowScale row;
  reg weight, bias; /* if they hold for the whole line, or across for several lines */
  reg offset;
  Line line;
  const char *scales;
  normops_dtype rounding;
} Source;

INLINE Source source_at(const Tile *tile, const Recipe *recipe, size_t index) {
  return (Source){.line = line_of(tile, recipe, index),
                  .scales = tile->scales,
                  .offset = reg_splat((real)tile->offset),
                  .rounding = tile->rounding};
}

INLINE void load_uniforms(Source *source, const Recipe *recipe) {
  if (recipe->uniform && has(recipe, OP_WEIGHT))
    source->weight = load_uniform(&source->line, OP_WEIGHT);
  if (recipe->uniform && has(recipe, OP_BIAS))
    source->bias = load_uniform(&source->line, OP_BIAS);
  if (recipe->uniform && is_all_bf16(recipe)) { /* ready_for assumes that this was done */
    source->weight = reg_ready_for_bf16(source->weight);
    source->bias = reg_ready_for_bf16(source->bias);
  }
}

INLINE void start_line(Source *source, const Recipe *recipe) {
  source->row = row_scale(source->scales, recipe, false, 1);
  load_uniforms(source, recipe);
}

INLINE void end_line(Source *source, const Recipe *recipe, const Tile *tile) {
  next_line(&source->line, recipe, tile);
  source->scales += tile->scale_stride * sizeof(real);
}

/* Starts the next few lines, which share their parameters, and moves past them. */
INLINE void start_lines(Source *sources, size_t count, Source *next, const Recipe *recipe,
                        const Tile *tile) {
  EACH_PART (count) {
    start_line(next, recipe);
    sources[part] = *next;
    advance(&next->line, recipe, ~(unsigned)PARAMETERS, tile, 1);
    next->scales += tile->scale_stride * sizeof(real);
  }
}

/* Whether a row may have a centre or a scale. In double, even one without a mean may be scaled. */
INLINE bool may_be_recentred(const Recipe *recipe) { return recipe->mean || IN_DOUBLE; }

/* Rounds z before the weight applies. For bf16 it avoids x86's instruction, which would flush a
 * subnormal z that the weight could make normal again. */
INLINE reg rounded(reg z, const Recipe *recipe, normops_dtype dtype) {
  if (dtype == NORMOPS_F16)
    return reg_round(z, NORMOPS_F16);
#if IN_DOUBLE
  (void)recipe;
  return dtype == NORMOPS_F32
             ? reg_round(z, NORMOPS_F32)
             : doubles_of(nearest_bf16(without_payload(to_floats(z, NORMOPS_F16))));
#else
  if (HAS_HALF_ARITHMETIC)
    return reg_round(z, NORMOPS_BF16);
  return nearest_bf16(recipe->type[OP_S] == NORMOPS_BF16 ? z : without_payload(z));
#endif
}

INLINE reg weight_at(const Source *source, const Recipe *recipe, Position position) {
  if (recipe->uniform || recipe->across)
    return source->weight;
  const reg weight = load(&source->line, recipe, OP_WEIGHT, position);
  return recipe->offset ? weight + source->offset : weight;
}

INLINE reg v_of(const Source *source, const Recipe *recipe, reg d, Position position) {
  reg z = z_of(d, recipe, &source->row);
  if (recipe->rounding)
    z = rounded(z, recipe, recipe->rounding == ANY_ROUNDING ? source->rounding : recipe->rounding);
  if (!has(recipe, OP_WEIGHT))
    return z;
  const reg w = weight_at(source, recipe, position);
  if (!has(recipe, OP_BIAS))
    return z * w;
  return affine(z, w,
                recipe->uniform || recipe->across ? source->bias
                                                  : load(&source->line, recipe, OP_BIAS, position));
}

/* A few recipes have an activation or a gate, which spares that stage a trip through L1. */
INLINE reg y_of(const Source *source, const Recipe *recipe, reg d, Position position) {
  const reg v = v_of(source, recipe, d, position);
  if (!has_activation(recipe->operation))
    return v;
  return apply(recipe->operation, v,
               has(recipe, OP_GATE) ? load(&source->line, recipe, OP_GATE, position) : v);
}

INLINE reg y_at(const Source *source, const Recipe *recipe, size_t at, size_t count,
                bool recentred) {
  const Position position = position_at(at, count);
  const reg s = load(&source->line, recipe, OP_S, position);
  const bool centres = may_be_recentred(recipe) && recentred;
  return y_of(source, recipe, centres ? centred(s, &source->row) : s, position);
}

INLINE void compute_step(reg *step, const Source *source, const Recipe *recipe, size_t at,
                         size_t regs, bool recentred) {
  const bool paired = goes_in_pairs(recipe);
  EACH_PART (regs)
    step[part] = load(&source->line, recipe, OP_S, position_of_part(at, part, paired));
  if (may_be_recentred(recipe) && RARELY(recentred))
    EACH_PART (regs)
      step[part] = centred(step[part], &source->row);
  EACH_PART (regs)
    step[part] = y_of(source, recipe, step[part], position_of_part(at, part, paired));
}

/* Where a partial register would cost a call, the line ends in a whole register that overlaps the
 * one before. That last register is computed first, as y may overwrite its inputs. */
INLINE void write_line(const Source *source, const Tile *tile, const Recipe *recipe) {
  /* Conversions in integer arithmetic need so many registers that a whole step spills badly. */
  const size_t regs = HAS_F16 ? STEP_REGS : 2, width = regs * REG_LANES;
  const size_t length = tile->length, steps = round_down(length, width), rest = length % REG_LANES;
  const uintptr_t ahead = tile->ahead;
  const Line *line = &source->line;
  const bool overlaps = LINE_REGS > 1 && REG_LANES > 1 && length > REG_LANES;
  reg last = reg_splat(0);
  if (RARELY(steps != length) && rest)
    last = overlaps ? y_at(source, recipe, length - REG_LANES, REG_LANES, tile->recentred)
                    : y_at(source, recipe, length - rest, rest, tile->recentred);
  size_t at = 0;
  for (; at != steps; at += width) {
    reg step[STEP_REGS];
    compute_step(step, source, recipe, at, regs, tile->recentred);
    if (RARELY(ahead)) {
      const size_t here = opaque(at);
      prefetch(line, recipe, OP_S, here, width, ahead);
      if (has(recipe, OP_GATE))
        prefetch(line, recipe, OP_GATE, here, width, ahead);
      if (HAS_STREAMING && tile->stream) {
        store_step(line, recipe, here, step, regs, true);
        continue;
      }
    }
    store_step(line, recipe, at, step, regs, false);
  }
  if (at == length)
    return;
  if (RARELY(ahead))
    prefetch(line, recipe, OP_S, opaque(at), width, ahead);
  ROLLED
  for (; at + REG_LANES <= length; at += REG_LANES)
    store_one(line, recipe, at, y_at(source, recipe, at, REG_LANES, tile->recentred), REG_LANES);
  if (rest && overlaps)
    store_one(line, recipe, length - REG_LANES, last, REG_LANES);
  else if (rest)
    store_one(line, recipe, at, last, rest);
}

#endif
