/* Cuts a pass into slices for threads: a grid of ranges of lines by ranges of elements. */
#include "split.h"

/* Lines are cut at multiples of `unit_lines` from the start of each run. */
static size_t line_units(const Pass *pass) {
  const Route *route = &pass->route;
  return route->lines / route->line_run * divide_up(route->line_run, pass->slices.unit_lines);
}

/* The grid of at most `wanted` slices whose largest is the smallest. A line that is cut costs each
 * slice more than its part, as its elements are no longer fetched in one run. */
static void choose_grid(Pass *pass, size_t wanted, size_t most_down) {
  enum { CUT_ELEMENTS = 64 };
  const Route *route = &pass->route;
  Slices *slices = &pass->slices;
  const size_t units_along = divide_up(route->length, pass->slice_length);
  const size_t units_down = line_units(pass);
  size_t least = SIZE_MAX;
  wanted = smaller(wanted, route->lines * route->length / MIN_SLICE_ELEMENTS);
  for (size_t tried = 1; tried < 2 * wanted; tried *= 2) {
    const size_t down = larger(smaller(wanted / tried, smaller(units_down, most_down)), 1);
    const size_t along = larger(smaller(wanted / down, units_along), 1);
    const size_t lines = smaller(divide_up(units_down, down) * slices->unit_lines, route->lines);
    const size_t length =
        smaller(divide_up(units_along, along) * pass->slice_length, route->length);
    const size_t cost = lines * (length + (along > 1 ? CUT_ELEMENTS : 0));
    if (cost < least) {
      least = cost;
      slices->along = along;
      slices->count = down * along;
    }
  }
}

/* Whether no two elements of a line add to the same sum of dweight or dbias. */
static bool has_sums_for_each_element(const Pass *pass) {
  EACH_BIT (op, pass->call->summed)
    for (int axis = 0; axis < pass->route.element_axes; axis++)
      if (pass->route.axes[axis].extent > 1 && !pass->route.axes[axis].stride[op])
        return false;
  return true;
}

size_t normops_summed_span(const Pass *pass, int op) {
  size_t bytes = sizeof(double);
  for (int axis = 0; axis < pass->route.ndim; axis++)
    bytes += (pass->route.axes[axis].extent - 1) * (size_t)pass->route.axes[axis].stride[op];
  return bytes / sizeof(double);
}

/* Slices that add to the same sums need shares of their own. Their number then decides bits, so it
 * follows from the shape alone. Long lines can do without, by slices that have all the lines. */
static void slice_summing_pass(Pass *pass, const RowPlan *plan) {
  enum { LONG_LINE = 8192 };
  size_t share_size = 0;
  EACH_BIT (op, pass->call->summed)
    share_size += round_up(normops_summed_span(pass, op), CACHE_LINE / sizeof(double));
  const size_t affordable =
      pass->route.lines * pass->route.length / TERMS_PER_SHARE / larger(share_size, 1);
  if (has_sums_for_each_element(pass) && (pass->route.length >= LONG_LINE || affordable < 2)) {
    choose_grid(pass, plan->slices, 1);
    return;
  }
  choose_grid(pass, smaller(affordable, MAX_SHARES), SIZE_MAX);
  pass->slices.share_size = share_size;
}

void normops_plan_slices(Pass *pass, const RowPlan *plan) {
  if (pass->kind == EXTENDED_SUMS || pass->kind == EXTENDED_GRADIENTS || pass->route.narrow)
    return;
  if (pass->kind == GRADIENT && pass->call->summed)
    slice_summing_pass(pass, plan);
  else
    choose_grid(pass, plan->slices, SIZE_MAX);
}

static size_t line_of_unit(const Pass *pass, size_t unit) {
  const size_t per_run = divide_up(pass->route.line_run, pass->slices.unit_lines);
  return unit / per_run * pass->route.line_run + unit % per_run * pass->slices.unit_lines;
}

Area normops_area_of(const Pass *pass, size_t slice) {
  const size_t along = pass->slices.along, down = pass->slices.count / along;
  const size_t units = line_units(pass), length = pass->route.length;
  return (Area){line_of_unit(pass, part_start(units, down, slice / along, 1)),
                line_of_unit(pass, part_start(units, down, slice / along + 1, 1)),
                part_start(length, along, slice % along, pass->slice_length),
                part_start(length, along, slice % along + 1, pass->slice_length)};
}
