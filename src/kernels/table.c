/* A tier's table, with its pipelines, its stages and the kernels that have no recipe. */
#include "normalize/pipeline.h"
#include "recipes.h"
#include "reduce/batch.h"
#include "stages/stage.h"
#include "stages/stage_recipes.h"
#if !IN_DOUBLE
#include "formats/quantize.h"
#endif

/* A pipeline keeps the accumulators of all lanes at once. Only one that waits for memory anyway can
 * afford to spill them, and only instructions convert 16-bit rows quickly enough for the cache. */
INLINE bool suits_this_tier(const Recipe *recipe) {
  if (recipe->streams)
    return HAS_STREAMING && LINE_REGS <= 2;
  return (size_t)LINE_REGS * ACCUMULATORS * sum_count(recipe) <= REGISTERS / 2 &&
         (recipe->type[OP_S] == NORMOPS_REAL || HAS_BF16);
}

#define DEFINE_PIPELINE(name, ...)                                                                 \
  static size_t name(const Tile *restrict tile, const Constants *constants, size_t turns) {        \
    static const Recipe recipe = {__VA_ARGS__};                                                    \
    return suits_this_tier(&recipe) ? run_pipeline(tile, &recipe, constants, turns) : 0;           \
  }
PIPELINE_RECIPES(DEFINE_PIPELINE)
static const Pipeline pipelines[] = {PIPELINE_RECIPES(LIST_KERNEL) END_OF_LIST};

static const Pipeline *find_pipeline(const Recipe *recipe) {
  for (const Pipeline *pipeline = pipelines; pipeline->run; pipeline++)
    if (is_same_recipe(&pipeline->recipe, recipe))
      return suits_this_tier(recipe) ? pipeline : NULL;
  return NULL;
}

#define DEFINE_STAGE(...) DEFINE_KERNEL(run_stage, __VA_ARGS__)
STAGE_RECIPES(DEFINE_STAGE)
static const Kernel stages[] = {STAGE_RECIPES(LIST_KERNEL) END_OF_LIST};

static void stream(char *to, const char *from, size_t bytes) {
  for (size_t at = 0; at != bytes; at += sizeof(words))
    words_store(to + at, load_words(from + at), true);
}

static void fence(void) { stream_fence(); }

#define QUOTED(name) #name
#define NAME_OF(tier) QUOTED(tier)

extern const Kernel OWN(sums)[], OWN(narrow_sums)[], OWN(outputs)[], OWN(gradients)[];
extern const Kernels OWN_OF(NORMOPS_TIER, 32, kernels), OWN_OF(NORMOPS_TIER, 64, kernels);

const Kernels OWN(kernels) = {
    .name = NAME_OF(NORMOPS_TIER),
    .real = NORMOPS_REAL,
    .real_size = sizeof(real),
    .lanes = LANES,
    .one_register = LINE_REGS == 1,
    .streams = HAS_STREAMING,
    .lists = {OWN(sums), OWN(narrow_sums), OWN(outputs), OWN(gradients), stages},
    .in_float = &OWN_OF(NORMOPS_TIER, 32, kernels),
    .in_double = &OWN_OF(NORMOPS_TIER, 64, kernels),
    .find_pipeline = find_pipeline,
    .fold = fold,
    .accumulate = accumulate,
    .scale = scale,
    .recentre = recentre,
    .coefficients = coefficients,
#if !IN_DOUBLE
    .widen_range = widen_range,
    .quantize = quantize,
#endif
    .stream = stream,
    .fence = fence,
};
