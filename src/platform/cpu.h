/* What the CPU that we run on can do. */
#ifndef NORMOPS_PLATFORM_CPU_H
#define NORMOPS_PLATFORM_CPU_H

#include "compiler.h"

typedef struct {
  int level; /* the best tier that it can run, as an index into kernels/tiers/list.h's EACH_TIER */
  uint32_t l1_bytes; /* of the data cache; 0 if unknown */
  bool is_zen_4, is_zen_5;
  bool is_xeon;    /* Intel's, with AVX-512 */
  bool is_skylake; /* a Xeon from Skylake to Cooper Lake */
} Cpu;

/* Keep the answer: asking is slow in a virtual machine. */
Cpu normops_detect_cpu(void);

#endif
