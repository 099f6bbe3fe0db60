"""ONNX's conformance cases from the installed package, each as one call, on every tier."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import normops
from normops import Flag, Kind


def align(parameter, x):
    """ONNX broadcasts from the last axis, so the missing axes are the leading ones."""
    return (
        None
        if parameter is None
        else np.expand_dims(parameter, tuple(range(x.ndim - parameter.ndim)))
    )


def trailing_norm(kind, x, scale, bias=None, *, y, mean=None, rstd=None, axis, epsilon, stash_type):
    assert stash_type == onnx.TensorProto.FLOAT
    normops.forward(
        kind,
        x,
        y,
        eps=epsilon,
        axes=range(axis % x.ndim, x.ndim),
        flags=Flag.ROUND_BEFORE_WEIGHT,
        weight=align(scale, x),
        bias=align(bias, x),
        mean=mean,
        rstd=rstd,
    )


def layer_normalization(*inputs, **rest):
    trailing_norm(Kind.LAYER, *inputs, **rest)


def rms_normalization(*inputs, **rest):
    trailing_norm(Kind.RMS, *inputs, **rest)


def lp_normalization(x, *, y, axis, p):
    assert p == 2
    normops.forward(Kind.L2, x, y, eps=0, axes=[axis])


def grouped_norm(x, scale, bias, y, groups, epsilon, flags):
    shape = (len(x), groups, x.shape[1] // groups, -1)
    normops.forward(
        Kind.LAYER,
        x.reshape(shape),
        y.reshape(shape),
        eps=epsilon,
        axes=[2, 3],
        flags=flags,
        weight=scale.reshape(1, groups, -1, 1),
        bias=bias.reshape(1, groups, -1, 1),
    )


def group_normalization(x, scale, bias, *, y, num_groups, epsilon, stash_type):
    assert stash_type == onnx.TensorProto.FLOAT
    grouped_norm(x, scale, bias, y, num_groups, epsilon, Flag.ROUND_BEFORE_WEIGHT)


def instance_normalization(x, scale, bias, *, y, epsilon):
    grouped_norm(x, scale, bias, y, x.shape[1], epsilon, Flag.NONE)


OPERATORS = {
    "LayerNormalization": layer_normalization,
    "RMSNormalization": rms_normalization,
    "LpNormalization": lp_normalization,
    "GroupNormalization": group_normalization,
    "InstanceNormalization": instance_normalization,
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


@pytest.fixture(params=normops.TIERS)
def tier(request):
    try:
        normops.set_isa(request.param)
    except normops.UnsupportedError as error:
        if request.param == "scalar":
            raise
        pytest.skip(str(error))
    assert normops.isa() == request.param
    yield
    normops.set_isa(None)


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_has_cases(name):
    assert any(operator(case) == name and case.data_sets for case in CASES)


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_conformance(case):
    node = case.model.graph.node[0]
    for inputs, expected in case.data_sets:
        results = [np.full(array.shape, np.nan, array.dtype) for array in expected]
        outputs = dict(zip(("y", "mean", "rstd"), results, strict=False))
        OPERATORS[node.op_type](*inputs, **outputs, **attributes(node))
        for result, array in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, array, case.rtol, case.atol, equal_nan=False)
