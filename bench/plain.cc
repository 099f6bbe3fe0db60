// The obvious loops, left to the compiler: this file alone gets -ffast-math. Each build of it
// adds itself to the contenders, under the name BUILD.
#include "contenders.h"
#include "elements.h"

#include <cmath>

namespace {

template <class T> float sum_of_squares(const T *x, int64_t cols, float mean) {
  float sum = 0;
  for (int64_t i = 0; i < cols; i++)
    sum += (static_cast<float>(x[i]) - mean) * (static_cast<float>(x[i]) - mean);
  return sum;
}

template <class T> void rms_row(const T *x, const T *weight, int64_t cols, float eps, T *y) {
  const float rstd = 1 / std::sqrt(sum_of_squares(x, cols, 0) / static_cast<float>(cols) + eps);
  for (int64_t i = 0; i < cols; i++)
    store(y + i, static_cast<float>(x[i]) * rstd * static_cast<float>(weight[i]));
}

template <class T> void fused_row(T *x, T *residual, const T *weight, int64_t cols, float eps) {
  float sum = 0;
  for (int64_t i = 0; i < cols; i++) {
    const float s = static_cast<float>(x[i]) + static_cast<float>(residual[i]);
    store(residual + i, s);
    sum += s * s;
  }
  const float rstd = 1 / std::sqrt(sum / static_cast<float>(cols) + eps);
  for (int64_t i = 0; i < cols; i++)
    store(x + i, static_cast<float>(residual[i]) * rstd * static_cast<float>(weight[i]));
}

template <class T>
void layer_row(const T *x, const T *weight, const T *bias, int64_t cols, float eps, T *y) {
  float sum = 0;
  for (int64_t i = 0; i < cols; i++)
    sum += static_cast<float>(x[i]);
  const float mean = sum / static_cast<float>(cols);
  const float rstd = 1 / std::sqrt(sum_of_squares(x, cols, mean) / static_cast<float>(cols) + eps);
  for (int64_t i = 0; i < cols; i++)
    store(y + i, (static_cast<float>(x[i]) - mean) * rstd * static_cast<float>(weight[i]) +
                     static_cast<float>(bias[i]));
}

template <class T> void l2_row(const T *x, int64_t cols, float eps, T *y) {
  const float rstd = 1 / std::sqrt(sum_of_squares(x, cols, 0) + eps);
  for (int64_t i = 0; i < cols; i++)
    store(y + i, static_cast<float>(x[i]) * rstd);
}

template <class T> void normalize(const Problem &problem, T *x) {
  T *y = static_cast<T *>(problem.y.data), *residual = static_cast<T *>(problem.residual.data);
  const T *weight = static_cast<T *>(problem.weight.data);
  const T *bias = static_cast<T *>(problem.bias.data);
  const auto eps = static_cast<float>(problem.eps);
  const int64_t cols = problem.cols, count = problem.rows * cols;
  const Norm norm = problem.task.norm;
  for (int64_t at = 0; at < count; at += cols) {
    if (residual)
      fused_row(x + at, residual + at, weight, cols, eps);
    else if (norm == Norm::rms)
      rms_row(x + at, weight, cols, eps, y + at);
    else if (norm == Norm::layer)
      layer_row(x + at, weight, bias, cols, eps, y + at);
    else
      l2_row(x + at, cols, eps, y + at);
  }
}

void loop(const Problem &problem) {
  with_elements(problem.x, [&](auto *x) { normalize(problem, x); });
}

const bool joined = add_plain_loop(BUILD, loop); // NOLINT(cert-err58-cpp): it only allocates

} // namespace
