/* Runs the direct kernels that a batch takes only now and then: a second sum, several runs
 * together, and a pipeline. */
#include "direct.h"
#include "steps.h"

static void put_in_tile(Tile *tile, int place, const Call *call, char *const *data, int op) {
  set_operand(tile, place, (Lines){data[op], call->axes[0].stride[op]});
}

void normops_add_stage_operands(Tile *tile, const Call *call, char *const *data) {
  if (has_stage(call, INPUT_BIAS)) {
    put_in_tile(tile, TILE_INPUT_BIAS, call, data, OP_INPUT_BIAS);
  } else if (has_stage(call, GATE_AFTER)) {
    put_in_tile(tile, OP_GATE, call, data, OP_GATE);
  } else if (call->stages & ROTARY && !(call->stages & BEFORE_NORM)) {
    put_in_tile(tile, TILE_COS, call, data, OP_COS);
    put_in_tile(tile, TILE_SIN, call, data, OP_SIN);
    tile->pairs = call->rotary_pairs;
  }
}

void normops_recentre_directly(Batch *batch) {
  Rows *rows = &batch->rows;
  if (!batch->kernels->recentre(rows->planes, rows->count, &batch->hard))
    return;
  char(*lane_sums)[2][CACHE_LINE] = batch->workspace->direct_sum.lane_sums;
  Tile tile;
  tile_of_rows(&tile, batch->call, rows->data, 1, rows->planes);
  rows->recentred = tile.recentred = true;
  EACH_ROW (row, &batch->hard, rows->count) {
    tile.data[OP_S] = rows->data[OP_S] + (ptrdiff_t)row * tile.stride[OP_S];
    tile.scales = rows->planes + row * batch->kernels->real_size;
    tile.sums = lane_sums[row][0];
    batch->direct.centred_sum->run(&tile);
  }
  batch->kernels->fold(lane_sums[0][0], rows->count, 2, plane(rows->planes, SQUARES));
}

bool normops_write_runs_together(Batch *batch) {
  const Call *call = batch->call;
  const size_t run = call->axes[0].extent, all_runs = call->axes[1].extent;
  const size_t most = smaller(batch->row_plan->tuning.batch_rows, batch->end - batch->position);
  const size_t runs = smaller(most / run, all_runs - batch->position / run % all_runs);
  if (batch->rows.count != run || runs < 2)
    return false;
  const size_t sums = sum_count(&batch->direct.sum->recipe);
  char *const lane_sums = batch->workspace->direct_sum.lane_sums[0][0];
  Rows rows = batch->rows;
  Tile tile;
  tile_of_rows(&tile, call, rows.data, run, rows.planes);
  for (size_t index = 0; index < runs; index++) {
    tile.data[OP_S] = rows.data[OP_S] + (ptrdiff_t)index * call->axes[1].stride[OP_S];
    tile.sums = lane_sums + index * run * sums * CACHE_LINE;
    batch->direct.sum->run(&tile);
  }
  batch->kernels->fold(lane_sums, runs * run, sums, plane(rows.planes, SQUARES));
  RowSet doubtful;
  if (batch->kernels->scale(rows.planes, runs * run, &batch->row_plan->constants, false, &doubtful))
    return false;
  for (size_t index = 0; index < runs; index++) {
    if (index) {
      EACH_BIT (op, call->present)
        rows.data[op] += call->axes[1].stride[op];
      rows.planes += run * batch->kernels->real_size;
    }
    write_directly(batch, &rows);
  }
  batch->rows.count = runs * run;
  return true;
}

void normops_run_pipeline(Batch *batch) {
  const Call *call = batch->call;
  const RowPlan *plan = batch->row_plan;
  const size_t lag = batch->rows.count, held_rows = plane_rows(batch->kernels);
  const bool has_statistics = call->present & STATISTICS;
  Tile tile;
  tile_of_rows(&tile, call, batch->rows.data, lag, batch->rows.planes);
  tile.sums = plane(batch->rows.planes, SQUARES);
  tile.ahead = plan->tuning.pipeline.ahead;
  tile.alternates = plan->tuning.pipeline.alternates;
  tile.stream = plan->tuning.stream;
  /* The sums go round in their planes, so statistics must be written before they come full circle.
   */
  const size_t turns = (has_statistics ? smaller(batch->run, held_rows) : batch->run) - lag;
  const size_t written = batch->direct.pipeline->run(&tile, &plan->constants, turns);

  const int sums = 1 + plan->constants.mean;
  double unwritten[2][3];
  for (int sum = 0; sum < sums; sum++)
    for (size_t row = 0; row < lag; row++)
      unwritten[sum][row] = get(batch, SQUARES + sum, (written + row) & (held_rows - 1));
  if (has_statistics) {
    batch->rows.count = written;
    normops_pad_planes(batch, SQUARES, sums);
    scale_rows(batch);
    normops_write_statistics(batch, &batch->rows);
  }
  normops_find_rows(batch, batch->position + written, batch->position + written + lag);
  batch->rows.count = lag;
  for (int sum = 0; sum < sums; sum++)
    for (size_t row = 0; row < lag; row++)
      put(batch, SQUARES + sum, row, unwritten[sum][row]);
  normops_pad_planes(batch, SQUARES, sums);
}
