#include "measure.h"

#include "contenders.h"
#include "cores.h"
#include "elements.h"
#include "reference.h"

#include <benchmark/benchmark.h>
#include <omp.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <list>
#include <optional>
#include <sstream>
#include <stdexcept>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int64_t beyond_caches = int64_t{32} << 20; // bytes of x

// Loose enough for a peer that rounds after every step, far too tight for a wrong formula.
double tolerance(const Problem &problem, const std::string &contender) {
  const double by_type[] = {0x1p-14, 0x1p-8, 0x1p-5, 0x1p-36, 0x1p-5, 0x1.1p-4, 0x1p-5, 0x1p-5};
  const auto of = [&](const normops_tensor &tensor) {
    return tensor.data ? by_type[tensor.dtype - NORMOPS_F32] : 0;
  };
  const double loosest = std::max({of(problem.x), of(problem.y), of(problem.dweight)});
  // PyTorch adds up the rows of a layer norm's dweight in the data's own type.
  const double torch_factor = problem.task.backward ? 8 : 2;
  return loosest * (contender == "torch" || contender == "transformers" ? torch_factor : 1) +
         of(problem.q);
}

Contenders prepare_rival(const std::string &name, Problem &problem) {
  if (name == "plain")
    return plain_contenders(problem);
  if (name == "copy")
    return copy_contenders(problem);
#ifdef WITH_ONEDNN
  if (name == "onednn")
    return onednn_contenders(problem);
#endif
#ifdef WITH_PYTHON
  if (name == "torch" || name == "compile" || name == "ort" || name == "transformers")
    return python_contenders(name, problem);
#endif
  throw std::runtime_error("this build has no rival " + name);
}

// A first idea of a call's time. A peer that allocates grows the heap during its first few calls,
// and pays for the new pages, so this goes on until that is over.
double rehearse(const Contender &contender) {
  const auto page_faults = [] {
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
  };
  double least = INFINITY, total = 0;
  for (int calls = 0, quiet_calls = 0; calls < 20 && (quiet_calls < 2 || total < 0.002); calls++) {
    const long before = page_faults();
    const Clock::time_point start = Clock::now();
    contender.call();
    const double seconds = Seconds(Clock::now() - start).count();
    least = std::min(least, seconds);
    total += seconds;
    quiet_calls = page_faults() == before ? quiet_calls + 1 : 0;
  }
  return least;
}

void take_turn(benchmark::State &state, const Contender &contender, const Problem &problem,
               Seconds warm_up) {
  std::optional<SeparateCores> cores;
  if (problem.task.threads > 1)
    cores.emplace();
  // Brings the caches to the state in which this contender, not the last one, leaves them.
  if (span_bytes(problem.x) < beyond_caches) {
    const auto end = Clock::now() + warm_up;
    for (int calls = 0; calls < 2 || Clock::now() < end; calls++)
      contender.call();
  }
  while (!contender.spared_seconds && state.KeepRunning())
    contender.call();
  while (contender.spared_seconds && state.KeepRunning()) {
    const double spared = *contender.spared_seconds;
    const Clock::time_point start = Clock::now();
    contender.call();
    state.SetIterationTime(Seconds(Clock::now() - start).count() -
                           (*contender.spared_seconds - spared));
  }
}

// Each benchmark is named for the index of its result.
class MedianCollector : public benchmark::BenchmarkReporter {
public:
  explicit MedianCollector(std::vector<Result> &results) : results(results) {}
  bool ReportContext(const Context & /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run> &runs) override {
    for (const Run &run : runs)
      if (run.aggregate_name == "median")
        results[std::stoul(run.run_name.function_name)].seconds = run.GetAdjustedRealTime();
  }

private:
  std::vector<Result> &results;
};

// Timing must have left fused add's operands as ordinary as it found them.
void check_no_drift(const Problem &problem) {
  for (const normops_tensor &tensor : {problem.x, problem.residual}) {
    int64_t ordinary = 0;
    for (int64_t i = 0; i < problem.cols; i++) {
      const double size = std::abs(load(tensor, i));
      ordinary += size >= 0x1p-14 && size < 0x1p30;
    }
    if (ordinary < problem.cols * 9 / 10)
      throw std::runtime_error("fused add drifted out of the ordinary range");
  }
}

Result check(const Contender &contender, const Problem &problem, const Reference *reference) {
  Result result;
  result.name = contender.name;
  result.method = contender.method;
  result.elements = element_count(problem.x);
  if (!reference)
    return result;
  problem.reset();
  try {
    (contender.call_and_deliver ? contender.call_and_deliver : contender.call)();
    result.error = reference->error();
    if (std::isnan(result.error) || result.error > tolerance(problem, contender.name))
      result.fault = (std::ostringstream() << "wrong by " << result.error).str();
  } catch (const Refusal &refusal) {
    result.fault = std::string("refused: ") + refusal.what();
  }
  return result;
}

struct Entry {
  Contender contender;
  const Problem *problem;
};

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns its benchmarks
void time_in_turns(const std::vector<Entry> &entries, std::vector<Result> &results, int turns,
                   double turn_seconds) {
  std::vector<double> rehearsed(entries.size(), INFINITY);
  for (size_t i = 0; i < entries.size(); i++)
    if (results[i].fault.empty())
      rehearsed[i] = rehearse(entries[i].contender);

  for (size_t i = 0; i < entries.size(); i++) {
    // Only a rival's fastest method counts, so the hopeless ones are spared their turns.
    bool hopeless = !results[i].fault.empty();
    for (size_t j = 0; j < entries.size() && !results[i].base; j++)
      hopeless |= results[j].name == results[i].name && rehearsed[i] > 2.5 * rehearsed[j];
    if (hopeless)
      continue;
    const Entry &entry = entries[i];
    auto *timed = benchmark::RegisterBenchmark(std::to_string(i).c_str(),
                                               [&entry, turn_seconds](benchmark::State &state) {
                                                 take_turn(state, entry.contender, *entry.problem,
                                                           Seconds(turn_seconds / 2));
                                               })
                      ->MinTime(turn_seconds)
                      ->Repetitions(turns)
                      ->Unit(benchmark::kSecond);
    if (entry.contender.spared_seconds)
      timed->UseManualTime();
    else
      timed->UseRealTime();
  }
  for (size_t i = 0; i < entries.size(); i++)
    if (i == 0 || results[i].base)
      entries[i].problem->reset_for_timing();
  MedianCollector collector(results);
  benchmark::RunSpecifiedBenchmarks(&collector);
  benchmark::ClearRegisteredBenchmarks();
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

} // namespace

std::vector<Result> measure(const Case &a_case, const Settings &settings) {
  omp_set_num_threads(a_case.task.threads);
  Problem problem(a_case.task);
  const Reference reference(problem);
  std::list<Problem> bases;
  std::vector<Entry> entries;
  std::vector<Result> results;
  const auto enter = [&](const Contender &contender, const Problem &solved,
                         const Reference *right) {
    entries.push_back({contender, &solved});
    results.push_back(check(contender, solved, right));
  };

  enter(normops_contender("ours", problem, settings.library), problem, &reference);
  if (!settings.other_library.empty())
    enter(normops_contender("other", problem, settings.other_library), problem, &reference);
  for (const std::string &name : a_case.rivals)
    if (settings.rivals.count(name))
      for (const Contender &contender : prepare_rival(name, problem))
        enter(contender, problem, name == "copy" ? nullptr : &reference);
  for (const Base &base : settings.rivals.count("base") ? a_case.bases : std::vector<Base>()) {
    const Problem &solved = bases.emplace_back(base.task);
    const Reference right(solved);
    enter(normops_contender(base.name, solved, settings.library), solved, &right);
    results.back().base = true;
  }

  if (a_case.timed && settings.turns && results.front().fault.empty()) {
    time_in_turns(entries, results, settings.turns * a_case.turn_factor, settings.turn_seconds);
    if (problem.residual_out.data)
      check_no_drift(problem);
  }
  return results;
}
