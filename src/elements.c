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

void normops_move(Movement movement, const Space *space, int op, normops_dtype dtype, char *data,
                  size_t first, size_t count, void *buffer) {
  const size_t size =
      movement == GATHER || movement == SCATTER ? dtype_size(dtype) : sizeof(double);
  const ptrdiff_t stride = space->stride[0][op];
  Cursor cursor;
  set_cursor(space, &cursor, first);
  for (size_t done = 0; done < count;) {
    const size_t run = smaller(count - done, run_at(space, &cursor));
    char *elements = data + offset_at(space, &cursor, op);
    void *slots = (char *)buffer + done * size;
    if (movement == ADD_DOUBLES)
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
