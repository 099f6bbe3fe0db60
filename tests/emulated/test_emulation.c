/* The emulation is as strict as the hardware, where a lenient one would hide a kernel's fault. */
#include "avx512_emulation.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(fma_rounds_once) {
  const __m512 a = _mm512_set1_ps(1 + 0x1p-13F);
  const __m512d b = _mm512_set1_pd(1 + 0x1p-30);
  assert_true(_mm512_fmadd_ps(a, a, -(a * a))[15] == 0x1p-26F);
  assert_true(_mm512_fmadd_pd(b, b, -(b * b))[7] == 0x1p-60);
}

TEST(masked_moves_touch_only_their_lanes) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_int_equal(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
  float *first = (float *)(pages + page), *last = (float *)(pages + 2 * page) - 1;
  _mm512_mask_storeu_ps(first - 15, 0x8000, _mm512_set1_ps(2));
  _mm512_mask_storeu_ps(last, 1, _mm512_set1_ps(3));
  const __m512 loaded = _mm512_maskz_loadu_ps(1, last);
  assert_true(*first == 2 && loaded[0] == 3 && loaded[1] == 0);
}

static int status_of_streaming_at(size_t offset) {
  const pid_t child = fork();
  if (child == 0) {
    _Alignas(64) char lines[128];
    signal(SIGILL, _exit);
    _mm512_stream_si512(lines + offset, _mm512_set1_epi32(1));
    _exit(0);
  }
  int status = 0;
  assert_int_equal(waitpid(child, &status, 0), child);
  return WEXITSTATUS(status);
}

TEST(streaming_stores_demand_alignment) {
  assert_int_equal(status_of_streaming_at(64), 0);
  assert_int_equal(status_of_streaming_at(32), SIGILL);
}

TEST(bf16_flushes_subnormals_and_keeps_nans) {
  const u32x16 bits = {0x007FFFFF, 0x80400000, 0x00800000, 0x3F808000, 0x3F818000,
                       0x3F808001, 0x7F7FFFFF, 0x7F800001, 0xFFFFFFFF};
  const uint16_t expected[32] = {0, 0x8000, 0x0080, 0x3F80, 0x3F82, 0x3F81, 0x7F80, 0x7FC0, 0xFFFF};
  const __m512i narrowed = _mm512_cvtne2ps_pbh(_mm512_set1_ps(0), (__m512)bits);
  assert_memory_equal(&narrowed, expected, sizeof expected);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(fma_rounds_once),
      cmocka_unit_test(masked_moves_touch_only_their_lanes),
      cmocka_unit_test(streaming_stores_demand_alignment),
      cmocka_unit_test(bf16_flushes_subnormals_and_keeps_nans),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
