/* Walk up from the lowest byte of one view and down from the highest of the other: they overlap if
 * the two walks together can cover that distance exactly. This is a bounded knapsack,
 *
 *   sum(stride[k] * index[k]) + spare = distance,   0 <= spare <= slack,
 *
 * searched from the largest stride down. In views of one buffer, each of the buffer's axes gives at
 * most two terms, which are neighbours in that order. The terms below them stay within one cell of
 * that axis, so the pair's sum has one candidate, and Euclid's algorithm says if it can be had. */
#include "overlap.h"

#include <stdbool.h>

enum { MAX_TERMS = 2 * NORMOPS_MAX_DIMS, MAX_CANDIDATES = 1 << 15 };

/* The multiples of stride from 0 to reach. */
typedef struct {
  size_t stride, reach;
} Term;

/* All the reaches and the slack add up to at most two spans, which size_t holds. */
typedef struct {
  Term terms[MAX_TERMS]; /* by rising stride */
  int count;
  size_t slack;
} Sum;

/* One step of the search: a term, or two neighbours. */
typedef struct {
  const Term *large, *small;  /* small is NULL for a single term */
  size_t unit, reach;         /* its values are among the multiples of unit up to reach */
  size_t inverse;             /* of large's stride modulo small's, both in units */
  size_t reach_below;         /* of the later levels and the slack */
  size_t common_unit;         /* of this level and the later ones */
  size_t distance, next, end; /* what is left to cover, and the untried values, in units */
} Level;

static size_t magnitude(ptrdiff_t stride) { return stride < 0 ? -(size_t)stride : (size_t)stride; }
static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* The fewest strides that leave at most `rest` of a distance. */
static size_t fewest_steps(size_t distance, size_t rest, size_t stride) {
  return distance > rest ? (distance - rest - 1) / stride + 1 : 0;
}

static size_t gcd(size_t a, size_t b) {
  for (size_t remainder = a % b; remainder; remainder = a % b) {
    a = b;
    b = remainder;
  }
  return b;
}

/* For coprime arguments. The coefficients alternate in sign, so only their magnitudes are kept. */
static size_t inverse_modulo(size_t value, size_t modulus) {
  size_t a = modulus, b = value % modulus, of_a = 0, of_b = 1;
  bool negative = false;
  while (b > 1) {
    const size_t remainder = a % b, of_remainder = of_a + a / b * of_b;
    a = b;
    b = remainder;
    of_a = of_b;
    of_b = of_remainder;
    negative = !negative;
  }
  return (negative ? modulus - of_b : of_b) % modulus;
}

/* For a < modulus <= PTRDIFF_MAX. By doubling, since the product may not fit any type. */
static size_t multiply_modulo(size_t a, size_t b, size_t modulus) {
  size_t product = 0;
  for (; b; b /= 2) {
    product += b % 2 * a;
    product -= product >= modulus ? modulus : 0;
    a += a;
    a -= a >= modulus ? modulus : 0;
  }
  return product;
}

static inline void insert(Sum *sum, size_t stride, size_t reach) {
  int at = sum->count++;
  for (; at > 0 && sum->terms[at - 1].stride > stride; at--)
    sum->terms[at] = sum->terms[at - 1];
  sum->terms[at] = (Term){stride, reach};
}

/* Adds a region's axes, and returns how far it reaches from its start in one direction. */
static inline size_t add_axes(Sum *sum, const Region *region, bool downwards) {
  size_t extent = 0, run = region->element_bytes;
  for (int axis = region->ndim - 1; axis >= 0; axis--) {
    const size_t stride = magnitude(region->stride[axis]);
    const size_t reach = stride * (region->shape[axis] - 1);
    extent += (region->stride[axis] < 0) == downwards ? reach : 0;
    if (stride <= run)
      run += reach;
    else if (reach)
      insert(sum, stride, reach);
  }
  sum->slack += run - 1;
  return extent;
}

/* Folds each term into the slack or into a smaller term, where that leaves no new gaps. */
static inline void simplify(Sum *sum) {
  int kept = 0;
  for (int i = 0; i < sum->count; i++) {
    const Term term = sum->terms[i];
    size_t *host = term.stride - 1 <= sum->slack ? &sum->slack : NULL;
    for (int j = kept - 1; j >= 0 && !host; j--) {
      const size_t stride = sum->terms[j].stride, excess = term.stride - stride;
      if (excess == 0 || (excess <= sum->terms[j].reach && excess % stride == 0))
        host = &sum->terms[j].reach;
    }
    if (host)
      *host += term.reach;
    else
      sum->terms[kept++] = term;
  }
  sum->count = kept;
}

/* Pairs a term with the next wherever that leaves fewer candidates. Returns the count of levels. */
static int plan_levels(const Sum *sum, Level *levels) {
  size_t below = sum->slack;
  for (int i = 0; i < sum->count; i++)
    below += sum->terms[i].reach;
  int count = 0;
  for (int i = sum->count - 1; i >= 0; i--) {
    const Term *large = &sum->terms[i];
    Level level = {.large = large, .unit = large->stride, .reach = large->reach};
    below -= large->reach;
    if (i > 0) {
      const Term *small = large - 1;
      const size_t unit = gcd(large->stride, small->stride);
      if ((below - small->reach) / unit < smaller(below, large->reach) / large->stride) {
        level.small = small;
        level.unit = unit;
        level.reach += small->reach;
        level.inverse = inverse_modulo(large->stride / unit, small->stride / unit);
        below -= small->reach;
        i--;
      }
    }
    level.reach_below = below;
    levels[count++] = level;
  }
  for (int i = count - 1; i >= 0; i--)
    levels[i].common_unit = gcd(i + 1 < count ? levels[i + 1].common_unit : 0, levels[i].unit);
  return count;
}

/* Whether a level's terms can add up to that many units. */
static bool can_make(const Level *level, size_t units) {
  const Term *large = level->large, *small = level->small;
  if (!small)
    return true;
  const size_t value = units * level->unit, period = small->stride / level->unit;
  const size_t lowest = fewest_steps(value, small->reach, large->stride);
  const size_t highest = smaller(value, large->reach) / large->stride;
  if (lowest > highest)
    return false;
  /* large's index must be this modulo the period, for small's stride to divide what is left. */
  const size_t residue = multiply_modulo(level->inverse, units % period, period);
  return (residue + period - lowest % period) % period <= highest - lowest;
}

static void enter(Level *level, size_t distance, size_t slack) {
  level->distance = distance;
  level->next = fewest_steps(distance, level->reach_below, level->unit);
  level->end =
      distance % level->common_unit > slack ? 0 : smaller(distance, level->reach) / level->unit + 1;
}

static Overlap search(const Sum *sum, size_t distance) {
  Level levels[MAX_TERMS];
  const int count = plan_levels(sum, levels);
  int depth = 0;
  enter(&levels[0], distance, sum->slack);
  for (int tried = 0; tried < MAX_CANDIDATES; tried++) {
    while (levels[depth].next >= levels[depth].end)
      if (--depth < 0)
        return APART;
    Level *level = &levels[depth];
    const size_t units = level->next++;
    if (!can_make(level, units))
      continue;
    if (++depth == count)
      return OVERLAPPING;
    enter(&levels[depth], level->distance - units * level->unit, sum->slack);
  }
  return UNDECIDED;
}

static inline Overlap solve(Sum *sum, size_t distance) {
  simplify(sum);
  if (sum->count > 1)
    return search(sum, distance);
  if (sum->count == 1) {
    const Term term = sum->terms[0];
    distance = distance > term.reach ? distance - term.reach : distance % term.stride;
  }
  return distance <= sum->slack ? OVERLAPPING : APART;
}

Overlap normops_overlap(const Region *a, const Region *b) {
  Sum sum;
  sum.count = 0;
  sum.slack = 0;
  const uintptr_t lowest = a->start - add_axes(&sum, a, true);
  const uintptr_t highest = b->start + add_axes(&sum, b, false) + b->element_bytes - 1;
  return solve(&sum, highest - lowest);
}

/* Two elements first differ on some axis, by at least one stride. The axes below it, which span
 * that many bytes, must make up for it, and may each differ in either direction. */
static Overlap collides_below(const Region *region, const Term *axes, int axis, size_t span) {
  Sum sum = {.slack = 2 * (region->element_bytes - 1)};
  for (int i = 0; i < axis; i++)
    insert(&sum, axes[i].stride, 2 * axes[i].reach);
  insert(&sum, axes[axis].stride, axes[axis].reach - axes[axis].stride);
  return solve(&sum, span - 1 - axes[axis].stride);
}

static Overlap self_overlap_in_any_order(const Region *region) {
  Sum axes;
  axes.count = 0;
  for (int axis = region->ndim - 1; axis >= 0; axis--) {
    const size_t stride = magnitude(region->stride[axis]);
    if (region->shape[axis] == 1)
      continue;
    if (stride < region->element_bytes)
      return OVERLAPPING;
    insert(&axes, stride, stride * (region->shape[axis] - 1));
  }
  size_t span = region->element_bytes;
  for (int axis = 0; axis < axes.count; span += axes.terms[axis++].reach) {
    if (axes.terms[axis].stride >= span)
      continue;
    const Overlap answer = collides_below(region, axes.terms, axis, span);
    if (answer != APART)
      return answer;
  }
  return APART;
}

Overlap normops_self_overlap(const Region *region) {
  size_t span = region->element_bytes;
  for (int axis = region->ndim - 1; axis >= 0; axis--) {
    const size_t stride = magnitude(region->stride[axis]);
    if (stride < span && region->shape[axis] > 1)
      return self_overlap_in_any_order(region);
    span += stride * (region->shape[axis] - 1);
  }
  return APART;
}
