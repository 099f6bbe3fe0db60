#include "cores.h"

#include <chrono>
#include <ctime>
#include <filesystem>
#include <stdexcept>
#include <thread>

namespace {

void wait_for_idle_pools() {
  using namespace std::chrono_literals;
  for (int attempt = 0; attempt < 1000; attempt++) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(5ms); // longer than the tick that accounts for other threads
    if (std::clock() - before < CLOCKS_PER_SEC / 2000)
      return;
  }
  throw std::runtime_error("a thread pool never stops spinning");
}

} // namespace

SeparateCores::SeparateCores() {
  wait_for_idle_pools();
  sched_getaffinity(0, sizeof allowed, &allowed);
  if (CPU_COUNT(&allowed) < 2)
    throw std::runtime_error("two threads need two cores");
  cpu_set_t own = {}, others = {};
  CPU_SET(sched_getcpu(), &own);
  CPU_XOR(&others, &allowed, &own);
  for (const auto &thread : std::filesystem::directory_iterator("/proc/self/task"))
    sched_setaffinity(std::stoi(thread.path().filename()), sizeof others, &others);
  sched_setaffinity(0, sizeof own, &own);
}

SeparateCores::~SeparateCores() { sched_setaffinity(0, sizeof allowed, &allowed); }
