// Large calls of every layout on two threads and on 32 simulated cores, each beside one thread.
#include "tasks.h"

void add_scaling(Cases &cases) {
  const auto add = [&](const std::string &tag, const Task &task) {
    for (const Task &threaded :
         {with(task, &Task::threads, 2), with(task, &Task::simulated_cores, 32)})
      add_case(cases, threaded.simulated_cores ? "scaling/simulated" : "scaling/two", threaded,
               task.backward ? tag + ",backward" : tag)
          .bases = {{"one-thread", task}};
  };
  const auto add_both_ways = [&](const std::string &tag, const Task &task) {
    add(tag, task);
    add(tag, backward(task));
  };
  add_both_ways("rows", over_rows(Norm::layer, f32, {512, 4096}));
  add_both_ways("wide-rows", over_rows(Norm::layer, f32, {192, 8192}));
  add_both_ways("few-wide-rows", over_rows(Norm::layer, f32, {8, 196608}));
  add_both_ways("one-long-row", over_rows(Norm::l2, f32, {1, 1 << 21}));
  add_both_ways("one-group", group_norm(f32, {1, 64, 24576}, nchw, 1));
  add_both_ways("columns", over_columns(f32, {12288, 128}));
  for (Layout layout : {nchw, nhwc}) {
    const std::string suffix = layout == nchw ? ",nchw" : ",nhwc";
    add_both_ways("group" + suffix, group_norm(f32, {1, 384, 4096}, layout));
    add_both_ways("instance" + suffix, instance_norm(f32, {2, 64, 12288}, layout));
    add_both_ways("batch" + suffix, batch_norm(f32, {8, 256, 784}, layout));
    add("inference" + suffix,
        with(batch_norm(f32, {8, 64, 3136}, layout), &Task::flags, NORMOPS_GIVEN_STATS));
  }
}
