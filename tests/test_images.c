/* The layouts of images have loops of their own: for segments, for columns and for pixels. */
#include "repeated.h"

static problem groups_or_channels(normops_dtype dtype, normops_dtype affine, int64_t pixels,
                                  dims axes) {
  problem p = begin(FORWARD, NORMOPS_LAYER, dtype, DIMS(2, 3, 4, pixels));
  set_axes(&p, axes);
  add(&p, Y, dtype);
  add_shaped(&p, WEIGHT, affine, DIMS(1, 3, 4, 1));
  add_shaped(&p, BIAS, affine, DIMS(1, 3, 4, 1));
  p.place = MISALIGNED;
  return p;
}

TEST(long_segments_and_columns) {
  static const int64_t pixels[] = {832, 3679, 77, 1100};
  for (int i = 0; i < cases(3 * COUNT(pixels)); i++) {
    const normops_dtype dtype = NORMOPS_F32 + i % 3, affine = i % 2 ? NORMOPS_F32 : dtype;
    problem p = groups_or_channels(dtype, affine, pixels[i % COUNT(pixels)], DIMS(2, 3));
    assert_same_when_repeated(&p, 13, i % 5);
    p = groups_or_channels(dtype, affine, pixels[i % COUNT(pixels)], DIMS(1, 2));
    assert_right(&p);
    p = groups_or_channels(dtype, affine, pixels[i % COUNT(pixels)], DIMS(1, 2));
    p.args.kind = NORMOPS_RMS;
    p.operands[BIAS].present = false;
    assert_right(&p);
  }
}

/* A full batch of columns has sums of its own, which smaller batches must agree with. */
TEST(full_batches_of_columns) {
  enum { PIXELS = 70, FEW = 35 };
  static const int64_t channels[] = {5, 143, 144, 200, 768, 850, 1599, 4700};
  for (int i = 0; i < cases(6 * COUNT(channels)); i++) {
    const normops_dtype dtype = NORMOPS_F32 + i % 3;
    problem p = begin(FORWARD, i % 2 ? NORMOPS_L2 : NORMOPS_LAYER, dtype,
                      DIMS(channels[i / 6 % COUNT(channels)], PIXELS));
    set_axes(&p, DIMS(0));
    add(&p, Y, dtype);
    p.data = SELDOM_MIXED;
    prepare(&p);
    assert_true(verify(&p));
    const uint64_t together = digest(&p);
    call c;
    stage(&p, &c);
    c.tensors[X].shape[1] = c.tensors[Y].shape[1] = FEW;
    for (int64_t first = 0; first < PIXELS; first += FEW) {
      c.tensors[X].data = output_at(&p, X, first, 0);
      c.tensors[Y].data = output_at(&p, Y, first, 0);
      assert_ok(invoke(&c));
    }
    assert_same_bits(&p, together, digest(&p));
    release(&p);
  }
}

enum { GROUP_AXIS = 3 };

static problem channels_last(normops_dtype dtype, normops_dtype affine, int64_t groups,
                             int64_t group) {
  problem p = begin(FORWARD, NORMOPS_LAYER, dtype, DIMS(1, 3, 1 + 300 / group, groups, group));
  set_axes(&p, DIMS(1, 2, 4));
  add(&p, Y, dtype);
  add_shaped(&p, WEIGHT, affine, DIMS(1, 1, 1, groups, group));
  add_shaped(&p, BIAS, affine, DIMS(1, 1, 1, groups, group));
  p.data = SELDOM_MIXED;
  return p;
}

static void run_group_by_group(const problem *p) {
  call whole, c;
  stage(p, &whole);
  stage(p, &c);
  for (int64_t group = 0; group < p->rows; group++) {
    EACH_ROLE (r) {
      if (!has(p, r))
        continue;
      const normops_tensor *all = &whole.tensors[r];
      c.tensors[r].data =
          (char *)all->data + group * all->strides[GROUP_AXIS] * size_of(all->dtype);
      c.tensors[r].shape[GROUP_AXIS] = 1;
    }
    assert_ok(invoke(&c));
  }
}

static void assert_right_together_and_alone(problem *p) {
  assert_true(verify(p));
  const uint64_t together = digest(p);
  run_group_by_group(p);
  assert_same_bits(p, together, digest(p));
}

/* Together, narrow groups are written a pixel at a time. Alone, they are not. */
TEST(channels_last_groups) {
  static const int64_t sizes[] = {1, 2, 3, 4, 5, 8, 10, 16, 17, 31, 32, 33, 70};
  generator random = seeded(3);
  for (int i = 0; i < cases(6 * COUNT(sizes)); i++) {
    const normops_dtype dtype = NORMOPS_F32 + i % 3;
    const int64_t group = sizes[i % COUNT(sizes)], groups = between(&random, 2, 75);
    problem p = channels_last(dtype, one_in(&random, 4) ? NORMOPS_F32 : dtype, groups, group);
    const int64_t channels = groups * group, width = p.operands[Y].tensor.shape[2];
    const int way = i / 3 % 9;
    if (way == 0) {
      add_in_place(&p, Y, X);
    } else if (way == 1) { /* part of a larger image, upside down */
      set_strides(&p, Y, DIMS(0, -(width + 1) * (channels + 3), channels + 3, group, 1));
    } else if (way == 2) {
      add(&p, RESIDUAL, dtype);
      add(&p, RESIDUAL_OUT, dtype);
    } else if (way == 3) { /* y is not channels-last */
      set_strides(&p, Y, DIMS(0, width, 1, 3 * width * group, 3 * width));
    } else if (way == 4) { /* its groups lie as x's do, but not their channels */
      set_strides(&p, WEIGHT, DIMS(0, 0, 0, group, -1));
    } else if (way == 5 || way == 6) { /* a residual that the output pass reads */
      const int64_t padded = group + (way == 6), pixel = groups * padded;
      add(&p, RESIDUAL, dtype);
      set_strides(&p, RESIDUAL, DIMS(0, width * pixel, pixel, padded, 1));
    }
    p.seed = draw(&random);
    p.place = pick(&random, PLACEMENTS);
    prepare(&p);
    assert_right_together_and_alone(&p);
    release(&p);
  }
}

/* Statistics alone, which show the order of additions better than y does. A group's channels lie on
 * two axes, as its pixels do. */
static problem channel_sums(generator *random, int64_t width, int64_t groups, int64_t half) {
  const normops_kind kind = one_in(random, 4) ? NORMOPS_RMS : NORMOPS_LAYER;
  problem p = begin(FORWARD, kind, between(random, NORMOPS_F32, NORMOPS_BF16),
                    DIMS(2, width, 2, groups, half));
  set_axes(&p, DIMS(0, 1, 2, 4));
  const int64_t spacing = 2 * half + one_in(random, 4);
  const int64_t pixel = (groups * spacing + pick(random, 2)) * (one_in(random, 4) ? -1 : 1);
  set_strides(&p, X, DIMS(width * pixel, pixel, half, spacing, 1));
  for (role r = kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= VARIANCE; r++)
    add_shaped(&p, r, NORMOPS_F64, DIMS(1, 1, 1, groups, 1));
  p.seed = draw(random);
  p.data = one_in(random, 3) ? LARGE_MEAN : MIXED;
  p.place = pick(random, PLACEMENTS);
  return p;
}

/* Around the edges of a run of pixels, a tile of them, a batch of rows and a line of channels. */
static problem random_channel_sums(generator *random) {
  static const int64_t sizes[][3] = {{15, 5, 3}, {16, 66, 1}, {17, 33, 10}, {16, 2, 330},
                                     {96, 4, 4}, {97, 3, 5},  {230, 2, 9}};
  const int64_t *size = PICK(random, sizes);
  return channel_sums(random, size[0], size[1], size[2]);
}

TEST(channel_sums_do_not_depend_on_other_groups_or_on_y) {
  generator random = seeded(4);
  for (int i = 0; i < cases(60); i++) {
    problem p = random_channel_sums(&random);
    add(&p, Y, dtype_of(&p, X)); /* dense, so a group's axes cannot merge */
    prepare(&p);
    assert_right_together_and_alone(&p);
    const uint64_t variances = digest_of(&p, VARIANCE);
    call c;
    stage(&p, &c);
    c.args.y = NULL;
    assert_ok(invoke(&c));
    assert_same_bits(&p, variances, digest_of(&p, VARIANCE));
    release(&p);
  }
}

/* The last two channels cancel, and wipe out whatever was added to them first, even in double. */
TEST(a_group_is_cut_alike_wherever_it_stands) {
  static const int64_t halves[] = {15, 30, 165, 321, 650};
  generator random = seeded(6);
  for (int i = 0; i < cases(2 * COUNT(halves)); i++) {
    const int64_t group = 2 * halves[i % COUNT(halves)], groups = 2 + 700 / group;
    problem p = begin(FORWARD, NORMOPS_LAYER, NORMOPS_F32, DIMS(1, 1, 32, groups, group));
    set_axes(&p, DIMS(1, 2, 4));
    add_shaped(&p, MEAN, NORMOPS_F64, DIMS(1, 1, 1, groups, 1));
    p.seed = draw(&random);
    prepare(&p);
    for (int64_t row = 0; row < p.rows; row++) {
      for (int64_t end = group; end <= p.cols; end += group) {
        put(&p, X, row, end - 2, 1e15);
        put(&p, X, row, end - 1, -1e15);
      }
    }
    assert_right_together_and_alone(&p);
    release(&p);
  }
}

TEST(channel_sums_of_a_fused_add) {
  generator random = seeded(5);
  for (int i = 0; i < cases(60); i++) {
    problem p = random_channel_sums(&random);
    dims strides = {.ndim = p.operands[X].tensor.ndim};
    memcpy(strides.at, p.operands[X].tensor.strides, sizeof strides.at);
    for (int which = 0; which < 2; which++) {
      const role r = which ? RESIDUAL_OUT : RESIDUAL;
      add(&p, r, i % 2 ? NORMOPS_F32 : dtype_of(&p, X));
      set_strides(&p, r, strides);
    }
    const int way = i / 2 % 5;
    if (way == 0)
      add_in_place(&p, RESIDUAL_OUT, RESIDUAL);
    else if (way == 1) /* x is not channels-last */
      add(&p, X, dtype_of(&p, X));
    else if (way == 2) /* one group's residual serves them all */
      p.operands[RESIDUAL].tensor.strides[GROUP_AXIS] = 0;
    prepare(&p);
    assert_true(verify(&p));
    const uint64_t fused = digest_of(&p, VARIANCE);
    assert_ok(run_on_the_stored_sum(&p));
    assert_same_bits(&p, fused, digest_of(&p, VARIANCE));
    release(&p);
  }
}

TEST(channels_last_past_the_cache) {
  static const int64_t sizes[] = {4, 30, 1, 21};
  for (int i = 0; i < cases(2 * COUNT(sizes)); i++) {
    const normops_dtype dtype = NORMOPS_F32 + i % 3;
    problem p = channels_last(dtype, dtype, 32, sizes[i % COUNT(sizes)]);
    assert_same_when_repeated(&p, 13, i / 3);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(long_segments_and_columns),
      cmocka_unit_test(full_batches_of_columns),
      cmocka_unit_test(channels_last_groups),
      cmocka_unit_test(channel_sums_do_not_depend_on_other_groups_or_on_y),
      cmocka_unit_test(a_group_is_cut_alike_wherever_it_stands),
      cmocka_unit_test(channel_sums_of_a_fused_add),
      cmocka_unit_test(channels_last_past_the_cache),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
