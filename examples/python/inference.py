"""Patches a chat model in one line, and checks that it gives the same answer as before."""

import torch
import transformers

import normops.torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chat = [{"role": "user", "content": "Why does a ferry float?"}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")

    def answer() -> str:
        tokens = model.generate(**inputs, max_new_tokens=24, do_sample=False)
        return str(tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :]))

    before = answer()
    print(normops.torch.patch(model))
    after = answer()
    print(after)
    if after != before:
        raise SystemExit(f"FAILED: without the patch it said {before!r}")


if __name__ == "__main__":
    main()
