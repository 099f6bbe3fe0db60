/* Takes the place of normops_detect_cpu. The model decides which loops a long run takes. */
#include "platform/cpu.h"

Cpu __wrap_normops_detect_cpu(void) {
  const char *model = getenv("NORMOPS_EMULATED_CPU");
  if (!model || strcmp(model, "sapphire_rapids") == 0)
    return (Cpu){.level = 4, .l1_bytes = 48 << 10, .is_xeon = true};
  if (strcmp(model, "skylake") == 0)
    return (Cpu){.level = 3, .l1_bytes = 32 << 10, .is_xeon = true};
  if (strcmp(model, "zen_4") == 0)
    return (Cpu){.level = 4, .l1_bytes = 32 << 10, .is_zen_4 = true};
  abort();
}
