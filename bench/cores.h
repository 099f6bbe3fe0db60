// Gives a turn on several threads the cores to itself.
#pragma once

#include <sched.h>

// Waits until every thread pool has stopped spinning after its last job. Then, while it lives, it
// keeps this thread on one core and all others off it: the scheduler tends to wake a worker on its
// caller's core, and to leave it there for longer than a turn.
class SeparateCores {
public:
  SeparateCores();
  ~SeparateCores();
  SeparateCores(const SeparateCores &) = delete;
  SeparateCores &operator=(const SeparateCores &) = delete;

private:
  cpu_set_t allowed = {};
};
