#include "contenders.h"

#include <normops/openmp.h>

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

namespace {

struct Api {
  decltype(&normops_rms_norm) rms_norm = normops_rms_norm;
  decltype(&normops_fused_add_rms_norm) fused_add_rms_norm = normops_fused_add_rms_norm;
  decltype(&normops_layer_norm) layer_norm = normops_layer_norm;
  decltype(&normops_l2_norm) l2_norm = normops_l2_norm;
  decltype(&normops_forward) forward = normops_forward;
  decltype(&normops_backward) backward = normops_backward;
  decltype(&normops_last_error) last_error = normops_last_error;

  void check(normops_status status) const {
    if (status != NORMOPS_OK)
      throw std::runtime_error(last_error());
  }
};

Api load_api(const std::string &path) {
  // Deep binding keeps that build's calls to its own functions away from the linked build.
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_DEEPBIND);
  if (!library)
    throw std::runtime_error(dlerror());
  const auto bind = [&](auto &function, const std::string &name) {
    void *address = dlsym(library, name.c_str());
    if (!address)
      throw std::runtime_error(path + " lacks " + name);
    function = reinterpret_cast<std::decay_t<decltype(function)>>(address);
  };
  Api api;
  bind(api.rms_norm, "normops_rms_norm");
  bind(api.fused_add_rms_norm, "normops_fused_add_rms_norm");
  bind(api.layer_norm, "normops_layer_norm");
  bind(api.l2_norm, "normops_l2_norm");
  bind(api.forward, "normops_forward");
  bind(api.backward, "normops_backward");
  bind(api.last_error, "normops_last_error");
  return api;
}

normops_status row_call(const Api &api, const Problem &p) {
  const normops_dtype dtype = p.x.dtype;
  switch (p.task.norm) {
  case Norm::rms:
    return api.rms_norm(dtype, p.rows, p.cols, p.x.data, p.weight.data, p.eps, p.y.data);
  case Norm::fused:
    return api.fused_add_rms_norm(dtype, p.rows, p.cols, p.x.data, p.residual.data, p.weight.data,
                                  p.eps);
  case Norm::layer:
    return api.layer_norm(dtype, p.rows, p.cols, p.x.data, p.weight.data, p.bias.data, p.eps,
                          p.y.data);
  default:
    return api.l2_norm(dtype, p.rows, p.cols, p.x.data, p.eps, p.y.data);
  }
}

Contender by_row_call(const std::string &name, const Problem &problem, const Api &api) {
  return {name, "row call", [api, &problem] { api.check(row_call(api, problem)); }};
}

normops_args make_args(const Problem &p) {
  const normops_kind kinds[] = {NORMOPS_RMS, NORMOPS_RMS, NORMOPS_LAYER, NORMOPS_L2};
  normops_args args =
      normops_make_args(kinds[static_cast<int>(p.task.norm)], &p.x, if_present(p.y), p.eps);
  args.flags = p.task.flags;
  args.num_axes = static_cast<int32_t>(p.task.axes.size());
  std::copy(p.task.axes.begin(), p.task.axes.end(), args.axes);
  args.weight_offset = p.task.weight_offset;
  args.weight = if_present(p.weight);
  args.bias = if_present(p.bias);
  args.residual = args.residual_out = if_present(p.residual);
  return args;
}

} // namespace

Contender row_contender(const std::string &name, const Problem &problem) {
  return by_row_call(name, problem, Api());
}

Contender normops_contender(const std::string &name, const Problem &problem,
                            const std::string &library) {
  const Api api = library.empty() ? Api() : load_api(library);
  if (!problem.task.tensor_call)
    return by_row_call(name, problem, api);

  normops_args args = make_args(problem);
  if (problem.task.backward) {
    normops_grads grads = normops_make_grads(&problem.dy, &problem.dx);
    grads.dweight = if_present(problem.dweight);
    grads.dbias = if_present(problem.dbias);
    return {name, "backward", [=] { api.check(api.backward(&args, &grads)); }};
  }
  std::shared_ptr<normops_executor> executor;
  if (problem.task.threads > 1)
    executor = std::make_shared<normops_executor>(normops_openmp_executor(problem.task.threads));
  args.executor = executor.get();
  return {name, "tensor call", [api, args, executor] { api.check(api.forward(&args)); }};
}
