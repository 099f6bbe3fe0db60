#include "tasks.h"

namespace {

Task image_task(const char *torch_operator, normops_dtype dtype, const Shape &images, Layout layout,
                const std::vector<int32_t> &axes) {
  Task task = over_rows(Norm::layer, dtype, images);
  task.torch_operator = torch_operator;
  task.axes = axes;
  task.weight_shape = {1, images[1], 1};
  if (layout == nhwc)
    task.x_strides = task.y_strides = {images[1] * images[2], 1, images[1]};
  return task;
}

} // namespace

std::vector<Case> all_cases() {
  Cases cases;
  for (const auto add :
       {add_rows, add_mixes, add_sweep, add_fusions, add_costs, add_scaling, add_accuracy})
    add(cases);
  return cases;
}

Case &add_case(Cases &cases, const std::string &group, const Task &task, const std::string &tag) {
  std::string name = group + "/" + dtype_name(task.dtype);
  for (size_t axis = 0; axis < task.shape.size(); axis++)
    name += (axis ? "x" : "/") + std::to_string(task.shape[axis]);
  return cases.emplace_back(Case{tag.empty() ? name : name + "/" + tag, task});
}

Task over_rows(Norm norm, normops_dtype dtype, const Shape &shape) {
  Task task;
  task.norm = norm;
  task.dtype = dtype;
  task.shape = shape;
  task.weighted = norm != Norm::l2;
  return task;
}

Task row_call(Norm norm, normops_dtype dtype, const Shape &shape) {
  return with(over_rows(norm, dtype, shape), &Task::row_call, true);
}

Task group_norm(normops_dtype dtype, const Shape &images, Layout layout, int64_t groups) {
  const int64_t channels = images[1], pixels = images[2], members = channels / groups;
  Task task = over_rows(Norm::layer, dtype, {images[0], groups, members, pixels});
  task.torch_operator = "group";
  task.axes = {2, 3};
  task.weight_shape = {1, groups, members, 1};
  if (layout == nhwc)
    task.x_strides = task.y_strides = {channels * pixels, members, 1, channels};
  return task;
}

Task instance_norm(normops_dtype dtype, const Shape &images, Layout layout) {
  return image_task("instance", dtype, images, layout, {2});
}

Task batch_norm(normops_dtype dtype, const Shape &images, Layout layout) {
  return image_task("batch", dtype, images, layout, {0, 2});
}

Task over_channels(Norm norm, normops_dtype dtype, const Shape &images) {
  Task task = over_rows(norm, dtype, images);
  task.axes = {1};
  task.weight_shape = {1, images[1], 1};
  return task;
}

Task over_columns(normops_dtype dtype, const Shape &shape) {
  Task task = over_rows(Norm::layer, dtype, shape);
  task.torch_operator = "batch";
  task.axes = {0};
  task.weight_shape = {1, shape[1]};
  return task;
}
