// What is measured: the description of a case, and the list of them all.
#pragma once

#include <normops.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

using Shape = std::vector<int64_t>;

enum class Norm { rms, fused, layer, l2 };

// One normalization, whoever computes it.
struct Task {
  Norm norm = Norm::rms;
  normops_dtype dtype = NORMOPS_F32;
  Shape shape;
  Shape x_strides;                                    // empty: dense
  Shape y_strides;                                    // empty: dense
  std::vector<int32_t> axes;                          // empty: the last
  Shape weight_shape;                                 // empty: the last extent
  normops_dtype weight_dtype = 0, residual_dtype = 0; // 0: dtype
  uint32_t flags = 0;
  double weight_offset = 0;
  float mean = 0, spread = 1; // of x, which is normally distributed
  bool affine = true;         // false: every weight is 1 and every bias 0
  bool tensor_call = false;   // false: our row call, which only a dense, plain matrix may ask for
  bool backward = false;
  bool consumer = false; // every call is followed by a read of y
  int threads = 1;
};

struct Case {
  std::string name; // suite/norm/type/label
  Task task;
  std::vector<std::string> rivals; // the contenders beside ours
  std::optional<Task> base = {};   // what the rival "base" computes; none: the task, by row call
  int turn_factor = 1;             // a small difference of two times needs more turns
  bool timed = true;               // false: only the errors are wanted
};

std::vector<Case> all_cases();
const char *norm_name(Norm norm);
const char *dtype_name(normops_dtype dtype);
