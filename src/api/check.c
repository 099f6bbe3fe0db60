/* The rules about a call's options, and which tensors it takes in which roles. */
#include "check.h"
#include "kernels/formats/table.h"
#include "tensors.h"
#include <inttypes.h>

#define ANY_OUTPUT (~0U)

/* Every tensor of normops_args: its operand, its field, its shape, and the outputs that may be the
 * very same view. */
#define EACH_TENSOR(TENSOR)                                                                        \
  TENSOR(OP_X, x, LIKE_X, ANY_OUTPUT)                                                              \
  TENSOR(OP_INPUT_BIAS, input_bias, PARAMETER, 0)                                                  \
  TENSOR(OP_RESIDUAL, residual, LIKE_X, ANY_OUTPUT)                                                \
  TENSOR(OP_GATE, gate, BROADCAST, BIT(OP_Y))                                                      \
  TENSOR(OP_WEIGHT, weight, PARAMETER, BIT(OP_Y))                                                  \
  TENSOR(OP_BIAS, bias, PARAMETER, BIT(OP_Y))                                                      \
  TENSOR(OP_COS, rotary_cos, PER_PAIR, 0)                                                          \
  TENSOR(OP_SIN, rotary_sin, PER_PAIR, 0)                                                          \
  TENSOR(OP_S, residual_out, LIKE_X, 0)                                                            \
  TENSOR(OP_Y, y, LIKE_X, 0)                                                                       \
  TENSOR(OP_MEAN, mean, PER_ROW, 0)                                                                \
  TENSOR(OP_VARIANCE, variance, PER_ROW, 0)                                                        \
  TENSOR(OP_RSTD, rstd, PER_ROW, 0)                                                                \
  TENSOR(OP_NORM, norm, PER_ROW, 0)                                                                \
  TENSOR(OP_Q, q, LIKE_X, 0)                                                                       \
  TENSOR(OP_Q_SCALE, q_scale, PER_BLOCK, 0)                                                        \
  TENSOR(OP_Q_ZERO, q_zero, PER_BLOCK, 0)

#define ROLE(op, field, shape, replaceable_by) [op] = {#field, shape, replaceable_by},
#define POINTER(op, field, ...) [op] = args.field,
#define OR_BIT_IF_GIVEN(op, field, ...) | (unsigned)(args->field != NULL) << (op)

static const Role forward_roles[OPERANDS] = {EACH_TENSOR(ROLE)};

static unsigned operands_in(const normops_args *args) { return 0 EACH_TENSOR(OR_BIT_IF_GIVEN); }

#define RETURN_NAME_IF_FLAG(NAME, function, flags)                                                 \
  if (NORMOPS_##NAME & (flags))                                                                    \
    return "NORMOPS_" #NAME;

/* The first activation that some flags have, in the order of their table. */
static const char *activation_name(uint32_t flags) {
  EACH_ACTIVATION(RETURN_NAME_IF_FLAG, flags)
  return "";
}

static const Role fused_row_roles[OPERANDS] = {
    [OP_X] = {"x", LIKE_X, ANY_OUTPUT},
    [OP_RESIDUAL] = {"residual", LIKE_X, ANY_OUTPUT},
    [OP_WEIGHT] = {"weight", PARAMETER, BIT(OP_Y)},
    [OP_S] = {"residual", LIKE_X, 0},
    [OP_Y] = {"x", LIKE_X, 0},
};

static const Role backward_roles[OPERANDS] = {
    [OP_S] = {"x", LIKE_X, ANY_OUTPUT},   [OP_WEIGHT] = {"weight", PARAMETER, 0},
    [OP_MEAN] = {"mean", PER_ROW, 0},     [OP_VARIANCE] = {"variance", PER_ROW, 0},
    [OP_DY] = {"dy", LIKE_X, BIT(OP_DX)}, [OP_DRESIDUAL] = {"dresidual_out", LIKE_X, BIT(OP_DX)},
    [OP_DX] = {"dx", LIKE_X, 0},          [OP_DWEIGHT] = {"dweight", PARAMETER, 0},
    [OP_DBIAS] = {"dbias", PARAMETER, 0},
};

/* Copies a caller's struct into a zeroed one of today's size. It has at least the first release's
 * size, and is zero past the fields known here. */
static normops_status copy_versioned(const char *name, void *copy, const void *given,
                                     size_t first_size, size_t known_size) {
  uint32_t size;
  if (!given)
    return INVALID("%s is NULL", name);
  memcpy(&size, given, sizeof size);
  if (size < first_size || (size < known_size && size % sizeof(void *)))
    return INVALID("%s.struct_size is %" PRIu32 ", which is the size of no release's struct", name,
                   size);
  for (size_t byte = known_size; byte < size; byte++)
    if (((const char *)given)[byte])
      return UNSUPPORTED("%s has struct_size %" PRIu32
                         " and sets byte %zu, past the %zu bytes known to this library",
                         name, size, byte, known_size);
  memset(copy, 0, known_size);
  memcpy(copy, given, smaller(size, known_size));
  return NORMOPS_OK;
}

static normops_status check_options(const normops_args *args) {
  uint32_t unknown =
      args->flags & ~(NORMOPS_L2_CLAMP | NORMOPS_ROUND_BEFORE_WEIGHT | NORMOPS_GIVEN_STATS |
                      NORMOPS_UNROUNDED_SUM | NORMOPS_GIVEN_SCALE);
  for (int stage = 0; stage < STAGE_COUNT; stage++)
    unknown &= ~stage_table[stage].flags;
  const uint32_t activations = args->flags & ACTIVATION_FLAGS;
  const uint32_t other_activations = activations & (activations - 1);
  if (args->reserved)
    return UNSUPPORTED("reserved is not NULL");
  if (args->kind == 0)
    return INVALID("kind is 0; it must be NORMOPS_RMS, LAYER or L2");
  if (args->kind < 0 || args->kind > NORMOPS_L2)
    return UNSUPPORTED("kind %d is unknown to this library", (int)args->kind);
  if (unknown)
    return UNSUPPORTED("flags 0x%" PRIx32 " are unknown to this library", unknown);
  if (args->flags & NORMOPS_L2_CLAMP && args->kind != NORMOPS_L2)
    return INVALID("flags has NORMOPS_L2_CLAMP, but kind is not NORMOPS_L2");
  if (other_activations)
    return INVALID("flags has both %s and %s", activation_name(activations ^ other_activations),
                   activation_name(other_activations));
  if (args->flags & NORMOPS_GATE_FIRST && !args->gate)
    return INVALID("flags has NORMOPS_GATE_FIRST, but there is no gate");
  if (args->flags & NORMOPS_ROTARY_ADJACENT && !args->rotary_cos && !args->rotary_sin)
    return INVALID("flags has NORMOPS_ROTARY_ADJACENT, but there is no rotary_cos or rotary_sin");
  if (args->rotary_dim && !args->rotary_cos && !args->rotary_sin)
    return INVALID("rotary_dim is %" PRId64 ", but there is no rotary_cos or rotary_sin",
                   args->rotary_dim);
  if (args->flags & NORMOPS_GIVEN_STATS &&
      (!args->variance || (args->kind == NORMOPS_LAYER && !args->mean)))
    return INVALID("%s is NULL, but NORMOPS_GIVEN_STATS reads it",
                   args->variance ? "mean" : "variance");
  if (args->weight_offset != 0 && !args->weight)
    return INVALID("weight_offset is %g, but there is no weight", args->weight_offset);
  if (args->executor && args->executor->threads > 1 && !args->executor->parallel_for)
    return INVALID("executor has %zu threads, but parallel_for is NULL", args->executor->threads);
  if (!is_valid_eps(args->eps))
    return INVALID("eps is %g; it must be finite and not negative", args->eps);
  return NORMOPS_OK;
}

static normops_status refuse_dtype(const char *name, normops_dtype dtype, const char *allowed) {
  if (dtype == 0 || is_float_type(dtype) || is_format(dtype))
    return INVALID("%s.dtype is %d; it must be %s", name, (int)dtype, allowed);
  return UNSUPPORTED("%s.dtype %d is unknown to this library", name, (int)dtype);
}

#define FORMAT_NAME(name, ...) " NORMOPS_" #name

static normops_status check_quantized(Call *call, const normops_args *args) {
  const normops_tensor *x = args->x, *scale = args->q_scale, *zero = args->q_zero;
  const char *needs_scale = scale                               ? "q_scale is given"
                            : zero                              ? "q_zero is given"
                            : args->flags & NORMOPS_GIVEN_SCALE ? "flags has NORMOPS_GIVEN_SCALE"
                                                                : NULL;
  if (!args->q)
    return needs_scale ? INVALID("%s, but there is no q", needs_scale) : NORMOPS_OK;
  if (!is_format(args->q->dtype))
    return refuse_dtype("q", args->q->dtype, "one of" EACH_FORMAT(FORMAT_NAME));
  if (x->ndim > 0 && call->normalized != BIT(x->ndim - 1))
    return UNSUPPORTED("q is given, but axes has others than the last axis");
  const Format *format = format_of(args->q->dtype);
  call->block_length = format->elements;
  if (format->scale_rule == SCALE_IN_BLOCK) {
    if (needs_scale)
      return INVALID("%s, but a q of %s holds its own scales", needs_scale, format->name);
    if (call->cols % format->elements)
      return INVALID("q is %s, but a row of %zu elements is not whole blocks of %zu", format->name,
                     call->cols, format->elements);
    return NORMOPS_OK;
  }
  if (!scale)
    return INVALID("q_scale is NULL, but a q of %s needs it", format->name);
  if (scale->dtype != NORMOPS_F32)
    return refuse_dtype("q_scale", scale->dtype, "NORMOPS_F32");
  if (zero && format->scale_rule != SCALE_AND_ZERO_TENSOR)
    return INVALID("q_zero is given, but q is %s and not I8", format->name);
  if (zero && zero->dtype != NORMOPS_I8)
    return refuse_dtype("q_zero", zero->dtype, "NORMOPS_I8");
  /* A wrong ndim is left for the check of its shape. */
  int64_t blocks = scale->ndim == x->ndim && x->ndim > 0 ? scale->shape[x->ndim - 1] : 1;
  if (blocks == 1 && zero && zero->ndim == x->ndim && x->ndim > 0 &&
      args->flags & NORMOPS_GIVEN_SCALE)
    blocks = zero->shape[x->ndim - 1];
  call->block_length = call->cols;
  if (call->cols == 0 || blocks == 1)
    return NORMOPS_OK;
  if (blocks < 1 || (uint64_t)blocks > call->cols || call->cols % (size_t)blocks ||
      call->cols / (size_t)blocks % 16)
    return INVALID("%s has a last extent of %" PRId64
                   ", which does not cut a row of %zu into blocks of a multiple of 16 elements",
                   blocks == scale->shape[x->ndim - 1] ? "q_scale" : "q_zero", blocks, call->cols);
  call->block_length /= (size_t)blocks;
  return NORMOPS_OK;
}

static normops_status check_rotary(Call *call, const normops_args *args) {
  const int last = args->x->ndim - 1;
  if (!args->rotary_cos || !args->rotary_sin)
    return INVALID("%s is NULL, but rotary_cos and rotary_sin come together",
                   args->rotary_cos ? "rotary_sin" : "rotary_cos");
  if (has_stage(call, GATE_AFTER))
    return UNSUPPORTED("rotary_cos is given with a gate, which needs NORMOPS_GATE_FIRST then");
  if (has_stage(call, ACTIVATION))
    return UNSUPPORTED("rotary_cos is given with an activation after the norm, %s",
                       activation_name(args->flags));
  if (last < 0 || !has_bit(call->normalized, last))
    return INVALID("rotary_cos is given, but axes lacks the last axis, which is the one rotated");
  const int64_t extent = args->x->shape[last];
  if (!args->rotary_dim && extent % 2)
    return INVALID("x has an odd last extent, %" PRId64 ", so it needs an even rotary_dim", extent);
  if (args->rotary_dim < 0 || args->rotary_dim > extent || args->rotary_dim % 2)
    return INVALID("rotary_dim is %" PRId64
                   "; it must be even, and from 0 to x's last extent, %" PRId64,
                   args->rotary_dim, extent);
  call->rotary_pairs = (size_t)((args->rotary_dim ? args->rotary_dim : extent) / 2);
  return NORMOPS_OK;
}

normops_status normops_check_forward(Call *call, const normops_args *given, Entry entry) {
  normops_args args;
  TRY(copy_versioned("args", &args, given, FIRST_ARGS_SIZE, sizeof args));
  if (entry == PART_CALL)
    args.executor = NULL;
  TRY(check_options(&args));
  if (args.mean && args.kind != NORMOPS_LAYER)
    return INVALID("mean is given, but kind is not NORMOPS_LAYER");
  if (args.residual_out && !args.residual && !args.input_bias)
    return INVALID("residual_out is given, but there is no residual or input_bias");
  if (args.flags & NORMOPS_UNROUNDED_SUM && !args.residual_out)
    return INVALID("flags has NORMOPS_UNROUNDED_SUM, but there is no residual_out");
  start_call(call, args.kind, args.flags, args.eps, args.weight_offset, args.executor);
  call->stages = stages_of(operands_in(&args), args.flags);
  TRY(normops_check_x(call, &args));
  TRY(check_quantized(call, &args));
  if (call->stages & ROTARY)
    TRY(check_rotary(call, &args));
  const Tensors tensors = {
      .roles = entry == ROW_CALL && args.residual ? fused_row_roles : forward_roles,
      .x = args.x,
      .of = {EACH_TENSOR(POINTER)},
      .written = BIT(OP_S) | BIT(OP_Y) | BIT(OP_RSTD) | BIT(OP_NORM) | BIT(OP_Q) |
                 (args.flags & NORMOPS_GIVEN_STATS ? 0 : BIT(OP_MEAN) | BIT(OP_VARIANCE)) |
                 (args.flags & NORMOPS_GIVEN_SCALE ? 0 : BIT(OP_Q_SCALE) | BIT(OP_Q_ZERO))};
  TRY(normops_check_tensors(call, &tensors));
  if (args.q && call->in_double)
    return UNSUPPORTED("q is given, but a tensor is F64 and the call therefore in double");
  call->rounding = rounding_of(call, args.x->dtype, args.q ? 0 : call->type[OP_Y]);
  return NORMOPS_OK;
}

/* Backward refuses every stage that its row does not say it has. What a later version might
 * support is named before what can never be right. */
static normops_status check_gradient_stages(const normops_args *args) {
  const char *invalid = NULL;
  const unsigned given = operands_in(args);
  EACH_BIT (stage, stages_of(given, args->flags)) {
    const StageRow *row = &stage_table[stage];
    const char *operand =
        row->operands ? forward_roles[__builtin_ctz(row->operands & given)].name : NULL;
    if (row->in_backward == NORMOPS_INVALID_ARGUMENT)
      invalid = operand;
    else if (row->in_backward != NORMOPS_OK)
      return operand ? UNSUPPORTED("%s is given, which backward does not support", operand)
                     : UNSUPPORTED("flags has %s, an activation, which backward does not support",
                                   activation_name(args->flags));
  }
  return invalid ? INVALID("%s is given; backward takes x + %s as x, and no %s", invalid, invalid,
                           invalid)
                 : NORMOPS_OK;
}

static normops_status check_gradient_options(const normops_args *args, const normops_grads *grads) {
  const bool frozen = grads->flags & NORMOPS_FROZEN_STATS,
             given = args->flags & NORMOPS_GIVEN_STATS;
  if (grads->flags & ~NORMOPS_FROZEN_STATS)
    return UNSUPPORTED("grads.flags 0x%" PRIx32 " are unknown to this library",
                       grads->flags & ~NORMOPS_FROZEN_STATS);
  if (given && !frozen)
    return UNSUPPORTED("flags has NORMOPS_GIVEN_STATS, which backward supports only with "
                       "NORMOPS_FROZEN_STATS in grads.flags");
  if (frozen && !given)
    return INVALID("grads.flags has NORMOPS_FROZEN_STATS, but flags lacks NORMOPS_GIVEN_STATS");
  TRY(check_gradient_stages(args));
  if (!grads->dy)
    return INVALID("dy is NULL");
  if (grads->dweight && !args->weight)
    return INVALID("dweight is given, but there is no weight");
  return NORMOPS_OK;
}

normops_status normops_check_backward(Call *call, const normops_args *given_args,
                                      const normops_grads *given_grads) {
  normops_args args;
  normops_grads grads;
  TRY(copy_versioned("args", &args, given_args, FIRST_ARGS_SIZE, sizeof args));
  TRY(copy_versioned("grads", &grads, given_grads, FIRST_GRADS_SIZE, sizeof grads));
  TRY(check_gradient_options(&args, &grads));
  TRY(check_options(&args));
  start_call(call, args.kind, args.flags & (NORMOPS_L2_CLAMP | NORMOPS_GIVEN_STATS), args.eps,
             args.weight_offset, args.executor);
  call->is_backward = true;
  TRY(normops_check_x(call, &args));
  const bool given = args.flags & NORMOPS_GIVEN_STATS;
  const Tensors tensors = {
      .roles = backward_roles,
      .x = args.x,
      .of = {[OP_S] = args.x,
             [OP_WEIGHT] = args.weight,
             [OP_MEAN] = given && args.kind == NORMOPS_LAYER ? args.mean : NULL,
             [OP_VARIANCE] = given ? args.variance : NULL,
             [OP_DY] = grads.dy,
             [OP_DRESIDUAL] = grads.dresidual_out,
             [OP_DX] = grads.dx,
             [OP_DWEIGHT] = grads.dweight,
             [OP_DBIAS] = grads.dbias},
      .written = BIT(OP_DX) | PARAMETER_GRADIENTS};
  TRY(normops_check_tensors(call, &tensors));
  return grads.dweight ? normops_check_same_shape("dweight", grads.dweight, "weight", args.weight)
                       : NORMOPS_OK;
}
