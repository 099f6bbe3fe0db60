/* Kernels add up a chunk of each row in their own lanes. The chunks are added in double. */
#include "reduce.h"
#include "piece.h"

enum { MAX_STAGED_LINES_ALONG = 16, LINES_AHEAD = 2 * LINES_PER_RUN };

/* A chunk is that many elements of that many lines. */
typedef struct {
  size_t lines, length;
  bool is_whole_row; /* so there is nothing to add in double */
  size_t sums;
  double *totals; /* for each sum and row, and then as many of what they have lost */
  char *lanes;
} Chunks;

static Chunks chunks_of(const Pass *pass, Workspace *workspace) {
  const Route *route = &pass->route;
  const Call *call = pass->call;
  const size_t lanes = pass->kernels->lanes;
  Chunks chunks = {.sums = sum_count(&pass->kernel->recipe)};
  if (route->across) { /* for same bits, a line is cut between rows */
    const size_t group = route->element_axes == 1 ? 1 : route->length / pass->rows;
    chunks.lines = LINES_PER_CHUNK;
    chunks.length = group == 1 ? PLANE_BYTES / CACHE_LINE * lanes
                               : round_down(PLANE_BYTES / CACHE_LINE * lanes, group);
    chunks.is_whole_row =
        group == 1 && route->line_run == call->cols && call->cols <= LINES_PER_CHUNK;
  } else {
    chunks.lines = pass->piece_lines;
    chunks.length = TERMS_PER_CHUNK * lanes;
    chunks.is_whole_row = route->length == call->cols && call->cols <= chunks.length;
  }
  char *next = plane(workspace->bytes, SQUARES + (takes(call, OP_DY) ? 4 : 2));
  chunks.totals = (double *)(void *)next;
  const size_t most_rows = route->whole_rows ? MAX_ROWS_ALONG : pass->rows;
  if (!chunks.is_whole_row)
    next += round_up(chunks.sums * most_rows * sizeof(double) << call->in_double, CACHE_LINE);
  chunks.lanes = next;
  return chunks;
}

static void choose_kernel(Pass *pass, bool computes_s, bool recentred) {
  const Call *call = pass->call;
  const Route *route = &pass->route;
  const bool is_backward = takes(call, OP_DY);
  const Kernel *list = pass->kernels->lists[route->narrow ? NARROW_SUMS : SUMS];
  Recipe wanted = {.mean = call->kind == NORMOPS_LAYER || recentred || is_backward,
                   .recentred = recentred || is_backward,
                   .across = route->across};
  wanted.type[OP_S] = call->type[OP_S];
  if (computes_s && keeps_s(call) && !has_flag(call, NORMOPS_GATE_FIRST) &&
      lies_in_lines(pass, OP_S) && lies_in_lines(pass, OP_X) &&
      !has_bit(route->constant, OP_RESIDUAL)) {
    Recipe fused = wanted;
    fused.type[OP_X] = call->type[OP_X];
    fused.type[OP_RESIDUAL] = call->type[OP_RESIDUAL];
    pass->kernel = find_kernel(list, &fused);
    if (pass->kernel)
      return;
  }
  if (computes_s) {
    wanted.type[OP_S] = (uint8_t)normops_reach_addends(pass);
    pass->stores_s = keeps_s(call);
  }
  if (is_backward) {
    wanted.type[OP_DY] = call->type[OP_DY];
    wanted.type[OP_WEIGHT] = call->type[OP_WEIGHT];
    wanted.offset = call->weight_offset != 0;
    wanted.uniform = !takes(call, OP_WEIGHT) || has_bit(route->constant, OP_WEIGHT);
  }
  pass->kernel = normops_choose(list, &wanted, pass->kernels->real);
}

static void prepare(Pass *pass, Batch *batch, bool recentred) {
  const Call *call = batch->call;
  const Route *route = &pass->route;
  const size_t lanes = batch->kernels->lanes;
  const bool computes_s = takes(call, OP_X) && !(keeps_s(call) && (recentred || batch->is_redo));
  const unsigned operands = BIT(OP_S) | BIT(OP_X) | BIT(OP_RESIDUAL) | BIT(OP_GATE) |
                            (takes(call, OP_DY) ? BIT(OP_DY) | BIT(OP_WEIGHT) : 0);
  normops_start_pass(pass, batch->rows.count);
  normops_route_sums(&pass->route, call, pass->rows, lanes, call->present & operands);
  choose_kernel(pass, computes_s, recentred);
  normops_reach_inputs(pass);

  pass->piece_lines = 0;
  const Chunks chunks = chunks_of(pass, batch->workspace);
  Limits limits = {1,     chunks.lines,
                   lanes, chunks.length,
                   false, pass->kernel->recipe.recentred ? CENTRE + 1 : 0};
  size_t lanes_bytes = 0;
  if (route->across) {
    limits.min_lines = route->narrow ? route->lines : LINES_PER_RUN;
  } else {
    /* The chunks of one segment must all come before those of the row's next. */
    const bool one_by_one = route->length > chunks.length && route->length != call->cols;
    const bool is_staged = pass->needs_work || pass->staged || takes(call, OP_DY);
    limits.max_lines = one_by_one ? 1 : is_staged ? MAX_STAGED_LINES_ALONG : MAX_ROWS_ALONG;
    limits.grain = (takes(call, OP_DY) ? TERMS_PER_GRADIENT_RUN : TERMS_PER_BLOCK) * lanes;
    lanes_bytes = limits.max_lines * chunks.sums * CACHE_LINE;
  }
  normops_lay_out(pass, chunks.lanes + lanes_bytes, batch->workspace, limits);
}

static uintptr_t ahead_for(const Batch *batch, const Pass *pass) {
  const Route *route = &pass->route;
  if (pass->needs_work || pass->access[OP_S].copied)
    return 0;
  if (!route->across)
    return batch->tuning.sum_ahead;
  if (route->lines > 2 * (size_t)LINES_AHEAD)
    return LINES_AHEAD * (uintptr_t)line_stride(route, OP_S);
  return batch->rows.count * (uintptr_t)batch->call->axes[0].stride[OP_S];
}

static bool sums_recentre(const Batch *batch, const Pass *pass) {
  return pass->route.narrow && batch->constants.mean && !batch->rows.recentred;
}

/* Leaves a chunk's sums in the lanes, or across in the planes. Returns its first row. */
static ptrdiff_t sum_chunk(const Batch *batch, Piece *piece, const Chunks *chunks, size_t line,
                           size_t lines, size_t element, size_t length) {
  const Pass *pass = piece->pass;
  const bool across = pass->route.across;
  const bool recentres = sums_recentre(batch, pass);
  ptrdiff_t first_row = 0;
  for (size_t down = 0; down < lines; down += pass->piece_lines) {
    for (size_t along = 0; along < length; along += pass->piece_length) {
      Tile tile;
      normops_place(piece, line + down, smaller(pass->piece_lines, lines - down), element + along,
                    smaller(pass->piece_length, length - along));
      normops_fill_tile(&tile, piece, true, CENTRE + 1);
      tile.sums = across ? plane(batch->rows.planes, SQUARES) + along * pass->kernels->real_size
                         : chunks->lanes;
      tile.resume = across ? down : along;
      tile.ahead = ahead_for(batch, pass);
      tile.constants = recentres ? &batch->constants : NULL;
      pass->kernel->run(&tile);
      if (!(down | along))
        first_row = piece->offset[OP_ROW];
    }
  }
  return first_row;
}

/* Adds the planes' sums, `terms` for each of `count` rows, to those rows' totals. */
static void add_to_totals(const Batch *batch, const Chunks *chunks, ptrdiff_t first_row,
                          size_t count, size_t terms) {
  const size_t rows = batch->rows.count;
  for (size_t sum = 0; sum < chunks->sums; sum++) {
    double *totals = chunks->totals + sum * rows + first_row;
    const Accumulation accumulation = {totals,
                                       batch->call->in_double ? totals + chunks->sums * rows : NULL,
                                       plane(batch->rows.planes, SQUARES + (int)sum),
                                       count,
                                       terms,
                                       terms,
                                       1,
                                       1};
    batch->kernels->accumulate(&accumulation);
  }
}

static void put_totals(const Batch *batch, const Chunks *chunks) {
  const size_t rows = batch->rows.count;
  const double *total = chunks->totals;
  for (int which = SQUARES; which < SQUARES + (int)chunks->sums; which++)
    for (size_t row = 0; row < rows; row++, total++)
      put(batch, which, row,
          batch->call->in_double && isfinite(*total) ? *total + total[chunks->sums * rows]
                                                     : *total);
}

static void reduce(Batch *batch, Pass *pass, bool recentred) {
  const Route *route = &pass->route;
  const size_t rows = batch->rows.count, real_size = batch->kernels->real_size;
  if (!fit_to_rows(pass, rows))
    prepare(pass, batch, recentred);
  const Chunks chunks = chunks_of(pass, batch->workspace);
  if (!chunks.is_whole_row)
    memset(chunks.totals, 0, chunks.sums * rows * sizeof(double) << batch->call->in_double);
  Piece piece;
  start_pieces(&piece, pass, &batch->rows);
  for (size_t line = 0, lines, left = 0; line < route->lines; line += lines, left -= lines) {
    left = left ? left : route->line_run;
    lines = smaller(chunks.lines, left);
    for (size_t element = 0; element < route->length; element += chunks.length) {
      const size_t length = smaller(chunks.length, route->length - element);
      const ptrdiff_t row = sum_chunk(batch, &piece, &chunks, line, lines, element, length);
      if (!route->across)
        batch->kernels->fold(chunks.lanes, lines, chunks.sums,
                             plane(batch->rows.planes, SQUARES) +
                                 (chunks.is_whole_row ? (size_t)row * real_size : 0));
      if (chunks.is_whole_row)
        continue;
      const size_t terms = route->across                ? route->length / rows
                           : line_stride(route, OP_ROW) ? 1
                                                        : lines;
      add_to_totals(batch, &chunks, row, (route->across ? length : lines) / terms, terms);
    }
  }
  batch->rows.recentred |= sums_recentre(batch, pass);
  if (!chunks.is_whole_row)
    put_totals(batch, &chunks);
  if (rows % batch->kernels->lanes &&
      (!chunks.is_whole_row || route->across || rows > chunks.lines))
    normops_pad_planes(batch, SQUARES, (int)chunks.sums);
}

void normops_sum(Batch *batch) { reduce(batch, &batch->sum, false); }

void normops_sum_again(Batch *batch) {
  batch->rows.recentred = true;
  reduce(batch, &batch->sum_again, true);
}
