/* The output kernel's loop over lines. Where there are registers for it, it takes four lines at
 * once, which share a loop's bookkeeping and the conversion of their parameters. */
#ifndef NORMOPS_NORMALIZE_FOUR_ROWS_H
#define NORMOPS_NORMALIZE_FOUR_ROWS_H

#include "narrow.h"

enum { PAIR = 2 * REG_LANES };

/* Where converting fp16 is the limit, s is widened by a shift, which shrinks it by 2^112. rstd
 * grows by as much, so each product is the same. */
INLINE bool shrinks_s(const Recipe *recipe) {
  return HAS_SLOW_F16 && recipe->type[OP_S] == NORMOPS_F16;
}

/* That needs finite rows, and an rstd that stays finite too. A NaN or an infinity makes a row's own
 * rstd NaN or 0. */
INLINE bool can_shrink(const Tile *tile, const char *scales) {
  bool can = !tile->given_scales;
  EACH_PART (FOUR_ROWS) {
    const real rstd = reals(scales, RSTD)[(ptrdiff_t)part * tile->scale_stride];
    can &= rstd > 0 && rstd < (real)0x1p16;
  }
  return can;
}

INLINE void compute_pair(reg *pair, const Source *source, const Recipe *recipe, size_t at) {
#if HAS_SLOW_F16 && !IN_DOUBLE
  if (shrinks_s(recipe)) {
    Source grown = *source;
    grown.row.rstd *= 0x1p112F;
    EACH_PART (2) {
      const Position position = position_of_part(at, part, false);
      const reg s = floats_load_shrunk_f16(address(&source->line, recipe, OP_S, position.at));
      pair[part] = y_of(&grown, recipe, s, position);
    }
    return;
  }
#endif
  compute_step(pair, source, recipe, at, 2, false);
}

/* Four rows at once gain 5 to 20% for 16-bit rows with weights, for the wide rows of layer norm,
 * and for short bf16 rows without weights. NEON gains only by the shared conversions. */
INLINE bool takes_four_rows(const Tile *tile, const Recipe *recipe) {
  const normops_dtype dtype = recipe->type[OP_S];
  if (dtype != recipe->type[OP_Y] || !HAS_FOUR_ROW_LOOP || recipe->uniform || recipe->operation ||
      recipe->rounding == ANY_ROUNDING || tile->lines < FOUR_ROWS || tile->recentred)
    return false;
  if (LINE_REGS > 1 && dtype_size(recipe->type[OP_WEIGHT]) != 2)
    return false;
  if (!has(recipe, OP_WEIGHT))
    return dtype == NORMOPS_BF16 && tile->length < (size_t)MIN_BLOCKED_TERMS * LANES;
  return (dtype != NORMOPS_F32 || has(recipe, OP_BIAS)) && !tile->stride[OP_WEIGHT] &&
         !(has(recipe, OP_BIAS) && tile->stride[OP_BIAS]);
}

INLINE void prefetch_four_rows(const Source *sources, const Recipe *recipe, size_t at,
                               uintptr_t ahead) {
  EACH_PART (FOUR_ROWS)
    prefetch(&sources[part].line, recipe, OP_S, at, PAIR, ahead);
}

INLINE void write_four_rows(const Source *sources, const Tile *tile, const Recipe *recipe) {
  const size_t length = tile->length;
  size_t at = 0;
  for (; at != round_down(length, PAIR); at += PAIR) {
    reg steps[FOUR_ROWS][2];
    EACH_PART (FOUR_ROWS)
      compute_pair(steps[part], &sources[part], recipe, at);
    if (RARELY(tile->ahead)) {
      const size_t here = opaque(at);
      prefetch_four_rows(sources, recipe, here, tile->ahead);
      if (tile->stream) {
        EACH_PART (FOUR_ROWS)
          store_step(&sources[part].line, recipe, here, steps[part], 2, true);
        continue;
      }
    }
    EACH_PART (FOUR_ROWS)
      store_step(&sources[part].line, recipe, at, steps[part], 2, false);
  }
  if (at != length && RARELY(tile->ahead))
    prefetch_four_rows(sources, recipe, opaque(at), tile->ahead);
  ROLLED
  for (; at < length; at += REG_LANES) {
    const size_t count = smaller(length - at, REG_LANES);
    reg y[FOUR_ROWS];
    EACH_PART (FOUR_ROWS)
      y[part] = y_at(&sources[part], recipe, at, count, false);
    EACH_PART (FOUR_ROWS)
      store_one(&sources[part].line, recipe, at, y[part], count);
  }
}

INLINE void write_lines(const Tile *tile, const Recipe *recipe) {
  ASSERT(!tile->stream || (tile->ahead && y_is_aligned(tile)));
  const size_t written = is_narrow(tile, recipe) ? write_narrow_lines(tile, recipe) : 0;
  size_t lines = tile->lines - written;
  if (!lines)
    return;
  Source next = source_at(tile, recipe, written);
  next.scales += written * sizeof(real);
  if (takes_four_rows(tile, recipe)) {
    for (; lines >= FOUR_ROWS; lines -= FOUR_ROWS) {
      if (shrinks_s(recipe) && !can_shrink(tile, next.scales))
        break;
      Source sources[FOUR_ROWS];
      start_lines(sources, FOUR_ROWS, &next, recipe, tile);
      write_four_rows(sources, tile, recipe);
    }
  }
  for (; lines > 0; lines--) {
    start_line(&next, recipe);
    write_line(&next, tile, recipe);
    end_line(&next, recipe, tile);
  }
}

#endif
