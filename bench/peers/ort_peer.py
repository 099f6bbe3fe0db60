"""ONNX Runtime: one-operator sessions, bound beforehand to the problem's buffers."""

import ctypes
from functools import partial

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from problem import Buffer, Job, Method

VERSION = onnxruntime.__version__
DTYPES = {"f32": TensorProto.FLOAT, "f16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}


def graphs(norm: str, cols: int, eps: float) -> list[list[NodeProto]]:
    """The operator meant for the job, then any other way to the same result."""
    node = helper.make_node
    if norm == "rms":
        return [[node("RMSNormalization", ["x", "weight"], ["y"], epsilon=eps)]]
    if norm == "layer":
        return [[node("LayerNormalization", ["x", "weight", "bias"], ["y"], epsilon=eps)]]
    if norm == "l2":
        return [
            [node("LpNormalization", ["x"], ["y"])],
            [node("RMSNormalization", ["x", "l2_scale"], ["y"], epsilon=eps / cols)],
        ]
    skip = node(
        "SkipSimplifiedLayerNormalization",
        ["x", "residual", "weight"],
        ["y", "", "", "sum"],
        domain="com.microsoft",
        epsilon=eps,
    )
    add = node("Add", ["residual", "x"], ["sum"])
    return [[skip], [add, node("RMSNormalization", ["sum", "weight"], ["y"], epsilon=eps)]]


def constants(buffers: dict[str, Buffer]) -> list[TensorProto]:
    """Weights are part of the model, so that the session can convert them once."""
    dtype, cols = DTYPES[buffers["x"].dtype], buffers["x"].shape[-1]
    if "weight" not in buffers:
        scale = np.full(cols, cols**-0.5, helper.tensor_dtype_to_np_dtype(dtype))
        contents = {"l2_scale": scale.tobytes()}
    else:
        contents = {
            name: ctypes.string_at(buffer.address, buffer.span_bytes)
            for name, buffer in buffers.items()
            if name in ("weight", "bias")
        }
    return [helper.make_tensor(name, dtype, [cols], raw, True) for name, raw in contents.items()]


def bind(nodes: list[NodeProto], buffers: dict[str, Buffer], threads: int) -> Method:
    dtype, shape = DTYPES[buffers["x"].dtype], buffers["x"].shape
    inputs, outputs = {"x": buffers["x"]}, {"y": buffers["y"]}
    if "residual" in buffers:
        inputs["residual"] = outputs["sum"] = buffers["residual"]
    graph = helper.make_graph(
        nodes,
        "norm",
        [helper.make_tensor_value_info(name, dtype, shape) for name in inputs],
        [helper.make_tensor_value_info(name, dtype, shape) for name in outputs],
        constants(buffers),
    )
    # RMSNormalization needs opset 23, in which ONNX Runtime 1.24 has no LpNormalization.
    opset = 21 if nodes[0].op_type == "LpNormalization" else 23
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for name, buffer in inputs.items():
        binding.bind_input(name, "cpu", 0, dtype, shape, buffer.address)
    for name, buffer in outputs.items():
        binding.bind_output(name, "cpu", 0, dtype, shape, buffer.address)
    call = partial(session.run_with_iobinding, binding)
    return Method(", ".join(node.op_type for node in nodes), call, call)


def prepare(job: Job) -> list[Method]:
    buffers, threads = job.buffers, job.threads
    norm = "fused" if "residual" in buffers else job.norm
    methods = []
    for nodes in graphs(norm, buffers["x"].shape[-1], job.eps):
        try:
            methods.append(bind(nodes, buffers, threads))
        except (InvalidGraph, NoKernel):
            if buffers["x"].dtype != "bf16":  # the one type for which it lacks kernels
                raise
    return methods
