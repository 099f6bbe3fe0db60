// Jobs other than a forward pass over contiguous rows of one type, beside PyTorch in eager mode.
#include "tasks.h"

namespace {

class Family {
public:
  Family(Cases &cases, const std::string &name) : cases(cases), group("sweep/" + name) {}

  Case &operator()(std::string job, const Task &task) const {
    if (!task.torch_operator.empty() && task.shape.size() > 2)
      job += task.x_strides.empty() ? ",nchw" : ",nhwc";
    Case &added = add_case(cases, group, task, task.backward ? job + ",backward" : job);
    added.rivals = {"torch"};
    return added;
  }

private:
  Cases &cases;
  std::string group;
};

Task rms(normops_dtype dtype, const Shape &shape) { return over_rows(Norm::rms, dtype, shape); }
Task layer(normops_dtype dtype, const Shape &shape) { return over_rows(Norm::layer, dtype, shape); }
Task l2(normops_dtype dtype, const Shape &shape) { return over_rows(Norm::l2, dtype, shape); }

void add_doubles(Cases &cases) {
  const Family rows(cases, "f64-rows");
  rows("bert-in-numpy", layer(f64, {256, 768}));
  rows("llama-reference", rms(f64, {32, 4096}));
  rows("sklearn-normalize", l2(f64, {1000, 300}));
  rows("spectra-snv", unweighted(layer(f64, {200, 1050})));
  rows("pinn-hidden", layer(f64, {2048, 50}));
  rows("bert-gradcheck", backward(layer(f64, {256, 768})));
  rows("llama-gradcheck", backward(rms(f64, {32, 2048})));
  rows("metric-learning", backward(l2(f64, {1024, 128})));

  const Family columns(cases, "f64-columns");
  columns("standard-scaler", unweighted(over_columns(f64, {2048, 128})));
  columns("covertype-scaler", unweighted(over_columns(f64, {5000, 54})));
  columns("gene-expression", unweighted(over_columns(f64, {100, 2000})));
  columns("dictionary-atoms", with(l2(f64, {256, 512}), &Task::axes, std::vector{0}));
  columns("paddle-ssd-l2", over_channels(Norm::l2, f64, {1, 512, 361}));
  columns("tabular-mlp", backward(over_columns(f64, {1024, 128})));

  const Family narrowed(cases, "f64-narrowed");
  narrowed("faiss-index-f32", into(f32, l2(f64, {1000, 384})));
  narrowed("faiss-index-f16", into(f16, l2(f64, {500, 768})));
  narrowed("features-f32", into(f32, unweighted(over_columns(f64, {2048, 128}))));
  narrowed("spectra-bf16", into(bf16, unweighted(layer(f64, {200, 1050}))));
}

void add_image_gradients(Cases &cases) {
  const Family group(cases, "backward-group"), instance(cases, "backward-instance"),
      batch(cases, "backward-batch");
  for (Layout layout : {nchw, nhwc}) {
    group("sd-unet", backward(group_norm(f32, {2, 320, 1024}, layout)));
    group("sd-unet", backward(f32_weights(group_norm(bf16, {2, 1280, 256}, layout))));
    group("ddpm", backward(f32_weights(group_norm(f16, {4, 128, 1024}, layout))));
    group("bit-resnet", backward(group_norm(f32, {4, 256, 196}, layout)));
    group("fourier-operator", backward(group_norm(f64, {2, 64, 1024}, layout, 8)));
    instance("style-transfer", backward(instance_norm(f32, {2, 64, 4096}, layout)));
    instance("cyclegan", backward(unweighted(instance_norm(bf16, {2, 256, 1024}, layout))));
    instance("nnunet", backward(f32_weights(instance_norm(f16, {2, 32, 4096}, layout))));
    batch("resnet50", backward(batch_norm(f32, {8, 128, 784}, layout)));
    batch("resnet50", backward(f32_weights(batch_norm(bf16, {8, 256, 196}, layout))));
    batch("mobilenet-v2", backward(f32_weights(batch_norm(f16, {4, 24, 3136}, layout))));
    batch("cifar-resnet", backward(batch_norm(f64, {16, 32, 256}, layout)));
  }
  batch("simclr-head", backward(over_columns(f32, {256, 2048})));

  const Family channels(cases, "backward-channels");
  channels("convnext-stem", backward(over_channels(Norm::layer, f32, {1, 96, 3136})));
  channels("sam-neck", backward(f32_weights(over_channels(Norm::layer, bf16, {1, 256, 1024}))));
  channels("nafnet", backward(f32_weights(over_channels(Norm::layer, f16, {1, 32, 4096}))));
  channels("ssd300-l2", backward(over_channels(Norm::l2, f32, {1, 512, 361})));
  channels("wan-vae-rms", backward(over_channels(Norm::rms, bf16, {1, 96, 2304})));
}

void add_row_gradients(Cases &cases) {
  const Family rows(cases, "backward-rows");
  rows("bert-layer", backward(layer(f32, {256, 768})));
  rows("gpt-j-layer", backward(layer(f32, {512, 4096})));
  rows("swin-layer", backward(layer(f32, {3136, 96})));
  rows("vit-l-layer", backward(layer(bf16, {197, 1024})));
  rows("whisper-layer", backward(layer(f16, {375, 512})));
  rows("llama-rms", backward(rms(f32, {64, 4096})));
  rows("qwen3-rms", backward(rms(bf16, {256, 1024})));
  rows("clip-l2", backward(l2(f32, {256, 512})));

  const Family weights(cases, "backward-weights");
  const auto weighted = [](const Task &task, const Shape &shape) {
    return backward(with(task, &Task::weight_shape, shape));
  };
  weights("cohere-per-head", weighted(layer(f32, {64, 32, 128}), {1, 32, 128}));
  weights("chameleon-per-head", weighted(layer(bf16, {64, 32, 128}), {1, 32, 128}));
  weights("vit-22b-per-head", weighted(rms(f16, {197, 12, 64}), {1, 12, 64}));
  weights("dit-per-sample", weighted(layer(f32, {2, 128, 1152}), {2, 1, 1152}));
  weights("wan-per-token", weighted(layer(f32, {128, 1536}), {128, 1536}));
  weights("alphafold3-per-token", weighted(layer(bf16, {256, 768}), {256, 768}));

  const Family mixed(cases, "backward-mixed");
  mixed("bert-bf16-dy", backward(into(bf16, layer(f32, {256, 768}))));
  mixed("gpt2-f16-dy", backward(into(f16, layer(f32, {256, 1024}))));
  mixed("llama-bf16-dy", backward(into(bf16, rms(f32, {64, 4096}))));
  mixed("vit-f32-weights", backward(f32_weights(layer(bf16, {197, 768}))));
  mixed("t5-f32-weights", backward(f32_weights(rms(f16, {256, 512}))));
}

void add_small_rows(Cases &cases) {
  const Family narrow(cases, "narrow");
  narrow("flow-directions", l2(f32, {65536, 2}));
  narrow("mesh-normals", l2(f32, {50000, 3}));
  narrow("mesh-normals", l2(f64, {50000, 3}));
  narrow("normal-map", l2(f16, {65536, 3}));
  narrow("splat-quaternions", l2(f32, {50000, 4}));
  narrow("imu-readings", unweighted(layer(f64, {16384, 6})));
  narrow("capsules", l2(bf16, {18432, 8}));
  narrow("tabular-features", layer(f32, {8192, 13}));
  narrow("tab-transformer", layer(f32, {8192, 16}));
  narrow("tab-transformer", layer(bf16, {8192, 16}));
  narrow("dlrm-embeddings", rms(f16, {8192, 16}));
  narrow("mesh-normals", backward(l2(f32, {20000, 3})));
  narrow("splat-quaternions", backward(l2(f64, {20000, 4})));
  narrow("ft-transformer", backward(f32_weights(layer(bf16, {8192, 8}))));
  narrow("tab-transformer", backward(layer(f32, {8192, 16})));

  const Family small(cases, "small");
  for (Layout layout : {nchw, nhwc}) {
    small("cifar-resnet-gn", group_norm(f32, {64, 512, 4}, layout));
    small("pix2pix-bottleneck", instance_norm(bf16, {16, 512, 4}, layout));
    small("resnet50-gn", group_norm(f16, {4, 2048, 49}, layout));
    small("resnet18-bn", batch_norm(f32, {16, 512, 49}, layout));
    small("rgb-instance", unweighted(instance_norm(f32, {2, 3, 50176}, layout)));
    small("rgb-input-bn", batch_norm(bf16, {8, 3, 9216}, layout));
    small("cifar-resnet-bn", backward(batch_norm(f32, {64, 512, 4}, layout)));
    small("mask-rcnn-head", backward(group_norm(f32, {16, 256, 49}, layout)));
  }
  small("surface-normals", over_channels(Norm::l2, f32, {1, 3, 76800}));
  small("rgb-input-bn", backward(batch_norm(f64, {8, 3, 4096}, nhwc)));
}

void add_transposed(Cases &cases) {
  const Family add(cases, "transposed");
  const auto flipped = [](Shape Task::*strides, const Task &task) {
    return with(task, strides, Shape{1, task.shape[0]});
  };
  add("wav2vec2-x", flipped(&Task::x_strides, layer(f32, {499, 512})));
  add("vit-patches-x", flipped(&Task::x_strides, layer(f32, {512, 768})));
  add("swin-patches-x", flipped(&Task::x_strides, layer(bf16, {3136, 96})));
  add("whisper-stem-x", flipped(&Task::x_strides, layer(f16, {750, 384})));
  add("fortran-embeddings-x", flipped(&Task::x_strides, l2(f64, {1000, 128})));
  add("conformer-y", flipped(&Task::y_strides, layer(f32, {512, 256})));
  add("mlp-mixer-y", flipped(&Task::y_strides, layer(bf16, {196, 768})));
  add("attention-keys-y", flipped(&Task::y_strides, rms(f16, {1024, 128})));
  add("gallery-y", flipped(&Task::y_strides, l2(f32, {512, 768})));
  add("vit-patches-x", backward(flipped(&Task::x_strides, layer(f32, {512, 768}))));
  add("wav2vec2-x", backward(f32_weights(flipped(&Task::x_strides, layer(bf16, {499, 512})))));
}

void add_inference(Cases &cases) {
  const Family family(cases, "inference");
  const auto add = [&](const char *job, const Task &task) {
    family(job, with(task, &Task::flags, NORMOPS_GIVEN_STATS)).rivals.emplace_back("copy");
  };
  for (Layout layout : {nchw, nhwc}) {
    add("resnet50", batch_norm(f32, {1, 256, 3136}, layout));
    add("resnet50", batch_norm(f32, {4, 2048, 49}, layout));
    add("densenet", f32_weights(batch_norm(bf16, {4, 128, 784}, layout)));
    add("mobilenet-v2", batch_norm(f16, {4, 96, 196}, layout));
  }
  add("tabular-mlp", over_columns(f64, {1024, 200}));
  family("detr-frozen",
         backward(with(batch_norm(f32, {2, 256, 784}, nchw), &Task::flags, NORMOPS_GIVEN_STATS)));
}

void add_broadcast(Cases &cases) {
  const Family family(cases, "broadcast");
  const auto add = [&](const char *job, Task task, const Shape &strides) {
    task.add = Add::read_only;
    family(job, with(task, &Task::residual_strides, strides)).bases = {
        {"dense", with(task, &Task::residual_strides, task.x_strides)}};
  };
  for (Layout layout : {nchw, nhwc}) {
    add("sd-time-embedding", group_norm(f32, {2, 320, 1024}, layout), {320, 10, 1, 0});
    add("sd-time-embedding", group_norm(bf16, {2, 1280, 256}, layout), {1280, 40, 1, 0});
    add("ddpm-time-embedding", group_norm(f16, {4, 256, 256}, layout), {256, 8, 1, 0});
  }
  add("bert-positions", layer(f32, {4, 128, 768}), {0, 768, 1});
  add("projection-bias", layer(bf16, {256, 1024}), {0, 1});
}

void add_images(Cases &cases) {
  const Family add(cases, "image");
  for (Layout layout : {nchw, nhwc}) {
    add("sd-unet", group_norm(f32, {1, 320, 4096}, layout));
    add("sd-unet", group_norm(f32, {1, 1280, 256}, layout));
    add("sd-unet", group_norm(bf16, {1, 640, 1024}, layout));
    add("cyclegan", unweighted(instance_norm(f32, {1, 256, 1024}, layout)));
    add("resnet50-bn", batch_norm(f32, {8, 128, 784}, layout));
  }
  add("ssd300-l2", over_channels(Norm::l2, f32, {1, 512, 1444}));
  add("convnext-stem", over_channels(Norm::layer, bf16, {1, 96, 3136}));
}

} // namespace

void add_sweep(Cases &cases) {
  for (const auto add : {add_doubles, add_image_gradients, add_row_gradients, add_small_rows,
                         add_transposed, add_inference, add_broadcast, add_images})
    add(cases);
}
