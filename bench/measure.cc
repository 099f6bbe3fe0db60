#include "measure.h"

#include "contenders.h"
#include "cores.h"
#include "elements.h"
#include "reference.h"

#include <benchmark/benchmark.h>
#include <omp.h>
#include <sys/resource.h>

#include <chrono>
#include <cmath>
#include <optional>
#include <stdexcept>

namespace {

using namespace std::chrono_literals;

constexpr double turn_seconds = 0.003;
constexpr auto warm_up_time = 2ms;
constexpr int64_t beyond_caches = int64_t{64} << 20;

// Loose enough for a peer that rounds after every step, far too tight for a wrong formula.
double tolerance(const Task &task, const std::string &contender) {
  const double by_type[] = {0x1p-14, 0x1p-8, 0x1p-5};
  // PyTorch adds up the rows of a layer norm's dweight in the data's own type.
  return by_type[task.dtype - NORMOPS_F32] * (task.backward && contender == "torch" ? 8 : 1);
}

Contenders prepare_rival(const std::string &name, Problem &problem) {
  if (name == "plain")
    return {plain_contender(problem)};
  if (name == "copy")
    return copy_contenders(problem);
#ifdef WITH_ONEDNN
  if (name == "onednn")
    return onednn_contenders(problem);
#endif
#ifdef WITH_PYTHON
  if (name == "torch" || name == "ort")
    return python_contenders(name, problem);
#endif
  throw std::runtime_error("this build has no rival " + name);
}

// A peer that allocates grows the heap during its first few calls, and pays for the new pages.
void settle_heap(const Contender &contender) {
  const auto page_faults = [] {
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
  };
  for (int calls = 0, quiet_calls = 0; calls < 20 && quiet_calls < 2; calls++) {
    const long before = page_faults();
    contender.call();
    quiet_calls = page_faults() == before ? quiet_calls + 1 : 0;
  }
}

void take_turn(benchmark::State &state, const Contender &contender, const Problem &problem) {
  const bool consumer = problem.task.consumer;
  const auto call = [&] {
    contender.call();
    if (consumer)
      consume(problem.y);
  };
  std::optional<SeparateCores> cores;
  if (problem.task.threads > 1)
    cores.emplace();
  // Brings the caches to the state in which this contender, not the last one, leaves them.
  if (consumer || problem.bytes_moved() < beyond_caches) {
    const auto end = std::chrono::steady_clock::now() + warm_up_time;
    for (int calls = 0; calls < 2 || std::chrono::steady_clock::now() < end; calls++)
      call();
  }
  while (state.KeepRunning())
    call();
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
      const float size = std::abs(load(tensor, i));
      ordinary += size >= 0x1p-14F && size < 0x1p30F;
    }
    if (ordinary < problem.cols * 9 / 10)
      throw std::runtime_error("fused add drifted out of the ordinary range");
  }
}

} // namespace

std::vector<Result> measure(const Case &a_case, const Settings &settings) {
  omp_set_num_threads(a_case.task.threads);
  Problem problem(a_case.task);
  const Reference reference(problem);
  std::optional<Problem> base;
  std::vector<Result> results;

  const auto enter = [&](const Contender &contender, const Problem &solved,
                         const Reference *right) {
    Result result = {contender.name, contender.method, solved.bytes_moved()};
    if (right) {
      solved.reset();
      (contender.call_and_deliver ? contender.call_and_deliver : contender.call)();
      result.error = right->error();
    }
    const bool correct = result.error <= tolerance(solved.task, contender.name);
    if (correct && a_case.timed) {
      settle_heap(contender);
      benchmark::RegisterBenchmark(
          std::to_string(results.size()).c_str(),
          [contender, &solved](benchmark::State &state) { take_turn(state, contender, solved); })
          ->MinTime(turn_seconds)
          ->Repetitions(settings.turns * a_case.turn_factor)
          ->UseRealTime()
          ->Unit(benchmark::kSecond);
    }
    results.push_back(result);
    return correct;
  };
  const auto enter_normops = [&](const Contender &contender, const Problem &solved,
                                 const Reference &right) {
    if (!enter(contender, solved, &right))
      throw std::runtime_error(contender.name + " is wrong by " +
                               std::to_string(results.back().error));
  };

  const Contender ours = normops_contender("ours", problem);
  enter_normops(ours, problem, reference);
  if (!settings.other_library.empty())
    enter_normops(normops_contender("other", problem, settings.other_library), problem, reference);
  for (const std::string &name : a_case.rivals) {
    if (!settings.rivals.count(name))
      continue;
    if (name != "base") {
      for (const Contender &contender : prepare_rival(name, problem))
        enter(contender, problem, name == "copy" ? nullptr : &reference);
    } else if (a_case.base) {
      base.emplace(*a_case.base);
      enter_normops(normops_contender(name, *base), *base, Reference(*base));
    } else {
      enter_normops(row_contender(name, problem), problem, reference);
    }
  }
  if (!a_case.timed)
    return results;

  problem.reset();
  ours.call(); // turns fused add's x into a y, which is small beside the residual
  MedianCollector collector(results);
  benchmark::RunSpecifiedBenchmarks(&collector);
  benchmark::ClearRegisteredBenchmarks();
  if (problem.residual.data)
    check_no_drift(problem);
  return results;
}
