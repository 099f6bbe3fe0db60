"""The recipes for ONNX: its conformance cases, and the rounding of its definitions."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from abi import GIVEN_STATS, L2, LAYER, RMS, ROTARY_ADJACENT, ROUND_BEFORE_WEIGHT, forward
from support import EPS, F16, assert_same, random


def trailing_norm(kind, x, scale, bias=None, *, axis, epsilon, stash_type, **outputs):
    assert stash_type == onnx.TensorProto.FLOAT
    call = {"eps": epsilon, "flags": ROUND_BEFORE_WEIGHT, "weight": scale, "bias": bias}
    forward(kind, x, axes=range(axis % x.ndim, x.ndim), **call, **outputs)


def layer_normalization(*inputs, **rest):
    trailing_norm(LAYER, *inputs, **rest)


def rms_normalization(*inputs, **rest):
    trailing_norm(RMS, *inputs, **rest)


def lp_normalization(x, *, y, axis, p):
    assert p == 2
    forward(L2, x, y=y, eps=0, axes=[axis])


def group_normalization(x, scale, bias, *, y, num_groups, epsilon, stash_type):
    assert stash_type == onnx.TensorProto.FLOAT
    x, y = (t.view(len(t), num_groups, t.shape[1] // num_groups, -1) for t in (x, y))
    scale, bias = (t.view(1, num_groups, -1, 1) for t in (scale, bias))
    call = {"eps": epsilon, "flags": ROUND_BEFORE_WEIGHT, "weight": scale, "bias": bias}
    forward(LAYER, x, y=y, axes=[2, 3], **call)


def instance_normalization(x, scale, bias, *, y, epsilon):
    scale, bias = (t.view(1, -1, *[1] * (x.ndim - 2)) for t in (scale, bias))
    forward(LAYER, x, y=y, eps=epsilon, axes=range(2, x.ndim), weight=scale, bias=bias)


def mean_variance_normalization(x, *, y, axes):
    forward(LAYER, x, y=y, eps=0, axes=axes)


def rotary_embedding(x, cos, sin, positions=None, *, y, interleaved, rotary_embedding_dim, **rest):
    """The cases have no norm before the rotation, and a given variance of 1 leaves x as it is."""
    heads = rest["num_heads"]
    x, y = (t.transpose(1, 2) if t.ndim == 4 else t.unflatten(2, (heads, -1)) for t in (x, y))
    cos, sin = (t[:, :, None] if positions is None else t[positions, None] for t in (cos, sin))
    call = {"rotary_cos": cos, "rotary_sin": sin, "rotary_dim": rotary_embedding_dim}
    flags = GIVEN_STATS | (ROTARY_ADJACENT if interleaved else 0)
    forward(RMS, x, y=y, eps=0, flags=flags, variance=torch.ones(x.shape[:-1]), **call)


OPERATORS = {
    "LayerNormalization": layer_normalization,
    "RMSNormalization": rms_normalization,
    "LpNormalization": lp_normalization,
    "GroupNormalization": group_normalization,
    "InstanceNormalization": instance_normalization,
    "MeanVarianceNormalization": mean_variance_normalization,
    "RotaryEmbedding": rotary_embedding,
}


def attributes(node):
    schema = onnx.defs.get_schema(node.op_type)
    defaults = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    given = {attribute.name: attribute for attribute in node.attribute}
    return {name: onnx.helper.get_attribute_value(a) for name, a in (defaults | given).items()}


def operator(case):
    """None for a graph of several nodes, as when an operator is expanded into its definition."""
    nodes = case.model.graph.node
    return nodes[0].op_type if len(nodes) == 1 else None


with warnings.catch_warnings(action="ignore"):  # other operators' cases overflow on purpose
    CASES = [
        case
        for case in collect_testcases(None)
        if operator(case) in OPERATORS and attributes(case.model.graph.node[0]).get("p", 2) == 2
    ]


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_has_cases(name):
    assert any(operator(case) == name and case.data_sets for case in CASES)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_conformance(case):
    node = case.model.graph.node[0]
    for inputs, expected in case.data_sets:
        results = [torch.tensor(np.full_like(array, np.nan)) for array in expected]
        outputs = dict(zip(("y", "mean", "rstd"), results, strict=False))
        OPERATORS[node.op_type](*map(torch.tensor, inputs), **outputs, **attributes(node))
        for result, array in zip(results, expected, strict=True):
            np.testing.assert_allclose(result.numpy(), array, case.rtol, case.atol, equal_nan=False)


def run_definition(node, inputs):
    """Runs the graph of simpler operators by which the standard defines this one."""
    types = [onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT16, t.shape) for t in inputs]
    function = onnx.FunctionProto.FromString(
        onnx.defs.get_schema(node.op_type).get_context_dependent_function(
            node.SerializeToString(), [proto.SerializeToString() for proto in types]
        )
    )
    feeds = {name: t.numpy() for name, t in zip(function.input, inputs, strict=False)}
    evaluator = ReferenceEvaluator(function)
    return torch.tensor(evaluator.run(["Y"], feeds, attributes=attributes(node))[0])


@pytest.mark.parametrize(
    ("name", "given", "shapes"),
    [
        ("LayerNormalization", {}, [(3, 8, 70), (70,)]),
        ("RMSNormalization", {}, [(3, 8, 70), (70,)]),
        ("RMSNormalization", {"axis": 1}, [(3, 8, 70), (70,)]),
        ("GroupNormalization", {"num_groups": 2}, [(3, 8, 70), (8,), (8,)]),
    ],
)
def test_definition_rounds_before_the_scale(name, given, shapes):
    inputs = [random(shape, F16) for shape in shapes]
    for bias in inputs[2:]:
        bias.zero_()  # the definition rounds again before it, and normops does not
    node = onnx.helper.make_node(name, list("XSB")[: len(inputs)], ["Y"], epsilon=EPS, **given)
    y = torch.zeros_like(inputs[0])
    OPERATORS[name](*inputs, y=y, **attributes(node))
    assert_same(y, run_definition(node, inputs))
