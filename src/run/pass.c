#include "pass.h"
#include "copy.h"

enum {
  MAX_UNIFORM_LINES = 64,
  STRIPS_BYTES = 8 << 10, /* of WHOLE strips, so that L1 holds them beside the tensors */
};

void normops_start_pass(Pass *pass, size_t rows) {
  pass->rows = rows;
  pass->operands = pass->staged = 0;
  pass->gate_first = pass->add = pass->kernel = pass->after = NULL;
  pass->stores_s = pass->needs_work = false;
}

static void reach(Pass *pass, int op, normops_dtype type, bool uniform, bool adds_offset) {
  const Call *call = pass->call;
  const Route *route = &pass->route;
  Access *access = &pass->access[op];
  *access = (Access){.size = (uint8_t)dtype_size(type), .shape = uniform ? UNIFORM : WHOLE};
  if (!takes(call, op)) {
    access->shape = uniform ? UNIFORM : SHARED;
    pass->staged |= BIT(op);
    return;
  }
  pass->operands |= BIT(op);
  const bool even = has_bit(route->even, op);
  if (call->type[op] != type || adds_offset)
    access->widen =
        find_conversion(pass->kernels, call->type[op], type, adds_offset ? ADD_OFFSET : CONVERT);
  access->copied =
      !uniform ? !lies_in_lines(pass, op)
               : !even || (access->widen && line_stride(route, op) != element_size(call, op));
  access->in_place = !access->copied && !access->widen;
  if (access->in_place)
    return;
  /* A kernel can widen s in place only if it goes line by line. */
  if (op == OP_X || (op == OP_S && !(route->across && type != pass->kernels->real))) {
    pass->needs_work = true;
    return;
  }
  pass->staged |= BIT(op);
  if (!uniform && even && !line_stride(route, op))
    access->shape = SHARED;
}

void normops_reach(Pass *pass, int op, normops_dtype type, bool uniform) {
  reach(pass, op, type, uniform, false);
}

void normops_reach_inputs(Pass *pass) {
  const Recipe *recipe = &pass->kernel->recipe;
  const bool computes_s = pass->gate_first || pass->add;
  const bool lacks_offset = pass->call->weight_offset != 0 && !recipe->offset;
  pass->inputs = 0;
  for (int op = OP_WEIGHT; op < TYPED_OPERANDS; op++)
    pass->inputs |= (unsigned)(recipe->type[op] != 0) << op;
  EACH_BIT (op, pass->inputs | (computes_s && !keeps_s(pass->call) ? 0 : BIT(OP_S)))
    reach(pass, op, recipe->type[op], recipe->uniform && has_bit(PARAMETERS, op),
          op == OP_WEIGHT && lacks_offset);
}

void normops_reach_output(Pass *pass, int op, bool uniform) {
  const bool is_wanted = takes(pass->call, op);
  const bool shares =
      !is_wanted || (has_bit(pass->call->summed, op) && !line_stride(&pass->route, op));
  pass->access[op] = (Access){.size = (uint8_t)pass->kernels->real_size,
                              .shape = uniform  ? UNIFORM
                                       : shares ? SHARED
                                                : WHOLE,
                              .copied = uniform || !lies_in_lines(pass, op)};
  pass->operands |= is_wanted ? BIT(op) : 0;
  if (pass->access[op].copied || has_bit(PARAMETER_GRADIENTS, op))
    pass->staged |= BIT(op);
}

static const Kernel *choose_binary(Pass *pass, Stage stage, normops_dtype first, int op) {
  Recipe wanted = {.stage = stage,
                   .uniform = op == OP_RESIDUAL && has_bit(pass->route.constant, op)};
  wanted.type[OP_S] = (uint8_t)first;
  wanted.type[op] = pass->call->type[op];
  wanted.type[OP_Y] = (uint8_t)pass->kernels->real;
  const Kernel *kernel = choose(pass, STAGES, &wanted);
  normops_reach(pass, op, kernel->recipe.type[op], kernel->recipe.uniform);
  return kernel;
}

normops_dtype normops_reach_addends(Pass *pass) {
  const Call *call = pass->call;
  const normops_dtype x = call->type[OP_X], real = pass->kernels->real;
  if (has_flag(call, NORMOPS_GATE_FIRST))
    pass->gate_first = choose_binary(pass, gate_stage(call), x, OP_GATE);
  if (takes(call, OP_RESIDUAL))
    pass->add = choose_binary(pass, ADD_RESIDUAL, pass->gate_first ? real : x, OP_RESIDUAL);
  normops_reach(pass, OP_X, (pass->gate_first ? pass->gate_first : pass->add)->recipe.type[OP_S],
                false);
  pass->needs_work = true;
  return keeps_s(call) ? call->type[OP_S] : real;
}

/* Whether some strip is filled by transposing, which takes several lines. */
static bool transposes(const Pass *pass) {
  EACH_BIT (op, pass->operands)
    if (pass->access[op].copied && pass->access[op].shape == WHOLE &&
        pass->route.axes[0].stride[op] &&
        line_stride(&pass->route, op) == element_size(pass->call, op))
      return true;
  return false;
}

/* The reals that strips may take, and how many strips there are of each shape. */
typedef struct {
  size_t reals, preferred; /* the latter for those that are WHOLE */
  size_t whole, shared;
} Room;

static size_t piece_length(const Pass *pass, Limits limits, Room room) {
  enum { TRANSPOSED_LINES = 16 };
  const Route *route = &pass->route;
  size_t most = limits.max_length;
  if (room.whole) {
    const size_t lines =
        larger(limits.min_lines, transposes(pass) ? smaller(route->line_run, TRANSPOSED_LINES) : 1);
    most = smaller(most, larger(room.preferred / (room.whole * lines), limits.grain));
  }
  if (room.whole + room.shared)
    most = smaller(most, room.reals / (room.whole * limits.min_lines + room.shared));
  if (most >= route->length)
    return route->length;
  /* The pieces of a line are nearly equal. */
  const size_t grain = limits.grain <= most ? limits.grain : pass->kernels->lanes;
  const size_t pieces = (route->length - 1) / round_down(most, grain) + 1;
  return round_up((route->length - 1) / pieces + 1, grain);
}

static size_t piece_lines(const Pass *pass, Limits limits, Room room) {
  if (!room.whole)
    return limits.max_lines;
  const size_t left = room.reals - room.shared * pass->piece_length;
  const size_t lines =
      (transposes(pass) ? left : smaller(left, room.preferred)) / (room.whole * pass->piece_length);
  return smaller(
      limits.max_lines,
      larger(lines >= LINES_PER_RUN ? round_down(lines, LINES_PER_RUN) : lines, limits.min_lines));
}

static char *take_strip(char **next, size_t bytes) {
  char *strip = *next;
  *next += round_up(bytes + COPY_SLACK, CACHE_LINE);
  return strip;
}

void normops_lay_out(Pass *pass, char *start, Workspace *workspace, Limits limits) {
  const size_t real_size = pass->kernels->real_size;
  pass->spread = pass->work = NULL;
  if (pass->route.across && pass->route.element_axes > 1 && limits.planes) {
    pass->spread = take_strip(&start, (size_t)limits.planes * PLANE_BYTES);
    limits.max_length = smaller(limits.max_length, PLANE_BYTES / real_size);
  }
  size_t counts[] = {[WHOLE] = pass->needs_work, [SHARED] = 0, [UNIFORM] = 0};
  EACH_BIT (op, pass->staged)
    counts[pass->access[op].shape]++;
  if (counts[UNIFORM])
    limits.max_lines = smaller(limits.max_lines, MAX_UNIFORM_LINES);
  const size_t slack =
      BLOCKS_SLACK + (counts[WHOLE] + counts[SHARED] + counts[UNIFORM]) * (CACHE_LINE + COPY_SLACK);
  const size_t bytes = (size_t)(workspace->bytes + sizeof workspace->bytes - start) - slack;
  const size_t reals = bytes / real_size - counts[UNIFORM] * MAX_UNIFORM_LINES;
  const Room room = {reals,
                     limits.wants_whole_lines ? reals : smaller(reals, STRIPS_BYTES / real_size),
                     counts[WHOLE], counts[SHARED]};
  const size_t length = pass->piece_length = piece_length(pass, limits, room);
  pass->piece_lines = piece_lines(pass, limits, room);

  const size_t sizes[] = {
      [WHOLE] = pass->piece_lines * length, [SHARED] = length, [UNIFORM] = pass->piece_lines};
  EACH_BIT (op, pass->staged)
    pass->access[op].strip = take_strip(&start, sizes[pass->access[op].shape] * real_size);
  if (pass->needs_work)
    pass->work = start;
  EACH_BIT (op, pass->operands & ~pass->staged)
    pass->access[op].strip = pass->work;
}
