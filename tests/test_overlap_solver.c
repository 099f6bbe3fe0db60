/* The overlap solver on its own, at sizes that no real buffer could have. */
#include "../src/api/overlap.h"
#include "suite.h"

enum { ARENA = 1 << 14 };

static size_t reach_towards(const Region *r, int sign) {
  size_t reach = sign > 0 ? r->element_bytes - 1 : 0;
  for (int axis = 0; axis < r->ndim; axis++)
    if (r->shape[axis] > 1 && r->stride[axis] * sign > 0)
      reach += (size_t)(r->stride[axis] * sign) * (r->shape[axis] - 1);
  return reach;
}

static Overlap decide(const Region *a, const Region *b) {
  if (a->start + reach_towards(a, 1) < b->start - reach_towards(b, -1) ||
      b->start + reach_towards(b, 1) < a->start - reach_towards(a, -1))
    return APART;
  const Overlap answer = normops_overlap(a, b);
  assert_int_equal(normops_overlap(b, a), answer);
  return answer;
}

/* Any strides at all, within the arena. */
static Region small_region(generator *random, int factor) {
  static const size_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 34, 292};
  for (;;) {
    Region r = {.element_bytes = PICK(random, sizes)};
    r.ndim = between(random, 0, one_in(random, 8) ? NORMOPS_MAX_DIMS : 4);
    for (int axis = 0; axis < r.ndim; axis++) {
      const int limit = 4 << pick(random, 8);
      r.shape[axis] = (size_t)between(random, 1, r.ndim > 4 ? 2 : 7);
      r.stride[axis] = (ptrdiff_t)between(random, -limit, limit) * factor;
    }
    r.start = ARENA / 2 + (uintptr_t)pick(random, 300);
    if (reach_towards(&r, -1) <= r.start && r.start + reach_towards(&r, 1) < ARENA)
      return r;
  }
}

/* Paints every byte of a region, and returns the colours that it painted over. */
static int paint(uint8_t *arena, const Region *r, uint8_t colour) {
  size_t count = 1;
  int found = 0;
  for (int axis = 0; axis < r->ndim; axis++)
    count *= r->shape[axis];
  for (size_t i = 0; i < count; i++) {
    uintptr_t at = r->start;
    size_t rest = i;
    for (int axis = 0; axis < r->ndim; rest /= r->shape[axis++])
      at += rest % r->shape[axis] * (size_t)r->stride[axis];
    for (size_t byte = 0; byte < r->element_bytes; byte++) {
      found |= arena[at + byte];
      arena[at + byte] |= colour;
    }
  }
  return found;
}

TEST(small_regions_agree_with_brute_force) {
  generator random = seeded(1);
  int answers[2] = {0};
  for (int i = 0; i < cases(60000); i++) {
    uint8_t arena[ARENA] = {0};
    const int factor = 1 << pick(&random, 5);
    const Region a = small_region(&random, factor), b = small_region(&random, factor);
    assert_int_equal(normops_self_overlap(&a), paint(arena, &a, 1) ? OVERLAPPING : APART);
    const bool shared = paint(arena, &b, 2) & 1;
    assert_int_equal(decide(&a, &b), shared ? OVERLAPPING : APART);
    answers[shared]++;
  }
  assert_true(answers[0] > answers[1] / 8 && answers[1] > answers[0] / 8);
}

typedef struct {
  size_t first, step, count;
} slice;

static size_t below(generator *random, size_t limit) { return (size_t)(draw(random) % limit); }

/* A slice that holds that index, and at most `most` others on each side of it. */
static slice slice_through(generator *random, size_t extent, size_t index, size_t most) {
  const size_t longest = one_in(random, 2) ? 4 : 1 + (extent >> pick(random, 12));
  const size_t step = 1 + below(random, longest);
  size_t sides[2] = {index / step, (extent - 1 - index) / step};
  for (int i = 0; i < 2; i++) {
    sides[i] = sides[i] < most ? sides[i] : most;
    sides[i] = one_in(random, 3) ? below(random, sides[i] + 1) : sides[i];
  }
  return (slice){index - sides[0] * step, step, sides[0] + 1 + sides[1]};
}

static bool slices_meet(slice few, slice other) {
  for (size_t i = 0, index = few.first; i < few.count; i++, index += few.step)
    if (index >= other.first && (index - other.first) % other.step == 0 &&
        (index - other.first) / other.step < other.count)
      return true;
  return false;
}

/* Adds an axis at a random place and in a random direction, or merges it as a reshape would. */
static void add_axis(generator *random, Region *r, slice s, size_t cell) {
  const ptrdiff_t stride = s.count > 1 ? (ptrdiff_t)(s.step * cell) : 0;
  r->start += s.first * cell;
  for (int axis = 0; axis < r->ndim; axis++)
    if (r->stride[axis] > 0 && (size_t)r->stride[axis] * r->shape[axis] == (size_t)stride &&
        one_in(random, 2)) {
      r->shape[axis] *= s.count;
      return;
    }
  const bool flip = one_in(random, 3);
  const int at = pick(random, ++r->ndim);
  r->shape[r->ndim - 1] = r->shape[at];
  r->stride[r->ndim - 1] = r->stride[at];
  r->start += flip ? (s.count - 1) * (size_t)stride : 0;
  r->shape[at] = s.count;
  r->stride[at] = flip ? -stride : stride;
}

/* Two views of one buffer meet if their slices meet on every axis. */
TEST(views_of_one_buffer_are_decided_at_any_size) {
  generator random = seeded(2);
  int answers[2] = {0};
  for (int i = 0; i < cases(60000); i++) {
    size_t cell = (size_t)1 << pick(&random, 4);
    Region a = {.start = (uintptr_t)pick(&random, 99), .element_bytes = cell}, b = a;
    const int ndim = between(&random, 1, NORMOPS_MAX_DIMS), doubtful = pick(&random, ndim);
    const int bits = (8 * (int)sizeof(size_t) - 4) / ndim;
    bool shared = true;
    for (int axis = 0; axis < ndim; axis++) {
      size_t extent = 1 + below(&random, ((size_t)1 << bits) - 1);
      extent -= extent > 12 && one_in(&random, 2) ? extent % 12 : 0;
      const size_t index = below(&random, extent);
      const slice of_a = slice_through(&random, extent, index, axis == doubtful ? 200 : SIZE_MAX);
      const slice of_b = slice_through(&random, extent,
                                       axis == doubtful ? below(&random, extent) : index, SIZE_MAX);
      shared = shared && (axis != doubtful || slices_meet(of_a, of_b));
      add_axis(&random, &a, of_a, cell);
      add_axis(&random, &b, of_b, cell);
      cell *= extent;
    }
    assert_int_equal(normops_self_overlap(&a), APART);
    assert_int_equal(decide(&a, &b), shared ? OVERLAPPING : APART);
    answers[shared]++;
  }
  assert_true(answers[0] > answers[1] / 8 && answers[1] > answers[0] / 8);
}

/* Sixteen unrelated strides, with a byte that the regions are known to share. */
TEST(the_search_gives_up_rather_than_guess) {
  generator random = seeded(3);
  int undecided = 0;
  for (int i = 0; i < 20; i++) {
    Region regions[2];
    for (int side = 0; side < 2; side++) {
      Region *r = &regions[side];
      *r = (Region){.start = SIZE_MAX / 2, .element_bytes = 1, .ndim = NORMOPS_MAX_DIMS};
      for (int axis = 0; axis < r->ndim; axis++) {
        r->shape[axis] = 8;
        r->stride[axis] = (ptrdiff_t)(SIZE_MAX / 512 + below(&random, SIZE_MAX / 512));
        r->start -= below(&random, 8) * (size_t)r->stride[axis];
      }
    }
    const Overlap answer = normops_overlap(&regions[0], &regions[1]);
    assert_int_not_equal(answer, APART);
    undecided += answer == UNDECIDED;
  }
  assert_true(undecided > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(small_regions_agree_with_brute_force),
      cmocka_unit_test(views_of_one_buffer_are_decided_at_any_size),
      cmocka_unit_test(the_search_gives_up_rather_than_guess),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
