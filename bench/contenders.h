// Everything that is timed. Each function prepares its ways of solving a problem, or none.
#pragma once

#include "problem.h"

#include <functional>
#include <stdexcept>

// Thrown by a call that normops refuses.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Contender {
  std::string name; // of a name's several methods, the fastest counts
  std::string method;
  std::function<void()> call;
  // If call leaves its results elsewhere: the same, then moves them to the problem's outputs.
  std::function<void()> call_and_deliver = {};
  // If its time is simulated: how much of the real time so far is not to count.
  const double *spared_seconds = nullptr;
};
using Contenders = std::vector<Contender>;

// library is the path of a libnormops.so.
Contender normops_contender(const std::string &name, const Problem &problem,
                            const std::string &library);
std::string normops_version_of(const std::string &library);

using PlainLoop = void(const Problem &problem);
bool add_plain_loop(const char *build, PlainLoop *loop);
Contenders plain_contenders(const Problem &problem);
std::string plain_version();

// The copies compute no norm, and are checked as they are made.
Contenders copy_contenders(Problem &problem);

Contenders onednn_contenders(Problem &problem);
std::string onednn_version();

// name is "torch", "compile", "ort" or "transformers".
Contenders python_contenders(const std::string &name, const Problem &problem);
std::string python_version(const std::string &name);
