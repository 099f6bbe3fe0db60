#include "contenders.h"
#include "output.h"

#include <benchmark/benchmark.h>
#include <getopt.h>
#include <malloc.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <regex>
#include <sstream>

namespace {

const char *const usage = R"(usage: normops_bench [OPTION]... [REGEX]
Checks and times the cases whose suite/family/type/shape/tag matches REGEX. Prints our time, then
each rival's time over ours: above 1, ours is faster. PEER is the fastest peer, and cost/NAME is our
time over that of another call of ours. Fails if normops refuses a case or gets it wrong.

  --rivals=A,B    of onednn, torch, compile, ort, transformers, plain, copy, base; by default all
  --library=PATH  the libnormops.so to time; by default that of this build
  --other=PATH    run another libnormops.so too, as the rival "other"
  --turns=N       take the median of N turns, at least 2 (11)
  --quick         take 5 turns of 1 ms, not of 2 ms
  --check         check the outputs, and time nothing
  --json=FILE     write every result to FILE
  --list          name the cases and stop
)";

struct Options {
  Settings settings;
  std::string pattern, json_path;
  bool list = false;
};

std::set<std::string> split(const std::string &text) {
  std::set<std::string> words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, ',');)
    words.insert(word);
  return words;
}

Options parse(int argc, char **argv) {
  const option known[] = {
      {"rivals", required_argument, nullptr, 'r'}, {"library", required_argument, nullptr, 'L'},
      {"quick", no_argument, nullptr, 'q'},        {"check", no_argument, nullptr, 'c'},
      {"other", required_argument, nullptr, 'o'},  {"turns", required_argument, nullptr, 't'},
      {"json", required_argument, nullptr, 'j'},   {"list", no_argument, nullptr, 'l'},
      {"help", no_argument, nullptr, 'h'},         {}};
  const std::set<std::string> built = split(RIVALS);
  Options options;
  options.settings.rivals = built;
  options.settings.library = LIBRARY;
  bool check_only = false;
  for (int letter = 0; (letter = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
    if (letter == 'r')
      options.settings.rivals = split(optarg);
    else if (letter == 'L')
      options.settings.library = optarg;
    else if (letter == 'q')
      std::tie(options.settings.turns, options.settings.turn_seconds) = std::pair(5, 0.001);
    else if (letter == 'c')
      check_only = true;
    else if (letter == 'o')
      options.settings.other_library = optarg;
    else if (letter == 't')
      options.settings.turns = std::stoi(optarg);
    else if (letter == 'j')
      options.json_path = optarg;
    else if (letter == 'l')
      options.list = true;
    else
      throw std::invalid_argument(usage);
  }
  if (argc > optind + 1 || options.settings.turns < 2)
    throw std::invalid_argument(usage);
  for (const std::string &rival : options.settings.rivals)
    if (!built.count(rival))
      throw std::invalid_argument("this build's rivals are " RIVALS ", not " + rival);
  if (check_only)
    options.settings.turns = 0;
  if (argc > optind)
    options.pattern = argv[optind];
  return options;
}

std::map<std::string, std::string> context(const Settings &settings) {
  std::map<std::string, std::string> versions = {{"ours", normops_version_of(settings.library)},
                                                 {"compiler", COMPILER},
                                                 {"plain", plain_version()}};
#ifdef WITH_ONEDNN
  versions["onednn"] = onednn_version();
#endif
#ifdef WITH_PYTHON
  for (const char *peer : {"torch", "ort"})
    if (settings.rivals.count(peer))
      versions[peer] = python_version(peer);
#endif
  return versions;
}

void run(const Options &options) {
  const std::regex pattern(options.pattern);
  std::ofstream json;
  if (!options.json_path.empty()) {
    json.exceptions(std::ios::failbit | std::ios::badbit);
    json.open(options.json_path);
    write_json(json, context(options.settings));
  }
  Table table;
  bool matched = false;
  int faults = 0;
  for (const Case &a_case : all_cases()) {
    if (!std::regex_search(a_case.name, pattern))
      continue;
    matched = true;
    if (options.list) {
      std::cout << a_case.name << "\n";
      continue;
    }
    try {
      const std::vector<Result> results = measure(a_case, options.settings);
      table.print_row(a_case, results);
      for (const Result &result : results)
        faults += !result.fault.empty() && (result.name == "ours" || result.base);
      if (json.is_open())
        write_json(json, a_case, results);
    } catch (const std::exception &failure) {
      throw std::runtime_error(a_case.name + ": " + failure.what());
    }
  }
  if (!matched)
    throw std::invalid_argument("no case matches " + options.pattern);
  table.print_summary();
  if (faults)
    throw std::runtime_error("normops refused or miscomputed " + std::to_string(faults) + " calls");
}

} // namespace

int main(int argc, char **argv) {
  // Freed memory stays in the heap, as with the allocators that PyTorch recommends. Otherwise a
  // peer that allocates its result would pay a page fault for every 4 KiB of it.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  // LLVM's OpenMP threads spin for 2 ms, not 200: through a turn, but not long after it.
  setenv("KMP_BLOCKTIME", "2", 0);

  char interleave[] = "--benchmark_enable_random_interleaving=true";
  char *flags[] = {argv[0], interleave};
  int flag_count = 2;
  benchmark::Initialize(&flag_count, flags);
  int status = 0;
  try {
    run(parse(argc, argv));
  } catch (const std::exception &failure) {
    std::cerr << failure.what() << "\n";
    status = 1;
  }
  benchmark::ClearRegisteredBenchmarks();
  return status;
}
