/* Forward's last pass over a line whose pieces cut a block of q, or part the halves of a rotation.
 * Some elements are computed twice, so nothing that may be an input is written before its last use.
 */
#include "output_pass.h"

/* Leaves in HALVES some elements of y's first half, and then their partners. */
static void rotate_pairs(Piece *piece, size_t line, size_t first, size_t count, bool may_store_s) {
  const size_t bytes = count * piece->pass->kernels->real_size;
  const Lines halves = {region_of(piece, HALVES), 0};
  for (size_t half = 0; half < 2; half++) {
    normops_locate_piece(piece, line, 1, half * piece->pass->call->rotary_pairs + first, count);
    normops_compute_v(piece, may_store_s);
    memcpy(halves.data + half * bytes, region_of(piece, WORK), bytes);
  }
  normops_rotate(piece, halves, halves, 2 * count, first, count);
}

static Lines in_halves(const Piece *piece, size_t half, size_t count) {
  return (Lines){region_of(piece, HALVES) + half * count * piece->pass->kernels->real_size, 0};
}

static void store_y(const Piece *piece, Lines from) {
  if (takes(piece->pass->call, OP_Y))
    normops_store(piece, OP_Y, from);
}

/* Writes y, and an s that is stored last. */
static void write_rotated_line(Piece *piece, size_t line) {
  const Pass *pass = piece->pass;
  const size_t pairs = pass->call->rotary_pairs, length = pass->route.length;
  for (size_t first = 0; first < pairs; first += pass->piece_length) {
    const size_t count = smaller(pass->piece_length, pairs - first);
    rotate_pairs(piece, line, first, count, true);
    for (size_t half = 0; half < 2; half++) {
      normops_locate_piece(piece, line, 1, half * pairs + first, count);
      store_y(piece, in_halves(piece, half, count));
    }
  }
  for (size_t at = 2 * pairs; at < length; at += pass->piece_length) {
    normops_locate_piece(piece, line, 1, at, smaller(pass->piece_length, length - at));
    normops_compute_v(piece, true);
    store_y(piece, in_work(piece));
  }
}

/* Collects consecutive elements of a rotated line in SPAN, and writes to no tensor. */
static FloatLines collect_span(Piece *piece, size_t line, size_t start, size_t length) {
  const Pass *pass = piece->pass;
  const size_t pairs = pass->call->rotary_pairs, end = start + length;
  float *span = (float *)(void *)region_of(piece, SPAN);
  for (size_t at = start, count; at < end; at += count) {
    const size_t half = at / pairs;
    count = smaller(pass->piece_length, (half < 2 ? smaller(end, (half + 1) * pairs) : end) - at);
    if (half < 2) {
      rotate_pairs(piece, line, at % pairs, count, false);
    } else {
      normops_locate_piece(piece, line, 1, at, count);
      normops_compute_v(piece, false);
    }
    normops_convert(pass->kernels, (Lines){(char *)(span + (at - start)), 0}, NORMOPS_F32,
                    half < 2 ? in_halves(piece, half, count) : in_work(piece), pass->kernels->real,
                    1, count);
  }
  return (FloatLines){span, line, 1, start, length};
}

/* Some consecutive elements of y. If it is their last use, they are written too, unless they have
 * partners that still need their inputs. */
static FloatLines floats_at(Piece *piece, size_t line, size_t start, size_t length, bool is_last) {
  if (piece->pass->cuts_pairs)
    return collect_span(piece, line, start, length);
  normops_locate_piece(piece, line, 1, start, length);
  if (is_last)
    normops_write_y(piece);
  else
    normops_compute_y(piece, false);
  return normops_work_as_floats(piece);
}

/* A block longer than `most` is computed twice: for its range, and then to be written. */
static void quantize_long_block(Piece *piece, size_t line, size_t start, size_t most) {
  const Pass *pass = piece->pass;
  const size_t end = start + pass->call->block_length;
  Range range = {0, 0};
  for (size_t at = start; at < end && !has_flag(pass->call, NORMOPS_GIVEN_SCALE); at += most) {
    const FloatLines y = floats_at(piece, line, at, smaller(most, end - at), false);
    pass->kernels->in_float->widen_range(y.values, y.length, &range);
  }
  for (size_t at = start; at < end; at += most)
    quantize_in_pass(piece, floats_at(piece, line, at, smaller(most, end - at), true), &range);
}

static void quantize_line(Piece *piece, size_t line) {
  const Pass *pass = piece->pass;
  const size_t most = pass->cuts_pairs ? SPAN_FLOATS : pass->piece_length;
  const size_t block = pass->call->block_length, end = piece->area.end_element;
  const size_t step = larger(block, round_down(most, block));
  for (size_t at = piece->area.element; at < end; at += step)
    if (block > most)
      quantize_long_block(piece, line, at, most);
    else
      quantize_in_pass(piece, floats_at(piece, line, at, smaller(step, end - at), true), NULL);
}

void normops_write_long_line(Piece *piece, size_t line) {
  const Pass *pass = piece->pass;
  if (pass->quantizes)
    quantize_line(piece, line);
  if (pass->cuts_pairs && (takes(pass->call, OP_Y) || pass->stores_s))
    write_rotated_line(piece, line);
}
