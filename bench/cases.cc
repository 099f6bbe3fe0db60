#include "cases.h"

#include "elements.h"

namespace {

using Cases = std::vector<Case>;
using Rivals = std::vector<std::string>;

constexpr Norm norms[] = {Norm::rms, Norm::fused, Norm::layer, Norm::l2};
constexpr normops_dtype all_types[] = {NORMOPS_F32, NORMOPS_BF16, NORMOPS_F16};
constexpr normops_dtype peer_types[] = {NORMOPS_F32, NORMOPS_BF16}; // where the peers are fast

const std::vector<Shape> grid = {{1, 4096},  {32, 128},   {16, 4096},
                                 {128, 768}, {512, 4096}, {8192, 4096}};
const Rivals peers = {"onednn", "torch", "ort"};
const Rivals everyone = {"onednn", "torch", "ort", "plain", "copy"};

Task row_task(Norm norm, normops_dtype dtype, const Shape &shape) {
  Task task;
  task.norm = norm;
  task.dtype = dtype;
  task.shape = shape;
  return task;
}

Task tensor_task(Norm norm, normops_dtype dtype, const Shape &shape) {
  Task task = row_task(norm, dtype, shape);
  task.tensor_call = true;
  return task;
}

Case make_case(const std::string &suite, const Task &task, const Rivals &rivals,
               const std::string &tag = "") {
  std::string name = suite + "/" + norm_name(task.norm) + "/" + dtype_name(task.dtype);
  for (size_t axis = 0; axis < task.shape.size(); axis++)
    name += (axis ? "x" : "/") + std::to_string(task.shape[axis]);
  return {tag.empty() ? name : name + "/" + tag, task, rivals};
}

Case against_base(const std::string &suite, const Task &task, const Task &base,
                  const std::string &tag = "") {
  Case result = make_case(suite, task, {"base"}, tag);
  result.base = base;
  return result;
}

void add_matrices(Cases &cases, const std::string &suite, const std::vector<Shape> &shapes) {
  for (const Shape &shape : shapes)
    for (normops_dtype dtype : all_types)
      for (Norm norm : norms)
        cases.push_back(make_case(suite, row_task(norm, dtype, shape), everyone));
}

void add_threads(Cases &cases) {
  for (const Shape &shape : grid)
    for (normops_dtype dtype : peer_types)
      for (Norm norm : norms) {
        Task task = tensor_task(norm, dtype, shape);
        task.threads = 2;
        cases.push_back(make_case("threads", task, peers));
      }
}

void add_overhead(Cases &cases) {
  for (const Shape &shape : {Shape{1, 64}, Shape{4, 768}})
    for (Norm norm : norms) {
      cases.push_back(make_case("overhead", tensor_task(norm, NORMOPS_F32, shape), {"base"}));
      cases.back().turn_factor = 10;
    }
}

// The ways in which models call a norm, each against the row call.
void add_variants(Cases &cases) {
  for (const Shape &shape : {Shape{1, 4096}, Shape{128, 768}, Shape{16, 4096}})
    for (normops_dtype dtype : all_types)
      for (Norm norm : {Norm::rms, Norm::fused, Norm::layer}) {
        const auto add = [&](const char *tag, auto change) {
          Task task = tensor_task(norm, dtype, shape);
          change(task);
          cases.push_back(against_base("variants", task, row_task(norm, dtype, shape), tag));
        };
        if (shape[0] > 1)
          add("row-stride", [&](Task &task) { task.x_strides = {shape[1] + 64, 1}; });
        add("weight-offset", [](Task &task) { task.weight_offset = 1; });
        if (dtype == NORMOPS_F32)
          continue;
        add("f32-weight", [](Task &task) { task.weight_dtype = NORMOPS_F32; });
        add("round-first", [](Task &task) { task.flags = NORMOPS_ROUND_BEFORE_WEIGHT; });
        if (norm == Norm::fused)
          add("f32-residual", [](Task &task) { task.residual_dtype = NORMOPS_F32; });
      }
}

Task over_channels(Norm norm, normops_dtype dtype, const Shape &nchw) {
  Task task = tensor_task(norm, dtype, nchw);
  task.axes = {1};
  task.weight_shape = {1, nchw[1], 1, 1};
  return task;
}

Task group_norm(normops_dtype dtype, int64_t channels, int64_t pixels) {
  const int64_t groups = 32;
  Task task = tensor_task(Norm::layer, dtype, {1, groups, channels / groups, pixels});
  task.axes = {2, 3};
  task.weight_shape = {1, groups, channels / groups, 1};
  return task;
}

Task channels_last(Task task) {
  const int64_t channels = task.shape[1] * task.shape[2];
  task.x_strides = task.y_strides = {channels * task.shape[3], task.shape[2], 1, channels};
  return task;
}

Task q_heads(normops_dtype dtype, int64_t tokens, int64_t heads) {
  const int64_t kv_heads = 8, width = 128;
  Task task = tensor_task(Norm::rms, dtype, {tokens, heads, width});
  task.x_strides = {(heads + 2 * kv_heads) * width, width, 1};
  return task;
}

void add_layouts(Cases &cases) {
  for (normops_dtype dtype : peer_types) {
    const auto add = [&](const char *tag, const Task &task) {
      cases.push_back(make_case("layouts", task, {"torch"}, tag));
    };
    add("channels", over_channels(Norm::l2, dtype, {1, 512, 38, 38}));    // SSD300's conv4_3
    add("channels", over_channels(Norm::l2, dtype, {1, 256, 60, 80}));    // SuperPoint
    add("channels", over_channels(Norm::layer, dtype, {1, 96, 56, 56}));  // ConvNeXt-T's stem
    add("channels", over_channels(Norm::layer, dtype, {1, 256, 64, 64})); // SAM's neck
    add("groups", group_norm(dtype, 320, 4096)); // Stable Diffusion's U-Net
    add("groups", group_norm(dtype, 1280, 256));
    add("groups-last", channels_last(group_norm(dtype, 320, 4096)));
    add("groups-last", channels_last(group_norm(dtype, 1280, 256)));
    add("groups-last", channels_last(group_norm(dtype, 128, 65536))); // and its autoencoder
    add("q-heads", q_heads(dtype, 512, 32));                          // Qwen3-8B
    add("q-heads", q_heads(dtype, 16, 16));                           // Qwen3-0.6B
  }
}

void add_growth(Cases &cases) {
  const auto add = [&](const char *tag, auto scaled) {
    cases.push_back(against_base("growth", scaled(10), scaled(1), tag));
  };
  for (normops_dtype dtype : peer_types) {
    add("channels", [=](int64_t n) {
      return over_channels(Norm::l2, dtype, {1, 512 * n, 38, 38});
    });
    add("channels", [=](int64_t n) {
      return over_channels(Norm::layer, dtype, {1, 96, 56 * n, 56});
    });
    add("groups", [=](int64_t n) { return group_norm(dtype, 320, 4096 * n); });
    add("q-heads", [=](int64_t n) { return q_heads(dtype, 512 * n, 32); });
  }
}

void add_backward(Cases &cases) {
  for (const Shape &shape : {Shape{256, 768}, Shape{512, 4096}})
    for (normops_dtype dtype : peer_types)
      for (Norm norm : {Norm::layer, Norm::rms, Norm::l2}) {
        Task task = tensor_task(norm, dtype, shape);
        task.backward = true;
        cases.push_back(make_case("backward", task, {"torch"}));
      }
}

// Rows that could leave the fast path, each against ordinary ones.
void add_hard_rows(Cases &cases) {
  for (const Shape &shape : {Shape{128, 768}, Shape{16, 4096}})
    for (normops_dtype dtype : peer_types) {
      const auto add = [&](const char *tag, Norm norm, float mean, float spread) {
        const Task base = row_task(norm, dtype, shape);
        Task task = base;
        task.spread = spread;
        task.mean = mean;
        cases.push_back(against_base("hard", task, base, tag));
      };
      add("mean-100", Norm::layer, 100, 1);
      for (Norm norm : {Norm::rms, Norm::layer, Norm::l2})
        add("zeros", norm, 0, 0);
    }
  for (const Shape &shape : {Shape{128, 128}, Shape{64, 1024}})
    for (normops_dtype dtype : peer_types)
      for (Norm norm : {Norm::rms, Norm::layer}) {
        Task task = tensor_task(norm, dtype, shape), padded = task;
        task.x_strides = task.y_strides = {4096, 1};
        padded.x_strides = padded.y_strides = {4096 + 96, 1};
        cases.push_back(against_base("hard", task, padded, "stride-4096"));
      }
}

// Streaming stores pay only if the caller, who reads the output next, gains too.
void add_consumer(Cases &cases) {
  for (normops_dtype dtype : peer_types)
    for (int64_t mebibytes : {1, 2, 4, 8, 12, 16, 24, 32, 64, 128}) {
      const int64_t cols = 4096, rows = (mebibytes << 20) / (cols * element_size(dtype));
      Task task = row_task(Norm::rms, dtype, {rows, cols});
      task.consumer = true;
      cases.push_back(make_case("consumer", task, {"copy"}, std::to_string(mebibytes) + "MiB"));
    }
}

void add_accuracy(Cases &cases) {
  const auto add = [&](const char *tag, Norm norm, const Shape &shape, float mean, float spread) {
    Task task = row_task(norm, NORMOPS_F32, shape);
    task.spread = spread;
    task.mean = mean;
    task.affine = false;
    cases.push_back(make_case("accuracy", task, peers, tag));
    cases.back().timed = false;
  };
  add("normal", Norm::layer, {64, 4096}, 0, 1);
  add("mean-1e4", Norm::layer, {64, 4096}, 1e4F, 1);
  add("all-3000.1", Norm::layer, {1, 768}, 3000.1F, 0);
  add("near-1e25", Norm::rms, {64, 4096}, 0, 1e25F);
  add("normal", Norm::l2, {1, 1 << 24}, 0, 1);
}

} // namespace

std::vector<Case> all_cases() {
  Cases cases;
  add_matrices(cases, "grid", grid);
  add_matrices(cases, "embeddings", {{50000, 384}});
  add_matrices(cases, "shapes",
               {
                   {3136, 96},  // Swin-T's first stage
                   {197, 192},  // DeiT-Ti
                   {129, 312},  // TinyBERT
                   {1001, 300}, // fastText vectors
                   {999, 100},  // GloVe vectors
                   {255, 80},   // heads of 80
                   {1023, 64},  // heads of 64
                   {7, 2880},   // gpt-oss, a few tokens
               });
  add_threads(cases);
  add_overhead(cases);
  add_variants(cases);
  add_layouts(cases);
  add_growth(cases);
  add_backward(cases);
  add_hard_rows(cases);
  add_consumer(cases);
  add_accuracy(cases);
  return cases;
}

const char *norm_name(Norm norm) {
  const char *const names[] = {"rms", "fused", "layer", "l2"};
  return names[static_cast<int>(norm)];
}

const char *dtype_name(normops_dtype dtype) {
  const char *const names[] = {"f32", "f16", "bf16"};
  return names[dtype - NORMOPS_F32];
}
