#include "elements.h"
#include "kernels/simd/scalar.h"

INLINE double read_element(const char *from, normops_dtype dtype) {
  double value;
  if (dtype != NORMOPS_F64)
    return reg_load(from, dtype, 1);
  memcpy(&value, from, sizeof value);
  return value;
}

INLINE void write_element(char *to, normops_dtype dtype, double value) {
  if (dtype == NORMOPS_F64)
    memcpy(to, &value, sizeof value);
  else
    reg_store(to, dtype, dtype == NORMOPS_BF16 ? reg_ready_for_bf16((float)value) : (float)value,
              1);
}

double normops_round(double value, normops_dtype dtype) {
  char element[sizeof value];
  write_element(element, dtype, value);
  return read_element(element, dtype);
}

INLINE void copy_run(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                     size_t size, ptrdiff_t count) {
  if (to_stride == from_stride) {
    memcpy(to, from, (size_t)count * size);
    return;
  }
  for (ptrdiff_t i = 0; i < count; i++)
    memcpy(to + i * to_stride, from + i * from_stride, size);
}

INLINE void move_run(Movement movement, normops_dtype dtype, char *data, ptrdiff_t stride,
                     ptrdiff_t count, void *buffer) {
  const size_t size = dtype_size(dtype);
  double *values = buffer;
  if (movement == GATHER) {
    copy_run(buffer, (ptrdiff_t)size, data, stride, size, count);
  } else if (movement == SCATTER) {
    copy_run(data, stride, buffer, (ptrdiff_t)size, size, count);
  } else if (movement == READ_DOUBLES) {
    for (ptrdiff_t i = 0; i < count; i++)
      values[i] = read_element(data + i * stride, dtype);
  } else {
    for (ptrdiff_t i = 0; i < count; i++)
      write_element(data + i * stride, dtype, values[i]);
  }
}

static void add_run(char *data, ptrdiff_t stride, ptrdiff_t count, const double *values) {
  if (stride != 0) {
    for (ptrdiff_t i = 0; i < count; i++)
      *(double *)(void *)(data + i * stride) += values[i];
    return;
  }
  double total = 0;
  for (ptrdiff_t i = 0; i < count; i++)
    total += values[i];
  *(double *)(void *)data += total;
}

/* Contiguous runs at even strides, such as a group's channels in each pixel. */
typedef struct {
  char *to;
  const char *from;
  ptrdiff_t to_stride, from_stride;
  size_t count, bytes;
} Segments;

/* Two pieces of a constant size, which may overlap, need no call and no loop. */
INLINE void copy_in_pieces(Segments all, size_t piece) {
  const size_t second = all.bytes - piece;
  const uintptr_t next_block = all.count * (uintptr_t)all.from_stride;
  for (ptrdiff_t i = 0; i < (ptrdiff_t)all.count; i++) {
    char *to = all.to + i * all.to_stride;
    const char *from = all.from + i * all.from_stride;
    prefetch_address((uintptr_t)from + next_block);
    memcpy(to, from, piece);
    if (piece != all.bytes)
      memcpy(to + second, from + second, piece);
  }
}

/* A segment has at least two elements, and so four bytes. */
static void copy_segments(Movement movement, char *data, ptrdiff_t stride, size_t count,
                          size_t bytes, char *buffer) {
  const bool gathers = movement == GATHER;
  char *to = gathers ? buffer : data, *from = gathers ? data : buffer;
  const ptrdiff_t packed = (ptrdiff_t)bytes;
  const Segments all = {to,    from, gathers ? packed : stride, gathers ? stride : packed,
                        count, bytes};
  if (bytes <= 8)
    copy_in_pieces(all, 4);
  else if (bytes <= 16)
    copy_in_pieces(all, 8);
  else if (bytes <= 32)
    copy_in_pieces(all, 16);
  else if (bytes <= 64)
    copy_in_pieces(all, 32);
  else if (bytes <= 128)
    copy_in_pieces(all, 64);
  else
    copy_in_pieces(all, bytes);
}

void normops_move(Movement movement, const Space *space, int op, normops_dtype dtype, char *data,
                  size_t first, size_t count, void *buffer) {
  const bool copies = movement == GATHER || movement == SCATTER;
  const size_t size = copies ? dtype_size(dtype) : sizeof(double), segment = space->shape[0];
  const ptrdiff_t stride = space->stride[0][op];
  const bool in_segments = copies && (size_t)stride == size && space->ndim > 1;
  Cursor cursor;
  set_cursor(space, &cursor, first);
  for (size_t done = 0; done < count;) {
    const size_t run = smaller(count - done, run_at(space, &cursor));
    char *elements = data + offset_at(space, &cursor, op);
    void *slots = (char *)buffer + done * size;
    if (in_segments && run == segment) {
      const size_t segments = smaller((count - done) / segment, space->shape[1] - cursor.index[1]);
      copy_segments(movement, elements, space->stride[1][op], segments, segment * size, slots);
      cursor.index[1] += segments - 1; /* the last one is stepped over as any run is */
      done += (segments - 1) * segment;
    } else if (movement == ADD_DOUBLES)
      add_run(elements, stride, (ptrdiff_t)run, slots);
    else if (dtype == NORMOPS_F32)
      move_run(movement, NORMOPS_F32, elements, stride, (ptrdiff_t)run, slots);
    else if (dtype == NORMOPS_F16)
      move_run(movement, NORMOPS_F16, elements, stride, (ptrdiff_t)run, slots);
    else if (dtype == NORMOPS_BF16)
      move_run(movement, NORMOPS_BF16, elements, stride, (ptrdiff_t)run, slots);
    else
      move_run(movement, NORMOPS_F64, elements, stride, (ptrdiff_t)run, slots);
    move_cursor(space, &cursor, run);
    done += run;
  }
}
