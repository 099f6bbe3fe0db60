#include "simulated.h"

#include <algorithm>
#include <chrono>

namespace {

void parallel_for(void *context, void (*task)(void *, size_t), void *arg, size_t count) {
  using Clock = std::chrono::steady_clock;
  constexpr double handout_seconds = 3e-6;
  SimulatedCores &simulated = *static_cast<SimulatedCores *>(context);
  const size_t cores = std::min(simulated.executor.threads, count);
  double longest = 0;
  for (size_t core = 0; core < cores; core++) {
    const Clock::time_point start = Clock::now();
    for (size_t index = count * core / cores; index < count * (core + 1) / cores; index++)
      task(arg, index);
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    simulated.spared_seconds += seconds;
    longest = std::max(longest, seconds);
  }
  simulated.spared_seconds -= longest + handout_seconds;
}

} // namespace

SimulatedCores::SimulatedCores(size_t cores) : executor{parallel_for, this, cores} {}
