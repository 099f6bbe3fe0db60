/* The one loop of every elementwise stage. y may start where s does, or before it. */
#ifndef NORMOPS_STAGES_STAGE_H
#define NORMOPS_STAGES_STAGE_H

#include "operation.h"
#include "rotation.h"

/* For double lanes that redo a hard row, whose s must have the bits that float lanes gave it.
 * Replaces the first of the two operands by the result. */
void OWN_OF(NORMOPS_TIER, 32, apply)(Operation operation, floats *both);
#if !IN_DOUBLE
void OWN(apply)(Operation operation, floats *both) { both[0] = apply(operation, both[0], both[1]); }
#endif

INLINE reg stage_at(const Tile *tile, const Line *line, const Recipe *recipe, reg other,
                    Position position) {
  const Operation operation = recipe->operation;
  if (has(recipe, second_operand(operation)) && !recipe->uniform)
    other = load(line, recipe, second_operand(operation), position);
  const reg s = load(line, recipe, OP_S, position);
#if IN_DOUBLE
  if (operation >= MULTIPLY && tile->rounding) {
    if (!has_activation(operation))
      return reg_round(apply(operation, s, other), NORMOPS_F32);
    floats both[2] = {floats_of(s), floats_of(other)};
    OWN_OF(NORMOPS_TIER, 32, apply)(operation, both);
    return doubles_of(both[0]);
  }
#else
  (void)tile;
#endif
  return apply(operation, s, other);
}

/* An activation is long, so it is unrolled only where speed matters most. */
INLINE bool takes_steps(const Recipe *recipe) {
  return !has_activation(recipe->operation) || (!IN_DOUBLE && REG_LANES > 1);
}

INLINE void run_elementwise(const Tile *tile, const Recipe *recipe) {
  const size_t regs = HAS_F16 ? STEP_REGS : 2, width = regs * REG_LANES;
  const size_t length = tile->length, steps = takes_steps(recipe) ? round_down(length, width) : 0;
  const uintptr_t ahead = tile->ahead;
  Line line = line_of(tile, recipe, 0);
  for (size_t lines = tile->lines; lines > 0; lines--, next_line(&line, recipe, tile)) {
    const reg other = recipe->uniform ? load_uniform(&line, second_operand(recipe->operation))
                                      : reg_splat((real)tile->offset);
    size_t at = 0;
    for (; at != steps; at += width) {
      reg step[STEP_REGS];
      EACH_PART (regs)
        step[part] =
            stage_at(tile, &line, recipe, other, position_of_part(at, part, goes_in_pairs(recipe)));
      if (has_activation(recipe->operation) && ahead) /* which leaves memory idle for long */
        prefetch(&line, recipe, has(recipe, OP_GATE) ? OP_GATE : OP_Y, at, width, ahead);
      store_step(&line, recipe, at, step, regs, false);
    }
    ROLLED
    for (; at < length; at += REG_LANES) {
      const size_t count = smaller(length - at, REG_LANES);
      store_one(&line, recipe, at, stage_at(tile, &line, recipe, other, position_at(at, count)),
                count);
    }
  }
}

INLINE void run_stage(const Tile *tile, const Recipe *recipe) {
  if (recipe->operation >= ROTATE_HALVES)
    rotate_lines(tile, recipe);
  else
    run_elementwise(tile, recipe);
}

#endif
