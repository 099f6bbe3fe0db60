/* a * b + c, rounded once, for code that cannot count on an FMA instruction. It needs the default
 * floating-point modes. The C library's is used where it is right: MinGW's rounds twice, and so
 * does the fmaf of WebAssembly's, from musl, when the result is subnormal. */
#ifndef NORMOPS_PLATFORM_FMA_H
#define NORMOPS_PLATFORM_FMA_H

#include <math.h>

float normops_software_fmaf(float a, float b, float c);
double normops_software_fma(double a, double b, double c);

#if defined(__MINGW32__) && defined(__x86_64__) || defined(__wasm__)
static inline float fused_float(float a, float b, float c) {
  return normops_software_fmaf(a, b, c);
}
static inline double fused_double(double a, double b, double c) {
  return normops_software_fma(a, b, c);
}
#else
static inline float fused_float(float a, float b, float c) { return fmaf(a, b, c); }
static inline double fused_double(double a, double b, double c) { return fma(a, b, c); }
#endif

#endif
