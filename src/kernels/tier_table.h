/* Defines a tier's table for one kind of lane, with its pipelines and its stages. */
#ifndef NORMOPS_TIER_TABLE_H
#define NORMOPS_TIER_TABLE_H

#include "normalize/narrow.h"
#include "normalize/pipeline.h"
#include "normalize/row_by_row.h"
#include "recipes.h"
#include "stages/stage.h"
#include "stages/stage_recipes.h"

/* The kernels that have no recipe. kernels.h says what each does. */
void BASE(fold)(const char *lanes, size_t lines, size_t count, char *sums);
void BASE(accumulate)(const Accumulation *all);
bool BASE(scale)(char *planes, size_t rows, const Constants *constants, bool recentred,
                 RowSet *doubtful);
bool BASE(recentre)(char *planes, size_t rows, const RowSet *doubtful);
void BASE(screen)(char *values, size_t count);
void BASE(coefficients)(char *planes, size_t rows, size_t cols, const Constants *constants,
                        bool frozen, RowSet *doubtful);
void BASE(widen_range)(const float *values, size_t count, Range *range);
void BASE(quantize)(normops_dtype dtype, const Blocks *blocks);

#ifndef TIER_BASE
#include "reduce/batch.h"
#if !IN_DOUBLE
#include "formats/quantize.h"
#endif
#endif

extern const Kernel OWN(sums)[], OWN(narrow_sums)[], OWN(outputs)[], OWN(gradients)[];
extern const Kernels OWN_OF(NORMOPS_TIER, 32, kernels), OWN_OF(BASE_TIER, 64, kernels);

/* A pipeline keeps the accumulators of all lanes in registers at once. One for rows in the cache
 * gains only if they fit, and, for bf16, if one instruction rounds a whole line. One that streams
 * waits for memory anyway, and can afford to spill some. */
INLINE bool suits_this_tier(const Recipe *recipe) {
  if (recipe->streams)
    return HAS_STREAMING && LINE_REGS <= 2;
  return (size_t)LINE_REGS * ACCUMULATORS * sum_count(recipe) <= REGISTERS / 2 &&
         (recipe->type[OP_S] == NORMOPS_REAL || (HAS_BF16 && LINE_REGS == 1));
}

#ifdef TIER_BASE
extern const Kernels BASE(kernels);
#define IS_OWN(recipe) TIER_IMPROVES(recipe)
#else
#define IS_OWN(recipe) true
#endif
#define HAS_OWN_PIPELINE(recipe) (IS_OWN(recipe) && suits_this_tier(&(recipe)))

#define DEFINE_PIPELINE(name, ...)                                                                 \
  static size_t pipeline_##name(const Tile *restrict tile, const Constants *constants,             \
                                size_t turns) {                                                    \
    static const Recipe recipe = {__VA_ARGS__};                                                    \
    return HAS_OWN_PIPELINE(recipe) ? run_pipeline(tile, &recipe, constants, turns) : 0;           \
  }
#define LIST_PIPELINE(name, ...) {{__VA_ARGS__}, pipeline_##name},
PIPELINE_RECIPES(DEFINE_PIPELINE)
static const Pipeline pipelines[] = {PIPELINE_RECIPES(LIST_PIPELINE) END_OF_LIST};

static const Pipeline *find_pipeline(const Recipe *recipe) {
#ifdef TIER_BASE
  if (!TIER_IMPROVES(*recipe))
    return BASE(kernels).find_pipeline(recipe);
#endif
  for (const Pipeline *pipeline = pipelines; pipeline->run; pipeline++)
    if (is_same_recipe(&pipeline->recipe, recipe))
      return suits_this_tier(recipe) ? pipeline : NULL;
  return NULL;
}

#define DEFINE_ROW_KERNEL(name, ...)                                                               \
  RowFunction BASE(name), OWN(name);                                                               \
  size_t OWN(name)(const Tile *restrict tile, const Constants *constants, char *rstd) {            \
    static const Recipe recipe = {__VA_ARGS__};                                                    \
    return IS_OWN(recipe) ? run_row_by_row(tile, &recipe, constants, rstd)                         \
                          : BASE(name)(tile, constants, rstd);                                     \
  }
ROW_RECIPES(DEFINE_ROW_KERNEL) /* NOLINT(misc-no-recursion): with no base tier, all are its own */
static const RowKernel row_kernels[] = {ROW_RECIPES(LIST_KERNEL) END_OF_LIST};

#define DEFINE_STAGE(...) DEFINE_KERNEL(run_stage, __VA_ARGS__)
STAGE_RECIPES(DEFINE_STAGE)
static const Kernel stages[] = {STAGE_RECIPES(LIST_KERNEL) END_OF_LIST};

static void stream(char *to, const char *from, size_t bytes) {
  ASSERT(bytes % CACHE_LINE == 0 && (bytes == 0 || (uintptr_t)to % CACHE_LINE == 0));
  for (size_t at = 0; at != bytes; at += sizeof(words))
    words_store(to + at, load_words(from + at), true);
}

static void fence(void) { stream_fence(); }

#define QUOTED(name) #name
#define NAME_OF(tier) QUOTED(tier)

const Kernels OWN(kernels) = {
    .name = NAME_OF(NORMOPS_TIER),
    .real = NORMOPS_REAL,
    .real_size = sizeof(real),
    .lanes = LANES,
    .prefers = {.four_rows = LINE_REGS == 1,
                .four_16_bit_rows = HAS_FOUR_ROW_LOOP,
                .distant_prefetch = LINE_REGS == 1,
                .separate_add = LINE_REGS > 1,
                .narrow_rows = HAS_NARROW_LOOP},
    .streams = HAS_STREAMING,
    .lists = {OWN(sums), OWN(narrow_sums), OWN(outputs), OWN(gradients), stages},
    .in_float = &OWN_OF(NORMOPS_TIER, 32, kernels),
    .in_double = &OWN_OF(BASE_TIER, 64, kernels),
    .row_kernels = row_kernels,
    .pipelines = pipelines,
    .find_pipeline = find_pipeline,
    .fold = BASE(fold),
    .accumulate = BASE(accumulate),
    .scale = BASE(scale),
    .recentre = BASE(recentre),
    .coefficients = BASE(coefficients),
    .screen = BASE(screen),
#if !IN_DOUBLE
    .widen_range = BASE(widen_range),
    .quantize = BASE(quantize),
#endif
    .stream = stream,
    .fence = fence,
};

#endif
