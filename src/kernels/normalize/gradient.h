/* Backward's second pass: dx = (g - mean_g - z * mean_gz) * rstd + dresidual, and on the way the
 * terms of dweight and dbias. Those two and dresidual are NULL in the tile if absent.
 *
 * dresidual has dx's type. dweight and dbias are reals: with a uniform weight each line sets its
 * one, and otherwise every element adds to its own. */
#ifndef NORMOPS_NORMALIZE_GRADIENT_H
#define NORMOPS_NORMALIZE_GRADIENT_H

#include "output.h"

typedef struct {
  const char *dresidual;
  char *dweight, *dbias;
  reg dweight_lanes[LINE_REGS], dbias_lanes[LINE_REGS]; /* if uniform */
} Extras;

/* The registers take turns. The fold by halves gives the same bits from any of their rotations. */
INLINE void rotate_in(reg *lanes, reg newest) {
  EACH_PART (LINE_REGS)
    lanes[part] = part + 1 < LINE_REGS ? lanes[part + 1] : newest;
}

INLINE void add_parameter_terms(Extras *extras, const Recipe *recipe, const reg *dy, const reg *z,
                                size_t at, size_t regs, size_t count) {
  if (recipe->uniform) {
    EACH_PART (regs) {
      const reg kept = regs == 1 ? reg_keep(z[part], count) : z[part];
      rotate_in(extras->dweight_lanes, reg_fma(dy[part], kept, extras->dweight_lanes[0]));
      rotate_in(extras->dbias_lanes, extras->dbias_lanes[0] + dy[part]);
    }
    return;
  }
  if (extras->dweight)
    EACH_PART (regs) {
      char *sum = extras->dweight + (at + part * REG_LANES) * sizeof(real);
      reg_store(sum, NORMOPS_REAL, reg_fma(dy[part], z[part], reg_load(sum, NORMOPS_REAL, count)),
                count);
    }
  if (extras->dbias)
    EACH_PART (regs) {
      char *sum = extras->dbias + (at + part * REG_LANES) * sizeof(real);
      reg_store(sum, NORMOPS_REAL, reg_load(sum, NORMOPS_REAL, count) + dy[part], count);
    }
}

INLINE void gradient_step(const Source *source, Extras *extras, const Tile *tile,
                          const Recipe *recipe, size_t at, size_t regs, size_t count) {
  const Line *line = &source->line;
  const normops_dtype dtype = recipe->type[OP_DX];
  Place places[STEP_REGS];
  reg z[STEP_REGS], dy[STEP_REGS], dx[STEP_REGS], rstd[STEP_REGS];
  EACH_PART (regs) {
    places[part] = place_at(at + part * REG_LANES, count);
    z[part] = load(line, recipe, OP_S, places[part]);
  }
  if (RARELY(tile->recentred))
    EACH_PART (regs)
      z[part] = centred_at(source, recipe, z[part], places[part]);
  EACH_PART (regs) {
    const RowScale row = scale_at(source, recipe, places[part]);
    z[part] = z_of(z[part], recipe, &row);
    dy[part] = load(line, recipe, OP_DY, places[part]);
    const reg centred_g = reg_fma(dy[part], weight_at(source, recipe, places[part]), -row.mean_g);
    dx[part] = reg_fma(-z[part], row.mean_gz, centred_g);
    rstd[part] = row.rstd;
  }
  add_parameter_terms(extras, recipe, dy, z, at, regs, count);
  if (extras->dresidual)
    EACH_PART (regs)
      dx[part] =
          affine(dx[part], rstd[part],
                 reg_load(extras->dresidual + places[part].at * dtype_size(dtype), dtype, count));
  else
    EACH_PART (regs)
      dx[part] *= rstd[part];
  if (regs == 1)
    store_one(line, recipe, at, dx[0], count);
  else
    store_step(line, recipe, at, dx, regs, false);
}

INLINE char *optional_line(const Tile *tile, int op, size_t index) {
  return tile->data[op] ? tile->data[op] + (ptrdiff_t)index * tile->stride[op] : NULL;
}

INLINE void store_total(char *to, reg *lanes) {
  if (to)
    reg_store(to, NORMOPS_REAL, reg_total(fold_by_halves(lanes, LINE_REGS)), 1);
}

INLINE void write_gradients(const Tile *tile, const Recipe *recipe) {
  const size_t regs = REGISTERS < 32 ? STEP_REGS / 2 : STEP_REGS, width = regs * REG_LANES;
  const size_t length = tile->length, steps = round_down(length, width);
  const uintptr_t ahead = tile->ahead, y_ahead = tile->y_ahead;
  Source source = source_at(tile, recipe, 0);
  for (size_t index = 0; index != tile->lines; index++) {
    Extras extras = {optional_line(tile, OP_DRESIDUAL, index),
                     optional_line(tile, OP_DWEIGHT, index),
                     optional_line(tile, OP_DBIAS, index),
                     {reg_splat(0)},
                     {reg_splat(0)}};
    start_line(&source, recipe);
    size_t at = 0;
    for (; at != steps; at += width) {
      gradient_step(&source, &extras, tile, recipe, at, regs, REG_LANES);
      if (ahead) {
        prefetch(&source.line, recipe, OP_S, at, width, ahead);
        prefetch(&source.line, recipe, OP_DY, at, width, ahead);
        prefetch(&source.line, recipe, OP_DX, at, width, y_ahead);
      }
    }
    ROLLED
    for (; at < length; at += REG_LANES)
      gradient_step(&source, &extras, tile, recipe, at, 1, smaller(length - at, REG_LANES));
    if (recipe->uniform) {
      store_total(extras.dweight, extras.dweight_lanes);
      store_total(extras.dbias, extras.dbias_lanes);
    }
    end_line(&source, recipe, tile);
  }
}

#endif
