/* Chooses a tier. Every thread that races to do so finds the same answer, so there is no lock. */
#include "dispatch.h"
#include "platform/cpu.h"
#include "tiers/list.h"
#include <stdatomic.h>

typedef struct {
  const char *name;
  const Kernels *kernels; /* NULL if this build does not have the tier */
} Tier;

#define DECLARE(tier) extern const Kernels normops_##tier##_32_kernels;
#define LIST(tier) {#tier, IS_BUILT(tier) ? &normops_##tier##_32_kernels : NULL},
EACH_TIER(DECLARE)
static const Tier tiers[] = {EACH_TIER(LIST)};

static _Atomic uint32_t l1_bytes = 48 << 10;
static _Atomic bool skip_prefetch, has_slow_l3, has_crowded_l3, streams_slowly, fetches_far;

Caches normops_caches(void) {
  return (Caches){l1_bytes,       skip_prefetch,  has_slow_l3,
                  has_crowded_l3, streams_slowly, fetches_far};
}

/* Records what the caches are like, and returns how many tiers the CPU can run. */
static size_t examine_cpu(void) {
  enum { AVX512_WITHOUT_BF16 = 3 };
  const Cpu cpu = normops_detect_cpu();
  if (cpu.l1_bytes)
    l1_bytes = cpu.l1_bytes;
  skip_prefetch = cpu.is_zen_4;
  has_slow_l3 = cpu.is_xeon;
  has_crowded_l3 = cpu.is_xeon && cpu.level == AVX512_WITHOUT_BF16; /* Skylake to Ice Lake */
  streams_slowly = cpu.is_skylake;
  fetches_far = cpu.is_zen_5;
  return smaller((size_t)cpu.level + 1, sizeof tiers / sizeof tiers[0]);
}

/* The best tier that this build has and the CPU can run. With a tier's name, none above it. */
static const Tier *best_tier_up_to(const char *name) {
  static _Atomic size_t usable;
  if (!usable)
    usable = examine_cpu();
  const Tier *best = tiers;
  for (const Tier *tier = tiers; tier != tiers + usable; tier++) {
    if (tier->kernels)
      best = tier;
    if (name && strcmp(name, tier->name) == 0)
      break;
  }
  return best;
}

const Kernels *normops_find_tier(const char *name) {
  const Tier *best = best_tier_up_to(name);
  return !name || strcmp(name, best->name) == 0 ? best->kernels : NULL;
}

static const Kernels *_Atomic chosen_at_load, *_Atomic chosen_by_caller;

/* An earlier constructor may call the library before this one has run. */
__attribute__((constructor, noinline)) static void choose_at_load(void) {
  const Kernels *best = best_tier_up_to(getenv("NORMOPS_ISA"))->kernels, *unset = NULL;
  atomic_compare_exchange_strong(&chosen_at_load, &unset, best);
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
