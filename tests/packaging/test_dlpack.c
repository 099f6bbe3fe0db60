/* The DLPack adapter, against the installed headers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <normops/dlpack.h>

static float data[32];
static int64_t shape[NORMOPS_MAX_DIMS + 1] = {2, 3, 4, 1, 1, 1, 1, 1, 1};
static const DLTensor DENSE = {
    .data = data, .device = {kDLCPU, 0}, .ndim = 3, .dtype = {kDLFloat, 32, 1}, .shape = shape};

static normops_tensor accepted(const DLTensor *source) {
  normops_tensor tensor = {0};
  assert_int_equal(normops_from_dlpack(source, &tensor), NORMOPS_OK);
  return tensor;
}

static void assert_refused(const DLTensor *source, normops_status status) {
  normops_tensor tensor, before;
  memset(&tensor, 0x5A, sizeof tensor);
  memset(&before, 0x5A, sizeof before);
  assert_int_equal(normops_from_dlpack(source, &tensor), status);
  assert_memory_equal(&tensor, &before, sizeof tensor);
}

static void null_strides_mean_row_major(void **state) {
  (void)state;
  const int64_t strides[] = {12, 4, 1};
  const normops_tensor tensor = accepted(&DENSE);
  assert_ptr_equal(tensor.data, data);
  assert_int_equal(tensor.ndim, 3);
  assert_memory_equal(tensor.shape, shape, sizeof strides);
  assert_memory_equal(tensor.strides, strides, sizeof strides);
}

static void strides_and_byte_offset_are_kept(void **state) {
  (void)state;
  int64_t strides[] = {-16, 1, 3};
  DLTensor source = DENSE;
  source.strides = strides;
  source.byte_offset = 16 * sizeof(float);
  const normops_tensor tensor = accepted(&source);
  assert_ptr_equal(tensor.data, data + 16);
  assert_memory_equal(tensor.strides, strides, sizeof strides);
}

static void each_float_type_is_mapped(void **state) {
  (void)state;
  const DLDataType types[] = {
      {kDLFloat, 32, 1}, {kDLFloat, 16, 1}, {kDLBfloat, 16, 1}, {kDLFloat, 64, 1}};
  const normops_dtype dtypes[] = {NORMOPS_F32, NORMOPS_F16, NORMOPS_BF16, NORMOPS_F64};
  DLTensor source = DENSE;
  for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
    source.dtype = types[i];
    assert_int_equal(accepted(&source).dtype, dtypes[i]);
  }
}

static void every_rank_is_accepted(void **state) {
  (void)state;
  DLTensor source = DENSE;
  for (source.ndim = 0; source.ndim <= NORMOPS_MAX_DIMS; source.ndim++) {
    source.shape = source.ndim ? shape : NULL;
    assert_int_equal(accepted(&source).ndim, source.ndim);
  }
}

static void null_data_stays_null(void **state) {
  (void)state;
  DLTensor source = DENSE;
  source.data = NULL;
  source.byte_offset = 64;
  assert_null(accepted(&source).data);
}

static void pinned_host_memory_is_accepted(void **state) {
  (void)state;
  const DLDeviceType devices[] = {kDLCUDAHost, kDLROCMHost};
  DLTensor source = DENSE;
  for (size_t i = 0; i < sizeof devices / sizeof *devices; i++) {
    source.device.device_type = devices[i];
    assert_ptr_equal(accepted(&source).data, data);
  }
}

static void other_devices_are_refused(void **state) {
  (void)state;
  const DLDeviceType devices[] = {kDLCUDA, kDLCUDAManaged, kDLOpenCL, kDLMetal, kDLROCM};
  DLTensor source = DENSE;
  for (size_t i = 0; i < sizeof devices / sizeof *devices; i++) {
    source.device.device_type = devices[i];
    assert_refused(&source, NORMOPS_UNSUPPORTED);
  }
}

static void lanes_and_other_types_are_refused(void **state) {
  (void)state;
  const DLDataType types[] = {{kDLFloat, 32, 4},   {kDLFloat, 32, 0}, {kDLBfloat, 16, 2},
                              {kDLFloat, 8, 1},    {kDLInt, 32, 1},   {kDLBfloat, 32, 1},
                              {kDLComplex, 64, 1}, {kDLUInt, 16, 1},  {200, 32, 1}};
  DLTensor source = DENSE;
  for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
    source.dtype = types[i];
    assert_refused(&source, NORMOPS_UNSUPPORTED);
  }
}

static void malformed_tensors_are_refused(void **state) {
  (void)state;
  DLTensor sources[] = {DENSE, DENSE, DENSE, DENSE};
  sources[0].ndim = -1;
  sources[1].ndim = NORMOPS_MAX_DIMS + 1;
  sources[2].shape = NULL;
  sources[3].byte_offset = UINT64_MAX;
  for (size_t i = 0; i < sizeof sources / sizeof *sources; i++)
    assert_refused(&sources[i], NORMOPS_INVALID_ARGUMENT);
  assert_refused(NULL, NORMOPS_INVALID_ARGUMENT);
  assert_int_equal(normops_from_dlpack(&DENSE, NULL), NORMOPS_INVALID_ARGUMENT);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(null_strides_mean_row_major),
                                     cmocka_unit_test(strides_and_byte_offset_are_kept),
                                     cmocka_unit_test(each_float_type_is_mapped),
                                     cmocka_unit_test(every_rank_is_accepted),
                                     cmocka_unit_test(null_data_stays_null),
                                     cmocka_unit_test(pinned_host_memory_is_accepted),
                                     cmocka_unit_test(other_devices_are_refused),
                                     cmocka_unit_test(lanes_and_other_types_are_refused),
                                     cmocka_unit_test(malformed_tensors_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
