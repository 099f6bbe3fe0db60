/* The client that every packaging route builds. */
#include <normops.h>
#include <stdio.h>

int main(void) {
  float row[] = {1, 3};
  if (normops_layer_norm(NORMOPS_F32, 1, 2, row, NULL, NULL, 0, row) != NORMOPS_OK) {
    fprintf(stderr, "%s\n", normops_last_error());
    return 1;
  }
  printf("normops %s on %s: %g %g\n", normops_version(), normops_isa(), row[0], row[1]);
  return row[0] == -1 && row[1] == 1 ? 0 : 1;
}
