/* What the suites of illegal calls share. */
#ifndef TESTS_REFUSALS_H
#define TESTS_REFUSALS_H

#include "suite.h"

#include <ctype.h>

/* Where the documentation allows either status. */
enum { INVALID_OR_UNSUPPORTED = -2 };

static bool has_word(const char *text, const char *word) {
  for (const char *at = strstr(text, word); at; at = strstr(at + 1, word)) {
    const char after = at[strlen(word)];
    if ((at == text || !(isalpha(at[-1]) || at[-1] == '_')) && !isalpha(after) && after != '_')
      return true;
  }
  return false;
}

static void assert_refusal(int line, const problem *p, normops_status status,
                           normops_status expected, const char *word) {
  if (expected == INVALID_OR_UNSUPPORTED)
    expected = status == NORMOPS_UNSUPPORTED ? status : NORMOPS_INVALID_ARGUMENT;
  if (status != expected || !has_word(normops_last_error(), word) || !wrote_nothing(p))
    fail_msg("line %d: status %d for %d, \"%s\" for \"%s\", %s written", line, status, expected,
             normops_last_error(), word, wrote_nothing(p) ? "nothing" : "something");
}

/* Each line of a test edits a fresh copy of its legal call p: c, with the tensors t. */
static problem p;
static call c;
static normops_tensor *const t = c.tensors;

static void restage(void) {
  stage(&p, &c);
  assert_int_equal(normops_set_isa("stale"), NORMOPS_UNSUPPORTED); /* replaces the last message */
}

#define REFUSED(expected, word, status) assert_refusal(__LINE__, &p, status, expected, word)
#define INVALID(word, ...)                                                                         \
  REFUSED(NORMOPS_INVALID_ARGUMENT, word, (restage(), __VA_ARGS__, invoke(&c)))
#define UNSUPPORTED(word, ...)                                                                     \
  REFUSED(NORMOPS_UNSUPPORTED, word, (restage(), __VA_ARGS__, invoke(&c)))
#define EITHER(word, ...)                                                                          \
  REFUSED(INVALID_OR_UNSUPPORTED, word, (restage(), __VA_ARGS__, invoke(&c)))

static void start_from(problem legal) {
  release(&p);
  p = legal;
  prepare(&p);
  assert_true(verify(&p));
}

#endif
