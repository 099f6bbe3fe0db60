/* Streaming stores are weakly ordered, so another thread may miss them unless a fence follows. That
 * race is too rare to provoke. Instead, this single-steps the end of a large call, from its first
 * write to the last pages of y, and reads the instructions as they run. */
#define _GNU_SOURCE
#include "suite.h"

#if defined(__x86_64__) && !SANITIZED
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { TRAP_FLAG = 0x100, WATCHED_BYTES = 4096, COLS = 1024, MOST_MEBIBYTES = 1024 };

static char *watched;
static volatile sig_atomic_t stepping, streamed, unfenced, tasks_left_unfenced;

/* The opcode of an instruction in the 0F map, in any of its encodings, or NULL. */
static const uint8_t *opcode_after_0f(const uint8_t *code) {
  while (*code == 0x66 || *code == 0x2e || *code == 0x3e || (*code & 0xf0) == 0x40)
    code++;
  switch (*code) {
  case 0x0f:
    return code + 1;
  case 0xc5:
    return code + 2;
  case 0xc4:
    return (code[1] & 0x1f) == 1 ? code + 3 : NULL;
  case 0x62:
    return (code[1] & 7) == 1 ? code + 4 : NULL;
  default:
    return NULL;
  }
}

/* The first signal is the fault on the watched pages. The others are steps. */
static void before_instruction(int signal, siginfo_t *info, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  if (signal == SIGSEGV) {
    if ((uintptr_t)info->si_addr - (uintptr_t)watched >= WATCHED_BYTES ||
        mprotect(watched, WATCHED_BYTES, PROT_READ | PROT_WRITE) != 0)
      abort();
    stepping = true;
  }
  const uint8_t *opcode = opcode_after_0f((const uint8_t *)registers[REG_RIP]);
  if (opcode && (*opcode == 0x2b || *opcode == 0xe7 || *opcode == 0xc3))
    streamed = unfenced = true; /* movntps or movntpd, movntdq, movnti */
  if (opcode && *opcode == 0xae && (opcode[1] == 0xf8 || opcode[1] == 0xf0))
    unfenced = false; /* sfence, mfence */
  registers[REG_EFL] = stepping ? registers[REG_EFL] | TRAP_FLAG : registers[REG_EFL] & ~TRAP_FLAG;
}

static void after_task(void) {
  stepping = false;
  tasks_left_unfenced += unfenced;
  unfenced = false;
}

static void run_in_order(void *context, void (*task)(void *, size_t), void *arg, size_t count) {
  (void)context;
  for (size_t i = 0; i < count; i++) {
    task(arg, i);
    after_task();
  }
}

typedef enum { BY_ROW_CALL, BY_TENSOR_CALL, BY_EXECUTOR, BY_PARTS, BY_BACKWARD, WAYS } way;

static normops_status call_by(way how, const void *in, void *out, size_t rows) {
  static const normops_executor executor = {run_in_order, NULL, 4};
  const normops_tensor x = normops_matrix(in, NORMOPS_F32, (int64_t)rows, COLS, COLS);
  const normops_tensor y = normops_like(&x, out);
  const normops_grads grads = normops_make_grads(&x, &y);
  normops_args args = normops_make_args(NORMOPS_RMS, &x, &y, 1);
  args.executor = how == BY_EXECUTOR ? &executor : NULL;
  if (how == BY_ROW_CALL)
    return normops_rms_norm(NORMOPS_F32, rows, COLS, in, NULL, 1, out);
  if (how == BY_BACKWARD)
    return normops_backward(&args, &grads);
  return how == BY_PARTS ? normops_forward_part(&args, 1, 2) : normops_forward(&args);
}

/* Returns whether the call streamed. */
static bool assert_fenced(way how, size_t bytes) {
  char *in = mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_true(in != MAP_FAILED);
  watched = in + 2 * bytes - WATCHED_BYTES;
  assert_int_equal(mprotect(watched, WATCHED_BYTES, PROT_READ), 0);
  const struct sigaction action = {.sa_sigaction = before_instruction, .sa_flags = SA_SIGINFO};
  assert_int_equal(sigaction(SIGSEGV, &action, NULL) | sigaction(SIGTRAP, &action, NULL), 0);
  streamed = tasks_left_unfenced = 0;
  const normops_status status = call_by(how, in, in + bytes, bytes / COLS / sizeof(float));
  after_task();
  assert_int_equal(munmap(in, 2 * bytes), 0);
  assert_ok(status);
  if (tasks_left_unfenced)
    fail_msg("way %d: no fence after the last streaming store", how);
  return streamed;
}

TEST(streamed_output_is_complete_when_the_call_returns) {
  if (strcmp(normops_isa(), "scalar") == 0)
    skip();
  size_t mebibytes = 16; /* where streaming starts depends on the caches */
  while (!assert_fenced(BY_ROW_CALL, mebibytes << 20))
    if ((mebibytes *= 4) > MOST_MEBIBYTES)
      skip();
  for (way how = BY_TENSOR_CALL; how < WAYS; how++)
    print_message("way %d streams: %d\n", how, assert_fenced(how, mebibytes << 20));
}
#else
TEST(streamed_output_is_complete_when_the_call_returns) { skip(); }
#endif

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(streamed_output_is_complete_when_the_call_returns),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
