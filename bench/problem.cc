#include "problem.h"

#include "elements.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

namespace {

// Fused add feeds on its own output, call after call. With weights below 1 and a residual this
// large, y is under half a 16-bit ulp of the residual, which therefore stays put; in fp32 it grows
// by about 1 per call. Neither reaches Inf or the subnormals.
constexpr float fused_spread = 4096;

// Large tensors repeat these. The count is prime, so that rows still differ.
const std::vector<float> &normal_samples() {
  static const std::vector<float> samples = [] {
    std::mt19937 generator(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): the same data on every run
    std::normal_distribution<float> normal;
    std::vector<float> values(65521);
    std::generate(values.begin(), values.end(), [&] { return normal(generator); });
    return values;
  }();
  return samples;
}

// Sets each element to shape(a normal sample), starting from the sample at first.
template <class Shaper> void fill(const normops_tensor &tensor, int64_t first, Shaper shape) {
  if (!tensor.data)
    return;
  const std::vector<float> &samples = normal_samples();
  const auto period = static_cast<int64_t>(samples.size());
  const int64_t count = span_bytes(tensor) / element_size(tensor.dtype);
  with_elements(tensor, [&](auto *data) {
    for (int64_t i = 0; i < std::min(count, period); i++)
      store(data + i, shape(samples[(first + i) % period]));
    for (int64_t done = period; done < count; done += period)
      std::copy_n(data, std::min(period, count - done), data + done);
  });
}

} // namespace

int64_t element_count(const normops_tensor &tensor) {
  int64_t count = tensor.data ? 1 : 0;
  for (int axis = 0; axis < tensor.ndim; axis++)
    count *= tensor.shape[axis];
  return count;
}

int64_t span_bytes(const normops_tensor &tensor) {
  int64_t last = 0;
  for (int axis = 0; axis < tensor.ndim; axis++)
    last += (tensor.shape[axis] - 1) * tensor.strides[axis];
  return (last + 1) * element_size(tensor.dtype);
}

Problem::Problem(const Task &task) : task(task), axes(task.axes) {
  if (axes.empty())
    axes = {static_cast<int32_t>(task.shape.size()) - 1};
  x = allocate(task.dtype, task.shape, task.x_strides);
  for (int32_t axis : axes)
    cols *= task.shape[axis];
  rows = element_count(x) / cols;

  const auto allocate_parameter = [&] {
    return allocate(task.weight_dtype ? task.weight_dtype : task.dtype,
                    task.weight_shape.empty() ? Shape{cols} : task.weight_shape);
  };
  if (task.norm != Norm::l2)
    weight = allocate_parameter();
  if (task.norm == Norm::layer)
    bias = allocate_parameter();

  if (task.backward) {
    dy = allocate(task.dtype, task.shape);
    dx = allocate(task.dtype, task.shape);
    if (weight.data)
      dweight = allocate_parameter();
    if (bias.data)
      dbias = allocate_parameter();
  } else if (task.norm == Norm::fused) {
    residual = allocate(task.residual_dtype ? task.residual_dtype : task.dtype, task.shape);
    y = x;
  } else {
    y = allocate(task.dtype, task.shape, task.y_strides);
  }
  reset();
}

normops_tensor Problem::allocate(normops_dtype dtype, const Shape &shape, const Shape &strides) {
  constexpr int64_t page = 4096;
  normops_tensor tensor =
      normops_dense(nullptr, dtype, static_cast<int32_t>(shape.size()), shape.data());
  std::copy(strides.begin(), strides.end(), tensor.strides);
  tensor.data = std::aligned_alloc(page, (span_bytes(tensor) + page - 1) / page * page);
  if (!tensor.data)
    throw std::bad_alloc();
  buffers.emplace_back(tensor.data, std::free);
  return tensor;
}

void Problem::reset() const {
  for (const normops_tensor &output : {y, dx, dweight, dbias})
    if (output.data && output.data != x.data)
      std::memset(output.data, 0xFF, span_bytes(output));
  const float spread = task.norm == Norm::fused ? fused_spread : task.spread;
  fill(x, 0, [&](float sample) { return task.mean + spread * sample; });
  fill(residual, 10000, [](float sample) { return fused_spread * sample; });
  fill(dy, 20000, [](float sample) { return sample; });
  fill(weight, 30000, [&](float sample) { return task.affine ? 0.7F + std::tanh(sample) / 5 : 1; });
  fill(bias, 40000, [&](float sample) { return task.affine ? sample / 4 : 0; });
}

int64_t Problem::bytes_moved() const {
  int64_t bytes = 0;
  for (const normops_tensor &tensor : {x, y, residual, residual, weight, bias, dy, dx})
    bytes += element_count(tensor) * element_size(tensor.dtype);
  return bytes;
}
