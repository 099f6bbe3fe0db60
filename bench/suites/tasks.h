// The words in which the suites describe their tasks.
#pragma once

#include "../cases.h"

using Cases = std::vector<Case>;

constexpr normops_dtype f64 = NORMOPS_F64, f32 = NORMOPS_F32, f16 = NORMOPS_F16,
                        bf16 = NORMOPS_BF16;

void add_rows(Cases &cases);
void add_mixes(Cases &cases);
void add_sweep(Cases &cases);
void add_fusions(Cases &cases);
void add_costs(Cases &cases);
void add_scaling(Cases &cases);
void add_accuracy(Cases &cases);

// Appends a case named group/type/shape/tag, where group is suite/family.
Case &add_case(Cases &cases, const std::string &group, const Task &task,
               const std::string &tag = "");

// Norms over the last axis.
Task over_rows(Norm norm, normops_dtype dtype, const Shape &shape);
Task row_call(Norm norm, normops_dtype dtype, const Shape &shape);

// Norms of images, whose shape is batch, channels, pixels.
enum Layout { nchw, nhwc };
Task group_norm(normops_dtype dtype, const Shape &images, Layout layout, int64_t groups = 32);
Task instance_norm(normops_dtype dtype, const Shape &images, Layout layout);
Task batch_norm(normops_dtype dtype, const Shape &images, Layout layout);
Task over_channels(Norm norm, normops_dtype dtype, const Shape &images);
// Batch norm of a matrix.
Task over_columns(normops_dtype dtype, const Shape &shape);

// The task, with one field changed.
template <class Field, class Value = Field> Task with(Task task, Field Task::*field, Value value) {
  task.*field = value;
  return task;
}

inline Task backward(const Task &task) { return with(task, &Task::backward, true); }
inline Task unweighted(const Task &task) { return with(task, &Task::weighted, false); }
inline Task f32_weights(const Task &task) { return with(task, &Task::weight_dtype, f32); }
inline Task gated(const Task &task, uint32_t flags) {
  return with(with(task, &Task::gate, true), &Task::flags, flags);
}
inline Task into(normops_dtype dtype, const Task &task) {
  return with(task, &Task::y_dtype, dtype);
}
