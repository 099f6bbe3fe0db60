/* The one loop of every elementwise stage. y may start where s does, or before it. */
#ifndef NORMOPS_STAGES_STAGE_H
#define NORMOPS_STAGES_STAGE_H

#include "activation.h"

INLINE reg apply_stage(Stage stage, reg s, reg other) {
  switch (stage) {
  case CONVERT:
    return s;
  case ADD_OFFSET:
  case ADD_RESIDUAL:
    return s + other;
  case GATE:
    return s * other;
  case SILU_GATE:
    return s * silu(other);
  case SIGMOID_GATE:
    return s * sigmoid(other);
  case SILU:
    return silu(s);
  default:
    return sigmoid(s);
  }
}

/* A hard row's s must have the bits that float lanes give them. Replaces the first operand. */
void OWN_OF(NORMOPS_TIER, 32, apply_stage)(Stage stage, floats *both);
#if !IN_DOUBLE
void OWN(apply_stage)(Stage stage, floats *both) { both[0] = apply_stage(stage, both[0], both[1]); }
#endif

INLINE int second_operand(const Recipe *recipe) {
  return has(recipe, OP_GATE) ? OP_GATE : OP_RESIDUAL;
}

INLINE reg stage_at(const Tile *tile, const Line *line, const Recipe *recipe, reg other,
                    Position position) {
  if (has(recipe, second_operand(recipe)) && !recipe->uniform)
    other = load(line, recipe, second_operand(recipe), position);
  const reg s = load(line, recipe, OP_S, position);
#if IN_DOUBLE
  if (recipe->stage != CONVERT && recipe->stage <= GATE && tile->rounding)
    return reg_round(apply_stage(recipe->stage, s, other), NORMOPS_F32);
  if ((recipe->stage == SILU_GATE || recipe->stage == SIGMOID_GATE) && tile->rounding) {
    floats both[2] = {floats_of(s), floats_of(other)};
    OWN_OF(NORMOPS_TIER, 32, apply_stage)(recipe->stage, both);
    return doubles_of(both[0]);
  }
#else
  (void)tile;
#endif
  return apply_stage(recipe->stage, s, other);
}

INLINE void run_stage(const Tile *tile, const Recipe *recipe) {
  const size_t regs = HAS_F16 ? STEP_REGS : 2, width = regs * REG_LANES;
  const size_t length = tile->length, steps = round_down(length, width);
  const uintptr_t ahead = tile->ahead;
  Line line = line_of(tile, recipe, 0);
  for (size_t lines = tile->lines; lines > 0; lines--, next_line(&line, recipe, tile)) {
    const reg other = recipe->uniform ? load_uniform(&line, second_operand(recipe))
                                      : reg_splat((real)tile->offset);
    size_t at = 0;
    for (; at != steps; at += width) {
      reg step[STEP_REGS];
      EACH_PART (regs)
        step[part] =
            stage_at(tile, &line, recipe, other, position_of_part(at, part, goes_in_pairs(recipe)));
      if (recipe->stage > GATE && ahead) /* these leave memory idle for long */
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

#endif
