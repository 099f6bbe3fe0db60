// A task's buffers, which every contender shares.
#pragma once

#include "cases.h"

#include <memory>

class Problem {
public:
  explicit Problem(const Task &task);

  // Restores the inputs, and fills the separate outputs with NaN.
  void reset() const;
  // The same, but with inputs that any number of calls leave ordinary.
  void reset_for_timing() const;
  // A new page-aligned buffer that lives as long as the problem.
  normops_tensor allocate(normops_dtype dtype, const Shape &shape, const Shape &strides = {});

  const Task task;
  const double eps; // 0 for L2, where the peers differ on its meaning
  std::vector<int32_t> axes;
  int64_t rows = 1, cols = 1;
  // A tensor that the task lacks has no data. y may be x, and residual_out is residual.
  normops_tensor x{}, y{}, residual{}, residual_out{}, weight{}, bias{}, gate{};
  normops_tensor mean{}, variance{}, rstd{}, q{}, q_scale{}, q_zero{};
  normops_tensor input_bias{}, rotary_cos{}, rotary_sin{};
  normops_tensor dy{}, dx{}, dweight{}, dbias{};

private:
  void allocate_forward();
  void spoil() const;

  std::vector<std::shared_ptr<void>> buffers;
};

inline const normops_tensor *if_present(const normops_tensor &tensor) {
  return tensor.data ? &tensor : nullptr;
}

int64_t element_count(const normops_tensor &tensor);
// From the first element to the end of the last, gaps included.
int64_t span_bytes(const normops_tensor &tensor);
