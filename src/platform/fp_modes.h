/* Shields a call from its thread's floating-point modes: rounding direction, flushing to zero and
 * traps. With the default modes, entering and restoring together cost one read of a register.
 *
 * No load or store moves across either function. Arithmetic on values that are already in
 * registers can, so do the work in a function that is not inlined between them. */
#ifndef NORMOPS_PLATFORM_FP_MODES_H
#define NORMOPS_PLATFORM_FP_MODES_H

#include "compiler.h"

/* Each architecture gives FpModes, the bits of it that are modes and not sticky flags, their
 * default, and a way to read and write it. Writing never traps, whatever flags are set. */
#if defined(__x86_64__) && !defined(__MINGW32__)
typedef uint32_t FpModes;
static const FpModes mode_bits = 0xFFC0, default_modes = 0x1F80;

static inline FpModes read_modes(void) {
  FpModes modes;
  __asm__ volatile("stmxcsr %0" : "=m"(modes));
  return modes;
}
static inline void write_modes(FpModes modes) { __asm__ volatile("ldmxcsr %0" : : "m"(modes)); }

#elif defined(__i386__) || defined(__x86_64__)
/* libm computes on the x87 here, so a second read puts its control word in the upper half. Its
 * precision is left out on 64-bit Windows, where runtimes differ and it changes no result. */
typedef uint32_t FpModes;
static const FpModes mode_bits = sizeof(void *) == 4 ? 0x0F3FFFC0 : 0x0C3FFFC0,
                     default_modes = 0x033F1F80;

static inline FpModes read_modes(void) {
  uint32_t sse;
  uint16_t x87;
  __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(sse), "=m"(x87));
  return (FpModes)x87 << 16 | sse;
}
static inline void write_modes(FpModes modes) {
  const uint32_t sse = modes & 0xFFFF;
  const uint16_t x87 = (uint16_t)(modes >> 16);
  /* The x87 would trap on unmasking an exception whose flag is set. */
  __asm__ volatile("ldmxcsr %0; fnclex; fldcw %1" : : "m"(sse), "m"(x87));
}

#elif defined(__aarch64__)
typedef uint64_t FpModes;
static const FpModes mode_bits = UINT64_MAX, default_modes = 0;

static inline FpModes read_modes(void) {
  FpModes modes;
  __asm__ volatile("mrs %0, fpcr" : "=r"(modes));
  return modes;
}
static inline void write_modes(FpModes modes) { __asm__ volatile("msr fpcr, %0" : : "r"(modes)); }

#elif defined(__arm__) && defined(__ARM_FP)
typedef uint32_t FpModes;
static const FpModes mode_bits = 0x07FF9F00, default_modes = 0;

static inline FpModes read_modes(void) {
  FpModes modes;
  __asm__ volatile("vmrs %0, fpscr" : "=r"(modes));
  return modes;
}
static inline void write_modes(FpModes modes) { __asm__ volatile("vmsr fpscr, %0" : : "r"(modes)); }

#elif defined(__riscv_flen)
typedef unsigned long FpModes;
static const FpModes mode_bits = 7, default_modes = 0;

static inline FpModes read_modes(void) {
  FpModes modes;
  __asm__ volatile("frrm %0" : "=r"(modes));
  return modes;
}
static inline void write_modes(FpModes modes) { __asm__ volatile("fsrm %0" : : "r"(modes)); }

#elif defined(__wasm__)
typedef uint32_t FpModes; /* there are none */
static const FpModes mode_bits = 0, default_modes = 0;

static inline FpModes read_modes(void) { return default_modes; }
static inline void write_modes(FpModes modes) { (void)modes; }

#else
#define NORMOPS_MODES_FROM_FENV
#endif

static inline void compiler_barrier(void) { __asm__ volatile("" : : : "memory"); }

#ifndef NORMOPS_MODES_FROM_FENV
/* Returns the thread's own modes, for restore_modes. */
static inline FpModes enter_default_modes(void) {
  const FpModes own = read_modes();
  if (__builtin_expect(((own ^ default_modes) & mode_bits) != 0, 0))
    write_modes(default_modes);
  compiler_barrier();
  return own;
}

static inline void restore_modes(FpModes own) {
  compiler_barrier();
  if (__builtin_expect(((own ^ default_modes) & mode_bits) != 0, 0))
    write_modes(own);
}
#else
/* Any other architecture pays for the C library's way. */
BEGIN_SYSTEM_HEADERS
#include <fenv.h>
END_SYSTEM_HEADERS

typedef fenv_t FpModes;

static inline FpModes enter_default_modes(void) {
  FpModes own;
  fegetenv(&own);
  fesetenv(FE_DFL_ENV);
  compiler_barrier();
  return own;
}

static inline void restore_modes(FpModes own) {
  compiler_barrier();
  fesetenv(&own);
}
#endif

#endif
