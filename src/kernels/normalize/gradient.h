/* Backward's second pass: dx = (g - mean_g - z * mean_gz) * rstd + dresidual, and on the way the
 * terms of dweight and dbias.
 *
 * dresidual has dx's type, and is NULL in the tile if absent. dweight and dbias are reals: with a
 * uniform weight each line sets its one, and otherwise every element adds to its own. */
#ifndef NORMOPS_NORMALIZE_GRADIENT_H
#define NORMOPS_NORMALIZE_GRADIENT_H

#include "output.h"

typedef struct {
  reg dweight, dbias;
} ParameterSums;

typedef struct {
  real *dweight, *dbias;
} SumsOfLine;

INLINE SumsOfLine sums_of_line(const Tile *tile, size_t index) {
  return (SumsOfLine){
      (real *)(void *)(tile->data[OP_DWEIGHT] + (ptrdiff_t)index * tile->stride[OP_DWEIGHT]),
      (real *)(void *)(tile->data[OP_DBIAS] + (ptrdiff_t)index * tile->stride[OP_DBIAS])};
}

INLINE const char *dresidual_of_line(const Tile *tile, size_t index) {
  return tile->data[OP_DRESIDUAL]
             ? tile->data[OP_DRESIDUAL] + (ptrdiff_t)index * tile->stride[OP_DRESIDUAL]
             : NULL;
}

INLINE ParameterSums load_parameter_sums(SumsOfLine line, size_t at, size_t count) {
  return (ParameterSums){reg_load(line.dweight + at, NORMOPS_REAL, count),
                         reg_load(line.dbias + at, NORMOPS_REAL, count)};
}

INLINE void store_parameter_sums(SumsOfLine line, size_t at, ParameterSums sums, size_t count) {
  reg_store(line.dweight + at, NORMOPS_REAL, sums.dweight, count);
  reg_store(line.dbias + at, NORMOPS_REAL, sums.dbias, count);
}

/* Returns the slope, which is dx / rstd, and adds to the sums. Lanes past the count have dy = 0. */
INLINE reg slope_at(const Source *source, const Recipe *recipe, ParameterSums *sums,
                    Position position, bool centres) {
  const RowScale *row = &source->row;
  const reg s = load(&source->line, recipe, OP_S, position);
  reg z = z_of(centres ? centred(s, row) : s, recipe, row);
  if (recipe->uniform && !(__builtin_constant_p(position.count) && position.count == REG_LANES))
    z = reg_keep(z, position.count);
  const reg dy = reg_held(load(&source->line, recipe, OP_DY, position));
  sums->dweight = reg_fma(dy, z, sums->dweight);
  sums->dbias += dy;
  if (centres) /* with frozen statistics, dx has no z in it, not even a NaN: only its sign */
    z = to_reg(to_bits(z) & (MASK(row->mean_gz != 0) | to_bits(reg_splat((real)-0.0))));
  return reg_fma(-z, row->mean_gz, reg_fma(dy, weight_at(source, recipe, position), -row->mean_g));
}

INLINE reg dx_of(reg slope, const RowScale *row, const Recipe *recipe, const char *dresidual,
                 Position position) {
  const normops_dtype dtype = recipe->type[OP_DX];
  return RARELY(dresidual)
             ? affine(slope, row->rstd,
                      reg_load(dresidual + position.at * dtype_size(dtype), dtype, position.count))
             : slope * row->rstd;
}

/* slope_at for a line that keeps its own sums. With a uniform weight they stay in `lanes`, whose
 * registers take turns by rotating: the final fold gives the same bits from any rotation. */
INLINE reg slope_along(const Source *source, const Recipe *recipe, ParameterSums *lanes,
                       SumsOfLine line, Position position, bool centres) {
  ParameterSums sums =
      recipe->uniform ? lanes[0] : load_parameter_sums(line, position.at, position.count);
  const reg slope = slope_at(source, recipe, &sums, position, centres);
  if (recipe->uniform)
    EACH_PART (LINE_REGS)
      lanes[part] = part + 1 < LINE_REGS ? lanes[part + 1] : sums;
  else
    store_parameter_sums(line, position.at, sums, position.count);
  return slope;
}

INLINE void store_totals(SumsOfLine line, const ParameterSums *lanes) {
  reg dweight[LINE_REGS], dbias[LINE_REGS];
  EACH_PART (LINE_REGS) {
    dweight[part] = lanes[part].dweight;
    dbias[part] = lanes[part].dbias;
  }
  const reg totals[2] = {reg_total(fold_by_halves(dweight, LINE_REGS)),
                         reg_total(fold_by_halves(dbias, LINE_REGS))};
  *line.dweight = LANE(totals[0], 0);
  *line.dbias = LANE(totals[1], 0);
}

/* With rows side by side, each element has scales of its own. */
INLINE void take_scales(Source *source, const Tile *tile, const Recipe *recipe, Position position) {
  if (!recipe->across)
    return;
  source->row = row_scale(tile->scales + position.at * sizeof(real), recipe, true, position.count);
  load_centre(&source->row, tile->scales + position.at * sizeof(real), tile->recentred, true,
              position.count);
}

INLINE void prefetch_inputs(const Source *source, const Tile *tile, const Recipe *recipe, size_t at,
                            size_t count) {
  prefetch(&source->line, recipe, OP_S, at, count, tile->ahead);
  prefetch(&source->line, recipe, OP_DY, at, count, tile->ahead);
}

INLINE void gradient_step(Source *source, const Tile *tile, const Recipe *recipe,
                          ParameterSums *lanes, SumsOfLine sums, const char *dresidual, size_t at,
                          size_t regs, bool centres) {
  reg step[STEP_REGS];
  RowScale rows[STEP_REGS];
  EACH_PART (regs) {
    take_scales(source, tile, recipe, position_of_part(at, part, false));
    rows[part] = source->row;
    step[part] =
        slope_along(source, recipe, lanes, sums, position_of_part(at, part, false), centres);
  }
  EACH_PART (regs)
    step[part] =
        dx_of(step[part], &rows[part], recipe, dresidual, position_of_part(at, part, false));
  if (!recipe->across && RARELY(tile->ahead))
    prefetch_inputs(source, tile, recipe, opaque(at), regs * REG_LANES);
  store_step(&source->line, recipe, at, step, regs, false);
}

INLINE size_t gradient_step_regs(const Recipe *recipe) {
  return recipe->uniform && REGISTERS >= 32 ? STEP_REGS : 2;
}

/* Such a tile gets leaner loops. */
INLINE bool is_usual(const Tile *tile) { return !tile->recentred && !tile->data[OP_DRESIDUAL]; }

/* Whether what follows the last whole step of each line is left to write_gradient_ends. */
INLINE bool ends_go_together(const Tile *tile, const Recipe *recipe) {
  return !recipe->uniform && !tile->stride[OP_DWEIGHT] && !tile->stride[OP_DBIAS];
}

/* One register of every line in turn, so that the sums which they share stay in registers. Short
 * lines would otherwise each wait for the last one's store of those. */
INLINE void write_gradient_ends(const Tile *tile, const Recipe *recipe, size_t at, size_t count) {
  const Position position = position_at(at, count);
  Source source = source_at(tile, recipe, 0);
  ParameterSums sums = load_parameter_sums(sums_of_line(tile, 0), at, count);
  ROLLED
  for (size_t index = 0; index != tile->lines; index++, end_line(&source, recipe, tile)) {
    start_line(&source, recipe);
    const reg slope = slope_at(&source, recipe, &sums, position, true);
    store_one(&source.line, recipe, at,
              dx_of(slope, &source.row, recipe, dresidual_of_line(tile, index), position), count);
    if (RARELY(tile->ahead))
      prefetch_inputs(&source, tile, recipe, at, 1);
  }
  store_parameter_sums(sums_of_line(tile, 0), at, sums, count);
}

INLINE void write_gradient_line(Source *source, const Tile *tile, const Recipe *recipe,
                                size_t index) {
  const size_t regs = gradient_step_regs(recipe), width = regs * REG_LANES;
  const size_t length = tile->length, steps = round_down(length, width);
  const SumsOfLine sums = sums_of_line(tile, index);
  const char *dresidual = dresidual_of_line(tile, index);
  const Line *line = &source->line;
  ParameterSums lanes[LINE_REGS];
  EACH_PART (LINE_REGS)
    lanes[part] = (ParameterSums){reg_splat(0), reg_splat(0)};
  size_t at = 0;
  if (recipe->uniform && !recipe->across && is_usual(tile))
    for (; at != steps; at += width)
      gradient_step(source, tile, recipe, lanes, sums, NULL, at, regs, false);
  for (; at != steps; at += width)
    gradient_step(source, tile, recipe, lanes, sums, dresidual, at, regs, true);
  if (ends_go_together(tile, recipe))
    return;
  ROLLED
  for (; at < length; at += REG_LANES) {
    const Position position = position_at(at, smaller(length - at, REG_LANES));
    take_scales(source, tile, recipe, position);
    const reg slope = slope_along(source, recipe, lanes, sums, position, true);
    store_one(line, recipe, at, dx_of(slope, &source->row, recipe, dresidual, position),
              position.count);
  }
  if (recipe->uniform)
    store_totals(sums, lanes);
}

/* The whole steps of the next two lines, which load their weight and update their sums once. */
INLINE void write_two_gradient_lines(Source *next, const Tile *tile, const Recipe *recipe,
                                     size_t steps) {
  const SumsOfLine shared = sums_of_line(tile, 0);
  Source both[2];
  start_lines(both, 2, next, recipe, tile);
  for (size_t at = 0; at != steps; at += 2 * (size_t)REG_LANES) {
    reg first[2], second[2];
    EACH_PART (2) {
      const Position position = position_of_part(at, part, false);
      ParameterSums sums = load_parameter_sums(shared, position.at, REG_LANES);
      first[part] = slope_at(&both[0], recipe, &sums, position, false) * both[0].row.rstd;
      second[part] = slope_at(&both[1], recipe, &sums, position, false) * both[1].row.rstd;
      store_parameter_sums(shared, position.at, sums, REG_LANES);
    }
    if (RARELY(tile->ahead))
      EACH_PART (2)
        prefetch_inputs(&both[part], tile, recipe, opaque(at), 2 * (size_t)REG_LANES);
    store_step(&both[0].line, recipe, at, first, 2, false);
    store_step(&both[1].line, recipe, at, second, 2, false);
  }
}

INLINE void write_gradient_lines(const Tile *tile, const Recipe *recipe) {
  const size_t steps = round_down(tile->length, gradient_step_regs(recipe) * REG_LANES);
  const size_t lines = steps || !ends_go_together(tile, recipe) ? tile->lines : 0;
  Source source = source_at(tile, recipe, 0);
  size_t index = 0;
  if (REG_LANES > 1 && ends_go_together(tile, recipe) && is_usual(tile) && !tile->stride[OP_WEIGHT])
    for (; index + 2 <= lines; index += 2)
      write_two_gradient_lines(&source, tile, recipe, steps);
  for (; index != lines; index++, end_line(&source, recipe, tile)) {
    if (recipe->across)
      load_uniforms(&source, recipe);
    else
      start_line(&source, recipe);
    write_gradient_line(&source, tile, recipe, index);
  }
  for (size_t at = steps; at < tile->length && ends_go_together(tile, recipe); at += REG_LANES) {
    if (tile->length - at >= REG_LANES)
      write_gradient_ends(tile, recipe, at, REG_LANES);
    else
      write_gradient_ends(tile, recipe, at, tile->length - at);
  }
}

#endif
