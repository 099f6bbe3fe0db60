#include "output.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iomanip>

namespace {

double seconds_per_byte(const Result &result) {
  return result.seconds / static_cast<double>(result.bytes);
}

// The ratio to each rival's fastest method, and to the fastest of the peers.
std::map<std::string, double> best_ratios(const std::vector<Result> &results) {
  std::map<std::string, double> best;
  for (auto rival = results.begin() + 1; rival != results.end(); ++rival) {
    if (rival->seconds == 0)
      continue;
    const double ratio = seconds_per_byte(*rival) / seconds_per_byte(results.front());
    const auto keep_least = [&](const std::string &name) {
      double &least = best.emplace(name, ratio).first->second;
      least = std::min(least, ratio);
    };
    keep_least(rival->name);
    if (rival->name == "onednn" || rival->name == "torch" || rival->name == "ort")
      keep_least("PEER");
  }
  return best;
}

} // namespace

void Table::print_row(const Case &a_case, const std::vector<Result> &results) {
  const Result &ours = results.front();
  std::printf("%-42s", a_case.name.c_str());
  if (a_case.timed)
    std::printf("%10.3f us %4.0f GB/s", ours.seconds * 1e6, 1e-9 / seconds_per_byte(ours));
  const std::string suite = a_case.name.substr(0, a_case.name.find('/'));
  for (const auto &[rival, ratio] : best_ratios(results)) {
    std::printf("  %s %5.2f", rival.c_str(), ratio);
    ratios[suite + " " + dtype_name(a_case.task.dtype)][rival].push_back(ratio);
  }
  for (const Result &result : results) {
    if (!a_case.timed)
      std::printf("  %s %.2g", result.name.c_str(), result.error / 0x1p-23);
    else if (result.seconds == 0)
      std::printf("  [%s %s is wrong by %.2g]", result.name.c_str(), result.method.c_str(),
                  result.error);
    else if (suite == "overhead" && result.name == "base")
      std::printf("  %+.0f ns", (ours.seconds - result.seconds) * 1e9);
    else if (suite == "consumer" && result.name == "copy")
      std::printf("  %s %.0f us", result.method.c_str(), result.seconds * 1e6);
  }
  std::printf("\n");
  std::fflush(stdout);
}

void Table::print_summary() const {
  for (const auto &[group, by_rival] : ratios) {
    std::printf("mean (least) of %-16s", group.c_str());
    for (const auto &[rival, values] : by_rival) {
      double log_sum = 0;
      for (double value : values)
        log_sum += std::log(value);
      std::printf("  %s %.2f (%.2f)", rival.c_str(),
                  std::exp(log_sum / static_cast<double>(values.size())),
                  *std::min_element(values.begin(), values.end()));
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
        << R"(, "method": )" << std::quoted(result.method) << R"(, "bytes": )" << result.bytes
        << R"(, "seconds": )" << result.seconds << R"(, "error": )";
    if (std::isfinite(result.error))
      out << result.error << "}\n";
    else
      out << "null}\n";
  }
}
