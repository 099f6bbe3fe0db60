/* The first pass: each row's sums. Kernels add up a chunk in their own lanes, and a row's chunks
 * are added in double. */
#include "steps.h"

static size_t sums_of(const Pass *pass) { return sum_count(&pass->kernel->recipe); }

/* For each sum and row; in an F64 call, followed by what each has lost to rounding. */
static double *totals_of(const Piece *piece) { return (double *)(void *)region_of(piece, TOTALS); }

/* Leaves the sums in the lanes, or across rows in the planes. */
static void sum_piece(Piece *piece, const Constants *recentre_with) {
  const Pass *pass = piece->pass;
  const size_t down = piece->line - piece->chunk.line,
               along = piece->element - piece->chunk.element;
  Tile tile;
  normops_fill_tile(&tile, piece, true);
  tile.sums = pass->route.across
                  ? plane(piece->rows->planes, SQUARES) + along * pass->kernels->real_size
                  : region_of(piece, LANE_SUMS);
  tile.resume = pass->route.across ? down : along;
  tile.constants = recentre_with;
  pass->kernel->run(&tile);
}

/* Adds a chunk's sums, from the planes, to the totals of its rows. */
static void add_to_totals(const Piece *piece, ptrdiff_t first_row) {
  const Pass *pass = piece->pass;
  const Route *route = &pass->route;
  const size_t rows = piece->rows->count;
  const size_t values = route->across ? piece->chunk.length : piece->chunk.lines;
  const size_t per_row = route->across                ? route->length / rows
                         : line_stride(route, OP_ROW) ? 1
                                                      : values;
  for (size_t sum = 0; sum < sums_of(pass); sum++) {
    double *totals = totals_of(piece) + sum * rows + first_row;
    const Accumulation accumulation = {.totals = totals,
                                       .lost = pass->call->in_double ? totals + sums_of(pass) * rows
                                                                     : NULL,
                                       .values = plane(piece->rows->planes, SQUARES + (int)sum),
                                       .count = values / per_row,
                                       .terms = per_row,
                                       .step = per_row,
                                       .term_step = 1,
                                       .stride = 1};
    pass->kernels->accumulate(&accumulation);
  }
}

static void finish_chunk(const Piece *piece, ptrdiff_t first_row) {
  const Pass *pass = piece->pass;
  if (!pass->route.across)
    pass->kernels->fold(region_of(piece, LANE_SUMS), piece->chunk.lines, sums_of(pass),
                        plane(piece->rows->planes, SQUARES) +
                            (pass->has_totals ? 0 : (size_t)first_row * pass->kernels->real_size));
  if (pass->has_totals)
    add_to_totals(piece, first_row);
}

static void put_totals(const Batch *batch, const double *total, size_t sums) {
  const size_t rows = batch->rows.count;
  for (int which = SQUARES; which < SQUARES + (int)sums; which++)
    for (size_t row = 0; row < rows; row++, total++)
      put(batch, which, row,
          batch->call->in_double && isfinite(*total) ? *total + total[sums * rows] : *total);
}

static void run_sums(Batch *batch, PassKind kind) {
  const size_t rows = batch->rows.count;
  const Pass *pass = pass_for(batch, &batch->plan->sums, &batch->other_sums, kind, rows);
  /* The kernels for narrow rows move the centres of those with a large mean on their way. */
  const Constants *constants = &batch->row_plan->constants;
  const bool recentres = pass->route.narrow && constants->mean && !batch->rows.recentred;
  Piece piece;
  start_pieces(&piece, pass, &batch->rows, batch->workspace);
  if (pass->has_totals)
    memset(totals_of(&piece), 0, sums_of(pass) * rows * sizeof(double) << batch->call->in_double);
  for (ptrdiff_t first_row = 0; next_piece(&piece);) {
    if (piece.starts_chunk)
      first_row = piece.offset[OP_ROW];
    sum_piece(&piece, recentres ? constants : NULL);
    if (piece.ends_chunk)
      finish_chunk(&piece, first_row);
  }
  batch->rows.recentred |= recentres;
  if (pass->has_totals)
    put_totals(batch, totals_of(&piece), sums_of(pass));
  if (pass->has_totals || pass->route.across || rows > pass->chunk_lines) /* one fold pads too */
    normops_pad_planes(batch, SQUARES, (int)sums_of(pass));
}

void normops_sum(Batch *batch) { run_sums(batch, batch->row_plan->first_sums); }

void normops_sum_again(Batch *batch) {
  batch->rows.recentred = true;
  run_sums(batch, batch->row_plan->second_sums);
}
