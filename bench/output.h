// Results as a table on the terminal, and as JSON lines for report/.
#pragma once

#include "measure.h"

#include <map>
#include <ostream>

// One line per case. A ratio is the rival's time per byte over ours: above 1, ours is faster.
class Table {
public:
  void print_row(const Case &a_case, const std::vector<Result> &results);
  // Geometric means and minima, by suite and type.
  void print_summary() const;

private:
  std::map<std::string, std::map<std::string, std::vector<double>>> ratios; // by group and rival
};

void write_json(std::ostream &out, const std::map<std::string, std::string> &context);
void write_json(std::ostream &out, const Case &a_case, const std::vector<Result> &results);
