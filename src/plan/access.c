/* Decides which operands go through strips, and sizes those strips. */
#include "access.h"

static void access_input(Pass *pass, int op, normops_dtype type, bool uniform, bool adds_offset) {
  const Call *call = pass->call;
  const Route *route = &pass->route;
  Access *access = &pass->access[op];
  *access = (Access){.size = (uint8_t)dtype_size(type), .shape = uniform ? UNIFORM : WHOLE};
  if (!takes(call, op)) {
    access->shape = uniform ? UNIFORM : SHARED;
    pass->own_strips |= BIT(op);
    return;
  }
  pass->operands |= BIT(op);
  const bool even = has_bit(route->even, op);
  if (call->type[op] != type || adds_offset)
    access->widen = (uint8_t)(1 +
                              find_conversion(pass->kernels, call->type[op], type,
                                              adds_offset ? ADD_OFFSET : CONVERT) -
                              pass->kernels->lists[STAGES]);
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
  pass->own_strips |= BIT(op);
  if (!uniform && even && !line_stride(route, op))
    access->shape = SHARED;
}

void normops_access(Pass *pass, int op, normops_dtype type, bool uniform) {
  access_input(pass, op, type, uniform, false);
}

void normops_access_inputs(Pass *pass) {
  const Recipe *recipe = &pass->kernel->recipe;
  const bool lacks_offset = pass->call->weight_offset != 0 && !recipe->offset;
  for (int op = OP_WEIGHT; op < TYPED_OPERANDS; op++)
    pass->inputs |= (unsigned)(recipe->type[op] != 0) << op;
  EACH_BIT (op, pass->inputs | (keeps_s(pass->call) ? BIT(OP_S) : 0))
    access_input(pass, op, recipe->type[op], recipe->uniform && has_bit(PARAMETERS, op),
                 op == OP_WEIGHT && lacks_offset);
}

void normops_access_output(Pass *pass, int op, bool uniform) {
  const bool is_wanted = takes(pass->call, op);
  const bool shares =
      !is_wanted || (has_bit(pass->call->summed, op) && !line_stride(&pass->route, op));
  pass->access[op] = (Access){.size = (uint8_t)pass->kernels->real_size,
                              .shape = uniform  ? UNIFORM
                                       : shares ? SHARED
                                                : WHOLE,
                              .copied = uniform || !lies_in_lines(pass, op)};
  pass->operands |= is_wanted ? BIT(op) : 0;
  pass->outputs |= is_wanted ? BIT(op) : 0;
  if (pass->access[op].copied || has_bit(PARAMETER_GRADIENTS, op))
    pass->own_strips |= BIT(op);
}

void normops_list_stages(StageList *list, Pass *pass, unsigned stages, normops_dtype from,
                         normops_dtype to) {
  const Call *call = pass->call;
  const normops_dtype real = pass->kernels->real;
  EACH_BIT (stage, stages) {
    Recipe wanted = {.operation = (uint8_t)operation_of(stage, call->flags)};
    const int second = second_operand(wanted.operation);
    wanted.type[OP_S] = (uint8_t)(list->count ? real : from);
    wanted.type[OP_Y] = (uint8_t)(stages >> stage == 1 ? to : real);
    if (BIT(stage) & ROTARY) /* the list has it only for tables of reals */
      wanted.type[TILE_SIN] = (uint8_t)real;
    EACH_BIT (op, stage_table[stage].operands) {
      wanted.type[second] = call->type[op];
      wanted.uniform = wanted.operation == ADD && has_bit(pass->route.constant, op);
    }
    const Kernel *kernel = choose(pass, STAGES, &wanted);
    ASSERT(list->count < MAX_STAGE_KERNELS);
    EACH_BIT (op, stage_table[stage].operands) {
      normops_access(pass, op, kernel->recipe.type[second], kernel->recipe.uniform);
      list->operands[list->count] = (uint8_t)op;
    }
    list->kernels[list->count++] = kernel;
    pass->needs_work = true;
  }
}

normops_dtype normops_compute_s_in(Pass *pass) {
  const Call *call = pass->call;
  normops_list_stages(&pass->before, pass, call->stages & BEFORE_NORM, call->type[OP_X],
                      pass->kernels->real);
  normops_access(pass, OP_X, pass->before.kernels[0]->recipe.type[OP_S], false);
  return keeps_s(call) ? call->type[OP_S] : pass->kernels->real;
}

enum {
  MAX_UNIFORM_LINES = 64,
  PREFERRED_BYTES = 8 << 10, /* of WHOLE strips, so that L1 holds them beside the tensors */
};

/* The reals that strips may take, and how many strips there are of each shape. */
typedef struct {
  size_t reals, preferred_reals; /* in all, and for those that are WHOLE */
  size_t whole, shared;
  bool transposes; /* some strip is filled by transposing, which takes several lines */
} Room;

static bool transposes(const Pass *pass) {
  EACH_BIT (op, pass->operands)
    if (pass->access[op].copied && pass->access[op].shape == WHOLE &&
        pass->route.axes[0].stride[op] &&
        line_stride(&pass->route, op) == element_size(pass->call, op))
      return true;
  return false;
}

static size_t piece_length(const Route *route, Limits limits, Room room, size_t lanes) {
  enum { TRANSPOSED_LINES = 16 };
  size_t most = limits.max_length;
  if (room.whole) {
    const size_t lines =
        larger(limits.min_lines, room.transposes ? smaller(route->line_run, TRANSPOSED_LINES) : 1);
    most = smaller(most, larger(room.preferred_reals / (room.whole * lines), limits.grain));
  }
  if (room.whole + room.shared)
    most = smaller(most, room.reals / (room.whole * limits.min_lines + room.shared));
  if (most >= route->length)
    return route->length;
  ASSERT(most >= lanes);
  /* The pieces of a line are nearly equal. */
  const size_t grain = limits.grain <= most ? limits.grain : lanes;
  const size_t pieces = (route->length - 1) / round_down(most, grain) + 1;
  return round_up((route->length - 1) / pieces + 1, grain);
}

static size_t piece_lines(size_t length, Limits limits, Room room) {
  if (!room.whole)
    return limits.max_lines;
  const size_t left = room.reals - room.shared * length;
  const size_t lines =
      (room.transposes ? left : smaller(left, room.preferred_reals)) / (room.whole * length);
  return smaller(
      limits.max_lines,
      larger(lines >= LINES_PER_RUN ? round_down(lines, LINES_PER_RUN) : lines, limits.min_lines));
}

/* A stage's operand is used as soon as it is in its strip, and an output leaves its own at once. So
 * several of these take turns in one strip. That keeps a piece long enough for a block of the sums,
 * or of q, however many stages a call has. */
static void take_turns(Pass *pass) {
  const unsigned stages = pass->call->stages;
  unsigned brief = stages ? operands_of(stages & ~(unsigned)ROTARY) | pass->outputs : 0;
  EACH_BIT (op, brief)
    if (!has_bit(pass->own_strips, op) || pass->access[op].shape == UNIFORM)
      brief &= ~BIT(op);
  if (!(brief & (brief - 1)))
    return;
  pass->take_turns = brief;
  pass->own_strips &= ~brief;
  EACH_BIT (op, brief)
    pass->access[op].shape = WHOLE;
}

void normops_lay_out_strips(Pass *pass, Limits limits) {
  const size_t real_size = pass->kernels->real_size;
  Layout *layout = &pass->layout;
  if (pass->route.across && pass->route.element_axes > 1 && pass->scale_planes) {
    reserve(layout, SPREAD, (size_t)pass->scale_planes * PLANE_BYTES + COPY_SLACK);
    limits.max_length = smaller(limits.max_length, plane_rows(pass->kernels));
  }
  take_turns(pass);
  size_t counts[] = {
      [WHOLE] = (size_t)pass->needs_work + (pass->take_turns != 0), [SHARED] = 0, [UNIFORM] = 0};
  EACH_BIT (op, pass->own_strips)
    counts[pass->access[op].shape]++;
  if (counts[UNIFORM])
    limits.max_lines = smaller(limits.max_lines, MAX_UNIFORM_LINES);
  const size_t fixed_bytes =
      BLOCKS_SLACK + counts[UNIFORM] * MAX_UNIFORM_LINES * real_size +
      (counts[WHOLE] + counts[SHARED] + counts[UNIFORM]) * (CACHE_LINE + COPY_SLACK);
  ASSERT(fixed_bytes < layout->room);
  const size_t reals = (layout->room - fixed_bytes) / real_size;
  const Room room = {reals,
                     limits.wants_whole_lines ? reals : smaller(reals, PREFERRED_BYTES / real_size),
                     counts[WHOLE], counts[SHARED], transposes(pass)};
  const size_t length = piece_length(&pass->route, limits, room, pass->kernels->lanes);
  pass->piece_length = length;
  pass->piece_lines = piece_lines(length, limits, room);

  const size_t sizes[] = {
      [WHOLE] = pass->piece_lines * length, [SHARED] = length, [UNIFORM] = pass->piece_lines};
  EACH_BIT (op, pass->own_strips)
    reserve(layout, op, sizes[pass->access[op].shape] * real_size + COPY_SLACK);
  if (pass->take_turns)
    reserve(layout, TURNS, sizes[WHOLE] * real_size + COPY_SLACK);
  if (pass->needs_work)
    reserve(layout, WORK, sizes[WHOLE] * real_size + (pass->quantizes ? BLOCKS_SLACK : COPY_SLACK));
}
