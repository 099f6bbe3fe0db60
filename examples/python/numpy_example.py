"""Calls normops on NumPy arrays as they come, and checks each result against NumPy."""

import numpy as np
from numpy.typing import NDArray

import normops

Floats = NDArray[np.floating]


def rms(x: Floats) -> Floats:
    return np.asarray(x / np.sqrt(np.square(x, dtype=np.float64).mean(-1, keepdims=True) + 1e-6))


def compare(title: str, result: Floats, expected: Floats, tolerance: float = 1e-5) -> None:
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, err_msg=title)
    print(f"{title:46} largest error {np.abs(result - expected).max():.1e}")


def main() -> None:
    print(f"normops {normops.__version__}, tier {normops.isa()}")
    random = np.random.default_rng(0)
    x = random.standard_normal((16, 768), dtype=np.float32)
    weight = random.random(768, dtype=np.float32)
    compare("RMS norm", normops.rms_norm(x, weight), rms(x) * weight)

    table = random.normal(50, 10, (1000, 8))
    standardized = normops.layer_norm(table, axis=0, eps=0)
    compare("standardized columns", standardized, (table - table.mean(0)) / table.std(0))

    embeddings = x.copy()
    normops.l2_norm(embeddings, out=embeddings)
    compare("unit vectors, in place", embeddings, x / np.linalg.norm(x, axis=1, keepdims=True))

    # q is (tokens, heads, head size), with gaps for k and v.
    qkv = random.standard_normal((16, 3, 8, 64)).astype(np.float16)
    q, expected = qkv[:, 0], qkv.astype(np.float64)
    expected[:, 0] = rms(q)
    normops.rms_norm(q, out=q)
    compare("the q heads of fp16 QKV, in place", qkv, expected, tolerance=2e-3)

    gate = random.standard_normal(x.shape, dtype=np.float32)
    gated = normops.rms_norm(x, gate=gate, activation="silu")
    compare("RMS norm with a SiLU gate", gated, rms(x) * gate / (1 + np.exp(-gate)))

    restored = normops.rms_norm(x, quantize="int8").dequantize()
    compare("RMS norm into int8, with a scale for each row", restored, rms(x), tolerance=0.02)


if __name__ == "__main__":
    main()
