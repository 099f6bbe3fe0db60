"""Runs Hugging Face models with normops in place of their own norms, beside the unmodified models.

Fails unless, in fp32, the outputs agree and the generated tokens are the same, and, in bf16, the
outputs stray from the fp32 model's no more than twice as far as the unmodified bf16 model's do.
"""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import normops

FP32_TOLERANCE = 1e-5  # of the largest output
NEW_TOKENS = 24

calls: Counter[str] = Counter()


def call(operation: Callable[..., None], *arguments: Any) -> None:
    operation(*arguments)
    calls[operation.__name__] += 1


def layer_norm(module: nn.LayerNorm, x: Tensor) -> Tensor:
    y = x.new_empty(x.shape)
    call(normops.layer_norm, x.contiguous(), module.weight, module.bias, module.eps, y)
    return y


def replace_layer_norms(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.LayerNorm):
            module.forward = partial(layer_norm, module)


class ResidualStream:
    """Takes over a T5 stack's residual adds, so that each is fused with the norm that follows it.

    The sublayers then hand each other their updates alone, and the running sum lives here.
    """

    def __init__(self, stack: nn.Module) -> None:
        self.residual: Tensor | None = None
        stack.final_layer_norm.forward = partial(self.finish, stack.final_layer_norm)
        for block in stack.block:
            for sublayer in block.layer:
                sublayer.forward = partial(self.run_sublayer, sublayer)

    def add_and_norm(self, norm: nn.Module, update: Tensor) -> Tensor:
        if self.residual is None:
            self.residual = update.clone()
            call(normops.rms_norm, update, norm.weight, norm.variance_epsilon, update)
        else:
            eps = norm.variance_epsilon
            call(normops.fused_add_rms_norm, update, self.residual, norm.weight, eps)
        return update

    def run_sublayer(self, sublayer: nn.Module, update: Tensor, **options: Any) -> Any:
        attention_or_feed_forward, norm, _dropout = sublayer.children()
        if "attention_mask" in options:
            options["mask"] = options.pop("attention_mask")
        return attention_or_feed_forward(self.add_and_norm(norm, update), **options)

    def finish(self, norm: nn.Module, update: Tensor) -> Tensor:
        y = self.add_and_norm(norm, update)
        self.residual = None
        return y


def replace_t5_norms(model: nn.Module) -> None:
    ResidualStream(model.encoder)
    ResidualStream(model.decoder)


def replace_embedder_norms(model: nn.Module) -> None:
    def l2_norm(x: Tensor) -> Tensor:
        call(normops.l2_norm, x, 0.0, x)
        return x

    replace_layer_norms(model)
    model.normalize = l2_norm


class Embedder(nn.Module):
    """A sentence-transformers model: the encoder, the mean over tokens, then the L2 norm."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(name)
        self.normalize = nn.functional.normalize

    def forward(self, **inputs: Tensor) -> tuple[Tensor]:
        tokens, mask = self.encoder(**inputs)[0], inputs["attention_mask"].unsqueeze(-1)
        return (self.normalize((tokens * mask).sum(1) / mask.sum(1)),)


@dataclass
class Trial:
    name: str
    load: Callable[[str], nn.Module]
    replace_norms: Callable[[nn.Module], None]
    operations: set[str]
    texts: list[str]


TRIALS = (
    Trial(
        "distilbert/distilgpt2",
        transformers.AutoModelForCausalLM.from_pretrained,
        replace_layer_norms,
        {"layer_norm"},
        ["When the ferry reached the far bank, the captain"],
    ),
    Trial(
        "google-t5/t5-small",
        transformers.AutoModelForSeq2SeqLM.from_pretrained,
        replace_t5_norms,
        {"rms_norm", "fused_add_rms_norm"},
        ["translate English to German: The old bridge is closed, so we are taking the ferry."],
    ),
    Trial(
        "sentence-transformers/all-MiniLM-L6-v2",
        Embedder,
        replace_embedder_norms,
        {"layer_norm", "l2_norm"},
        ["The ferry leaves at noon.", "A boat departs at twelve.", "Rye bread keeps for a week."],
    ),
)


def generate(model: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
    return model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False, num_beams=1)


def distance(a: Tensor, b: Tensor) -> float:
    return float((a.float() - b.float()).abs().max())


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {failure}")


def run(trial: Trial) -> None:
    print(trial.name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(trial.name)
    inputs = dict(tokenizer(trial.texts, padding=len(trial.texts) > 1, return_tensors="pt"))
    theirs = trial.load(trial.name).float().eval()
    ours = copy.deepcopy(theirs)  # also aligns weights, which a mapped checkpoint may not
    trial.replace_norms(ours)
    calls.clear()

    if hasattr(theirs, "generate"):
        tokens = generate(ours, inputs)
        print(f"  text: {tokenizer.decode(tokens[0], skip_special_tokens=True)!r}")
        require(torch.equal(tokens, generate(theirs, inputs)), "the generated tokens differ")
        print("  fp32: the generated tokens are the same")
        # From here on, compare the logits of every position of that text.
        if theirs.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = tokens
        else:
            inputs = {"input_ids": tokens}

    fp32 = theirs(**inputs)[0]
    difference, largest = distance(ours(**inputs)[0], fp32), float(fp32.abs().max())
    print(f"  fp32: largest difference {difference:.2g}, in outputs up to {largest:.3g}")
    require(difference <= FP32_TOLERANCE * largest, "the fp32 outputs differ")

    our_bf16, their_bf16 = (model.bfloat16()(**inputs)[0] for model in (ours, theirs))
    our_error, their_error = distance(our_bf16, fp32), distance(their_bf16, fp32)
    print(
        f"  bf16: largest difference {distance(our_bf16, their_bf16):.2g};"
        f" from the fp32 model {our_error:.2g}, unmodified {their_error:.2g}"
    )
    require(our_error <= 2 * their_error, "the bf16 outputs stray too far")

    print("  calls:", ", ".join(f"{count} {name}" for name, count in calls.items()))
    require(set(calls) == trial.operations, "a norm did not go through the library")


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"normops {normops.version()}, tier {normops.isa()}, PyTorch {torch.__version__}")
    with torch.no_grad():
        for trial in TRIALS:
            run(trial)


if __name__ == "__main__":
    main()
