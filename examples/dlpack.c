/* Normalizes a strided DLPack tensor in place. */
#include <math.h>
#include <normops/dlpack.h>
#include <stdio.h>

int main(void) {
  /* What a framework would export for the slice matrix[:, 1:]. */
  float matrix[2][3] = {{9, 3, 4}, {9, 5, 12}};
  int64_t shape[] = {2, 2}, strides[] = {3, 1};
  const DLTensor slice = {.data = matrix,
                          .device = {kDLCPU, 0},
                          .ndim = 2,
                          .dtype = {kDLFloat, 32, 1},
                          .shape = shape,
                          .strides = strides,
                          .byte_offset = sizeof(float)};

  normops_tensor x;
  if (normops_from_dlpack(&slice, &x) != NORMOPS_OK) {
    fprintf(stderr, "not a floating-point tensor on the CPU\n");
    return 1;
  }
  const normops_args args = normops_make_args(NORMOPS_L2, &x, &x, 0);
  if (normops_forward(&args) != NORMOPS_OK) {
    fprintf(stderr, "%s\n", normops_last_error());
    return 1;
  }

  for (int row = 0; row < 2; row++)
    printf("%g %g %g\n", matrix[row][0], matrix[row][1], matrix[row][2]);
  return matrix[1][0] == 9 && fabs(matrix[1][2] - 12.0 / 13) < 1e-6 ? 0 : 1;
}
