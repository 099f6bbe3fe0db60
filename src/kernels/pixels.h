/* The reduction of channels-last groups, for channel_sums.c: a line is a pixel, and each of its
 * elements has sums of its own. A run of pixels is added up in a register, and the runs in turn, so
 * no path from a term to a tile's sum has more than 31 roundings. */
#ifndef NORMOPS_PIXELS_H
#define NORMOPS_PIXELS_H

#include "addends.h"

INLINE void take_pixels(BatchState *state, const Line *first, const Tile *tile, Form form,
                        size_t pixels, size_t channel, size_t count) {
  LaneReader reader = {.scale.centre = load_floats(state->channels.centre + channel),
                       .line = from_column(*first, form, channel)};
  Sums run = no_sums();
  ROLLED
  do {
    take(&run, &reader, &reader.line, form, one_reg(0, count));
    prefetch_address((uintptr_t)reader.line.data[OP_S] + tile->sum_ahead);
    advance(&reader.line, form, tile->stride);
  } while (--pixels);
  float *sum = state->channels.sum + channel, *products = state->channels.products + channel;
  store_floats(sum, load_floats(sum) + run.sum);
  store_floats(products, load_floats(products) + run.products);
}

INLINE void sum_pixels(const Tile *tile, Form form, BatchState *state) {
  form |= HAS_MEAN | RECENTRED; /* with a centre of 0, this one form serves every kind */
  const size_t rest = tile->length % REG_LANES, whole = tile->length - rest;
  size_t first = 0;
  do {
    const size_t pixels = smaller(PIXEL_RUN, tile->lines - first);
    const Line line = line_of(tile, first);
    for (size_t at = 0; at != whole; at += REG_LANES)
      take_pixels(state, &line, tile, form, pixels, at, REG_LANES);
    if (rest)
      take_pixels(state, &line, tile, form, pixels, whole, rest);
    first += pixels;
  } while (first != tile->lines);
}

#endif
