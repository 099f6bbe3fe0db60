/* The entry points of the norms. Each enters the default floating-point modes, fills a Call, has it
 * planned, and runs the plan. The work is out of line, as arithmetic could otherwise move past the
 * change of modes. */
#include "dense.h"
#include "run/run.h"

/* With no parts, all the rows run on the executor. */
INLINE void plan_and_run(Plan *plan, Call *call, const Kernels *tier, Caches caches, size_t part,
                         size_t parts) {
  call->parts = parts;
  make_plan(plan, call, tier, caches);
  if (!parts)
    run_forward(plan);
  else if (part < plan->split.tasks)
    run_forward_task(plan, part);
}

OUT_OF_LINE normops_status forward(Plan *plan, Call *call, const normops_args *args, Entry entry,
                                   size_t part, size_t parts) {
  if (!normops_accept_dense(call, args)) {
    probe_for_workspace(); /* the checker's frames are large too */
    TRY(normops_check_forward(call, args, entry));
    normops_arrange(call);
  }
  plan_and_run(plan, call, normops_kernels(), normops_caches(), part, parts);
  return NORMOPS_OK;
}

INLINE normops_status enter_forward(const normops_args *args, size_t part, size_t parts) {
  Call call;
  Plan plan;
  call.caller_modes = enter_default_modes();
  const normops_status status =
      forward(&plan, &call, args, parts ? PART_CALL : TENSOR_CALL, part, parts);
  restore_modes(call.caller_modes);
  return status;
}

normops_status normops_forward(const normops_args *args) { return enter_forward(args, 0, 0); }

normops_status normops_forward_part(const normops_args *args, size_t part, size_t parts) {
  if (part >= parts)
    return INVALID("part is %zu; it must be below parts, which is %zu", part, parts);
  return enter_forward(args, part, parts);
}

OUT_OF_LINE normops_status backward(Call *call, const normops_args *args,
                                    const normops_grads *grads) {
  TRY(normops_check_backward(call, args, grads));
  normops_arrange(call);
  Plan plan;
  make_plan(&plan, call, normops_kernels(), normops_caches());
  size_t bytes = 0;
  if (normops_run_backward(&plan, &bytes))
    return NORMOPS_OK;
  normops_set_error("out of memory: dweight and dbias need %zu bytes of scratch", bytes);
  return NORMOPS_OUT_OF_MEMORY;
}

normops_status normops_backward(const normops_args *args, const normops_grads *grads) {
  Call call;
  SummedGradient gradients[2];
  call.gradients = gradients;
  probe_for_workspace();
  call.caller_modes = enter_default_modes();
  const normops_status status = backward(&call, args, grads);
  restore_modes(call.caller_modes);
  return status;
}

/* A row call's arguments. When fused, s replaces the residual and y replaces x. */
typedef struct {
  normops_kind kind;
  bool fused;
  normops_dtype dtype;
  size_t rows, cols;
  const void *x, *residual, *weight, *bias, *y;
} RowCall;

INLINE bool accept_row_call(Call *call, const RowCall *row) {
  const normops_dtype dtype = row->dtype;
  const size_t cols = row->cols;
  size_t span;
  if (!is_float_type(dtype) || !is_valid_eps(call->eps) ||
      __builtin_mul_overflow(row->rows, cols, &span) || span > PTRDIFF_MAX >> DENSE_SPARE_BITS)
    return false;
  Dense dense;
  dense.call = call;
  start_dense(call, row->rows, cols);
  if (!add_rows(&dense, OP_Y, dtype, row->y, cols, span) ||
      !add_rows(&dense, OP_S, dtype, row->fused ? row->residual : row->x, cols, span) ||
      !(are_apart(&dense, OP_Y, OP_S) || (!row->fused && row->x == row->y)))
    return false;
  if (row->fused) {
    add_rows(&dense, OP_X, dtype, row->x, cols, span);
    add_rows(&dense, OP_RESIDUAL, dtype, row->residual, cols, span);
    call->stages = BIT(RESIDUAL);
    call->s_storage = S_STORED;
  }
  return (!row->weight || add_parameter(&dense, OP_WEIGHT, dtype, row->weight, row->fused)) &&
         (!row->bias || add_parameter(&dense, OP_BIAS, dtype, row->bias, false));
}

static int64_t as_extent(uint64_t count) { return count > INT64_MAX ? INT64_MAX : (int64_t)count; }

/* Any other row call runs as the tensor call that it stands for. */
OUT_OF_LINE normops_status run_as_tensor_call(Plan *plan, Call *call, RowCall row) {
  const int64_t shape[] = {as_extent(row.rows), as_extent(row.cols)};
  const normops_tensor x = normops_dense(row.x, row.dtype, 2, shape), y = normops_like(&x, row.y);
  const normops_tensor residual = normops_like(&x, row.residual);
  const normops_tensor weight = normops_vector(row.weight, row.dtype, shape[1]),
                       bias = normops_like(&weight, row.bias);
  normops_args args = normops_make_args(row.kind, &x, &y, call->eps);
  args.residual = args.residual_out = row.fused ? &residual : NULL;
  args.weight = row.weight ? &weight : NULL;
  args.bias = row.bias ? &bias : NULL;
  return forward(plan, call, &args, ROW_CALL, 0, 0);
}

INLINE normops_status row_call(RowCall row, double eps) {
  Call call;
  Plan plan;
  const Kernels *tier = normops_kernels();
  const Caches caches = normops_caches();
  const FpModes own = enter_default_modes();
  volatile const double later = eps; /* or its check could trap before the change of modes */
  start_call(&call, row.kind, 0, later, 0, NULL);
  normops_status status = NORMOPS_OK;
  if (USUALLY(accept_row_call(&call, &row)))
    plan_and_run(&plan, &call, tier, caches, 0, 0);
  else
    status = run_as_tensor_call(&plan, &call, row);
  restore_modes(own);
  return status;
}

normops_status normops_rms_norm(normops_dtype dtype, size_t rows, size_t cols, const void *x,
                                const void *weight, double eps, void *y) {
  return row_call((RowCall){NORMOPS_RMS, false, dtype, rows, cols, x, NULL, weight, NULL, y}, eps);
}

normops_status normops_fused_add_rms_norm(normops_dtype dtype, size_t rows, size_t cols, void *x,
                                          void *residual, const void *weight, double eps) {
  return row_call((RowCall){NORMOPS_RMS, true, dtype, rows, cols, x, residual, weight, NULL, x},
                  eps);
}

normops_status normops_layer_norm(normops_dtype dtype, size_t rows, size_t cols, const void *x,
                                  const void *weight, const void *bias, double eps, void *y) {
  return row_call((RowCall){NORMOPS_LAYER, false, dtype, rows, cols, x, NULL, weight, bias, y},
                  eps);
}

normops_status normops_l2_norm(normops_dtype dtype, size_t rows, size_t cols, const void *x,
                               double eps, void *y) {
  return row_call((RowCall){NORMOPS_L2, false, dtype, rows, cols, x, NULL, NULL, NULL, y}, eps);
}
