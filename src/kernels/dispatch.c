/* Every thread that races to choose finds the same answer, so there is no lock. */
#include "dispatch.h"
#include "platform/cpu.h"
#include <stdatomic.h>
#include <stdlib.h>

/* Each tier needs all the features of those before it. */
#if defined(__x86_64__) || defined(__i386__)
#define VECTOR_TIERS(TIER) TIER(sse4) TIER(avx2) TIER(avx512) TIER(avx512bf16)
#define USABLE_TIERS(cpu) (1 + (size_t)(cpu).x86_level)
#elif defined(__aarch64__)
#define VECTOR_TIERS(TIER) TIER(neon)
#elif defined(__wasm__) && defined(NORMOPS_USE_SIMDE)
#define VECTOR_TIERS(TIER) TIER(simd128)
#else
#define VECTOR_TIERS(TIER)
#endif
#ifndef USABLE_TIERS
#define USABLE_TIERS(cpu) (sizeof tiers / sizeof tiers[0])
#endif

#define DECLARE(tier) extern const Kernels normops_##tier##_32_kernels;
#define LIST(tier) &normops_##tier##_32_kernels,
DECLARE(scalar)
VECTOR_TIERS(DECLARE)
static const Kernels *const tiers[] = {LIST(scalar) VECTOR_TIERS(LIST)};

static _Atomic uint32_t l1_bytes = 48 << 10;
static _Atomic bool fetches_best_alone, has_slow_l3, has_crowded_l3;

Caches normops_caches(void) {
  return (Caches){l1_bytes, fetches_best_alone, has_slow_l3, has_crowded_l3};
}

static size_t count_usable_tiers(void) {
  enum { AVX512_WITHOUT_BF16 = 3 };
  const Cpu cpu = normops_detect_cpu();
  if (cpu.l1_bytes)
    l1_bytes = cpu.l1_bytes;
  fetches_best_alone = cpu.is_zen_4;
  has_slow_l3 = cpu.is_xeon;
  has_crowded_l3 = cpu.is_xeon && cpu.x86_level == AVX512_WITHOUT_BF16; /* Skylake to Ice Lake */
  return USABLE_TIERS(cpu);
}

const Kernels *normops_find_tier(const char *name) {
  static _Atomic size_t usable;
  if (!usable)
    usable = count_usable_tiers();
  for (size_t tier = usable; tier-- > 0;)
    if (!name || strcmp(name, tiers[tier]->name) == 0)
      return tiers[tier];
  return NULL;
}

static const Kernels *_Atomic chosen_at_load, *_Atomic chosen_by_caller;

/* An earlier constructor may call the library before this one has run. */
__attribute__((constructor, noinline)) static void choose_at_load(void) {
  const Kernels *cap = normops_find_tier(getenv("NORMOPS_ISA")), *unset = NULL;
  atomic_compare_exchange_strong(&chosen_at_load, &unset, cap ? cap : normops_find_tier(NULL));
}

const Kernels *normops_kernels(void) {
  const Kernels *kernels = atomic_load_explicit(&chosen_by_caller, memory_order_relaxed);
  if (kernels)
    return kernels;
  if (!atomic_load_explicit(&chosen_at_load, memory_order_relaxed))
    choose_at_load();
  return atomic_load_explicit(&chosen_at_load, memory_order_relaxed);
}

void normops_use_tier(const Kernels *kernels) { atomic_store(&chosen_by_caller, kernels); }
