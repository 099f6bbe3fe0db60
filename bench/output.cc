#include "output.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iomanip>

namespace {

bool is_cost(const std::string &figure) { return figure.rfind("cost/", 0) == 0; }

double seconds_per_element(const Result &result) {
  return result.seconds / static_cast<double>(result.elements);
}

// By each rival's fastest method, the fastest of several peers, and each name's slowest base.
std::map<std::string, double> figures(const std::vector<Result> &results) {
  std::map<std::string, double> least;
  std::set<std::string> peers;
  for (auto rival = results.begin() + 1; rival != results.end(); ++rival) {
    if (rival->seconds == 0)
      continue;
    const double lead = seconds_per_element(*rival) / seconds_per_element(results.front());
    const auto keep_least = [&](const std::string &name, double ratio) {
      double &kept = least.emplace(name, ratio).first->second;
      kept = std::min(kept, ratio);
    };
    if (rival->base) {
      keep_least("cost/" + rival->name, 1 / lead);
      continue;
    }
    keep_least(rival->name, lead);
    if (rival->name != "copy" && rival->name != "other") {
      keep_least("PEER", lead);
      peers.insert(rival->name);
    }
  }
  if (peers.size() < 2)
    least.erase("PEER");
  return least;
}

} // namespace

void Table::print_row(const Case &a_case, const std::vector<Result> &results) {
  const double seconds = results.front().seconds;
  std::printf("%-68s", a_case.name.c_str());
  if (seconds > 0)
    std::printf("%10.3f us", seconds * 1e6);
  const size_t suite_end = a_case.name.find('/');
  for (const auto &[figure, ratio] : figures(results)) {
    std::printf("  %s %5.2f", figure.c_str(), ratio);
    for (const size_t end : {suite_end, a_case.name.find('/', suite_end + 1)})
      ratios[a_case.name.substr(0, end)][figure].push_back(ratio);
  }
  for (const Result &result : results) {
    if (!a_case.timed)
      std::printf("  %s %.2g", result.name.c_str(), result.error / 0x1p-23);
    else if (!result.fault.empty())
      std::printf("  [%s, %s: %s]", result.name.c_str(), result.method.c_str(),
                  result.fault.c_str());
    else if (result.base && a_case.turn_factor > 1 && seconds > 0)
      std::printf("  %+.0f ns", (seconds - result.seconds) * 1e9);
  }
  std::printf("\n");
  std::fflush(stdout);
}

void Table::print_summary() const {
  for (const auto &[group, by_figure] : ratios) {
    std::printf("mean (worst) of %-26s", group.c_str());
    for (const auto &[figure, values] : by_figure) {
      double log_sum = 0;
      for (double value : values)
        log_sum += std::log(value);
      const auto [least, most] = std::minmax_element(values.begin(), values.end());
      std::printf("  %s %.2f (%.2f)", figure.c_str(),
                  std::exp(log_sum / static_cast<double>(values.size())),
                  is_cost(figure) ? *most : *least);
    }
    std::printf("\n");
  }
}

void write_json(std::ostream &out, const std::map<std::string, std::string> &context) {
  const char *separator = "{";
  for (const auto &[key, value] : context) {
    out << separator << std::quoted(key) << ": " << std::quoted(value);
    separator = ", ";
  }
  out << "}\n";
}

void write_json(std::ostream &out, const Case &a_case, const std::vector<Result> &results) {
  for (const Result &result : results) {
    out << R"({"case": )" << std::quoted(a_case.name) << R"(, "name": )" << std::quoted(result.name)
        << R"(, "method": )" << std::quoted(result.method) << R"(, "base": )"
        << (result.base ? "true" : "false") << R"(, "elements": )" << result.elements
        << R"(, "seconds": )" << result.seconds << R"(, "error": )";
    if (std::isfinite(result.error))
      out << result.error << "}\n";
    else
      out << "null}\n";
  }
}
