/* The first pass: each row's sums. Kernels add up a chunk in their own lanes, and a row's chunks
 * are added in double, in order. Threads only list their chunks' sums, which the caller then adds
 * in that same order. */
#include "steps.h"
#include "team.h"

static size_t sums_of(const Pass *pass) { return sum_count(&pass->kernel->recipe); }

/* For each sum and row; in an F64 call, followed by what each has lost to rounding. */
static double *totals_of(const Piece *piece) { return (double *)(void *)region_of(piece, TOTALS); }

/* A chunk has a value of each sum for each element across rows, and else for each line. */
static size_t values_of_chunk(const Piece *piece) {
  return piece->pass->route.across ? piece->chunk.length : piece->chunk.lines;
}

/* Where the first of the sums of a chunk's values lie, and the bytes from one sum to the next. */
static Lines in_planes(const Piece *piece, ptrdiff_t row) {
  return (Lines){plane(piece->workspace->bytes, SQUARES) +
                     row * (ptrdiff_t)piece->pass->kernels->real_size,
                 PLANE_BYTES};
}

static Lines in_list(const Piece *piece, Team *team) {
  const Pass *pass = piece->pass;
  const Route *route = &pass->route;
  const size_t line = piece->chunk.line, element = piece->chunk.element, run = route->line_run;
  const size_t index =
      route->across
          ? (line / run * divide_up(run, pass->chunk_lines) + line % run / pass->chunk_lines) *
                    route->length +
                element
          : element / pass->chunk_length * route->lines + line;
  return (Lines){team->spare + index * pass->kernels->real_size,
                 (ptrdiff_t)(chunk_sums_bytes(pass) / sums_of(pass))};
}

static void copy_sums(const Piece *piece, Lines to, Lines from) {
  for (ptrdiff_t sum = 0; sum < (ptrdiff_t)sums_of(piece->pass); sum++)
    memcpy(to.data + sum * to.stride, from.data + sum * from.stride,
           values_of_chunk(piece) * piece->pass->kernels->real_size);
}

static void screen_inputs(Piece *piece, const Tile *tile) {
  EACH_BIT (op, piece->pass->screened)
    piece->pass->kernels->screen(tile->data[op],
                                 tile->length * (tile->stride[op] ? tile->lines : 1));
  piece->holding = 0; /* the strips no longer hold what was loaded */
}

/* Adds a piece to its chunk's sums. The last one leaves those in the planes, from `row` on. */
static void sum_piece(Piece *piece, const Constants *recentre_with, ptrdiff_t row) {
  const Pass *pass = piece->pass;
  const size_t down = piece->line - piece->chunk.line,
               along = piece->element - piece->chunk.element;
  Tile tile;
  normops_fill_tile(&tile, piece, true);
  if (RARELY(pass->screened))
    screen_inputs(piece, &tile);
  tile.sums =
      pass->route.across ? in_planes(piece, (ptrdiff_t)along).data : region_of(piece, LANE_SUMS);
  tile.resume = pass->route.across ? down : along;
  tile.constants = recentre_with;
  pass->kernel->run(&tile);
  if (piece->ends_chunk && !pass->route.across)
    pass->kernels->fold(tile.sums, piece->chunk.lines, sums_of(pass), in_planes(piece, row).data);
}

static void add_to_totals(const Piece *piece, ptrdiff_t first_row, Lines sums) {
  const Pass *pass = piece->pass;
  const Route *route = &pass->route;
  const size_t rows = piece->rows->count, values = values_of_chunk(piece);
  const size_t per_row = route->across                ? route->length / rows
                         : line_stride(route, OP_ROW) ? 1
                                                      : values;
  for (size_t sum = 0; sum < sums_of(pass); sum++) {
    double *totals = totals_of(piece) + sum * rows + first_row;
    const Accumulation accumulation = {.totals = totals,
                                       .lost = pass->call->in_double ? totals + sums_of(pass) * rows
                                                                     : NULL,
                                       .values = sums.data + (ptrdiff_t)sum * sums.stride,
                                       .count = values / per_row,
                                       .terms = per_row,
                                       .step = per_row,
                                       .term_step = 1,
                                       .stride = 1};
    pass->kernels->accumulate(&accumulation);
  }
}

static void sum_chunks(Piece *piece, const Constants *recentre_with) {
  const bool has_totals = piece->pass->has_totals;
  for (ptrdiff_t first_row = 0; next_piece(piece);) {
    if (piece->starts_chunk)
      first_row = piece->offset[OP_ROW];
    sum_piece(piece, recentre_with, has_totals ? 0 : first_row);
    if (piece->ends_chunk && has_totals)
      add_to_totals(piece, first_row, in_planes(piece, 0));
  }
}

static void list_chunks(const PassJob *job, size_t slice, Workspace *workspace) {
  Piece piece;
  start_pieces(&piece, job->pass, job->rows, workspace, slice);
  while (next_piece(&piece)) {
    sum_piece(&piece, NULL, 0);
    if (piece.ends_chunk)
      copy_sums(&piece, in_list(&piece, job->batch->team), in_planes(&piece, 0));
  }
}

static void add_listed_chunks(Piece *piece, Team *team) {
  while (next_chunk(piece)) {
    normops_locate_piece(piece, piece->chunk.line, 1, piece->chunk.element, 1);
    if (piece->pass->has_totals)
      add_to_totals(piece, piece->offset[OP_ROW], in_list(piece, team));
    else
      copy_sums(piece, in_planes(piece, piece->offset[OP_ROW]), in_list(piece, team));
  }
  end_pieces(piece);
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
  const bool is_handed_out =
      batch->team && pass->slices.count > 1 && chunk_sums_bytes(pass) <= batch->team->spare_bytes;
  if (is_handed_out)
    normops_hand_out_slices(&(PassJob){batch, pass, &batch->rows}, list_chunks);
  /* The kernels for narrow rows move the centres of those with a large mean on their way. */
  const Constants *constants = &batch->row_plan->constants;
  const bool recentres = pass->route.narrow && constants->mean && !batch->rows.recentred;
  Piece piece;
  start_pieces(&piece, pass, &batch->rows, batch->workspace, ALL_SLICES);
  if (pass->has_totals)
    memset(totals_of(&piece), 0, sums_of(pass) * rows * sizeof(double) << batch->call->in_double);
  if (is_handed_out)
    add_listed_chunks(&piece, batch->team);
  else
    sum_chunks(&piece, recentres ? constants : NULL);
  batch->rows.recentred |= recentres;
  if (pass->has_totals)
    put_totals(batch, totals_of(&piece), sums_of(pass));
  /* The fold of a single chunk has padded the planes already. */
  if (pass->has_totals || pass->route.across || rows > pass->chunk_lines || is_handed_out)
    normops_pad_planes(batch, SQUARES, (int)sums_of(pass));
}

void normops_sum(Batch *batch) { run_sums(batch, batch->row_plan->first_sums); }

void normops_sum_screened(Batch *batch) { run_sums(batch, SCREENED_SUMS); }

void normops_sum_again(Batch *batch) {
  batch->rows.recentred = true;
  run_sums(batch, batch->row_plan->second_sums);
}
