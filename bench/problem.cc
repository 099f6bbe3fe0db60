#include "problem.h"

#include "elements.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

namespace {

// Fused add feeds on its own output, call after call. With a residual this large, an x near 1, as
// y is, is under half a 16-bit ulp of the residual, which therefore stays put; in fp32 it grows
// by about 1 per call. Neither reaches Inf or the subnormals.
constexpr double fused_spread = 4096;

// Large tensors repeat these. The count is prime, so that rows still differ.
const std::vector<double> &normal_samples() {
  static const std::vector<double> samples = [] {
    std::mt19937 generator(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): the same data on every run
    std::normal_distribution<double> normal;
    std::vector<double> values(65521);
    std::generate(values.begin(), values.end(), [&] { return normal(generator); });
    return values;
  }();
  return samples;
}

// Sets each element to shape(a normal sample), starting from the sample at first.
template <class Shaper> void fill(const normops_tensor &tensor, int64_t first, Shaper shape) {
  if (!tensor.data)
    return;
  const std::vector<double> &samples = normal_samples();
  const auto period = static_cast<int64_t>(samples.size());
  const int64_t count = span_bytes(tensor) / bytes_of(tensor.dtype, 1);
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
  return bytes_of(tensor.dtype, last + 1);
}

Problem::Problem(const Task &task)
    : task(task), eps(task.norm == Norm::l2 ? 0 : task.eps), axes(task.axes) {
  if (axes.empty())
    axes = {static_cast<int32_t>(task.shape.size()) - 1};
  Shape statistics = task.shape;
  for (int32_t axis : axes) {
    cols *= task.shape[axis];
    statistics[axis] = 1;
  }
  x = allocate(task.dtype, task.shape, task.x_strides);
  rows = element_count(x) / cols;

  const normops_dtype weight_dtype = task.weight_dtype ? task.weight_dtype : task.dtype;
  const auto parameter_if = [&](bool wanted) {
    return wanted
               ? allocate(weight_dtype, task.weight_shape.empty() ? Shape{cols} : task.weight_shape)
               : normops_tensor{};
  };
  weight = parameter_if(task.weighted);
  bias = parameter_if(task.weighted && task.norm == Norm::layer);
  if (task.flags & NORMOPS_GIVEN_STATS) {
    mean = allocate(weight_dtype, statistics);
    variance = allocate(weight_dtype, statistics);
  }
  if (task.rstd)
    rstd = allocate(NORMOPS_F32, statistics);

  if (task.backward) {
    dy = allocate(task.y_dtype ? task.y_dtype : task.dtype, task.shape, task.y_strides);
    dx = allocate(task.dtype, task.shape, task.y_strides);
    dweight = parameter_if(weight.data);
    dbias = parameter_if(bias.data);
  } else {
    allocate_forward();
  }
  reset();
}

void Problem::allocate_forward() {
  if (task.gate)
    gate = allocate(task.dtype, task.shape);
  if (task.input_bias)
    input_bias = allocate(task.dtype, {cols});
  if (task.rotary) {
    rotary_cos = allocate(task.dtype, {task.shape[0], 1, cols / 2});
    rotary_sin = allocate(task.dtype, {task.shape[0], 1, cols / 2});
  }
  if (task.add != Add::none)
    residual = allocate(task.dtype, task.shape, task.residual_strides);
  if (task.add != Add::read_only)
    residual_out = residual;

  if (task.q_dtype) {
    q = allocate(task.q_dtype, task.shape);
    if (block_of(task.q_dtype).elements == 1)
      q_scale = allocate(NORMOPS_F32, {rows, task.q_block ? cols / task.q_block : 1});
    if (task.q_zero)
      q_zero = allocate(NORMOPS_I8, {rows, q_scale.shape[1]});
  } else if (task.add == Add::in_place) {
    y = x;
  } else if (task.y_within_x) {
    const int64_t gap = bytes_of(x.dtype, task.y_within_x);
    x.data = allocate(NORMOPS_I8, {gap + span_bytes(x)}).data;
    y = normops_like(&x, static_cast<char *>(x.data) + gap);
  } else {
    y = allocate(task.y_dtype ? task.y_dtype : task.dtype, task.shape, task.y_strides);
  }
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
  for (const normops_tensor &output : {y, rstd, q, q_scale, q_zero, dx, dweight, dbias})
    if (output.data && output.data != x.data)
      std::memset(output.data, 0xFF, span_bytes(output));
  const double spread = residual_out.data ? fused_spread : task.spread;
  fill(x, 0, [&](double sample) { return task.mean + spread * sample; });
  fill(residual, 10000, [&](double sample) { return spread * sample; });
  fill(dy, 20000, [](double sample) { return sample; });
  fill(gate, 20000, [](double sample) { return 2 * sample; });
  fill(weight, 30000,
       [&](double sample) { return task.unit_weights ? 1 : 0.7 + std::tanh(sample) / 5; });
  fill(bias, 40000, [&](double sample) { return task.unit_weights ? 0 : sample / 4; });
  fill(input_bias, 45000, [&](double sample) { return spread * sample / 4; });
  fill(rotary_cos, 5000, [](double sample) { return std::cos(3 * sample); });
  fill(rotary_sin, 5000, [](double sample) { return std::sin(3 * sample); });
  fill(mean, 50000, [](double sample) { return sample / 2; });
  fill(variance, 60000, [](double sample) { return std::exp(sample / 2); });
  if (task.flags & NORMOPS_GIVEN_SCALE)
    fill(q_scale, 0, [](double /*sample*/) { return 4.6 / 127; }); // no y is larger
  if (task.padded)
    std::memset(static_cast<char *>(x.data) + span_bytes(x) / 2, 0, span_bytes(x) / 2);
  if (task.spoiled != Spoiled::none)
    spoil();
}

void Problem::spoil() const {
  const bool shared = task.spoiled == Spoiled::weight;
  const int64_t row_stride = axes[0] == 0 ? 1 : cols;
  with_elements(shared                       ? weight
                : task.spoiled == Spoiled::x ? x
                                             : dy,
                [&](auto *data) {
                  for (int64_t row = 0; row < (shared ? 1 : rows); row++)
                    store(data + row * row_stride, task.spoiler);
                });
}

void Problem::reset_for_timing() const {
  reset();
  if (residual_out.data) {
    fill(x, 0, [](double sample) { return sample; });
    fill(input_bias, 45000, [](double sample) { return sample / 4; });
  }
}
