/* Compiled as MSVC would, with another default calling convention, and linked without a runtime. */
#include <normops.h>

int NORMOPS_CALL start(void) {
  float row[2];
  row[0] = 1;
  row[1] = 3;
  return normops_layer_norm(NORMOPS_F32, 1, 2, row, NULL, NULL, 0, row) != NORMOPS_OK ||
         row[1] != 1;
}

int _fltused; /* which the runtime would define */
