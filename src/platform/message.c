/* Keeps each thread's message on the heap, under a key of the system's. _Thread_local would take
 * static TLS from libraries that are loaded later, or else abort when first used with the heap
 * full. */
#include "platform/message.h"

#include <stdatomic.h>

#ifdef __wasm__
/* WASI has no keys, and there is no loader to mind. */
static _Thread_local char buffer[MESSAGE_BYTES];

static char *find_buffer(void) { return buffer; }
static char *make_buffer(void) { return buffer; }
#else

#ifdef _WIN32
#include <windows.h>

typedef DWORD Key;

static void WINAPI free_value(void *value) { free(value); }
static bool create_key(Key *key) {
  *key = FlsAlloc(free_value);
  return *key != FLS_OUT_OF_INDEXES;
}
static void *get_value(Key key) { return FlsGetValue(key); }
static bool set_value(Key key, void *value) { return FlsSetValue(key, value); }
static void delete_key(Key key) { FlsFree(key); }
#else
BEGIN_SYSTEM_HEADERS
#include <pthread.h>
END_SYSTEM_HEADERS

typedef pthread_key_t Key;

/* A thread's exit runs none of our code, so it may race with dlclose. */
static bool create_key(Key *key) { return pthread_key_create(key, free) == 0; }
static void *get_value(Key key) { return pthread_getspecific(key); }
static bool set_value(Key key, void *value) { return pthread_setspecific(key, value) == 0; }
static void delete_key(Key key) {
  /* Other threads keep theirs: this also runs at exit, when they may still be reading them. */
  void *own = get_value(key);
  pthread_key_delete(key);
  free(own);
}
#endif

static _Atomic uintptr_t key_plus_one; /* 0 until the first message */

/* A process has few keys, and may load the library many times. */
__attribute__((destructor)) static void return_key(void) {
  const uintptr_t known = atomic_exchange(&key_plus_one, 0);
  if (known)
    delete_key((Key)(known - 1));
}

static bool find_or_create_key(Key *key) {
  uintptr_t known = key_plus_one;
  if (!known) {
    if (!create_key(key))
      return false;
    if (atomic_compare_exchange_strong(&key_plus_one, &known, (uintptr_t)*key + 1)) {
#ifdef _MSC_VER /* Microsoft's runtime need not run a DLL's destructors, but does run these */
      (void)atexit(return_key);
#endif
      return true;
    }
    delete_key(*key); /* another thread was first */
  }
  *key = (Key)(known - 1);
  return true;
}

static char *find_buffer(void) {
  const uintptr_t known = key_plus_one;
  return known ? get_value((Key)(known - 1)) : NULL;
}

static char *make_buffer(void) {
  Key key;
  char *buffer = malloc(MESSAGE_BYTES);
  if (buffer && find_or_create_key(&key) && set_value(key, buffer))
    return buffer;
  free(buffer);
  return NULL;
}
#endif

/* Shared, as a thread without a buffer has nowhere to note that. */
static _Atomic bool lost_a_message;

void normops_keep_message(const char *text) {
  char *kept = find_buffer();
  if (!kept)
    kept = make_buffer();
  if (!kept) {
    lost_a_message = true;
    return;
  }
  strncpy(kept, text, MESSAGE_BYTES - 1);
  kept[MESSAGE_BYTES - 1] = '\0';
}

const char *normops_kept_message(void) {
  const char *kept = find_buffer();
  if (kept)
    return kept;
  return lost_a_message ? "a call failed, and there was no memory to keep its message" : "";
}
