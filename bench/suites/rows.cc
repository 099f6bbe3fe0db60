// Contiguous rows: of one type beside every peer, and of mixed types beside those of one.
#include "tasks.h"

#include <set>

namespace {

constexpr normops_dtype types[] = {f32, bf16, f16};

void add_matrices(Cases &cases, const std::string &suite, const std::vector<Shape> &shapes,
                  const std::vector<std::string> &rivals) {
  for (const Shape &shape : shapes)
    for (normops_dtype dtype : types) {
      const auto add = [&](const char *family, const Task &task) -> Case & {
        Case &added = add_case(cases, suite + "/" + family, task);
        added.rivals = rivals;
        return added;
      };
      const Task rms = row_call(Norm::rms, dtype, shape);
      const Task layer = row_call(Norm::layer, dtype, shape);
      add("rms", rms).bases = {{"layer", layer}};
      add("fused", with(rms, &Task::add, Add::in_place));
      add("layer", layer);
      add("l2", row_call(Norm::l2, dtype, shape)).bases = {{"layer", layer}};
    }
}

void add_threads(Cases &cases) {
  for (const Shape &shape : {Shape{128, 768}, Shape{512, 4096}})
    for (normops_dtype dtype : {f32, bf16})
      for (Norm norm : {Norm::rms, Norm::layer}) {
        const Task task = with(over_rows(norm, dtype, shape), &Task::threads, 2);
        add_case(cases, std::string("threads/") + norm_name(norm), task).rivals = {"onednn",
                                                                                   "torch", "ort"};
      }
}

// The one-type calls have the same norm and add, but neither rstd nor an offset.
void add_mix(Cases &cases, const Task &plain, normops_dtype x, normops_dtype weight,
             normops_dtype y) {
  const std::string group =
      std::string("mixes/") + (plain.add == Add::none ? "" : "add-") + norm_name(plain.norm);
  std::vector<Base> bases;
  for (normops_dtype dtype : std::set{x, weight, y})
    bases.push_back({"one-type", with(plain, &Task::dtype, dtype)});

  Task task = plain;
  task.dtype = x;
  task.weight_dtype = weight;
  task.y_dtype = y;
  for (const bool rstd : {false, true})
    for (const bool offset : {false, true}) {
      if (bases.size() == 1 && !rstd && !offset)
        continue; // its own base
      task.rstd = rstd;
      task.weight_offset = offset ? 1 : 0;
      const std::string tag = std::string("w-") + dtype_name(weight) + ",y-" + dtype_name(y) +
                              (rstd ? ",rstd" : "") + (offset ? ",offset" : "");
      add_case(cases, group, task, tag).bases = bases;
    }
}

} // namespace

void add_rows(Cases &cases) {
  add_matrices(cases, "grid",
               {{1, 4096}, {32, 128}, {16, 4096}, {128, 768}, {512, 4096}, {8192, 4096}},
               {"onednn", "torch", "compile", "ort", "plain", "copy"});
  add_matrices(cases, "shapes",
               {
                   {3136, 96},   // Swin-T's first stage
                   {197, 192},   // DeiT-Ti
                   {129, 312},   // TinyBERT
                   {999, 100},   // GloVe vectors
                   {1023, 64},   // heads of 64
                   {7, 2880},    // gpt-oss, a few tokens
                   {20000, 384}, // a table of MiniLM's embeddings
               },
               {"onednn", "torch", "ort", "plain"});
  add_threads(cases);
}

void add_mixes(Cases &cases) {
  for (Norm norm : {Norm::rms, Norm::layer})
    for (Add add : {Add::none, Add::beside_y})
      for (normops_dtype x : types)
        for (normops_dtype weight : types)
          for (normops_dtype y : types)
            add_mix(cases, with(over_rows(norm, f32, {96, 1280}), &Task::add, add), x, weight, y);
}

void add_accuracy(Cases &cases) {
  const auto add = [&](const char *tag, Norm norm, const Shape &shape, double mean, double spread) {
    Task task = row_call(norm, f32, shape);
    task.spread = spread;
    task.mean = mean;
    task.unit_weights = true;
    Case &added = add_case(cases, std::string("accuracy/") + norm_name(norm), task, tag);
    added.rivals = {"onednn", "torch", "ort"};
    added.timed = false;
  };
  add("normal", Norm::layer, {64, 4096}, 0, 1);
  add("mean-1e4", Norm::layer, {64, 4096}, 1e4, 1);
  add("all-3000.1", Norm::layer, {1, 768}, 3000.1, 0);
  add("near-1e25", Norm::rms, {64, 4096}, 0, 1e25);
  add("normal", Norm::l2, {1, 1 << 24}, 0, 1);
}
