"""Fine-tunes distilgpt2 twice, with normops' layer norm and with PyTorch's, and compares them."""

from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import normops
from normops import Kind

MODEL = "distilbert/distilgpt2"
STEPS = 8
TOLERANCE = 1e-4  # of a loss, and of a gradient relative to its largest element
TEXT = (
    "The ferry leaves the north bank at noon and takes twenty minutes to cross. In winter the"
    " river freezes at its edges, and the crew breaks the ice with long poles before anyone may"
    " board. Bicycles travel free, and a cart costs as much as three passengers."
)


class LayerNorm(torch.autograd.Function):
    backward_calls = 0

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        y = torch.empty_like(x)
        normops.forward(Kind.LAYER, x, y, eps=eps, weight=weight, bias=bias)
        context.save_for_backward(x, weight)  # backward recomputes the statistics
        context.eps = eps
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, weight = context.saved_tensors
        dx, dweight, dbias = (torch.empty_like(tensor) for tensor in (x, weight, weight))
        normops.backward(
            Kind.LAYER, x, dy, eps=context.eps, weight=weight, dx=dx, dweight=dweight, dbias=dbias
        )
        LayerNorm.backward_calls += 1
        return dx, dweight, dbias, None


def layer_norm(module: nn.LayerNorm, x: Tensor) -> Tensor:
    return LayerNorm.apply(x, module.weight, module.bias, module.eps)


def train(tokens: Tensor, *, with_normops: bool) -> tuple[list[float], list[Tensor]]:
    """Returns each step's loss, and the first step's gradients of the norms' parameters."""
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float().train()
    norms = nn.ModuleList(module for module in model.modules() if isinstance(module, nn.LayerNorm))
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # this checkpoint's mapped floats are misaligned
    if with_normops:
        for norm in norms:
            norm.forward = partial(layer_norm, norm)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    torch.manual_seed(0)  # both runs drop out the same units
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        if step == 0:
            gradients = [parameter.grad.clone() for parameter in norms.parameters()]
        optimizer.step()
        losses.append(loss.item())
    return losses, gradients


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"Fine-tuning {MODEL} in fp32, tier {normops.isa()}")
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids
    our_losses, our_gradients = train(tokens, with_normops=True)
    their_losses, their_gradients = train(tokens, with_normops=False)

    print("  step   normops   PyTorch  difference")
    differences = []
    for step, (ours, theirs) in enumerate(zip(our_losses, their_losses, strict=True), start=1):
        differences.append(abs(ours - theirs))
        print(f"  {step:4}  {ours:8.6f}  {theirs:8.6f}  {differences[-1]:10.1e}")
    errors = [
        float((ours - theirs).abs().max() / theirs.abs().max())
        for ours, theirs in zip(our_gradients, their_gradients, strict=True)
    ]
    print(f"  dweight and dbias at step 1: largest relative difference {max(errors):.1e}")
    print(f"  calls: {LayerNorm.backward_calls} backward")

    if not all(difference <= TOLERANCE for difference in differences + errors):
        raise SystemExit("FAILED: the two runs differ")
    if LayerNorm.backward_calls == 0 or our_losses[-1] >= our_losses[0]:
        raise SystemExit("FAILED: nothing was learned through the library")


if __name__ == "__main__":
    main()
