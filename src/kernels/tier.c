/* Compiled once for each tier, with its flags, its name and its vocabulary: makes the copies of
 * each pass that forms.h lists, and the table that finds them. */
#include "abreast.h"
#include "daffine.h"
#include "forms.h"
#include "output.h"
#include "pipeline.h"
#include "pixels.h"
#include "scales.h"
#include "sums.h"

/* Without restrict, each store of y would make a kernel load its strides and scales again. */
#define KERNEL(name, call)                                                                         \
  static void name(const Tile *restrict tile, __attribute__((unused)) Form form,                   \
                   BatchState *restrict state) {                                                   \
    call;                                                                                          \
  }
#define COMPACT_KERNEL(name, call) __attribute__((cold)) KERNEL(name, call)
#define SUM(name, constant) KERNEL(name, sum_tile(tile, (constant) | SPECIALIZED, state))
#define SUM_PIXELS(name, constant) KERNEL(name, sum_pixels(tile, (constant) | SPECIALIZED, state))
#define OUTPUT(name, constant)                                                                     \
  KERNEL(name, output_tile(tile, (constant) | SPECIALIZED, form, state))
#define DAFFINE(name, constant)                                                                    \
  KERNEL(name, daffine_tile(tile, (constant) | SPECIALIZED, form, state))
#define SUM_ABREAST(name, constant)                                                                \
  KERNEL(name##_abreast, sum_abreast(name, tile, (constant) | SPECIALIZED, state))
#define OUTPUT_ABREAST(name, constant)                                                             \
  KERNEL(name##_abreast, output_abreast(name, tile, (constant) | SPECIALIZED, state))
#define PIPELINE(name, constant)                                                                   \
  static size_t name(const Tile *tile, BatchState *state, size_t turns) {                          \
    return flow_tile(tile, (constant) | SPECIALIZED, state, turns);                                \
  }
#define CASE(name, constant)                                                                       \
  case (constant):                                                                                 \
    return name;
#define CASE_ABREAST(name, constant) CASE(name##_abreast, constant)

SUM_FORMS(SUM)
PIXEL_SUM_FORMS(SUM_PIXELS)
SHORT_SUM_FORMS(SUM_ABREAST)
OUTPUT_FORMS(OUTPUT)
SHORT_OUTPUT_FORMS(OUTPUT_ABREAST)
MANY_OUTPUT_FORMS(OUTPUT_ABREAST)
PIPELINE_FORMS(PIPELINE)
DAFFINE_FORMS(DAFFINE)

#ifdef NORMOPS_TIER_avx512bf16
extern const KernelTable normops_avx512_kernels;
#define OTHERWISE(pass, kernel) normops_avx512_kernels.pass(form)
#else
COMPACT_KERNEL(any_sum, sum_tile(tile, form & ~(SPECIALIZED | PAIRED), state))
COMPACT_KERNEL(any_output, write_any_lines(tile, form & ~(SPECIALIZED | PAIRED), state))
COMPACT_KERNEL(any_daffine,
               daffine_tile(tile, form &(FIELD(OP_S) | FIELD(OP_DY) | HAS_MEAN), form, state))
#define OTHERWISE(pass, kernel) (kernel)
#endif

static TileKernel *find_sum(Form form) {
#ifdef NORMOPS_TIER_avx512
  extern const KernelTable normops_avx2_kernels;
  if (form & MAGNIFIED)
    return normops_avx2_kernels.sum(form);
#endif
  if (form & SHORT)
    switch (form & ~HINTS) { SHORT_SUM_FORMS(CASE_ABREAST) }
  switch (form & ~HINTS) {
    SUM_FORMS(CASE)
    PIXEL_SUM_FORMS(CASE)
  }
  return OTHERWISE(sum, any_sum);
}

static TileKernel *find_output(Form form) {
  if (form & SHORT)
    switch (form & ~HINTS) { SHORT_OUTPUT_FORMS(CASE_ABREAST) }
  if (form & MANY)
    switch (form & ~HINTS) { MANY_OUTPUT_FORMS(CASE_ABREAST) }
  switch (form & ~HINTS) {
    OUTPUT_FORMS(CASE)
    OTHER_OUTPUT_FORMS(CASE)
  }
  return OTHERWISE(output, any_output);
}

static Pipeline *find_pipeline(Form form) {
  switch (form) { PIPELINE_FORMS(CASE) }
  return OTHERWISE(pipeline, NULL);
}

static TileKernel *find_daffine(Form form) {
  switch (form & ~(SUMS_OF_ROWS | HINTS)) { DAFFINE_FORMS(CASE) }
  return OTHERWISE(daffine, has(form, OP_DX) ? NULL : any_daffine);
}

static void stream_copy(char *to, const char *from, size_t bytes) {
  for (size_t at = 0; at != bytes; at += sizeof(ureg))
    reg_store_bits(to + at, load_bits(from + at), true);
}

static void fence(void) { stream_fence(); }

const KernelTable NORMOPS_TABLE = {
    .name = NORMOPS_TIER,
    .sum = find_sum,
    .fold = fold_batch,
    .scale = scale_batch,
    .output = find_output,
    .abreast = (int)REG_LANES == LANES ? ABREAST : 1,
    .pipeline = find_pipeline,
    .daffine = find_daffine,
    .stream = HAS_STREAMING ? stream_copy : NULL,
    .fence = fence,
};
