"""Fine-tunes a chat model twice, patched and not, and checks that the losses agree."""

import torch
import transformers

import normops.torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 3
TEXT = (
    "The ferry leaves the north bank at noon and takes twenty minutes to cross. In winter the"
    " river freezes at its edges, and the crew breaks the ice with long poles."
)


def train(*, patched: bool) -> list[float]:
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).train()
    if patched:
        print(normops.torch.patch(model))
    optimizer = torch.optim.SGD(model.parameters(), lr=2e-3)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    ours, theirs = train(patched=True), train(patched=False)
    print(" normops   PyTorch")
    for our_loss, their_loss in zip(ours, theirs, strict=True):
        print(f"{our_loss:8.6f}  {their_loss:8.6f}")
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)
    if ours[-1] >= ours[0]:
        raise SystemExit("FAILED: nothing was learned")


if __name__ == "__main__":
    main()
