// Checks a case's contenders, and times them in turns.
#pragma once

#include "cases.h"

#include <set>

struct Settings {
  std::set<std::string> rivals; // those that may take part
  std::string library;          // the path of our libnormops.so
  std::string other_library;    // that of another build, to run as the rival "other"
  int turns = 11;               // 0: check, and time nothing
  double turn_seconds = 0.002;
};

struct Result {
  std::string name, method;
  bool base = false;
  int64_t elements = 0; // of x
  double error = 0;     // as Reference::error
  std::string fault;    // why the output does not count, if it does not
  double seconds = 0;   // the median per call; 0 if not timed
};

// Ours comes first.
std::vector<Result> measure(const Case &a_case, const Settings &settings);
