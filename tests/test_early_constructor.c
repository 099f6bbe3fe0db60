/* Linked statically with --gc-sections, and calling before any constructor of the library's. */
#include "smoke.h"
#include "suite.h"

static bool was_right;
static const char *early_tier;

__attribute__((constructor(101))) static void call_early(void) {
  was_right = gives_known_answer(normops_l2_norm);
  early_tier = normops_isa();
}

TEST(an_early_call_works_on_the_usual_tier) {
  assert_true(was_right);
  assert_ok(normops_set_isa(NULL));
  assert_string_equal(early_tier, normops_isa());
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(an_early_call_works_on_the_usual_tier)};
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
