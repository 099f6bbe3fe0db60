// Calls that could leave the fast path, each beside an ordinary one.
#include "tasks.h"

namespace {

void add_hard_rows(Cases &cases) {
  for (const Shape &shape : {Shape{128, 768}, Shape{16, 4096}})
    for (normops_dtype dtype : {f32, bf16})
      for (Norm norm : {Norm::rms, Norm::layer}) {
        const Task ordinary = row_call(norm, dtype, shape);
        const auto add = [&](const std::string &family, const Task &task) {
          add_case(cases, "costs/" + family, task, norm_name(norm)).bases = {
              {"ordinary", ordinary}};
        };
        add("overflow", with(ordinary, &Task::spread, 1e25));
        add("nan", with(ordinary, &Task::nan_rows, true));
        add("zeros", with(ordinary, &Task::spread, 0));
        if (norm == Norm::layer)
          add("large-mean", with(ordinary, &Task::mean, 100));
      }
}

void add_overheads(Cases &cases) {
  const auto add = [&](const std::string &family, const Task &task, const Base &base) {
    Case &added = add_case(cases, "costs/" + family, task, norm_name(task.norm));
    added.bases = {base};
    added.turn_factor = 5;
  };
  for (Norm norm : {Norm::rms, Norm::layer})
    add("tensor-call", over_rows(norm, f32, {1, 64}), {"row-call", row_call(norm, f32, {1, 64})});

  // x is the q heads of a fused QKV buffer, and y lies where the k heads do.
  for (const Shape &shape : {Shape{2, 4, 64}, Shape{4, 8, 128}}) {
    const int64_t width = shape[1] * shape[2];
    Task apart = over_rows(Norm::rms, f32, shape);
    apart.x_strides = apart.y_strides = {3 * width, shape[2], 1};
    add("interleaved", with(apart, &Task::y_within_x, width), {"apart", apart});
  }
}

// Ratios are per element, so a time that is linear costs 1, but for the caches.
void add_growth(Cases &cases) {
  const auto add = [&](const char *tag, auto of_pixels) {
    add_case(cases, "costs/growth", backward(of_pixels(102400)), tag).bases = {
        {"hundredth", backward(of_pixels(1024))}};
  };
  add("group-nchw", [](int64_t pixels) { return group_norm(f32, {1, 32, pixels}, nchw, 4); });
  add("group-nhwc", [](int64_t pixels) { return group_norm(f32, {1, 32, pixels}, nhwc, 4); });
  add("batch-nhwc", [](int64_t pixels) { return batch_norm(f32, {1, 32, pixels}, nhwc); });
}

} // namespace

void add_costs(Cases &cases) {
  add_hard_rows(cases);
  add_overheads(cases);
  add_growth(cases);
}
