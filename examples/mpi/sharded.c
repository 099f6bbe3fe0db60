/* Norms of rows whose columns are split over MPI ranks, as in a tensor-parallel engine:
 *
 *   mpirun -n 3 ./sharded
 *
 * Each rank takes the statistics of its shard, one collective merges them, and each rank finishes
 * with NORMOPS_GIVEN_STATS. The result is compared with the unsharded call.
 */
#include <math.h>
#include <mpi.h>
#include <normops.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 8, COLS = 4099 };
static const double EPS = 1e-5;
static const double TOLERANCE = 1e-5;

/* One row's statistics over some of its columns. squares is the sum of (x - mean)^2, and mean is 0
 * except for LAYER. In double, since a float mean of 1e6 is only good to 0.03. */
typedef struct {
  double count, mean, squares;
} moments;

/* Chan, Golub and LeVeque's update. It only adds, where E[x^2] - E[x]^2 would cancel. */
// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void merge(void *from, void *into, int *rows, MPI_Datatype *type) {
  (void)type;
  for (int row = 0; row < *rows; row++) {
    const moments *a = (const moments *)from + row;
    moments *b = (moments *)into + row;
    const double count = a->count + b->count, shift = a->mean - b->mean;
    b->squares += a->squares + shift * shift * a->count * b->count / count;
    b->mean += shift * a->count / count;
    b->count = count;
  }
}

/* The one collective. An engine would make the type and the operation once. */
static void merge_over_ranks(moments *rows) {
  MPI_Datatype type;
  MPI_Op operation;
  MPI_Type_contiguous(3, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  MPI_Op_create(merge, /*commute=*/0, &operation); /* rank order, so that rounding is repeatable */
  MPI_Allreduce(MPI_IN_PLACE, rows, ROWS, type, operation, MPI_COMM_WORLD);
  MPI_Op_free(&operation);
  MPI_Type_free(&type);
}

static void forward(normops_args args) {
  if (normops_forward(&args) != NORMOPS_OK) {
    fprintf(stderr, "%s\n", normops_last_error());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
}

/* L2's variance is a sum of squares; the others' is their average. */
static double divisor(normops_kind kind, double count) { return kind == NORMOPS_L2 ? 1 : count; }

/* Like normops_forward, for args that describe this rank's columns of ROWS longer rows. */
static void sharded_forward(normops_args args) {
  double means[ROWS] = {0}, variances[ROWS];
  const normops_tensor mean = normops_vector(means, NORMOPS_F64, ROWS);
  const normops_tensor variance = normops_like(&mean, variances);
  args.mean = args.kind == NORMOPS_LAYER ? &mean : NULL;
  args.variance = &variance;

  normops_args statistics_only = args;
  statistics_only.y = NULL;
  forward(statistics_only);

  moments rows[ROWS];
  const double count = (double)args.x->shape[1];
  for (int row = 0; row < ROWS; row++)
    rows[row] = (moments){count, means[row], variances[row] * divisor(args.kind, count)};
  merge_over_ranks(rows);
  for (int row = 0; row < ROWS; row++) {
    means[row] = rows[row].mean;
    variances[row] = rows[row].squares / divisor(args.kind, rows[row].count);
  }

  args.flags |= NORMOPS_GIVEN_STATS;
  forward(args);
}

/* Every rank holds the whole input, but only in order to check its shard. */
static float input[ROWS][COLS], weights[COLS], whole[ROWS][COLS], pieced[ROWS][COLS];

/* The slope gives each shard a mean of its own. */
static void fill_input(double offset) {
  for (int col = 0; col < COLS; col++) {
    weights[col] = (float)(1 + cos(col) / 2);
    for (int row = 0; row < ROWS; row++)
      input[row][col] = (float)(offset + sin(col * (row + 1.0)) + (double)row * col / COLS);
  }
}

static void normalize_columns(void (*run)(normops_args), normops_kind kind, int first, int end,
                              float output[ROWS][COLS]) {
  const normops_tensor x = normops_matrix(&input[0][first], NORMOPS_F32, ROWS, end - first, COLS);
  const normops_tensor y = normops_like(&x, &output[0][first]);
  const normops_tensor weight = normops_vector(&weights[first], NORMOPS_F32, end - first);
  normops_args args = normops_make_args(kind, &x, &y, EPS);
  args.weight = &weight;
  run(args);
}

/* Shards grow with the rank, in the ratios 1 : 3 : 5 and so on. */
static int first_column(int rank, int ranks) { return COLS * rank * rank / (ranks * ranks); }

/* Over all ranks, relative to the largest output. */
static double largest_difference(normops_kind kind, int first, int end) {
  normalize_columns(forward, kind, 0, COLS, whole);
  normalize_columns(sharded_forward, kind, first, end, pieced);
  double largest[2] = {0, 0};
  for (int row = 0; row < ROWS; row++)
    for (int col = first; col < end; col++) {
      const double difference = fabsf(pieced[row][col] - whole[row][col]);
      largest[0] = isnan(difference) ? INFINITY : fmax(largest[0], difference);
      largest[1] = fmax(largest[1], fabsf(whole[row][col]));
    }
  MPI_Allreduce(MPI_IN_PLACE, largest, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return largest[0] / largest[1];
}

int main(int argc, char **argv) {
  static const char *const names[] = {
      [NORMOPS_RMS] = "RMS", [NORMOPS_LAYER] = "LAYER", [NORMOPS_L2] = "L2"};
  static const double offsets[] = {0, 1e6};
  int rank, ranks, failed = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int first = first_column(rank, ranks), end = first_column(rank + 1, ranks);
  printf("rank %d of %d: %d columns, tier %s\n", rank, ranks, end - first, normops_isa());

  for (size_t i = 0; i < sizeof offsets / sizeof *offsets; i++) {
    fill_input(offsets[i]);
    for (normops_kind kind = NORMOPS_RMS; kind <= NORMOPS_L2; kind++) {
      const double difference = largest_difference(kind, first, end);
      const int agrees = difference <= TOLERANCE;
      failed |= !agrees;
      if (rank == 0)
        printf("%-5s offset %-5g differs from the unsharded call by %.1e%s\n", names[kind],
               offsets[i], difference, agrees ? "" : ": FAILED");
    }
  }
  MPI_Finalize();
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
