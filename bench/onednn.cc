// oneDNN, with everything but the call itself done beforehand.
#include "contenders.h"
#include "elements.h"

#include <dnnl.hpp>
#include <dnnl_debug.h>

#include <cmath>

namespace {

using dnnl::memory;
using Arguments = std::vector<std::pair<int, memory>>;

const dnnl::engine &engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

memory view(const normops_tensor &tensor) {
  const memory::data_type types[] = {memory::data_type::f32, memory::data_type::f16,
                                     memory::data_type::bf16};
  const memory::desc layout({tensor.shape, tensor.shape + tensor.ndim},
                            types[tensor.dtype - NORMOPS_F32],
                            memory::dims(tensor.strides, tensor.strides + tensor.ndim));
  return {layout, engine(), tensor.data};
}

// An fp32 vector of cols elements, as oneDNN wants its scale and shift.
template <class ValueAt> memory parameter(Problem &problem, ValueAt value_at) {
  const normops_tensor tensor = problem.allocate(NORMOPS_F32, {problem.cols});
  for (int64_t i = 0; i < problem.cols; i++)
    store(static_cast<float *>(tensor.data) + i, value_at(i));
  return view(tensor);
}

// Calls through the C API, because the C++ one builds its argument list anew every time.
std::function<void()> prepared_call(const dnnl::primitive_desc &descriptor, Arguments arguments) {
  const dnnl::primitive primitive(descriptor);
  const dnnl::stream stream(engine());
  if (descriptor.scratchpad_desc().get_size())
    arguments.emplace_back(DNNL_ARG_SCRATCHPAD, memory(descriptor.scratchpad_desc(), engine()));
  std::vector<dnnl_exec_arg_t> list;
  for (const auto &[role, buffer] : arguments)
    list.push_back({role, buffer.get()});
  return [primitive, stream, list, owners = arguments] {
    if (dnnl_primitive_execute(primitive.get(), stream.get(), static_cast<int>(list.size()),
                               list.data()) != dnnl_success)
      throw std::runtime_error("oneDNN's call failed");
  };
}

} // namespace

Contenders onednn_contenders(Problem &problem) {
  using Flags = dnnl::normalization_flags;
  const Norm norm = problem.task.norm;
  const bool allow_empty = true;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);

  // L2 is an RMS norm with a constant scale and a smaller eps.
  const auto cols = static_cast<float>(problem.cols);
  const float eps = static_cast<float>(problem.eps) / (norm == Norm::l2 ? cols : 1);
  const memory scale = parameter(problem, [&](int64_t i) {
    return norm == Norm::l2 ? 1 / std::sqrt(cols) : load(problem.weight, i);
  });
  const memory x = view(problem.x), y = view(problem.y);
  const memory source = problem.residual.data ? view(problem.residual) : x;
  Arguments arguments = {{DNNL_ARG_SRC, source}, {DNNL_ARG_DST, y}, {DNNL_ARG_SCALE, scale}};
  if (norm == Norm::layer)
    arguments.emplace_back(DNNL_ARG_SHIFT,
                           parameter(problem, [&](int64_t i) { return load(problem.bias, i); }));

  const dnnl::layer_normalization_forward::primitive_desc descriptor(
      engine(), dnnl::prop_kind::forward_inference, source.get_desc(), y.get_desc(), eps,
      Flags::use_scale | (norm == Norm::layer ? Flags::use_shift : Flags::rms_norm), attributes,
      allow_empty);
  if (!descriptor)
    return {};
  const std::function<void()> normalize = prepared_call(descriptor, arguments);
  if (!problem.residual.data)
    return {{"onednn", descriptor.impl_info_str(), normalize}};

  const std::function<void()> add = prepared_call(
      dnnl::binary::primitive_desc(engine(), dnnl::algorithm::binary_add, source.get_desc(),
                                   x.get_desc(), source.get_desc(), attributes),
      {{DNNL_ARG_SRC_0, source}, {DNNL_ARG_SRC_1, x}, {DNNL_ARG_DST, source}});
  return {{"onednn", descriptor.impl_info_str(), [add, normalize] {
             add();
             normalize();
           }}};
}

std::string onednn_version() {
  const dnnl_version_t *version = dnnl_version();
  return std::to_string(version->major) + "." + std::to_string(version->minor) + "." +
         std::to_string(version->patch) + " (" + dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()) +
         ")";
}
