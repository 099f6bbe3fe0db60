#include "contenders.h"
#include "simulated.h"

#include <normops/openmp.h>

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

namespace {

// The library is loaded by its path, so that one benchmark can time any build of it.
struct Api {
  explicit Api(const std::string &path)
      // Deep binding keeps a build's calls to its own functions away from any other build.
      : library(dlopen(path.c_str(), RTLD_NOW | RTLD_DEEPBIND)) {}

  template <class Function> Function *find(const char *name) const {
    void *address = library ? dlsym(library, name) : nullptr;
    if (!address)
      throw std::invalid_argument(dlerror());
    return reinterpret_cast<Function *>(address);
  }

  void check(normops_status status) const {
    if (status != NORMOPS_OK)
      throw Refusal(normops_last_error());
  }

  void *library;
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define IMPORT(name) decltype(&::name) name = find<decltype(::name)>(#name)
  IMPORT(normops_version);
  IMPORT(normops_isa);
  IMPORT(normops_last_error);
  IMPORT(normops_rms_norm);
  IMPORT(normops_fused_add_rms_norm);
  IMPORT(normops_layer_norm);
  IMPORT(normops_l2_norm);
  IMPORT(normops_forward);
  IMPORT(normops_backward);
#undef IMPORT
};

normops_status row_call(const Api &api, const Problem &p) {
  const normops_dtype dtype = p.x.dtype;
  if (p.residual.data)
    return api.normops_fused_add_rms_norm(dtype, p.rows, p.cols, p.x.data, p.residual.data,
                                          p.weight.data, p.eps);
  if (p.task.norm == Norm::rms)
    return api.normops_rms_norm(dtype, p.rows, p.cols, p.x.data, p.weight.data, p.eps, p.y.data);
  if (p.task.norm == Norm::layer)
    return api.normops_layer_norm(dtype, p.rows, p.cols, p.x.data, p.weight.data, p.bias.data,
                                  p.eps, p.y.data);
  return api.normops_l2_norm(dtype, p.rows, p.cols, p.x.data, p.eps, p.y.data);
}

normops_args make_args(const Problem &p) {
  const normops_kind kinds[] = {NORMOPS_RMS, NORMOPS_LAYER, NORMOPS_L2};
  normops_args args =
      normops_make_args(kinds[static_cast<int>(p.task.norm)], &p.x, if_present(p.y), p.eps);
  args.flags = p.task.flags;
  args.num_axes = static_cast<int32_t>(p.task.axes.size());
  std::copy(p.task.axes.begin(), p.task.axes.end(), args.axes);
  args.weight_offset = p.task.weight_offset;
  args.weight = if_present(p.weight);
  args.bias = if_present(p.bias);
  args.residual = if_present(p.residual);
  args.residual_out = if_present(p.residual_out);
  args.mean = if_present(p.mean);
  args.variance = if_present(p.variance);
  args.rstd = if_present(p.rstd);
  args.input_bias = if_present(p.input_bias);
  args.rotary_cos = if_present(p.rotary_cos);
  args.rotary_sin = if_present(p.rotary_sin);
  args.gate = if_present(p.gate);
  args.q = if_present(p.q);
  args.q_scale = if_present(p.q_scale);
  args.q_zero = if_present(p.q_zero);
  return args;
}

} // namespace

Contender normops_contender(const std::string &name, const Problem &problem,
                            const std::string &library) {
  const Api api(library);
  if (problem.task.row_call)
    return {name, "row call", [api, &problem] { api.check(row_call(api, problem)); }};

  normops_args args = make_args(problem);
  const auto team =
      std::make_shared<normops_executor>(normops_openmp_executor(problem.task.threads));
  const auto simulated = std::make_shared<SimulatedCores>(problem.task.simulated_cores);
  const double *spared = problem.task.simulated_cores ? &simulated->spared_seconds : nullptr;
  args.executor = spared ? &simulated->executor : problem.task.threads > 1 ? team.get() : nullptr;
  if (problem.task.backward) {
    normops_grads grads = normops_make_grads(&problem.dy, &problem.dx);
    grads.flags = problem.variance.data ? NORMOPS_FROZEN_STATS : 0;
    grads.dweight = if_present(problem.dweight);
    grads.dbias = if_present(problem.dbias);
    const auto call = [api, args, grads, team, simulated] {
      api.check(api.normops_backward(&args, &grads));
    };
    return {name, "backward", call, {}, spared};
  }
  const auto call = [api, args, team, simulated] { api.check(api.normops_forward(&args)); };
  return {name, "tensor call", call, {}, spared};
}

std::string normops_version_of(const std::string &library) {
  const Api api(library);
  return std::string(api.normops_version()) + " (" + api.normops_isa() + ")";
}
