#include "reference.h"

#include "elements.h"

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

} // namespace

Reference::Reference(const Problem &problem)
    : y{problem.y}, residual{problem.residual}, dx{problem.dx}, dweight{problem.dweight},
      dbias{problem.dbias} {
  for (Output *column_sums : {&dweight, &dbias}) {
    column_sums->values.resize(element_count(column_sums->tensor));
    column_sums->offsets.resize(column_sums->values.size());
    std::iota(column_sums->offsets.begin(), column_sums->offsets.end(), 0);
  }
  const int64_t sampled =
      problem.task.backward ? problem.rows : std::min<int64_t>(problem.rows, 64);
  for (int64_t i = 0; i < sampled; i++)
    add_row(problem, i * (problem.rows - 1) / std::max<int64_t>(sampled - 1, 1));
}

void Reference::add_row(const Problem &problem, int64_t row) {
  const auto expect = [&](Output &output, auto value_at) {
    if (!output.tensor.data)
      return;
    const std::vector<int64_t> offsets = row_offsets(problem, output.tensor, row);
    output.offsets.insert(output.offsets.end(), offsets.begin(), offsets.end());
    for (int64_t i = 0; i < problem.cols; i++)
      output.values.push_back(value_at(i));
  };
  const bool centred = problem.task.norm == Norm::layer;
  const double count = problem.task.norm == Norm::l2 ? 1 : static_cast<double>(problem.cols);

  std::vector<double> z = read_row(problem, problem.x, row, 0);
  const std::vector<double> addend = read_row(problem, problem.residual, row, 0);
  std::transform(z.begin(), z.end(), addend.begin(), z.begin(), std::plus<>());
  expect(residual, [&](int64_t i) { return z[i]; });

  const double mean = centred ? sum(z) / count : 0;
  for (double &value : z)
    value -= mean;
  const double rstd = 1 / std::sqrt(dot(z, z) / count + problem.eps);
  for (double &value : z)
    value *= rstd;
  const std::vector<double> weight = read_row(problem, problem.weight, row, 1);
  const std::vector<double> bias = read_row(problem, problem.bias, row, 0);
  expect(y, [&](int64_t i) { return z[i] * (weight[i] + problem.task.weight_offset) + bias[i]; });
  if (!problem.task.backward)
    return;

  const std::vector<double> dy = read_row(problem, problem.dy, row, 0);
  std::vector<double> dz(dy.size());
  std::transform(dy.begin(), dy.end(), weight.begin(), dz.begin(), std::multiplies<>());
  const double shift = centred ? sum(dz) / count : 0, slope = dot(dz, z) / count;
  expect(dx, [&](int64_t i) { return rstd * (dz[i] - shift - slope * z[i]); });
  for (size_t i = 0; i < dweight.values.size(); i++)
    dweight.values[i] += dy[i] * z[i];
  for (size_t i = 0; i < dbias.values.size(); i++)
    dbias.values[i] += dy[i];
}

double Reference::error() const {
  double worst = 0;
  for (const Output *output : {&y, &residual, &dx, &dweight, &dbias}) {
    const std::vector<double> &values = output->values;
    const double squares = dot(values, values);
    const double typical =
        squares > 0 ? std::sqrt(squares / static_cast<double>(values.size())) : 1;
    for (size_t i = 0; i < values.size(); i++) {
      const double difference = std::abs(load(output->tensor, output->offsets[i]) - values[i]);
      if (std::isnan(difference))
        return difference;
      worst = std::max(worst, difference / std::max(std::abs(values[i]), typical));
    }
  }
  return worst;
}
