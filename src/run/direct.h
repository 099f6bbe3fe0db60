/* Runs the direct kernels, which take whole rows where they lie. */
#ifndef NORMOPS_RUN_DIRECT_H
#define NORMOPS_RUN_DIRECT_H

#include "batch.h"

/* Those that the call's direct kernels may take, beside the residual. */
void normops_add_stage_operands(Tile *tile, const Call *call, char *const *data);

/* All of a tile of whole rows but its operands. */
INLINE void start_tile(Tile *tile, const Call *call, size_t rows, const char *planes) {
  tile->lines = rows;
  tile->length = call->cols;
  tile->scales = planes;
  tile->scale_stride = 1;
  tile->offset = call->weight_offset == 0 ? 0 : working_offset(call);
  tile->rounding = call->rounding;
  tile->ahead = tile->y_ahead = 0;
  tile->recentred = tile->given_scales = tile->resume = tile->stream = tile->alternates = false;
}

INLINE void tile_of_rows(Tile *tile, const Call *call, char *const *data, size_t rows,
                         const char *planes) {
  UNROLLED
  for (int op = 0; op <= OP_RESIDUAL; op++) { /* absent or not, which is quicker */
    tile->data[op] = data[op];
    tile->stride[op] = call->axes[0].stride[op];
  }
  if (RARELY(call->stages & ~BIT(RESIDUAL)))
    normops_add_stage_operands(tile, call, data);
  start_tile(tile, call, rows, planes);
}

INLINE void sum_tile_directly(const Kernels *kernels, const Kernel *sum, Tile *tile,
                              Workspace *workspace) {
  ASSERT(tile->lines <= MAX_ROWS_ALONG);
  tile->sums = workspace->direct_sum.lane_sums[0][0];
  sum->run(tile);
  kernels->fold(tile->sums, tile->lines, 1 + sum->recipe.mean, plane(workspace->bytes, SQUARES));
}

INLINE void sum_directly(const Batch *batch) {
  Tile tile;
  tile_of_rows(&tile, batch->call, batch->rows.data, batch->rows.count, batch->rows.planes);
  tile.ahead = batch->row_plan->tuning.sum_ahead;
  sum_tile_directly(batch->kernels, batch->direct.sum, &tile, batch->workspace);
}

INLINE void write_directly(const Batch *batch, const Rows *rows) {
  const Tuning *tuning = &batch->row_plan->tuning;
  Tile tile;
  tile_of_rows(&tile, batch->call, rows->data, rows->count, rows->planes);
  tile.recentred = rows->recentred;
  tile.stream = tuning->stream;
  tile.ahead = tuning->past_cache ? batch->rows.count * (uintptr_t)tile.stride[OP_S] : 0;
  write_aligned(batch->kernels, batch->direct.output, &tile,
                batch->workspace->direct_output.staging);
}

/* Follows sum_directly: moves the centres of the doubtful rows to their means, and sums those rows
 * again. It is the first step of normops_review, which seldom has more to do then. */
void normops_recentre_directly(Batch *batch);

/* Starts from a batch that is one short run of rows, such as a token's heads, and takes the next
 * runs with it through one fold and one scale. Returns false, with nothing written, if there are no
 * such runs or a row is doubtful. Otherwise the batch then counts all their rows. */
bool normops_write_runs_together(Batch *batch);

/* Starts from a batch of the pipeline's lag, with trusted scales. Finishes the rows of the run for
 * as long as they are ordinary, and leaves the batch at the few that are summed but not written. */
void normops_run_pipeline(Batch *batch);

#endif
