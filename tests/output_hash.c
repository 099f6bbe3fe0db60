/* Prints the load-time tier and a hash of many results, which every tier with FMA must share on
 * every machine. Fails if a result is outside the bound. */
#include "catalog.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t hash;

static void include(problem p) {
  prepare(&p);
  if (!verify(&p))
    exit(EXIT_FAILURE);
  hash = mix(hash, digest(&p));
  release(&p);
}

/* Another order of summation rarely changes y, so these hash many long sums themselves. */
static void include_long_sums(normops_kind kind, dims shape, dims axes) {
  problem p = begin(FORWARD, kind, NORMOPS_F32, shape);
  set_axes(&p, axes);
  for (role r = kind == NORMOPS_LAYER ? MEAN : VARIANCE; r <= VARIANCE; r++)
    add(&p, r, NORMOPS_F64);
  include(p);
}

/* Several batches, whose size decides how the rows' terms are grouped. */
static void include_sums_of_rows(normops_dtype dtype) {
  problem p = matrix_problem(NORMOPS_LAYER, dtype, 256, 128);
  add(&p, DWEIGHT, NORMOPS_F32);
  add(&p, DBIAS, NORMOPS_F32);
  include(p);
}

static void include_fusions(generator *random) {
  EACH_FUSION (f)
    EACH_DTYPE (dtype) {
      const layout l = dtype % 2 ? DENSE_ROWS : pick(random, LAYOUTS);
      problem p = layout_problem(FORWARD, NORMOPS_RMS + (int)(f + dtype) % 2, dtype, l, 700);
      fuse(&p, f);
      p.data = SELDOM_MIXED;
      p.parts = (size_t)pick(random, 3);
      include(p);
    }
  /* Which of these operands need strips differs between tiers, and must not move a long sum's cuts.
   */
  for (normops_dtype dtype = NORMOPS_F16; dtype <= NORMOPS_BF16; dtype++) {
    problem p = layout_problem(FORWARD, NORMOPS_LAYER, dtype, FEW_LONG_ROWS, 15000);
    fuse(&p, BIASED_ADD);
    fuse(&p, SILU_GATE_FIRST);
    fuse(&p, dtype == NORMOPS_F16 ? ROTATED_HALVES : ROTATED_PAIRS);
    include(p);
  }
  EACH_SCHEME (s) {
    for (int i = 0; i < 3; i++) {
      problem p = row_problem(i, NORMOPS_F32 + i, i == 2 ? 1 : 4, i == 2 ? 8448 : 512, true);
      quantize(&p, s, i == 1 ? 4 : 1);
      p.data = SELDOM_MIXED;
      include(p);
    }
  }
}

int main(void) {
  static const int64_t widths[] = {5, 64, 131, 4200};
  generator random = seeded(1);
  EACH_OPERATION (op)
    EACH_DTYPE (dtype) {
      for (size_t i = 0; i < COUNT(widths); i++) {
        problem p = row_problem(op, dtype, 1 + 1000 / (widths[i] + 50), widths[i], true);
        p.seed = draw(&random);
        p.data = MIXED;
        include(p);
      }
    }
  EACH_LAYOUT (l)
    EACH_DTYPE (dtype) {
      problem p = layout_problem(FORWARD, NORMOPS_RMS + (int)(l + dtype) % 3, dtype, l, 1000);
      p.data = MIXED;
      include(p);
      if ((l + dtype) % 2)
        include(layout_problem(BACKWARD, NORMOPS_RMS + (int)(l + dtype) % 3, dtype, l, 1000));
    }
  include_fusions(&random);
  include_long_sums(NORMOPS_RMS, DIMS(16, 1600), DIMS(1));
  include_long_sums(NORMOPS_LAYER, DIMS(6, 10000), DIMS(1));
  include_long_sums(NORMOPS_LAYER, DIMS(1600, 8), DIMS(0));
  include_long_sums(NORMOPS_LAYER, DIMS(40, 6, 50), DIMS(0, 2));
  include_long_sums(NORMOPS_LAYER, DIMS(20, 6, 100), DIMS(0, 2));
  include_long_sums(NORMOPS_LAYER, DIMS(420, 6, 7), DIMS(0, 2));
  include_sums_of_rows(NORMOPS_F32);
  include_sums_of_rows(NORMOPS_BF16);
  for (int i = 0; i < 400; i++)
    include(random_problem(&random, i % 4 ? FORWARD : BACKWARD, 400));
  printf("isa %s\nhash %016" PRIx64 "\n", normops_isa(), hash);
  return EXIT_SUCCESS;
}
