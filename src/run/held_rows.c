/* Takes a few whole rows at a time through all the steps, with their s, and then their y, in L1. */
#include "direct.h"
#include "output_pass.h"
#include "run.h"

enum {
  MAX_HELD_ROWS = 32,
  /* The last plane stops after those rows, to spare the stack. */
  HELD_PLANES_BYTES = (size_t)(FORWARD_PLANES - 1) * PLANE_BYTES + MAX_HELD_ROWS * sizeof(float),
};

/* In place of a workspace and its batch. */
typedef struct {
  union {
    _Alignas(CACHE_LINE) char planes[HELD_PLANES_BYTES];
    char lane_sums[MAX_HELD_ROWS][2][CACHE_LINE]; /* until they are folded, into SQUARES and SUM */
  };
  float values[HELD_FLOATS + BLOCKS_SLACK / sizeof(float)];
} Held;
_Static_assert(MAX_HELD_ROWS * 2 * CACHE_LINE <= SQUARES * PLANE_BYTES, "the fold would overwrite");

static Lines rows_from(const Call *call, int op, size_t row) {
  const ptrdiff_t stride = call->axes[0].stride[op];
  return takes(call, op) ? (Lines){call->data[op] + (ptrdiff_t)row * stride, stride}
                         : (Lines){NULL, 0};
}

/* Returns false, with nothing written, if one of the tile's rows is doubtful. */
static bool write_rows(const Plan *plan, Held *held, Tile *tile, size_t row) {
  const Call *call = plan->ordinary.call;
  const Kernels *kernels = plan->ordinary.kernels;
  const Kernel *stage = plan->held.stage;
  const Lines floats = {(char *)held->values, (ptrdiff_t)(call->cols * sizeof(float))};
  if (stage) {
    set_operand(tile, OP_S, rows_from(call, OP_X, row));
    set_operand(tile, second_operand(stage->recipe.operation),
                rows_from(call, operand_before_norm(call), row));
    set_operand(tile, OP_Y, floats);
    tile->ahead = STAGE_AHEAD_BYTES;
    stage->run(tile);
    tile->ahead = 0;
  }
  set_operand(tile, OP_S, stage ? floats : rows_from(call, OP_S, row));
  plan->held.sum->run(tile);
  kernels->fold(tile->sums, tile->lines, sum_count(&plan->held.sum->recipe),
                plane(held->planes, SQUARES));
  RowSet doubtful;
  if (kernels->scale(held->planes, tile->lines, &plan->ordinary.constants, false, &doubtful))
    return false;

  if (call->s_storage == S_STORED_LAST)
    normops_convert(kernels, rows_from(call, OP_S, row), call->type[OP_S], floats, NORMOPS_F32,
                    tile->lines, call->cols);
  EACH_BIT (op, PARAMETERS)
    set_operand(tile, op, rows_from(call, op, row));
  set_operand(tile, OP_Y, takes(call, OP_Y) ? rows_from(call, OP_Y, row) : floats);
  if (takes(call, OP_Y)) {
    write_aligned(kernels, plan->held.output, tile, NULL);
  } else {
    plan->held.output->run(tile);
    normops_quantize(call, kernels, call->data,
                     (FloatLines){held->values, row, tile->lines, 0, call->cols}, NULL);
  }
  return true;
}

OUT_OF_LINE size_t write_until_doubt(const Plan *plan, size_t row, size_t end) {
  const Call *call = plan->ordinary.call;
  const size_t together = smaller(HELD_FLOATS / call->cols, MAX_HELD_ROWS);
  Held held;
  Tile tile;
  start_tile(&tile, call, 0, held.planes);
  tile.sums = held.lane_sums[0][0];
  for (; row != end; row += tile.lines) {
    tile.lines = smaller(together, end - row);
    if (!write_rows(plan, &held, &tile, row))
      break;
  }
  return row;
}

size_t normops_write_held_rows(const Plan *plan, size_t first, size_t end) {
  probe_stack(sizeof(Held) + sizeof(Tile));
  return write_until_doubt(plan, first, end);
}
