/* Every illegal call gets its status and a message that names the argument, and writes nothing. */
#include "refusals.h"

/* Every tensor that the entry point uses, over the last two axes of [4, 2, 3]. */
static void start_with_everything(entry_point entry) {
  problem legal = begin(entry, NORMOPS_LAYER, NORMOPS_F32, DIMS(4, 2, 3));
  set_axes(&legal, DIMS(-2, -1));
  EACH_ROLE (r) {
    const bool gradient = r == DY || r == DRESIDUAL_OUT || r >= DX;
    const bool fused = (r >= GATE && r <= ROTARY_SIN) || (r >= Q && r <= Q_ZERO);
    if (r == WEIGHT || (gradient == (entry == BACKWARD) && !fused))
      add(&legal, r, NORMOPS_F32);
  }
  start_from(legal);
}

/* Rows at an even stride and without statistics, which the library checks by a shorter path. */
static void start_with_matrices(bool fused) {
  problem legal = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(4, 2, 3));
  for (role r = RESIDUAL; r <= RESIDUAL_OUT; r++)
    if (r == WEIGHT || r == BIAS || r == Y || (fused && (r == RESIDUAL || r == RESIDUAL_OUT)))
      add(&legal, r, NORMOPS_F32);
  start_from(legal);
}

static void start_with_gate_and_q(size_t parts) {
  problem legal = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(4, 2, 3));
  add(&legal, WEIGHT, NORMOPS_F32);
  add(&legal, GATE, NORMOPS_F32);
  add(&legal, Y, NORMOPS_F32);
  quantize(&legal, I8_WITH_ZERO, 1);
  legal.parts = parts;
  start_from(legal);
}

static void start_with_input_bias_and_tables(void) {
  problem legal = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(4, 2, 6));
  add(&legal, WEIGHT, NORMOPS_F32);
  add(&legal, INPUT_BIAS, NORMOPS_F32);
  add(&legal, RESIDUAL_OUT, NORMOPS_F32);
  add(&legal, Y, NORMOPS_F32);
  rotate(&legal, 4, NORMOPS_F32, 1);
  start_from(legal);
}

typedef enum {
  ANY_FORWARD,
  ANY_BACKWARD,
  MATRICES,
  FUSED_MATRICES,
  ROTATED,
  QUANTIZED,
  IN_PARTS,
  STARTS
} starting_call;

static void start_with(starting_call start) {
  if (start < MATRICES)
    start_with_everything(start == ANY_BACKWARD ? BACKWARD : FORWARD);
  else if (start < ROTATED)
    start_with_matrices(start == FUSED_MATRICES);
  else if (start == ROTATED)
    start_with_input_bias_and_tables();
  else
    start_with_gate_and_q(start == IN_PARTS ? 11 : 0);
}

#define EACH_TENSOR_CALL(entry) for (entry_point entry = FORWARD; (entry) <= BACKWARD; (entry)++)
#define EACH_START(start) for (starting_call start = 0; (start) < STARTS; (start)++)

static void *shifted(void *data, int bytes) { return (char *)data + bytes; }

static void refuse_bad_eps(void) {
  INVALID("eps", c.args.eps = -DBL_TRUE_MIN);
  INVALID("eps", c.args.eps = INFINITY);
  INVALID("eps", c.args.eps = NAN);
}

TEST(row_calls) {
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      start_from(row_problem(op, dtype, 3, 8, true));
      const role other = op == FUSED_ADD ? RESIDUAL : Y, written = op == FUSED_ADD ? X : Y;
      const int element = (int)size_of(dtype);
      refuse_bad_eps();
      INVALID("dtype", t[X].dtype = 0);
      UNSUPPORTED("dtype", t[X].dtype = 9);
      EITHER("dtype", t[X].dtype = NORMOPS_I8);
      UNSUPPORTED("dtype", t[X].dtype = -1);
      INVALID("rows", t[X].shape[0] = (int64_t)(SIZE_MAX / 8 + 2));
      INVALID("rows", t[X].shape[0] = (int64_t)(SIZE_MAX / 16 + 1));
      INVALID("cols", t[X].shape[0] = 1, t[X].shape[1] = (int64_t)(SIZE_MAX / 2));
      INVALID("x", t[X].data = NULL);
      INVALID(role_names[other], t[other].data = NULL);
      INVALID(role_names[other], t[other].data = shifted(t[X].data, element));
      INVALID(role_names[other], t[other].data = shifted(t[X].data, 24 * element - 1));
      INVALID(role_names[other], t[other].data = shifted(t[X].data, 23 * element));
      INVALID(role_names[other], t[X].data = shifted(t[other].data, 23 * element));
      if (op == FUSED_ADD)
        INVALID("residual", t[RESIDUAL].data = t[X].data);
      EACH_ROLE (r) {
        if (has(&p, r) && is_parameter(r))
          INVALID(role_names[r], t[r].data = shifted(t[written].data, 16 * element));
      }
    }
}

TEST(arguments) {
  EACH_START (start) {
    start_with(start);
    refuse_bad_eps();
    INVALID("struct_size", c.args.struct_size = 0);
    INVALID("struct_size", c.args.struct_size = offsetof(normops_args, gate) - 1);
    INVALID("kind", c.args.kind = 0);
    UNSUPPORTED("kind", c.args.kind = 4);
    UNSUPPORTED("kind", c.args.kind = -1);
    UNSUPPORTED("flags", c.args.flags = 4096);
    UNSUPPORTED("flags", c.args.flags = 1U << 31);
    UNSUPPORTED("reserved", c.args.reserved = &c);
    INVALID("x", c.args.x = NULL);
    INVALID("NORMOPS_L2_CLAMP", c.args.flags = NORMOPS_L2_CLAMP);
    INVALID("weight_offset", c.args.weight = c.grads.dweight = NULL, c.args.weight_offset = 1);
    const normops_executor idle = {.threads = 2};
    if (start != IN_PARTS)
      INVALID("executor", c.args.executor = &idle);
  }
  REFUSED(NORMOPS_INVALID_ARGUMENT, "args", (restage(), normops_forward(NULL)));
  REFUSED(NORMOPS_INVALID_ARGUMENT, "args", (restage(), normops_backward(NULL, &c.grads)));
  REFUSED(NORMOPS_INVALID_ARGUMENT, "grads", (restage(), normops_backward(&c.args, NULL)));
}

TEST(axes) {
  EACH_TENSOR_CALL (entry) {
    start_with_everything(entry);
    INVALID("num_axes", c.args.num_axes = -1);
    INVALID("num_axes", c.args.num_axes = 4);
    INVALID("num_axes", c.args.num_axes = INT32_MAX);
    INVALID("axes", c.args.axes[0] = 3);
    INVALID("axes", c.args.axes[0] = -4);
    INVALID("axes", c.args.axes[0] = INT32_MIN);
    INVALID("axes", c.args.axes[0] = -1);
    INVALID("axes", c.args.axes[0] = 2);
    INVALID("x", t[X].ndim = 0);
    INVALID("x", t[X].shape[2] = 0);
    INVALID("x", t[X].shape[0] = t[X].shape[2] = 0);
  }
}

TEST(each_tensor) {
  EACH_START (start) {
    start_with(start);
    EACH_ROLE (r) {
      if (!has(&p, r))
        continue;
      const char *name = role_names[r];
      INVALID(name, t[r].data = NULL);
      INVALID(name, t[r].dtype = 0);
      UNSUPPORTED(name, t[r].dtype = 9);
      EITHER(name, t[r].dtype = r == Q || r == Q_ZERO ? NORMOPS_F32 : NORMOPS_I8);
      if (r != Q)
        EITHER(name, t[r].dtype = NORMOPS_Q8_K);
      UNSUPPORTED(name, t[r].dtype = -1);
      INVALID(name, t[r].ndim = -1);
      INVALID(name, t[r].ndim = NORMOPS_MAX_DIMS + 1);
      if (!is_parameter(r) || shape_of(&p, r).ndim > 1) /* or it would broadcast */
        INVALID(name, t[r].ndim--);
      INVALID(name, t[r].shape[0] = -1);
      INVALID(name, t[r].shape[0] += is_parameter(r) ? 1 : -1);
      INVALID(name, t[r].strides[0] = INT64_MAX);
      INVALID(name, t[r].strides[0] = INT64_MIN);
      if (dtype_of(&p, r) == NORMOPS_F32)
        INVALID(name, t[r].strides[0] = PTRDIFF_MAX / 4 + 1); /* overflows only in bytes */
      if (is_output(&p, r))
        INVALID(name, t[r].strides[0] = 0);
      if (is_output(&p, r) && !is_statistic(r))
        INVALID(name, t[r].strides[0] = 1); /* overlaps itself */
    }
  }
}

TEST(an_element_count_that_overflows) {
  start_from(begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(1, 1, 1)));
  INVALID("x", t[X].shape[0] = t[X].shape[1] = t[X].shape[2] = 1 << 22,
          t[X].strides[0] = t[X].strides[1] = t[X].strides[2] = 0);
}

TEST(overlap_of_an_output_with_any_other_tensor) {
  EACH_START (start) {
    start_with(start);
    EACH_ROLE (r)
      EACH_ROLE (other) {
        if (!is_output(&p, r) || !has(&p, other) || r == other)
          continue;
        INVALID(role_names[r], t[r].data = shifted(t[other].data, (int)p.operands[other].size - 4));
        if (is_output(&p, other) || is_parameter(other))
          INVALID(role_names[r], t[r].data = t[other].data);
      }
  }
}

TEST(in_place_with_another_view) {
  start_with_everything(FORWARD);
  INVALID("y", t[Y] = t[X], t[Y].dtype = NORMOPS_F16);
  INVALID("y", t[Y] = t[X], t[Y].strides[1] = 1, t[Y].strides[2] = 2);
  INVALID("y", t[Y] = t[X], t[Y].strides[0] = -6, t[Y].data = shifted(t[X].data, 18 * 4));
  INVALID("y", t[Y] = t[RESIDUAL_OUT] = t[X]);
}

TEST(matrices) {
  start_with_matrices(true);
  INVALID("axes", c.args.num_axes = 1, c.args.axes[0] = 3);
  INVALID("axes", c.args.num_axes = 2, c.args.axes[0] = c.args.axes[1] = -1);
  INVALID("residual_out", c.args.residual = NULL);
  INVALID("variance", c.args.flags = NORMOPS_GIVEN_STATS, c.args.kind = NORMOPS_RMS);
  INVALID("y", t[Y] = t[X], t[Y].dtype = NORMOPS_F16);
  INVALID("y", t[Y] = t[RESIDUAL_OUT] = t[X]);
  INVALID("y", t[Y].strides[0] = 4, t[Y].strides[1] = 2); /* rows overlap */
  INVALID("residual_out", t[RESIDUAL_OUT] = t[X], t[RESIDUAL_OUT].dtype = NORMOPS_BF16);
  INVALID("y", c.args.residual_out = c.args.y = c.args.residual);
  INVALID("residual_out", c.args.residual_out = c.args.residual,
          t[X].data = shifted(t[RESIDUAL].data, 4));
  INVALID("residual_out", c.args.residual_out = c.args.residual, t[WEIGHT].data = t[RESIDUAL].data);
  start_with_matrices(false);
  INVALID("x", t[X].shape[0] = t[Y].shape[0] = -4);
  INVALID("x", t[X].shape[0] = INT64_MAX / 8, t[Y] = t[X]);
  INVALID("x", t[X].shape[0] = INT64_MAX / 2, t[Y] = t[X]);
  INVALID("y", t[Y] = t[X], t[Y].strides[0] = 8, t[Y].strides[1] = 4);
}

/* With parameters, these would be refused for overlapping them. */
TEST(matrices_beyond_the_address_space) {
  problem legal = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(4, 2, 3));
  add(&legal, Y, NORMOPS_F32);
  start_from(legal);
  INVALID("x", t[X].shape[0] = INT64_MAX / 8, t[Y] = t[X]);
  INVALID("x", t[X].shape[0] = UINT64_MAX / 6 + 1, t[Y] = t[X]); /* 2 elements, modulo 2^64 */
  INVALID("x", t[X].data = (void *)(UINTPTR_MAX - 15)); // NOLINT(performance-no-int-to-ptr)
}

TEST(what_does_not_apply_to_forward) {
  start_with_everything(FORWARD);
  INVALID("mean", c.args.kind = NORMOPS_RMS);
  INVALID("mean", c.args.kind = NORMOPS_L2);
  INVALID("residual_out", c.args.residual = NULL);
  INVALID("mean", c.args.flags = NORMOPS_GIVEN_STATS, c.args.mean = NULL);
  INVALID("variance", c.args.flags = NORMOPS_GIVEN_STATS, c.args.variance = NULL);
  INVALID("weight", c.args.y = NULL, t[WEIGHT].shape[1] = 2);
}

TEST(what_does_not_apply_to_backward) {
  start_with_everything(BACKWARD);
  INVALID("struct_size", c.grads.struct_size--);
  UNSUPPORTED("flags", c.grads.flags = 2);
  EITHER("NORMOPS_FROZEN_STATS", c.grads.flags = NORMOPS_FROZEN_STATS);
  EITHER("NORMOPS_GIVEN_STATS", c.args.flags = NORMOPS_GIVEN_STATS);
  INVALID("variance", c.args.flags = NORMOPS_GIVEN_STATS, c.grads.flags = NORMOPS_FROZEN_STATS,
          c.args.kind = NORMOPS_RMS);
  UNSUPPORTED("gate", c.args.gate = c.args.x);
  UNSUPPORTED("q", t[Q] = t[DX], t[Q].dtype = NORMOPS_I8, c.args.q = &t[Q]);
  for (uint32_t flags = ACTIVATIONS; flags; flags &= flags - 1)
    UNSUPPORTED("activation", c.args.flags = flags & -flags);
  UNSUPPORTED("rotary_cos", c.args.rotary_cos = c.args.rotary_sin = c.args.x);
  UNSUPPORTED("rotary_sin", c.args.rotary_sin = c.args.x);
  INVALID("rotary_dim", c.args.rotary_dim = 2);
  INVALID("NORMOPS_ROTARY_ADJACENT", c.args.flags = NORMOPS_ROTARY_ADJACENT);
  INVALID("input_bias", c.args.input_bias = c.args.weight);
  INVALID("dy", c.grads.dy = NULL);
  INVALID("residual", c.args.residual = c.args.x);
  INVALID("dweight", c.args.weight = NULL);
  INVALID("dweight", t[DWEIGHT] = normops_dense(t[DWEIGHT].data, NORMOPS_F32, 3, DIMS(1, 1, 3).at));
}

TEST(a_short_weight_names_both_shapes) {
  problem legal = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(1, 2, 3));
  set_axes(&legal, DIMS(-2, -1));
  add(&legal, Y, NORMOPS_F32);
  add(&legal, WEIGHT, NORMOPS_F32);
  start_from(legal);
  INVALID("weight has shape [2]", t[WEIGHT] = normops_vector(t[WEIGHT].data, NORMOPS_F32, 2));
  assert_non_null(strstr(normops_last_error(), "[2, 3]"));
}

TEST(a_weight_of_lower_rank_needs_trailing_axes_to_align_with) {
  problem legal = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(4, 2, 3));
  add(&legal, Y, NORMOPS_F32);
  add_shaped(&legal, WEIGHT, NORMOPS_F32, DIMS(4, 2, 3));
  start_from(legal);
  void *data = p.operands[WEIGHT].live;
  INVALID("weight", t[WEIGHT] = normops_matrix(data, NORMOPS_F32, 2, 3, 3));
  INVALID("weight", t[WEIGHT] = normops_matrix(data, NORMOPS_F32, 1, 3, 3));
  INVALID("weight", t[WEIGHT] = normops_vector(data, NORMOPS_F32, 3), c.args.num_axes = 1,
          c.args.axes[0] = 1);
  INVALID("weight", t[WEIGHT] = normops_vector(data, NORMOPS_F32, 3), c.args.num_axes = 2,
          c.args.axes[0] = 0, c.args.axes[1] = 2);
  INVALID("weight", t[WEIGHT] = normops_dense(data, NORMOPS_F32, 4, DIMS(1, 1, 1, 3).at));
}

TEST(an_empty_row_has_no_statistics) {
  problem legal = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(3, 2));
  for (role r = MEAN; r <= NORM; r++) {
    problem one = legal;
    add(&one, r, NORMOPS_F32);
    start_from(one);
    INVALID(role_names[r], t[X].shape[1] = 0);
  }
}

/* A client built against a later header works as long as it leaves the new fields zero. */
TEST(fields_from_a_later_release) {
  EACH_TENSOR_CALL (entry) {
    start_with_everything(entry);
    restage();
    struct {
      normops_args known;
      char later[16];
    } args = {c.args, {0}};
    struct {
      normops_grads known;
      char later[16];
    } grads = {c.grads, {0}};
    args.known.struct_size = sizeof args;
    grads.known.struct_size = sizeof grads;
    char *last = entry == FORWARD ? &args.later[15] : &grads.later[15];
    for (int used = 1; used >= 0; used--) {
      *last = (char)used;
      const normops_status status = entry == FORWARD ? normops_forward(&args.known)
                                                     : normops_backward(&args.known, &grads.known);
      if (used)
        REFUSED(NORMOPS_UNSUPPORTED, "struct_size", status);
      else
        assert_true(status == NORMOPS_OK && check(&p));
    }
  }
}

TEST(an_unknown_tier_leaves_the_current_one) {
  const char *tier = normops_isa();
  assert_int_equal(normops_set_isa("avx9000"), NORMOPS_UNSUPPORTED);
  assert_true(has_word(normops_last_error(), "avx9000"));
  assert_int_equal(normops_set_isa(""), NORMOPS_UNSUPPORTED);
  assert_string_equal(normops_isa(), tier);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(row_calls),
      cmocka_unit_test(arguments),
      cmocka_unit_test(axes),
      cmocka_unit_test(each_tensor),
      cmocka_unit_test(an_element_count_that_overflows),
      cmocka_unit_test(overlap_of_an_output_with_any_other_tensor),
      cmocka_unit_test(in_place_with_another_view),
      cmocka_unit_test(matrices),
      cmocka_unit_test(matrices_beyond_the_address_space),
      cmocka_unit_test(what_does_not_apply_to_forward),
      cmocka_unit_test(what_does_not_apply_to_backward),
      cmocka_unit_test(a_short_weight_names_both_shapes),
      cmocka_unit_test(a_weight_of_lower_rank_needs_trailing_axes_to_align_with),
      cmocka_unit_test(an_empty_row_has_no_statistics),
      cmocka_unit_test(fields_from_a_later_release),
      cmocka_unit_test(an_unknown_tier_leaves_the_current_one),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
