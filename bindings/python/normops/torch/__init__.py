"""PyTorch's norms, computed by normops on PyTorch's own threads. Needs PyTorch 2.10 or later.

    print(normops.torch.patch(model))

The functions and modules stand in for those of torch.nn. Whenever PyTorch is tracing, compiling or
transforming, or a tensor is not a plain one on the CPU, they call PyTorch's own operators.
"""

import torch

if torch.__version__ < "2.10":  # this string compares as a version
    raise ImportError(f"normops.torch needs PyTorch 2.10 or later, not {torch.__version__}")

from ._functional import group_norm, layer_norm, normalize, rms_norm
from ._modules import GroupNorm, LayerNorm, RMSNorm
from ._patch import Report, patch, unpatch

__all__ = [
    "GroupNorm",
    "LayerNorm",
    "RMSNorm",
    "Report",
    "group_norm",
    "layer_norm",
    "normalize",
    "patch",
    "rms_norm",
    "unpatch",
]
