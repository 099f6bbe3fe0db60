/* Asks an x86 CPU for its features and caches: through cpu_features if the build has that, or else
 * with CPUID. On AArch64 it asks the operating system. Other architectures have nothing to ask. */
#include "platform/cpu.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>

/* The features of AVX and AVX-512 count only if the operating system saves their registers. */
typedef struct {
  char vendor[13];
  int family, model;
  bool sse4_2, popcnt, avx, avx2, fma, f16c;
  bool avx512f, avx512bw, avx512dq, avx512vl, avx512bf16;
  uint32_t l1_bytes;
} Features;

typedef struct {
  unsigned eax, ebx, ecx, edx;
} Leaf;

/* All zero if the CPU lacks that leaf. */
static Leaf read_leaf(unsigned leaf, unsigned subleaf) {
  Leaf read = {0};
  __get_cpuid_count(leaf, subleaf, &read.eax, &read.ebx, &read.ecx, &read.edx);
  return read;
}

#ifdef NORMOPS_USE_CPU_FEATURES
/* The copy that CMake bundles stays private, like the library's own functions. */
#ifdef NORMOPS_BUNDLES_CPU_FEATURES
#include <cpuinfo_x86.h>
#else
BEGIN_SYSTEM_HEADERS
#include <cpuinfo_x86.h>
END_SYSTEM_HEADERS
#endif

static uint32_t read_l1_bytes(void) {
  const CacheInfo caches = GetX86CacheInfo();
  for (int i = 0; i < caches.size; i++)
    if (caches.levels[i].level == 1 && caches.levels[i].cache_type == CPU_FEATURE_CACHE_DATA)
      return (uint32_t)caches.levels[i].cache_size;
  return 0;
}

static Features read_features(void) {
  const X86Info info = GetX86Info();
  const X86Features has = info.features;
  Features features = {.family = info.family,
                       .model = info.model,
                       .sse4_2 = has.sse4_2,
                       .popcnt = has.popcnt,
                       .avx = has.avx,
                       .avx2 = has.avx2,
                       .fma = has.fma3,
                       .f16c = has.f16c,
                       .avx512f = has.avx512f,
                       .avx512bw = has.avx512bw,
                       .avx512dq = has.avx512dq,
                       .avx512vl = has.avx512vl,
                       .avx512bf16 = has.avx512_bf16,
                       .l1_bytes = read_l1_bytes()};
  memcpy(features.vendor, info.vendor, sizeof features.vendor);
  return features;
}
#else
#ifdef __APPLE__
BEGIN_SYSTEM_HEADERS
#include <sys/sysctl.h>
END_SYSTEM_HEADERS
#endif

/* Intel lists its caches in leaf 4. AMD leaves that empty, and gives L1's KiB in another. */
static uint32_t read_l1_bytes(void) {
  enum { MOST_CACHES = 8, LEVEL_1_DATA = 1 << 5 | 1 };
  for (unsigned i = 0; i < MOST_CACHES; i++) {
    const Leaf cache = read_leaf(4, i);
    const unsigned ways = (cache.ebx >> 22) + 1, partitions = (cache.ebx >> 12 & 0x3FF) + 1;
    const unsigned line_bytes = (cache.ebx & 0xFFF) + 1, sets = cache.ecx + 1;
    if ((cache.eax & 0xFF) == LEVEL_1_DATA)
      return ways * partitions * line_bytes * sets;
  }
  return (read_leaf(0x80000005, 0).ecx >> 24) << 10;
}

enum { AVX_STATE = 0x06, AVX512_STATE = 0xE6 };
enum { AVX512BF16_BIT = 1 << 5 }; /* older versions of cpuid.h lack it */

static bool system_saves(unsigned state) {
  unsigned saved, high;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
#ifdef __APPLE__ /* which turns AVX-512 on for a thread only at its first use */
  int has_avx512 = 0;
  size_t size = sizeof has_avx512;
  if (sysctlbyname("hw.optional.avx512f", &has_avx512, &size, NULL, 0) == 0 && has_avx512)
    saved |= AVX512_STATE;
#endif
  return (saved & state) == state;
}

static Features read_features(void) {
  const Leaf name = read_leaf(0, 0), basic = read_leaf(1, 0), extended = read_leaf(7, 0);
  const bool ymm = (basic.ecx & bit_OSXSAVE) && system_saves(AVX_STATE);
  const bool zmm = ymm && system_saves(AVX512_STATE);
  Features features = {.family = (int)((basic.eax >> 8 & 0xF) + (basic.eax >> 20 & 0xFF)),
                       .model = (int)((basic.eax >> 4 & 0xF) | (basic.eax >> 12 & 0xF0)),
                       .sse4_2 = basic.ecx & bit_SSE4_2,
                       .popcnt = basic.ecx & bit_POPCNT,
                       .avx = ymm && (basic.ecx & bit_AVX),
                       .avx2 = ymm && (extended.ebx & bit_AVX2),
                       .fma = ymm && (basic.ecx & bit_FMA),
                       .f16c = ymm && (basic.ecx & bit_F16C),
                       .avx512f = zmm && (extended.ebx & bit_AVX512F),
                       .avx512bw = zmm && (extended.ebx & bit_AVX512BW),
                       .avx512dq = zmm && (extended.ebx & bit_AVX512DQ),
                       .avx512vl = zmm && (extended.ebx & bit_AVX512VL),
                       .avx512bf16 = zmm && extended.eax && (read_leaf(7, 1).eax & AVX512BF16_BIT),
                       .l1_bytes = read_l1_bytes()};
  memcpy(features.vendor, (unsigned[]){name.ebx, name.edx, name.ecx}, sizeof(unsigned[3]));
  return features;
}
#endif

/* The level of a CPU that is known to have SSE4.1. Each level needs all the features of those
 * before it. */
static int level_of(const Features *has) {
  if (!(has->sse4_2 && has->popcnt && has->avx && has->avx2 && has->fma && has->f16c))
    return 1;
  if (!(has->avx512f && has->avx512bw && has->avx512dq && has->avx512vl))
    return 2;
  return has->avx512bf16 ? 4 : 3;
}

Cpu normops_detect_cpu(void) {
  /* Without XSAVE, cpu_features reads the SSE levels from /proc, which may be missing or, under an
   * emulator, describe another CPU. */
  const unsigned sse4 = bit_SSE3 | bit_SSSE3 | bit_SSE4_1;
  if ((read_leaf(1, 0).ecx & sse4) != sse4)
    return (Cpu){0};
  const Features cpu = read_features();
  const bool is_xeon = strcmp(cpu.vendor, "GenuineIntel") == 0 && cpu.avx512f;
  const bool is_amd = strcmp(cpu.vendor, "AuthenticAMD") == 0;
  return (Cpu){.level = level_of(&cpu),
               .l1_bytes = cpu.l1_bytes,
               /* The family's other models are Zen 3. */
               .is_zen_4 =
                   is_amd && cpu.family == 0x19 && (cpu.model >> 4 == 1 || cpu.model >= 0x60),
               .is_zen_5 = is_amd && cpu.family == 0x1A,
               .is_xeon = is_xeon,
               .is_skylake = is_xeon && cpu.family == 6 && cpu.model == 0x55};
}
#elif defined(__aarch64__) && defined(__linux__)
BEGIN_SYSTEM_HEADERS
#include <sys/auxv.h>
END_SYSTEM_HEADERS

Cpu normops_detect_cpu(void) {
  enum { SECOND_HWCAP = 26, FHM_BIT = 1 << 23, BF16_BIT = 1 << 14 }; /* older headers lack them */
  const bool has_both = (getauxval(AT_HWCAP) & FHM_BIT) && (getauxval(SECOND_HWCAP) & BF16_BIT);
  return (Cpu){.level = has_both ? 2 : 1};
}
#elif defined(__aarch64__) && defined(__APPLE__)
BEGIN_SYSTEM_HEADERS
#include <sys/sysctl.h>
END_SYSTEM_HEADERS

static bool system_has(const char *feature) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(feature, &value, &size, NULL, 0) == 0 && value;
}

Cpu normops_detect_cpu(void) {
  const bool has_both =
      system_has("hw.optional.arm.FEAT_FHM") && system_has("hw.optional.arm.FEAT_BF16");
  return (Cpu){.level = has_both ? 2 : 1};
}
#elif defined(__aarch64__) || defined(__wasm__)
/* AArch64 always has NEON, and a WebAssembly module with vectors does not load without them. */
Cpu normops_detect_cpu(void) { return (Cpu){.level = 1}; }
#else
Cpu normops_detect_cpu(void) { return (Cpu){0}; }
#endif
