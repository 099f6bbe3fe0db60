/* A program that links cpu_features itself, beside the copy inside libnormops.a. */
#include <cpuinfo_x86.h>
#include <normops.h>

int main(void) {
  const X86Features cpu = GetX86Info().features;
  const int has_avx2 = cpu.avx2 && cpu.fma3 && cpu.f16c;
  return has_avx2 == (normops_set_isa("avx2") == NORMOPS_OK) ? 0 : 1;
}
