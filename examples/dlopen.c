/* Loads normops at run time, as a plugin host would: cc dlopen.c -ldl && ./a.out [LIBRARY] */
#include <dlfcn.h>
#include <math.h>
#include <normops.h> /* for the types and constants only */
#include <stdio.h>

int main(int argc, char **argv) {
  void *library = dlopen(argc > 1 ? argv[1] : "libnormops.so.1", RTLD_NOW);
  if (!library) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }

  normops_status (*l2_norm)(normops_dtype, size_t, size_t, const void *, double, void *);
  const char *(*last_error)(void);
  /* ISO C has no cast from void * to a function pointer. */
  *(void **)&l2_norm = dlsym(library, "normops_l2_norm");
  *(void **)&last_error = dlsym(library, "normops_last_error");
  if (!l2_norm || !last_error) {
    fprintf(stderr, "the library is not normops\n");
    return 1;
  }

  float row[] = {3, 4};
  if (l2_norm(NORMOPS_F32, 1, 2, row, 0, row) != NORMOPS_OK) {
    fprintf(stderr, "%s\n", last_error());
    return 1;
  }
  printf("[3, 4] at unit length is [%g, %g]\n", row[0], row[1]);
  dlclose(library);
  return fabs(row[0] - 0.6) < 1e-6 && fabs(row[1] - 0.8) < 1e-6 ? 0 : 1;
}
