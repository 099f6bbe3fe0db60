/* Sums, scales and writes one row after another, for calls so short that handing planes from one
 * kernel to the next would take as long as the arithmetic. It gives the bits of the passes. */
#ifndef NORMOPS_NORMALIZE_ROW_BY_ROW_H
#define NORMOPS_NORMALIZE_ROW_BY_ROW_H

#include "kernels/aligned.h"
#include "pipeline.h"

/* The line that starts `elements` further on. */
INLINE Line rest_of(Line line, const Recipe *recipe, size_t elements) {
  UNROLLED
  for (int op = 0; op < TYPED_OPERANDS; op++)
    if (has(recipe, op))
      line.data[op] = address(&line, recipe, op, elements);
  return line;
}

INLINE Sums sum_chunk(const Line *line, const Recipe *recipe, size_t length) {
  reg lanes[2][LINE_REGS];
  const Tile chunk = {.length = length};
  ROLLED
  for (size_t part = 0; part != LINE_REGS; part += sides_for(recipe))
    sum_lanes(&chunk, line, recipe, NULL, part * REG_LANES, (char *)&lanes[0][part]);
  Sums totals[LINE_REGS];
  EACH_PART (LINE_REGS)
    totals[part] = load_sums((const char *)&lanes[0][part], CACHE_LINE, recipe);
  return fold_line(totals);
}

/* The chunks of a long row are added in double. */
INLINE Sums sum_row(Line line, const Recipe *recipe, size_t length) {
  enum { CHUNK = TERMS_PER_CHUNK * LANES };
  double squares = 0, sum = 0;
  for (size_t left = length;; left -= CHUNK) {
    const Sums chunk = sum_chunk(&line, recipe, smaller(left, CHUNK));
    if (USUALLY(length <= CHUNK))
      return chunk;
    squares += LANE(chunk.squares, 0);
    sum += LANE(chunk.sum, 0);
    if (left <= CHUNK)
      return (Sums){.squares = reg_splat((real)squares), .sum = reg_splat((real)sum)};
    line = rest_of(line, recipe, CHUNK);
  }
}

/* A long row is cut where y reaches a cache line, so that no store straddles two. */
INLINE void write_row(Source source, const Recipe *recipe, size_t length) {
  const size_t gap = -(uintptr_t)source.line.data[OP_Y] % CACHE_LINE;
  const size_t head = length < MIN_CUT_TOGETHER ? 0 : gap / dtype_size(recipe->type[OP_Y]);
  for (Tile part = {.length = head ? head : length};; part.length = length) {
    write_line(&source, &part, recipe);
    length -= part.length;
    if (USUALLY(!length))
      return;
    source.line = rest_of(source.line, recipe, part.length);
  }
}

INLINE size_t run_row_by_row(const Tile *tile, const Recipe *recipe, const Constants *constants,
                             char *rstd) {
  ASSERT(has_its_operands(tile, recipe) && tile->sums);
  Source source = source_at(tile, recipe, 0);
  for (size_t row = 0;; next_line(&source.line, recipe, tile)) {
    const Sums sums = sum_row(source.line, recipe, tile->length);
    const Scales scales = scales_of(sums, recipe->mean, factors_of(constants));
    if (RARELY(!scales.trusted)) {
      const real both[] = {LANE(sums.squares, 0), LANE(sums.sum, 0)};
      memcpy(tile->sums, both, sizeof both);
      return row;
    }
    source.row = (RowScale){.rstd = scales.rstd, .shift = scales.shift};
    write_row(source, recipe, tile->length);
    if (rstd)
      memcpy(rstd + row * sizeof(real), &(real){LANE(scales.rstd, 0)}, sizeof(real));
    if (++row == tile->lines)
      return row;
  }
}

#endif
