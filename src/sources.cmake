# The kernels are compiled for each tier, with float lanes and with double lanes; the front once.
set(normops_kernel_sources kernels/outputs.c kernels/sums.c kernels/table.c)
set(normops_front_sources
  api/check.c api/dense.c api/library.c api/norms.c api/overlap.c api/tensors.c
  run/aligned.c run/backward.c run/batch.c run/copy.c run/extended.c run/forward.c run/gradient.c
  run/output.c run/pass.c run/piece.c run/reduce.c run/scales.c
  plan/call.c plan/choose.c plan/route.c plan/tuning.c
  kernels/dispatch.c)
