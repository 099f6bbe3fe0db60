#include "reference.h"

#include "elements.h"
#include "quantized.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace {

// Where the elements of a row lie in a tensor, which broadcasts against x as in NumPy.
std::vector<int64_t> row_offsets(const Problem &problem, const normops_tensor &tensor,
                                 int64_t row) {
  std::vector<int64_t> offsets = {0};
  int64_t start = 0;
  for (int axis = problem.x.ndim - 1; axis >= 0; axis--) {
    const int own_axis = axis - (problem.x.ndim - tensor.ndim);
    const int64_t extent = problem.x.shape[axis];
    const int64_t stride =
        own_axis >= 0 && tensor.shape[own_axis] > 1 ? tensor.strides[own_axis] : 0;
    if (std::count(problem.axes.begin(), problem.axes.end(), axis)) {
      const size_t inner = offsets.size();
      offsets.resize(inner * extent);
      for (size_t i = inner; i < offsets.size(); i++)
        offsets[i] = offsets[i - inner] + stride;
    } else {
      start += row % extent * stride;
      row /= extent;
    }
  }
  for (int64_t &offset : offsets)
    offset += start;
  return offsets;
}

std::vector<double> read_row(const Problem &problem, const normops_tensor &tensor, int64_t row,
                             double if_absent) {
  std::vector<double> values(problem.cols, if_absent);
  if (tensor.data) {
    const std::vector<int64_t> offsets = row_offsets(problem, tensor, row);
    for (size_t i = 0; i < values.size(); i++)
      values[i] = load(tensor, offsets[i]);
  }
  return values;
}

double sum(const std::vector<double> &a) { return std::accumulate(a.begin(), a.end(), 0.0); }

double dot(const std::vector<double> &a, const std::vector<double> &b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double activation(uint32_t flags, double t) {
  if (flags & NORMOPS_RELU)
    return std::max(t, 0.0);
  if (flags & NORMOPS_GELU)
    return t / 2 * (1 + std::erf(t / std::sqrt(2)));
  if (flags & NORMOPS_GELU_TANH)
    return t / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (t + 0.044715 * t * t * t)));
  return flags & NORMOPS_SILU ? t / (1 + std::exp(-t)) : t;
}

// Each element of the first half pairs with one of the second.
void rotate(const Problem &problem, int64_t row, std::vector<double> &v) {
  const int64_t pairs = problem.cols / 2, first = row / problem.x.shape[1] * pairs;
  for (int64_t i = 0; i < pairs; i++) {
    const double cos = load(problem.rotary_cos, first + i),
                 sin = load(problem.rotary_sin, first + i);
    const double a = v[i], b = v[i + pairs];
    v[i] = a * cos - b * sin;
    v[i + pairs] = b * cos + a * sin;
  }
}

} // namespace

Reference::Reference(const Problem &problem)
    : problem(problem), y{problem.q.data ? problem.q : problem.y},
      residual_out{problem.residual_out}, rstd{problem.rstd}, dx{problem.dx},
      dweight{problem.dweight}, dbias{problem.dbias} {
  for (Output *sums : {&dweight, &dbias}) {
    sums->values.resize(element_count(sums->tensor));
    sums->offsets.resize(sums->values.size());
    std::iota(sums->offsets.begin(), sums->offsets.end(), 0);
  }
  const int64_t enough = problem.task.backward ? problem.rows : 64 + 16384 / problem.cols;
  const int64_t sampled = std::min(problem.rows, enough);
  for (int64_t i = 0; i < sampled; i++)
    add_row(i * (problem.rows - 1) / std::max<int64_t>(sampled - 1, 1));
}

void Reference::expect(Output &output, int64_t row, const std::vector<double> &values) const {
  if (!output.tensor.data)
    return;
  const std::vector<int64_t> offsets = row_offsets(problem, output.tensor, row);
  for (size_t i = 0; i < values.size(); i++) {
    output.offsets.push_back(offsets[i]);
    output.values.push_back(values[i]);
  }
}

void Reference::add_row(int64_t row) {
  const Task &task = problem.task;
  const auto read = [&](const normops_tensor &tensor, double if_absent) {
    return read_row(problem, tensor, row, if_absent);
  };
  const bool given = task.flags & NORMOPS_GIVEN_STATS, gate_first = task.flags & NORMOPS_GATE_FIRST;
  const double count = task.norm == Norm::l2 ? 1 : static_cast<double>(problem.cols);

  std::vector<double> z = read(problem.x, 0);
  const std::vector<double> addend = read(problem.residual, 0), gate = read(problem.gate, 0);
  const std::vector<double> input_bias = read(problem.input_bias, 0);
  for (size_t i = 0; i < z.size(); i++)
    z[i] = (z[i] + input_bias[i]) * (gate_first ? activation(task.flags, gate[i]) : 1) + addend[i];
  expect(residual_out, row, z);

  double mean = task.norm == Norm::layer ? sum(z) / count : 0;
  if (given)
    mean = read(problem.mean, 0)[0];
  for (double &value : z)
    value -= mean;
  const double variance = given ? read(problem.variance, 0)[0] : dot(z, z) / count;
  const double row_rstd = 1 / std::sqrt(variance + problem.eps);
  for (double &value : z)
    value *= row_rstd;
  expect(rstd, row, {row_rstd});

  const std::vector<double> weight = read(problem.weight, 1), bias = read(problem.bias, 0);
  if (task.backward)
    return add_gradients(row, z, weight, row_rstd);
  for (size_t i = 0; i < z.size(); i++) {
    z[i] = z[i] * (weight[i] + task.weight_offset) + bias[i];
    if (!gate_first)
      z[i] = task.gate ? z[i] * activation(task.flags, gate[i]) : activation(task.flags, z[i]);
  }
  if (task.rotary)
    rotate(problem, row, z);
  expect(y, row, z);
}

void Reference::add_gradients(int64_t row, const std::vector<double> &z,
                              const std::vector<double> &weight, double row_rstd) {
  const Task &task = problem.task;
  const std::vector<double> dy = read_row(problem, problem.dy, row, 0);
  std::vector<double> dz(dy.size());
  std::transform(dy.begin(), dy.end(), weight.begin(), dz.begin(), std::multiplies<>());

  const bool frozen = task.flags & NORMOPS_GIVEN_STATS;
  const double count = task.norm == Norm::l2 ? 1 : static_cast<double>(problem.cols);
  const double shift = task.norm == Norm::layer && !frozen ? sum(dz) / count : 0;
  const double slope = frozen ? 0 : dot(dz, z) / count;
  for (size_t i = 0; i < dz.size(); i++)
    dz[i] = row_rstd * (dz[i] - shift - slope * z[i]);
  expect(dx, row, dz);

  if (!task.weighted)
    return;
  const std::vector<int64_t> offsets = row_offsets(problem, problem.weight, row);
  for (size_t i = 0; i < offsets.size(); i++) {
    dweight.values[offsets[i]] += dy[i] * z[i];
    if (dbias.tensor.data)
      dbias.values[offsets[i]] += dy[i];
  }
}

double Reference::error() const {
  double worst = 0;
  for (const Output *output : {&y, &residual_out, &rstd, &dx, &dweight, &dbias}) {
    const std::vector<double> &values = output->values;
    const double squares = dot(values, values);
    const double typical =
        squares > 0 ? std::sqrt(squares / static_cast<double>(values.size())) : 1;
    for (size_t i = 0; i < values.size(); i++) {
      const int64_t offset = output->offsets[i];
      const double found = output == &y && problem.q.data ? dequantize(problem, offset)
                                                          : load(output->tensor, offset);
      if (std::isnan(found) != std::isnan(values[i]))
        return std::nan("");
      if (!std::isnan(found))
        worst =
            std::max(worst, std::abs(found - values[i]) / std::max(std::abs(values[i]), typical));
    }
  }
  return worst;
}
