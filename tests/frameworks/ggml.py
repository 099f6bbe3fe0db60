"""As much of ggml's C interface as the tests use. Its tensors live in a Context."""

import ctypes
import os
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p

import torch

F32, Q4_0, Q8_0, Q4_K, Q6_K, Q8_K = 0, 2, 8, 12, 14, 15
I32 = 26
ROPE_NORMAL, ROPE_NEOX = 0, 2

library = ctypes.CDLL(os.environ["GGML_LIBRARY"])


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


def call(name, *arguments, returns=c_void_p):
    """A Python int is passed as an int, and a PyTorch tensor as its address."""
    function = library[name]
    function.restype = returns
    result = function(*(c_void_p(a.data_ptr()) if torch.is_tensor(a) else a for a in arguments))
    return c_void_p(result) if returns is c_void_p else result


def empty_blocks(ggml_type, shape):
    rows, width = shape
    size = call("ggml_row_size", ggml_type, c_int64(width), returns=c_size_t)
    return torch.full((rows, size), 0x55, dtype=torch.uint8)


def quantize_weights(ggml_type, weights):
    blocks = empty_blocks(ggml_type, weights.shape)
    call(
        "ggml_quantize_chunk", ggml_type, weights, blocks, *map(c_int64, (0, *weights.shape)), None
    )
    return blocks


def quantize(name, ggml_type, y):
    blocks = empty_blocks(ggml_type, y.shape)
    call(f"quantize_row_{name}", y, blocks, c_int64(y.numel()))
    return blocks


def dequantize(name, blocks, shape):
    values = torch.zeros(shape)
    call(f"dequantize_row_{name}", blocks, values, c_int64(values.numel()))
    return values


class Context:
    def __init__(self):
        self.handle = call("ggml_init", InitParams(mem_size=16 << 20))
        call("ggml_cpu_init")

    def close(self):
        call("ggml_free", self.handle)

    def tensor(self, data, ggml_type=F32, shape=None):
        """ggml lists the axes from the innermost."""
        extents = (shape or data.shape)[::-1]
        array = (c_int64 * len(extents))(*extents)
        tensor = call("ggml_new_tensor", self.handle, ggml_type, len(extents), array)
        assert call("ggml_nbytes", tensor, returns=c_size_t) == data.nbytes
        ctypes.memmove(call("ggml_get_data", tensor), data.data_ptr(), data.nbytes)
        return tensor

    def apply(self, operator, *arguments):
        arguments = (c_float(a) if isinstance(a, float) else a for a in arguments)
        return call(f"ggml_{operator}", self.handle, *arguments)

    def compute(self, tensor, shape):
        graph = self.apply("new_graph")
        call("ggml_build_forward_expand", graph, tensor)
        assert call("ggml_graph_compute_with_ctx", self.handle, graph, 1, returns=c_int) == 0
        result = torch.zeros(shape)
        assert call("ggml_nbytes", tensor, returns=c_size_t) == result.nbytes
        ctypes.memmove(result.data_ptr(), call("ggml_get_data", tensor), result.nbytes)
        return result
