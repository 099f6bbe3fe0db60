/* a * b + c, rounded once, for code that cannot count on an FMA instruction. It needs the default
 * floating-point modes. The C library's is used where it is known to be right. MinGW's rounds
 * twice, and so does musl's fmaf, which WebAssembly has too, when the result is subnormal. */
#ifndef NORMOPS_PLATFORM_FMA_H
#define NORMOPS_PLATFORM_FMA_H

#include "compiler.h"

float normops_software_fmaf(float a, float b, float c);
double normops_software_fma(double a, double b, double c);

#if (defined(_WIN32) && defined(__x86_64__)) || defined(__wasm__)
static inline float fused_float(float a, float b, float c) {
  return normops_software_fmaf(a, b, c);
}
static inline double fused_double(double a, double b, double c) {
  return normops_software_fma(a, b, c);
}
#elif defined(__linux__) && !defined(__GLIBC__) && !defined(__aarch64__)
static inline float fused_float(float a, float b, float c) {
  return normops_software_fmaf(a, b, c);
}
static inline double fused_double(double a, double b, double c) { return fma(a, b, c); }
#else
static inline float fused_float(float a, float b, float c) { return fmaf(a, b, c); }
static inline double fused_double(double a, double b, double c) { return fma(a, b, c); }
#endif

#endif
