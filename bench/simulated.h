// An executor that simulates many cores on one. It knows nothing of shared memory bandwidth.
#pragma once

#include <normops.h>

// Runs the tasks in turn and times each. They are dealt to the cores in equal runs, as OpenMP's
// static schedule deals them, and each parallel_for is charged 3 microseconds and its longest
// core's share. All else that a call does is charged in full.
struct SimulatedCores {
  explicit SimulatedCores(size_t cores);
  SimulatedCores(const SimulatedCores &) = delete;
  SimulatedCores &operator=(const SimulatedCores &) = delete;

  normops_executor executor;
  double spared_seconds = 0; // of the real time so far, what is not charged
};
