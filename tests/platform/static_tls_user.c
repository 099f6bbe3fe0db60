/* A library that needs most of the static TLS that glibc keeps spare, as allocators do. */
static _Thread_local char block[1400] __attribute__((tls_model("initial-exec")));

char *static_tls_block(void) { return block; }
