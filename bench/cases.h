// What is measured: the description of a case. suites/ lists them.
#pragma once

#include <normops.h>

#include <cstdint>
#include <string>
#include <vector>

using Shape = std::vector<int64_t>;

enum class Norm { rms, layer, l2 };

enum class Add {
  none,
  in_place, // the residual gets the sum, and x gets y
  beside_y, // the residual gets the sum, and y has a buffer of its own
  read_only // the sum is not kept
};

// The input in which each row has an element that is not finite.
enum class Spoiled { none, x, dy, weight };

// One normalization, whoever computes it.
struct Task {
  Norm norm = Norm::rms;
  Add add = Add::none;
  uint32_t flags = 0;
  bool backward = false;
  bool row_call = false; // which only a dense, plain matrix may ask for
  int threads = 1;
  int simulated_cores = 0;
  // "group", "instance" or "batch", if PyTorch has that operator for these axes and weights.
  std::string torch_operator;

  Shape shape;
  std::vector<int32_t> axes;                    // empty: the last
  Shape x_strides, y_strides, residual_strides; // empty: dense. dy and dx have y's.
  int64_t y_within_x = 0;                       // if not 0, y starts so many elements after x
  Shape weight_shape;                           // empty: the last extent

  normops_dtype dtype = NORMOPS_F32;
  normops_dtype y_dtype = 0, weight_dtype = 0; // 0: dtype. dy has y's, given statistics weight's.
  normops_dtype q_dtype = 0;                   // if not 0, q is written instead of y
  int64_t q_block = 0;                         // 0: the row

  bool weighted = true; // RMS has a weight, and LAYER a bias too
  bool gate = false, rstd = false;
  bool q_zero = false, input_bias = false;
  bool rotary = false; // of tokens x heads x width, with the angles of each token
  double eps = 1e-5, weight_offset = 0;

  double mean = 0, spread = 1;     // of x, which is normally distributed
  Spoiled spoiled = Spoiled::none; // of a dense matrix
  double spoiler = 0;
  bool padded = false;       // the second half of x is zeros
  bool unit_weights = false; // every weight is 1 and every bias 0
};

// Another call of ours, to say what a case costs. Of a name's several tasks, the slowest counts.
struct Base {
  std::string name;
  Task task;
};

struct Case {
  std::string name; // suite/family/type/shape, and perhaps /tag
  Task task;
  std::vector<std::string> rivals = {};
  std::vector<Base> bases = {};
  int turn_factor = 1; // a small difference of two times needs more turns
  bool timed = true;   // false: only the errors are wanted
};

std::vector<Case> all_cases();

inline const char *norm_name(Norm norm) {
  const char *const names[] = {"rms", "layer", "l2"};
  return names[static_cast<int>(norm)];
}

inline const char *dtype_name(normops_dtype dtype) {
  const char *const names[] = {"f32", "f16", "bf16", "f64", "i8", "f8", "q8_0", "q8_k"};
  return names[dtype - NORMOPS_F32];
}
