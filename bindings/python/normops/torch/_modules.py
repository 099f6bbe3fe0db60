"""torch.nn's norm modules, with the same arguments and state."""

from torch import Tensor, nn

from ._functional import group_norm, layer_norm, rms_norm


class RMSNorm(nn.RMSNorm):
    """torch.nn.RMSNorm, computed by normops."""

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class LayerNorm(nn.LayerNorm):
    """torch.nn.LayerNorm, computed by normops."""

    def forward(self, input: Tensor) -> Tensor:
        shape = self.normalized_shape
        return layer_norm(input, shape, self.weight, self.bias, self.eps)


class GroupNorm(nn.GroupNorm):
    """torch.nn.GroupNorm, computed by normops."""

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
