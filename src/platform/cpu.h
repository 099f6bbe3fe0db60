/* What the CPU that we run on can do. */
#ifndef NORMOPS_PLATFORM_CPU_H
#define NORMOPS_PLATFORM_CPU_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int x86_level;     /* 0 scalar, 1 sse4, 2 avx2, 3 avx512, 4 avx512bf16; 0 off x86 */
  uint32_t l1_bytes; /* of the data cache; 0 if unknown */
  bool is_zen_4;
  bool is_xeon; /* Intel's, with AVX-512 */
} Cpu;

/* Keep the answer: asking is slow in a virtual machine. */
Cpu normops_detect_cpu(void);

#endif
