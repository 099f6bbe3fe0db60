/* Takes a pass through its pieces, and gets their operands to and from the kernels. A piece is some
 * elements of some lines. */
#ifndef NORMOPS_RUN_PIECE_H
#define NORMOPS_RUN_PIECE_H

#include "plan/pass.h"

/* Some rows at even strides, and their places in the planes. */
typedef struct {
  char *data[OPERANDS];
  char *planes;
  size_t count;
  bool recentred; /* their scale and centre are not just 1 and 0 */
} Rows;

typedef struct {
  char *data;
  ptrdiff_t stride; /* bytes from one line to the next */
} Lines;

typedef struct {
  const Pass *pass;
  const Rows *rows;
  Workspace *workspace;
  size_t line, lines, element, length;
  ptrdiff_t offset[OP_ROW + 1]; /* of its first element, by operand */
  uint32_t phase;               /* its first element's place on all but the last axis of a line */

  struct {
    size_t line, lines, element, length;
  } chunk;
  Area area; /* that it goes through */
  size_t line_run, left_in_run;
  bool starts_chunk, ends_chunk;

  /* What the strips that lines share, and SPREAD, still hold from an earlier piece. */
  unsigned holding;
  struct {
    ptrdiff_t offset;
    uint32_t phase, length;
  } held[OP_ROW + 1];
} Piece;

/* piece.c: points the piece at some lines, which lie within one run of the route's. */
void normops_locate_piece(Piece *piece, size_t line, size_t lines, size_t element, size_t length);

#define ALL_SLICES SIZE_MAX

/* Under AddressSanitizer, a pass can touch nothing but its planes and its regions. */
INLINE void start_pieces(Piece *piece, const Pass *pass, const Rows *rows, Workspace *workspace,
                         size_t slice) {
  piece->pass = pass;
  piece->rows = rows;
  piece->workspace = workspace;
  const Route *route = &pass->route;
  piece->left_in_run = piece->line_run = route->whole_rows ? rows->count : route->line_run;
  piece->area = (Area){0, route->whole_rows ? rows->count : route->lines, 0, route->length};
  if (RARELY(pass->slices.count > 1) && slice != ALL_SLICES) {
    piece->area = normops_area_of(pass, slice);
    piece->left_in_run -= piece->area.line % piece->line_run;
  }
  piece->chunk.line = piece->area.line;
  piece->chunk.element = piece->area.end_element;
  piece->chunk.lines = piece->chunk.length = 0;
  piece->ends_chunk = true;
  piece->holding = 0;
  const Layout *layout = &pass->layout;
  poison(workspace->bytes + layout->start, sizeof *workspace - layout->start);
  for (const Region *region = layout->regions; region != layout->regions + REGIONS; region++)
    unpoison(workspace->bytes + region->offset, region->bytes);
}

INLINE void end_pieces(const Piece *piece) { unpoison(piece->workspace, sizeof *piece->workspace); }

/* Chunks go along the lines first, and then on to the next lines. */
INLINE bool next_chunk(Piece *piece) {
  const Pass *pass = piece->pass;
  piece->chunk.element += piece->chunk.length;
  if (piece->chunk.element == piece->area.end_element) {
    piece->chunk.element = piece->area.element;
    piece->chunk.line += piece->chunk.lines;
    if (piece->chunk.line == piece->area.end_line)
      return false;
    const size_t left = piece->left_in_run ? piece->left_in_run : piece->line_run;
    piece->chunk.lines =
        smaller(pass->chunk_lines, smaller(left, piece->area.end_line - piece->chunk.line));
    piece->left_in_run = left - piece->chunk.lines;
  }
  piece->chunk.length = smaller(pass->chunk_length, piece->area.end_element - piece->chunk.element);
  return true;
}

/* The pieces of a chunk go likewise. After the last one, it ends the pieces and returns false. */
INLINE bool next_piece(Piece *piece) {
  piece->starts_chunk = piece->ends_chunk;
  if (piece->starts_chunk && !next_chunk(piece)) {
    end_pieces(piece);
    return false;
  }
  const size_t end_line = piece->chunk.line + piece->chunk.lines;
  const size_t end_element = piece->chunk.element + piece->chunk.length;
  size_t line = piece->chunk.line, element = piece->chunk.element;
  if (!piece->starts_chunk) {
    const bool goes_along = piece->element + piece->length != end_element;
    line = goes_along ? piece->line : piece->line + piece->lines;
    element = goes_along ? piece->element + piece->length : element;
  }
  const size_t lines = smaller(piece->pass->piece_lines, end_line - line);
  const size_t length = smaller(piece->pass->piece_length, end_element - element);
  piece->ends_chunk = line + lines == end_line && element + length == end_element;
  normops_locate_piece(piece, line, lines, element, length);
  return true;
}

INLINE char *region_of(const Piece *piece, int region) {
  return piece->workspace->bytes + piece->pass->layout.regions[region].offset;
}

/* An operand's own strip, or else the one that it shares. */
INLINE char *strip_of(const Piece *piece, int op) {
  const Pass *pass = piece->pass;
  return region_of(piece, has_bit(pass->own_strips, op)   ? op
                          : has_bit(pass->take_turns, op) ? TURNS
                                                          : WORK);
}

INLINE Lines in_tensor(const Piece *piece, int op) {
  return (Lines){piece->rows->data[op] + piece->offset[op], line_stride(&piece->pass->route, op)};
}

/* A region as a strip of reals. */
INLINE Lines in_strip(const Piece *piece, int region, StripShape shape) {
  const size_t reals = shape == WHOLE ? piece->length : shape == UNIFORM;
  return (Lines){region_of(piece, region), (ptrdiff_t)(reals * piece->pass->kernels->real_size)};
}

INLINE Lines in_work(const Piece *piece) { return in_strip(piece, WORK, WHOLE); }

/* Where the pass's last kernel writes y or dx. */
INLINE Lines result_of(const Piece *piece) {
  return piece->pass->access[OP_Y].in_place ? in_tensor(piece, OP_Y) : in_work(piece);
}

INLINE void set_operand(Tile *tile, int op, Lines lines) {
  tile->data[op] = lines.data;
  tile->stride[op] = lines.stride;
}

/* strips.c: copies and converts an input into its strip. */
Lines normops_load_into_strip(Piece *piece, int op);

/* An input as its kernel takes it. */
INLINE Lines fetch(Piece *piece, int op) {
  return piece->pass->access[op].in_place ? in_tensor(piece, op)
                                          : normops_load_into_strip(piece, op);
}

/* Reals into an output, or onto its running sums. Only the output's own strip is overwritten. */
void normops_store(const Piece *piece, int op, Lines from);

/* Gives each element of a line its row's scales, and returns those planes. */
const char *normops_spread_scales(Piece *piece);

/* Converts lines between reals and another type, in place if they shrink. */
void normops_convert(const Kernels *kernels, Lines to, normops_dtype to_type, Lines from,
                     normops_dtype from_type, size_t lines, size_t length);

enum { STAGE_AHEAD_BYTES = 1024 }; /* as a Tile's `ahead` */

/* piece.c: runs a list of stages, with the work strip between them. With `as_fp32`, double lanes
 * round each result as float lanes would. */
void normops_run_stages(Piece *piece, const StageList *list, Lines from, Lines to, bool as_fp32);

/* Runs the stages before the norm, and stores s if the pass does that and `may_store`. */
Lines normops_compute_s(Piece *piece, bool may_store);

/* A tile with all that the pass's main kernel reads. */
void normops_fill_tile(Tile *tile, Piece *piece, bool may_store_s);

#endif
