// Calls that could leave the fast path, each beside an ordinary one.
#include "tasks.h"

#include <cmath>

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
        add("zeros", with(ordinary, &Task::spread, 0));
        if (norm == Norm::layer)
          add("large-mean", with(ordinary, &Task::mean, 100));
      }
}

void add_beside(Cases &cases, const std::string &family, const Task &task, const Task &base,
                const std::string &tag) {
  add_case(cases, "costs/" + family, task, tag).bases = {{"plain-call", base}};
}

void add_spoiled_and_padded(Cases &cases) {
  for (normops_dtype dtype : {f32, bf16, f64}) {
    const auto spoil = [&](const std::string &tag, const Task &task, Spoiled input,
                           double spoiler = NAN) {
      add_beside(cases, "not-finite",
                 with(with(task, &Task::spoiled, input), &Task::spoiler, spoiler), task, tag);
    };
    const Task columns = over_columns(dtype, {512, 128});
    spoil("columns,nan", columns, Spoiled::x);
    spoil("columns,nan,backward", backward(columns), Spoiled::x);
    for (Norm norm : {Norm::rms, Norm::layer}) {
      const Task rows = over_rows(norm, dtype, {64, 768});
      const std::string name = norm_name(norm);
      spoil(name + ",nan", rows, Spoiled::x);
      spoil(name + ",infinity", rows, Spoiled::x, INFINITY);
      spoil(name + ",nan,backward", backward(rows), Spoiled::x);
      spoil(name + ",nan-dy,backward", backward(rows), Spoiled::dy);
      spoil(name + ",nan-weight,backward", backward(rows), Spoiled::weight);
      for (const auto &[tag, eps] :
           {std::pair(",eps-1e-5", 1e-5), std::pair(",eps-1e-12", 1e-12)}) {
        const Task full = backward(with(rows, &Task::eps, eps));
        add_beside(cases, "padding", with(full, &Task::padded, true), full, name + tag);
      }
    }
  }
}

void add_heads(Cases &cases, normops_dtype dtype) {
  for (const Shape &shape : {Shape{256, 2, 64}, Shape{1, 32, 128}, Shape{64, 8, 128}})
    for (Norm norm : {Norm::rms, Norm::layer}) {
      const Task dense = over_rows(norm, dtype, shape);
      const Shape qkv_strides = {3 * shape[1] * shape[2], shape[2], 1};
      add_beside(cases, "sliced-heads", with(dense, &Task::x_strides, qkv_strides), dense,
                 norm_name(norm));
      add_beside(cases, "weighted-heads",
                 with(dense, &Task::weight_shape, Shape{1, shape[1], shape[2]}), dense,
                 norm_name(norm));
    }
}

void add_narrow_rows(Cases &cases, normops_dtype dtype) {
  constexpr int64_t elements = 40960;
  for (int64_t width : {8, 16, 20})
    for (Norm norm : {Norm::rms, Norm::layer})
      add_beside(cases, "rows-of-" + std::to_string(width),
                 row_call(norm, dtype, {elements / width, width}),
                 row_call(norm, dtype, {elements / 80, 80}), norm_name(norm));
}

void add_options(Cases &cases, normops_dtype dtype) {
  for (const Shape &shape : {Shape{4, 4096}, Shape{64, 4096}}) {
    const Task norm = over_rows(Norm::rms, dtype, shape);
    const Task fused = with(norm, &Task::add, Add::in_place);
    const Task by_row = with(norm, &Task::q_dtype, NORMOPS_I8);
    const Task by_32 = with(by_row, &Task::q_block, 32);
    add_beside(cases, "unrounded-sum", with(fused, &Task::flags, NORMOPS_UNROUNDED_SUM), fused, "");
    add_beside(cases, "gate-first", gated(norm, NORMOPS_SILU | NORMOPS_GATE_FIRST),
               gated(norm, NORMOPS_SILU), "");
    add_beside(cases, "given-scale", with(by_row, &Task::flags, NORMOPS_GIVEN_SCALE), by_row, "");
    add_beside(cases, "zero-points", with(by_32, &Task::q_zero, true), by_32, "");
  }
}

void add_bias_and_activations(Cases &cases, normops_dtype dtype) {
  for (const Shape &shape : {Shape{16, 768}, Shape{128, 768}, Shape{512, 1024}}) {
    const Task fused = with(over_rows(Norm::layer, dtype, shape), &Task::add, Add::beside_y);
    add_beside(cases, "input-bias", with(fused, &Task::input_bias, true), fused, "bert");
  }
  for (const auto &[tag, norm] :
       {std::pair("wav2vec2", over_rows(Norm::layer, dtype, {199, 512})),
        std::pair("resnet-nchw", group_norm(dtype, {1, 256, 784}, nchw)),
        std::pair("resnet-nhwc", group_norm(dtype, {1, 256, 784}, nhwc))}) {
    const Task silu = with(norm, &Task::flags, NORMOPS_SILU);
    add_beside(cases, "relu", with(norm, &Task::flags, NORMOPS_RELU), norm, tag);
    add_beside(cases, "gelu", with(norm, &Task::flags, NORMOPS_GELU), silu, tag);
    add_beside(cases, "gelu-tanh", with(norm, &Task::flags, NORMOPS_GELU_TANH), silu, tag);
  }
}

// As in decoding, where a call's fixed cost counts.
void add_one_row(Cases &cases, normops_dtype dtype) {
  const Task norm = over_rows(Norm::rms, dtype, {1, 1024});
  const Task fused = with(norm, &Task::add, Add::in_place);
  add_beside(cases, "one-row-rstd", with(norm, &Task::rstd, true), norm, "");
  add_beside(cases, "one-row-unrounded", with(fused, &Task::flags, NORMOPS_UNROUNDED_SUM), fused,
             "");
  add_beside(cases, "one-row-q8_0", with(norm, &Task::q_dtype, NORMOPS_Q8_0), norm, "");
  add_beside(cases, "one-row-gate", gated(norm, NORMOPS_SILU), norm, "");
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
  add_spoiled_and_padded(cases);
  for (const auto add :
       {add_heads, add_narrow_rows, add_options, add_bias_and_activations, add_one_row})
    for (normops_dtype dtype : {f32, bf16})
      add(cases, dtype);
  add_overheads(cases);
  add_growth(cases);
}
