/* The tensor calls as a program compiled against 1.0 knows them. Never edit this to follow
 * normops.h: those programs cannot. */
#ifndef TESTS_ABI_1_0_H
#define TESTS_ABI_1_0_H

#include <stddef.h>
#include <stdint.h>

enum { OK = 0, INVALID_ARGUMENT = 1 };
enum { F32 = 1 };
enum { RMS = 1, LAYER = 2 };

typedef struct {
  void *data;
  int32_t dtype, ndim;
  int64_t shape[8], strides[8];
} tensor_1_0;

typedef struct {
  void (*parallel_for)(void *context, void (*task)(void *arg, size_t index), void *arg,
                       size_t count);
  void *context;
  size_t threads;
} executor_1_0;

typedef struct {
  uint32_t struct_size;
  int32_t kind;
  uint32_t flags;
  int32_t num_axes, axes[8];
  double eps, weight_offset;
  const tensor_1_0 *x, *y, *weight, *bias, *residual, *residual_out;
  const tensor_1_0 *mean, *variance, *rstd, *norm;
  const executor_1_0 *executor;
  const void *reserved;
} args_1_0;

typedef struct {
  uint32_t struct_size, flags;
  const tensor_1_0 *dy, *dresidual_out, *dx, *dweight, *dbias;
} grads_1_0;

int32_t normops_forward(const args_1_0 *args);
int32_t normops_backward(const args_1_0 *args, const grads_1_0 *grads);
const char *normops_last_error(void);

#endif
