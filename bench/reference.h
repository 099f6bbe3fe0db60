// The right outputs of a problem, in double precision.
#pragma once

#include "problem.h"

class Reference {
public:
  // The problem's inputs must be fresh. Of a large forward problem, a sample of rows is kept.
  explicit Reference(const Problem &problem);

  // The worst error now in the problem's outputs, or NaN. Each is relative to the right value or
  // to the root mean square of that output, whichever is larger; to 1 if the output is all zeros.
  double error() const;

private:
  struct Output {
    normops_tensor tensor;
    std::vector<int64_t> offsets = {};
    std::vector<double> values = {};
  };
  void add_row(int64_t row);
  void add_gradients(int64_t row, const std::vector<double> &z, const std::vector<double> &weight,
                     double row_rstd);
  void expect(Output &output, int64_t row, const std::vector<double> &values) const;

  const Problem &problem;
  Output y, residual_out, rstd, dx, dweight, dbias; // y stands for q too
};
