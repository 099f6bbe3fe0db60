/* A call with too little stack must fault at a guard of one page, and not step over it into
 * whatever lies beyond. Each test maps such a stack for a thread of a child process. */
#include "executors.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BEYOND_BYTES = 64 << 10, STACK_BYTES = 256 << 10, PAINT = 0xa5 };
enum { MOST_LEFT = 34 << 10, STEP = 48 }; /* the sizes of stack that are tried */

/* The child's exit status. */
typedef enum {
  GUARDED,
  OVERWRITTEN,
  FAULTED_ELSEWHERE,
  NEVER_FAULTED,
  NEVER_RAN,
  NO_STACK
} verdict;

/* From low addresses to high: what lies beyond, the guard, and the stack. */
static unsigned char *beyond, *guard, *stack;
static sigjmp_buf after_fault;

typedef struct {
  void (*run)(void *arg, size_t index);
  void *arg;
} job;

static void on_fault(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  const unsigned char *address = info->si_addr;
  if (address < guard || address >= stack)
    _exit(FAULTED_ELSEWHERE);
  siglongjmp(after_fault, 1);
}

static __attribute__((noinline)) void run_with(size_t left, const job *work) {
  const unsigned char *here = __builtin_frame_address(0);
  volatile char *used = __builtin_alloca((size_t)(here - stack) - left);
  *used = 0;
  work->run(work->arg, 0);
  *used = 1; /* so that it is no tail call */
}

static bool faults_with(size_t left, const job *work) {
  if (sigsetjmp(after_fault, 1))
    return true;
  run_with(left, work);
  return false;
}

static void *try_each_size(void *work) {
  static char signal_stack[128 << 10];
  const stack_t alternate = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  if (sigaltstack(&alternate, NULL) || sigaction(SIGSEGV, &action, NULL) ||
      sigaction(SIGBUS, &action, NULL))
    _exit(NO_STACK);
  size_t faults = 0, runs = 0; /* once it fits, more stack shows nothing new */
  for (size_t left = 0; left < MOST_LEFT && runs < (size_t)cases(20); left += STEP)
    *(faults_with(left, work) ? &faults : &runs) += 1;
  for (size_t at = 0; at < BEYOND_BYTES; at++)
    if (beyond[at] != PAINT)
      _exit(OVERWRITTEN);
  _exit(!faults ? NEVER_FAULTED : faults_with(MOST_LEFT, work) ? NEVER_RAN : GUARDED);
}

/* Ends the child with its verdict. */
static void run_on_short_stacks(job work) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  work.run(work.arg, 0); /* the loader's binding of a symbol has a large frame of its own */
  beyond = mmap(NULL, BEYOND_BYTES + page + STACK_BYTES, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (beyond == MAP_FAILED)
    _exit(NO_STACK);
  guard = beyond + BEYOND_BYTES;
  stack = guard + page;
  memset(beyond, PAINT, BEYOND_BYTES);
  pthread_attr_t attributes;
  pthread_t thread;
  if (!mprotect(guard, page, PROT_NONE) && !pthread_attr_init(&attributes) &&
      !pthread_attr_setstack(&attributes, stack, STACK_BYTES) &&
      !pthread_create(&thread, &attributes, try_each_size, &work))
    pthread_join(thread, NULL);
  _exit(NO_STACK);
}

static void enter(void *staged, size_t index) {
  (void)index;
  if (invoke(staged) != NORMOPS_OK)
    _exit(NEVER_RAN);
}

static void run_first_task(void *context, void (*task)(void *, size_t), void *arg, size_t count) {
  (void)context, (void)count;
  run_on_short_stacks((job){task, arg});
}

/* With an executor, it is a task that gets the short stack, and not the caller. */
static void assert_guarded(problem p) {
  static const char *const verdicts[] = {[OVERWRITTEN] = "the memory beyond the guard was written",
                                         [FAULTED_ELSEWHERE] = "a fault was not at the guard",
                                         [NEVER_FAULTED] = "no stack was too short",
                                         [NEVER_RAN] = "it did not run with enough stack"};
  if (SANITIZED) /* whose frames and signal handlers are their own */
    skip();
  call c;
  prepare(&p);
  stage(&p, &c);
  const pid_t child = fork();
  if (child == 0) {
    alarm(100); /* a fault inside malloc would leave its lock held */
    if (p.args.executor)
      enter(&c, 0);
    else
      run_on_short_stacks((job){enter, &c});
    _exit(NEVER_RAN);
  }
  int status = 0;
  assert_true(child < 0 || waitpid(child, &status, 0) == child);
  release(&p);
  if (child < 0 || (WIFEXITED(status) && WEXITSTATUS(status) == NO_STACK))
    skip();
  if (status == 0)
    return;
  print_problem(&p);
  fail_msg("%s", WIFEXITED(status) && WEXITSTATUS(status) < NO_STACK ? verdicts[WEXITSTATUS(status)]
                                                                     : "the child crashed");
}

TEST(row_calls) {
  EACH_OPERATION (op) {
    assert_guarded(row_problem(op, NORMOPS_F32, 2, 64, true));
    assert_guarded(row_problem(op, NORMOPS_F16, 70, 3, true));
  }
}

TEST(forward_and_its_parts) {
  for (size_t parts = 0; parts <= 2; parts += 2) {
    problem plain = row_problem(RMS_NORM, NORMOPS_F32, 2, 64, true), fused = plain;
    fuse(&fused, SILU_GATE);
    quantize(&fused, Q8_0, 1);
    fused.data = HUGE_VALUES;
    plain.entry = FORWARD;
    plain.parts = fused.parts = parts;
    assert_guarded(plain);
    assert_guarded(fused);
  }
}

TEST(backward) {
  assert_guarded(matrix_problem(NORMOPS_LAYER, NORMOPS_F32, 2, 64));
  problem extended = matrix_problem(NORMOPS_LAYER, NORMOPS_F64, 2, 20);
  extended.data = extended.gradients = HUGE_VALUES;
  assert_guarded(extended);
}

TEST(tasks_on_an_executors_thread) {
  static const normops_executor executor = {run_first_task, NULL, 64};
  for (entry_point entry = FORWARD; entry <= BACKWARD; entry++) {
    problem p = layout_problem(entry, NORMOPS_RMS, NORMOPS_F32, DENSE_ROWS, THREADED_ELEMENTS);
    p.args.executor = &executor;
    assert_guarded(p);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(row_calls),
      cmocka_unit_test(forward_and_its_parts),
      cmocka_unit_test(backward),
      cmocka_unit_test(tasks_on_an_executors_thread),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
