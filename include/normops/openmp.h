/* Runs normops on the host's OpenMP threads. Compile the including file with -fopenmp.
 *
 *   normops_executor executor = normops_openmp_executor(0);
 *   args.executor = &executor;
 */
#ifndef NORMOPS_OPENMP_H
#define NORMOPS_OPENMP_H

#include <normops.h>
#include <omp.h>

#ifndef _OPENMP
#error "normops/openmp.h needs OpenMP: compile with -fopenmp"
#endif

/* context is the thread count. A static schedule gives each thread the same rows on every call, so
 * that they stay in its cache. */
static inline void NORMOPS_CALL normops_openmp_parallel_for(
    void *context, void(NORMOPS_CALL *task)(void *arg, size_t index), void *arg, size_t count) {
#pragma omp parallel for schedule(static) num_threads((int)(intptr_t)context)
  for (size_t index = 0; index < count; index++)
    task(arg, index);
}

/* An executor of that many threads; 0 or less means omp_get_max_threads(). */
static inline normops_executor normops_openmp_executor(int threads) {
  const intptr_t team = threads > 0 ? threads : omp_get_max_threads();
  const normops_executor executor = {normops_openmp_parallel_for, (void *)team, (size_t)team};
  return executor;
}

#endif
