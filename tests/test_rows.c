/* The row calls against the reference. */
#include "suite.h"

static const int64_t widths[] = {1,   2,   7,   16,  31,   64,   100,  128,  129,
                                 384, 767, 768, 769, 1025, 4096, 4608, 4609, 9999};

TEST(every_operation_and_type) {
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      for (size_t i = 0; i < COUNT(widths); i++) {
        problem p = row_problem(op, dtype, widths[i] < 200 ? 19 : 2, widths[i], (i + op) % 3 != 0);
        if (op != FUSED_ADD && i % 2)
          add_in_place(&p, Y, X);
        p.place = i % 3 ? MISALIGNED : ANY_ADDRESS;
        assert_right(&p);
      }
    }
}

TEST(widths_1_to_300_stay_between_guard_pages) {
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      for (int64_t cols = 1; cols <= 300; cols++)
        for (placement place = AFTER_GUARD; place <= BEFORE_GUARD && affordable(); place++) {
          problem p = row_problem(op, dtype, 1 + (cols + 3 * (int64_t)place) % 6, cols, true);
          p.place = place;
          assert_right(&p);
        }
    }
}

TEST(every_size_of_a_batch_of_short_rows) {
  generator random = seeded(1);
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      for (int64_t rows = 1; rows <= 35; rows++) {
        problem p = row_problem(op, dtype, rows, between(&random, 1, 40), true);
        p.place = BEFORE_GUARD;
        assert_right(&p);
      }
    }
}

TEST(hard_rows_meet_the_bound) {
  generator random = seeded(2);
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      for (distribution data = NORMAL; data <= MIXED; data++)
        for (int i = 0; i < cases(5); i++) {
          const int64_t cols = between(&random, 1, 4 << pick(&random, 11));
          problem p = row_problem(op, dtype, 1 + 600 / (cols + 20), cols, !one_in(&random, 3));
          p.seed = draw(&random);
          p.data = data;
          p.args.eps = random_eps(&random);
          assert_right(&p);
        }
    }
}

TEST(extreme_weights_and_biases_meet_the_bound) {
  generator random = seeded(3);
  for (operation op = RMS_NORM; op <= LAYER_NORM; op++)
    EACH_DTYPE (dtype) {
      for (distribution parameters = HUGE_VALUES; parameters <= NON_FINITE; parameters++)
        for (int i = 0; i < cases(2); i++) {
          problem p = row_problem(op, dtype, 8, between(&random, 1, 150), true);
          p.seed = draw(&random);
          p.data = MIXED;
          p.parameters = parameters;
          p.args.eps = random_eps(&random);
          assert_right(&p);
        }
    }
}

TEST(normal_data_meets_the_tighter_bound) {
  generator random = seeded(4);
  EACH_OPERATION (op) {
    for (int i = 0; i < cases(60); i++) {
      const int64_t cols = between(&random, 1, 2 << pick(&random, 13));
      problem p = row_problem(op, NORMOPS_F32, 1 + 2000 / cols, cols, i % 2);
      p.seed = draw(&random);
      p.unit = 0x1p-21;
      assert_right(&p);
    }
  }
}

TEST(long_hard_rows_meet_the_bound) {
  static const distribution hard[] = {HUGE_VALUES, LARGE_MEAN, NEARLY_CONSTANT, ABSORBED, SORTED};
  generator random = seeded(5);
  for (size_t i = 0; i < COUNT(hard); i++)
    EACH_OPERATION (op) {
      problem p = row_problem(op, one_in(&random, 4) ? NORMOPS_F64 : NORMOPS_F32, 1, 70001, false);
      p.seed = draw(&random);
      p.data = hard[i];
      if (affordable())
        assert_right(&p);
    }
}

/* A row that repeats a short one has the short one's result, so the reference stays cheap. The
 * length is 2^24, or the promised 2^28 at an effort of 1600. */
TEST(a_very_long_row_meets_the_bound) {
  enum { PERIOD = 4096 };
  const int64_t repeats = cases(4096) < 65536 ? cases(4096) : 65536;
  char *buffer = zeroed(repeats * PERIOD, sizeof(float));
  for (operation op = RMS_NORM; op <= LAYER_NORM; op += LAYER_NORM) {
    problem p = row_problem(op, NORMOPS_F32, 1, PERIOD, false);
    p.data = op == LAYER_NORM ? LARGE_MEAN : NORMAL;
    prepare(&p);
    const int64_t bytes = p.operands[X].size;
    for (int64_t i = 0; i < repeats; i++)
      memcpy(buffer + i * bytes, p.operands[X].initial, (size_t)bytes);
    call c;
    stage(&p, &c);
    c.tensors[X] = c.tensors[Y] = normops_matrix(buffer, NORMOPS_F32, 1, repeats * PERIOD, 0);
    assert_ok(invoke(&c));
    assert_true(memcmp(buffer, buffer + bytes, (size_t)((repeats - 1) * bytes)) == 0);
    memcpy(p.operands[Y].live, buffer, (size_t)bytes);
    assert_true(check(&p));
    release(&p);
  }
  free(buffer);
}

TEST(zero_rows_succeed_without_data) {
  EACH_DTYPE (dtype) {
    assert_ok(normops_rms_norm(dtype, 0, 64, NULL, NULL, 1e-5, NULL));
    assert_ok(normops_fused_add_rms_norm(dtype, 0, 64, NULL, NULL, NULL, 1e-5));
    assert_ok(normops_layer_norm(dtype, 0, 64, NULL, NULL, NULL, 1e-5, NULL));
    assert_ok(normops_l2_norm(dtype, 0, 64, NULL, 1e-5, NULL));
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_operation_and_type),
      cmocka_unit_test(widths_1_to_300_stay_between_guard_pages),
      cmocka_unit_test(every_size_of_a_batch_of_short_rows),
      cmocka_unit_test(hard_rows_meet_the_bound),
      cmocka_unit_test(extreme_weights_and_biases_meet_the_bound),
      cmocka_unit_test(normal_data_meets_the_tighter_bound),
      cmocka_unit_test(long_hard_rows_meet_the_bound),
      cmocka_unit_test(a_very_long_row_meets_the_bound),
      cmocka_unit_test(zero_rows_succeed_without_data),
  };
  return RUN_ON_TIER(argc, argv, tests);
}
