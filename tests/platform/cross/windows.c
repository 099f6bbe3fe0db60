/* normops.dll through LoadLibrary: threads, their messages and modes, and FreeLibrary. */
#include <normops.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>
#include <xmmintrin.h>

#define CHECK(condition) check(condition, #condition)
#define SYMBOL(name) ((__typeof__(name) *)(void (*)(void))GetProcAddress(library, #name))

enum { THREADS = 4, ROWS = 64, COLS = 1000, LOADS = 50 };
enum { ODD_MODES = 0xE040 }; /* flush to zero, round toward zero, trap on everything */

static HMODULE library;
static HANDLE finished, unloaded;
static float x[ROWS][COLS], whole[ROWS][COLS], in_parts[ROWS][COLS];

static void check(int holds, const char *condition) {
  if (!holds) {
    fprintf(stderr, "this is false: %s\n", condition);
    exit(EXIT_FAILURE);
  }
}

static void refuse(const char *tier) {
  CHECK(SYMBOL(normops_set_isa)(tier) == NORMOPS_UNSUPPORTED);
}

static int error_names(const char *word) {
  return strstr(SYMBOL(normops_last_error)(), word) != NULL;
}

static DWORD WINAPI work(void *index) {
  const normops_tensor in = normops_dense(x, NORMOPS_F32, 2, (int64_t[]){ROWS, COLS});
  const normops_tensor out = normops_like(&in, in_parts);
  const normops_args args = normops_make_args(NORMOPS_LAYER, &in, &out, 1e-5);
  CHECK(!*SYMBOL(normops_last_error)());
  refuse("worker");
  const unsigned modes = _mm_getcsr();
  _mm_setcsr(ODD_MODES);
  CHECK(SYMBOL(normops_forward_part)(&args, (size_t)index, THREADS) == NORMOPS_OK);
  CHECK(_mm_getcsr() == ODD_MODES);
  _mm_setcsr(modes);
  CHECK(error_names("worker"));
  ReleaseSemaphore(finished, 1, NULL);
  if ((size_t)index % 2) /* half of the threads outlive the library */
    WaitForSingleObject(unloaded, INFINITE);
  return 0;
}

static void load_use_and_free(const char *tier) {
  library = LoadLibraryA("normops.dll");
  CHECK(library != NULL);
  CHECK(!*SYMBOL(normops_last_error)());
  CHECK(SYMBOL(normops_set_isa)(tier) == NORMOPS_OK && strcmp(SYMBOL(normops_isa)(), tier) == 0);
  CHECK(SYMBOL(normops_layer_norm)(NORMOPS_F32, ROWS, COLS, x, NULL, NULL, 1e-5, whole) ==
        NORMOPS_OK);
  refuse("loader");

  HANDLE threads[THREADS];
  memset(in_parts, 0, sizeof in_parts);
  ResetEvent(unloaded);
  for (size_t i = 0; i < THREADS; i++)
    threads[i] = CreateThread(NULL, 0, work, (void *)i, 0, NULL);
  for (size_t i = 0; i < THREADS; i++)
    CHECK(WaitForSingleObject(finished, 60000) == WAIT_OBJECT_0);
  CHECK(memcmp((char *)whole, (char *)in_parts, sizeof whole) == 0 && error_names("loader"));

  CHECK(FreeLibrary(library) && !GetModuleHandleA("normops.dll"));
  SetEvent(unloaded);
  CHECK(WaitForMultipleObjects(THREADS, threads, TRUE, 60000) == WAIT_OBJECT_0);
  for (size_t i = 0; i < THREADS; i++) {
    DWORD code = 1;
    CHECK(GetExitCodeThread(threads[i], &code) && code == 0 && CloseHandle(threads[i]));
  }
}

static DWORD first_free_key(void) {
  const DWORD key = FlsAlloc(NULL);
  FlsFree(key);
  return key;
}

/* The arguments are the tiers to run. */
int main(int argc, char **argv) {
  CHECK(argc > 1);
  finished = CreateSemaphoreA(NULL, 0, THREADS, NULL);
  unloaded = CreateEventA(NULL, TRUE, FALSE, NULL);
  for (int i = 0; i < ROWS * COLS; i++)
    x[i / COLS][i % COLS] = (float)(i % 97) / 7;
  const DWORD key = first_free_key();
  for (int i = 0; i < LOADS; i++)
    load_use_and_free(argv[1 + i % (argc - 1)]);
  CHECK(first_free_key() == key);
  return EXIT_SUCCESS;
}
