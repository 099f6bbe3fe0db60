// Gates, activations, rotation and quantized output, beside PyTorch and beside our norm without
// them.
#include "tasks.h"

void add_fusions(Cases &cases) {
  for (normops_dtype dtype : {f32, bf16}) {
    const auto add = [&](const std::string &family, const Task &norm, const Task &fused,
                         const char *tag) {
      Case &added = add_case(cases, "fusions/" + family, fused, tag);
      added.bases = {{"norm", norm}};
      if (fused.q_dtype != NORMOPS_Q8_0 && fused.q_dtype != NORMOPS_Q8_K) // PyTorch has neither
        added.rivals = {"torch", "compile"};
    };
    const auto add_gated = [&](const char *family, uint32_t flags, const Shape &shape,
                               const char *tag) {
      const Task norm = over_rows(Norm::rms, dtype, shape);
      add(family, norm, gated(norm, flags), tag);
    };
    add_gated("gate-after", NORMOPS_SILU, {32, 128}, "qwen3-next-decode");
    add_gated("gate-after", NORMOPS_SILU, {512, 128}, "qwen3-next-16-tokens");
    add_gated("gate-after", NORMOPS_SILU, {8192, 128}, "qwen3-next-prefill");
    add_gated("gate-first", NORMOPS_SILU | NORMOPS_GATE_FIRST, {4, 4096}, "mamba2-decode");
    add_gated("gate-first", NORMOPS_SILU | NORMOPS_GATE_FIRST, {32, 4096}, "mamba2-32-tokens");
    add_gated("gate-first", NORMOPS_SILU | NORMOPS_GATE_FIRST, {256, 4096}, "mamba2-prefill");

    for (Layout layout : {nchw, nhwc})
      for (const Shape &images : {Shape{1, 320, 4096}, Shape{2, 1280, 256}}) {
        const Task norm = group_norm(dtype, images, layout);
        add(layout == nchw ? "group-silu-nchw" : "group-silu-nhwc", norm,
            with(norm, &Task::flags, NORMOPS_SILU), "sd-unet");
      }

    for (int64_t tokens : {1, 16, 256}) {
      const Task norm = over_rows(Norm::rms, dtype, {tokens, 32, 128});
      add("rotary", norm, with(norm, &Task::rotary, true), "qwen3");
      cases.back().rivals.emplace_back("transformers");
    }

    for (normops_dtype format : {NORMOPS_I8, NORMOPS_Q8_0, NORMOPS_Q8_K, NORMOPS_F8_E4M3})
      for (int64_t tokens : {4, 32, 256}) {
        const Task norm = over_rows(Norm::rms, dtype, {tokens, 4096});
        Task task = with(norm, &Task::q_dtype, format);
        task.q_block = format == NORMOPS_F8_E4M3 ? 128 : 0;
        add(dtype_name(format), norm, task, "llama-8b");
      }
  }
}
