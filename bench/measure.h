// Checks a case's contenders, and times them in turns.
#pragma once

#include "cases.h"

#include <set>

struct Settings {
  std::set<std::string> rivals; // those that may take part
  std::string other_library;    // another build of libnormops.so, to run as the rival "other"
  int turns = 9;
};

struct Result {
  std::string name, method;
  int64_t bytes = 0;  // moved by one call
  double error = 0;   // as Reference::error
  double seconds = 0; // the median per call; 0 if not timed, as when the output is wrong
};

// Ours comes first. Throws if a build of normops gives a wrong output.
std::vector<Result> measure(const Case &a_case, const Settings &settings);
