/* Illegal gates, rotations, quantized outputs and parts. test_refusals.c damages each tensor. */
#include "refusals.h"

static void start_quantized(scheme s, int64_t blocks) {
  problem legal = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(4, 768));
  add(&legal, WEIGHT, NORMOPS_F32);
  add(&legal, Y, NORMOPS_F32);
  quantize(&legal, s, blocks);
  start_from(legal);
}

static void set_cols(int64_t cols) {
  t[X].shape[1] = t[Y].shape[1] = t[Q].shape[1] = t[WEIGHT].shape[0] = cols;
}

TEST(flags_that_do_not_apply) {
  problem legal = row_problem(FUSED_ADD, NORMOPS_F32, 4, 8, true);
  fuse(&legal, PLAIN_GATE);
  start_from(legal);
  INVALID("NORMOPS_SILU", c.args.flags = NORMOPS_SILU | NORMOPS_SIGMOID);
  INVALID("NORMOPS_RELU", c.args.flags = NORMOPS_SILU | NORMOPS_RELU);
  INVALID("NORMOPS_GELU_TANH", c.args.flags = NORMOPS_GELU | NORMOPS_GELU_TANH);
  INVALID("NORMOPS_ROTARY_ADJACENT", c.args.flags = NORMOPS_ROTARY_ADJACENT);
  INVALID("rotary_dim", c.args.rotary_dim = 8);
  INVALID("NORMOPS_GATE_FIRST", c.args.flags = NORMOPS_GATE_FIRST, c.args.gate = NULL);
  INVALID("NORMOPS_UNROUNDED_SUM", c.args.flags = NORMOPS_UNROUNDED_SUM,
          c.args.residual_out = NULL);
  INVALID("NORMOPS_GIVEN_SCALE", c.args.flags = NORMOPS_GIVEN_SCALE);
  INVALID("gate", t[GATE] = t[WEIGHT]); /* it needs x's rank */
  INVALID("gate", t[GATE].shape[1] = 4);
  INVALID("residual_out", t[GATE] = t[RESIDUAL]); /* only y may replace a gate */
}

TEST(the_fields_that_an_older_struct_lacks_are_absent) {
  problem legal = row_problem(RMS_NORM, NORMOPS_F32, 4, 8, true);
  fuse(&legal, SILU_GATE_FIRST);
  start_from(legal);
  INVALID("NORMOPS_GATE_FIRST", c.args.struct_size = offsetof(normops_args, gate));
  legal = row_problem(RMS_NORM, NORMOPS_F32, 4, 8, true);
  fuse(&legal, ROTATED_PAIRS);
  start_from(legal);
  INVALID("NORMOPS_ROTARY_ADJACENT", c.args.struct_size = offsetof(normops_args, input_bias));
}

TEST(no_output_may_replace_an_input_bias) {
  problem legal = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(4, 8));
  add_shaped(&legal, INPUT_BIAS, NORMOPS_F32, DIMS(4, 8));
  add(&legal, RESIDUAL_OUT, NORMOPS_F32);
  add(&legal, Y, NORMOPS_F32);
  start_from(legal);
  INVALID("input_bias", t[Y] = t[INPUT_BIAS]);
  INVALID("input_bias", t[RESIDUAL_OUT] = t[INPUT_BIAS]);
  INVALID("residual_out", c.args.input_bias = NULL);
}

static void set_pairs(int64_t pairs) { t[ROTARY_COS].shape[2] = t[ROTARY_SIN].shape[2] = pairs; }

TEST(rotations) {
  problem legal = begin(FORWARD, NORMOPS_RMS, NORMOPS_F32, DIMS(3, 2, 8));
  add(&legal, Y, NORMOPS_F32);
  rotate(&legal, 0, NORMOPS_F32, 1);
  start_from(legal);
  INVALID("rotary_cos", c.args.rotary_cos = NULL);
  INVALID("rotary_sin", c.args.rotary_sin = NULL);
  INVALID("rotary_dim", c.args.rotary_dim = 7, set_pairs(3));
  INVALID("rotary_dim", c.args.rotary_dim = 10, set_pairs(5));
  INVALID("rotary_dim", c.args.rotary_dim = -2);
  INVALID("rotary_dim", c.args.rotary_dim = INT64_MIN);
  INVALID("rotary_dim", c.args.rotary_dim = (INT64_C(1) << 33) + 8);
  INVALID("rotary_dim", t[X].shape[2] = t[Y].shape[2] = 7, set_pairs(3));
  INVALID("rotary_cos", c.args.rotary_dim = 4);
  INVALID("rotary_cos", set_pairs(8)); /* as Transformers has them */
  INVALID("rotary_cos", set_pairs(1)); /* the last axis does not broadcast */
  INVALID("rotary_sin", t[ROTARY_SIN] = normops_matrix(t[ROTARY_SIN].data, NORMOPS_F32, 1, 4, 4));
  INVALID("axes", c.args.num_axes = 1, c.args.axes[0] = 1);
  INVALID("axes", t[X].ndim = t[Y].ndim = t[ROTARY_COS].ndim = t[ROTARY_SIN].ndim = 0);
  UNSUPPORTED("gate", c.args.gate = c.args.x);
  for (uint32_t flags = ACTIVATIONS; flags; flags &= flags - 1)
    UNSUPPORTED("activation", c.args.flags = flags & -flags);
}

TEST(what_quantized_output_does_not_support) {
  EACH_SCHEME (s) {
    start_quantized(s, 1);
    UNSUPPORTED("q", c.args.weight = NULL, c.args.num_axes = 1, c.args.axes[0] = 0);
    UNSUPPORTED("q", c.args.weight = NULL, c.args.num_axes = 2, c.args.axes[0] = 0,
                c.args.axes[1] = 1);
    UNSUPPORTED("q", t[WEIGHT].dtype = NORMOPS_F64, t[WEIGHT].strides[0] = 0);
    UNSUPPORTED("q", t[X].dtype = NORMOPS_F64, t[X].strides[0] = 0);
  }
}

TEST(scales) {
  for (scheme s = I8_SYMMETRIC; s <= E4M3; s++) {
    start_quantized(s, 48);
    INVALID("q_scale", c.args.q_scale = NULL);
    INVALID("q_scale", c.args.q = c.args.q_zero = NULL);
    EITHER("q_scale", t[Q_SCALE].dtype = NORMOPS_F16);
    INVALID("q_scale", t[Q_SCALE].shape[0] = t[Q_ZERO].shape[0] = 1);
    INVALID("q_scale", t[Q_SCALE].shape[1] = t[Q_ZERO].shape[1] = 0);
    INVALID("q_scale", t[Q_SCALE].shape[1] = t[Q_ZERO].shape[1] = 5);  /* no divisor */
    INVALID("q_scale", t[Q_SCALE].shape[1] = t[Q_ZERO].shape[1] = 32); /* blocks of 24 */
    INVALID("q_scale", c.args.flags = NORMOPS_GIVEN_SCALE,
            t[Q_SCALE].shape[0] = t[Q_ZERO].shape[0] = 2);
    INVALID("q_scale", c.args.flags = NORMOPS_GIVEN_SCALE, t[Q_SCALE].data = t[Q].data);
    INVALID("q_scale", t[Q_SCALE] = t[X], t[Q_SCALE].shape[1] = 48); /* only a part of x */
  }
}

TEST(zero_points) {
  start_quantized(I8_WITH_ZERO, 2);
  INVALID("q_zero", t[Q].dtype = NORMOPS_F8_E4M3);
  INVALID("q_zero", t[Q_ZERO].shape[1] = 1);
  INVALID("q_zero", c.args.q = c.args.q_scale = NULL);
  EITHER("q_zero", t[Q_ZERO].dtype = NORMOPS_F8_E4M3);
}

TEST(block_formats) {
  static float scales[4];
  static int8_t zeros[4];
  const normops_tensor scale = normops_matrix(scales, NORMOPS_F32, 4, 1, 1);
  const normops_tensor zero = normops_matrix(zeros, NORMOPS_I8, 4, 1, 1);
  for (scheme s = Q8_0; s <= Q8_K; s++) {
    start_quantized(s, 1);
    const int64_t block = format_of(dtype_of(&p, Q))->block, bytes = p.operands[Q].size;
    INVALID("q", set_cols(768 - block / 2));
    INVALID("q", set_cols(256), t[Q].strides[1] = 2);
    INVALID("q", set_cols(256), t[Q].strides[0] = 768 - block / 2);
    INVALID("q", t[Q].strides[0] = 768 - block); /* overlaps itself */
    INVALID("q", t[WEIGHT].data = (char *)t[Q].data + bytes - 1);
    INVALID("q_scale", c.args.q_scale = &scale);
    INVALID("q_zero", c.args.q_zero = &zero);
    INVALID("NORMOPS_GIVEN_SCALE", c.args.flags = NORMOPS_GIVEN_SCALE);
  }
}

TEST(a_part_beyond_the_last) {
  static const size_t pairs[][2] = {{0, 0}, {1, 1}, {5, 3}, {SIZE_MAX, SIZE_MAX}};
  start_quantized(Q8_0, 1);
  for (size_t i = 0; i < COUNT(pairs); i++)
    REFUSED(NORMOPS_INVALID_ARGUMENT, "part",
            (restage(), normops_forward_part(&c.args, pairs[i][0], pairs[i][1])));
  REFUSED(NORMOPS_INVALID_ARGUMENT, "args", (restage(), normops_forward_part(NULL, 0, 1)));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(flags_that_do_not_apply),
      cmocka_unit_test(the_fields_that_an_older_struct_lacks_are_absent),
      cmocka_unit_test(no_output_may_replace_an_input_bias),
      cmocka_unit_test(rotations),
      cmocka_unit_test(what_quantized_output_does_not_support),
      cmocka_unit_test(scales),
      cmocka_unit_test(zero_points),
      cmocka_unit_test(block_formats),
      cmocka_unit_test(a_part_beyond_the_last),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
