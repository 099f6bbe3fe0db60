// Results as a table on the terminal, and as JSON lines for report/.
#pragma once

#include "measure.h"

#include <map>
#include <ostream>

// One line per case. A rival's figure is its time over ours, and a base's, "cost/NAME", is our time
// over its. Both are per element.
class Table {
public:
  void print_row(const Case &a_case, const std::vector<Result> &results);
  // Geometric means and worst cases, by family and by suite.
  void print_summary() const;

private:
  std::map<std::string, std::map<std::string, std::vector<double>>> ratios; // by group and rival
};

void write_json(std::ostream &out, const std::map<std::string, std::string> &context);
void write_json(std::ostream &out, const Case &a_case, const std::vector<Result> &results);
