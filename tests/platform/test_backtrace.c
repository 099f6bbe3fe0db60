/* Stops calls inside their kernels with a page fault, and unwinds as a crash handler would. */
#include "suite.h"

#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>

enum { ROWS = 64, COLS = 1024, BYTES = sizeof(double[ROWS][COLS]), TRAP_BYTES = 1 << 16 };
enum { INPUT, OUTPUT, SECOND_INPUT, BUFFERS };

static char *buffers[BUFFERS], *trap;
static void *volatile frames[64], *volatile return_address;
static volatile int frame_count;

static void unwind_and_resume(int signal) {
  (void)signal;
  frame_count = backtrace((void **)frames, COUNT(frames));
  mprotect(trap, TRAP_BYTES, PROT_READ | PROT_WRITE);
}

__attribute__((noinline)) static void make_call(const normops_args *args,
                                                const normops_grads *grads) {
  return_address = __builtin_return_address(0);
  assert_ok(grads ? normops_backward(args, grads) : normops_forward(args));
}

static void assert_unwinds(int buffer, const normops_args *args, const normops_grads *grads) {
  trap = buffers[buffer] + TRAP_BYTES;
  assert_int_equal(mprotect(trap, TRAP_BYTES, PROT_NONE), 0);
  frame_count = 0;
  make_call(args, grads);
  for (int i = 0; i < frame_count; i++)
    if (((uintptr_t)frames[i] | 1) == ((uintptr_t)return_address | 1)) /* 1 marks Arm's Thumb */
      return;
  fail_msg("none of %d frames is the caller's", frame_count);
}

static void check_calls(normops_kind kind, normops_dtype dtype, int32_t axis) {
  const normops_tensor x = normops_dense(buffers[INPUT], dtype, 2, (int64_t[]){ROWS, COLS});
  const normops_tensor y = normops_like(&x, buffers[OUTPUT]);
  const normops_tensor second = normops_like(&x, buffers[SECOND_INPUT]);
  normops_args args = normops_make_args(kind, &x, &y, 1e-5);
  args.num_axes = 1;
  args.axes[0] = axis;
  const normops_grads grads = {.struct_size = sizeof grads, .dy = &second, .dx = &y};
  for (int buffer = INPUT; buffer <= OUTPUT; buffer++) {
    assert_unwinds(buffer, &args, NULL);
    assert_unwinds(buffer, &args, &grads);
  }
  args.gate = &second;
  args.flags = NORMOPS_SILU;
  assert_unwinds(SECOND_INPUT, &args, NULL);
}

TEST(a_backtrace_reaches_the_caller) {
  for (int i = 0; i < BUFFERS; i++) {
    buffers[i] = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(buffers[i], MAP_FAILED);
    for (size_t byte = 0; byte < BYTES; byte++)
      buffers[i][byte] = (char)(0x3E + byte % 3); /* an ordinary number in every type */
  }
  backtrace((void **)frames, 1); /* loads the unwinder, which a handler must not */
  assert_int_equal(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = unwind_and_resume}, NULL),
                   0);
  for (normops_dtype dtype = NORMOPS_F32; dtype <= NORMOPS_F64; dtype++)
    for (int32_t axis = 0; axis < 2; axis++) {
      check_calls(NORMOPS_RMS, dtype, axis);
      check_calls(NORMOPS_LAYER, dtype, axis);
    }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_backtrace_reaches_the_caller)};
  return RUN_ON_TIER(argc, argv, tests);
}
