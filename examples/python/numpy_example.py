"""Calls normops on NumPy arrays, dense and strided, and checks each result against NumPy."""

import numpy as np

import normops
from normops import Array, Kind

EPS = 1e-6


def rms(x: Array, axis: int = -1) -> Array:
    return x / np.sqrt(np.mean(np.square(x, dtype=np.float64), axis, keepdims=True) + EPS)


def compare(title: str, result: Array, expected: Array, tolerance: float = 1e-5) -> None:
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, err_msg=title)
    print(f"{title:46} largest error {np.abs(result - expected).max():.1e}")


def main() -> None:
    print(f"normops {normops.version()}, tier {normops.isa()}")
    random = np.random.default_rng(0)

    x = random.standard_normal((16, 768), dtype=np.float32)
    weight = random.random(768, dtype=np.float32)
    y = np.empty_like(x)
    normops.rms_norm(x, weight, EPS, y)
    compare("RMS norm of dense rows", y, rms(x) * weight)

    # Tensor calls take views as they are. q is (tokens, heads, head size), with gaps for k and v.
    qkv = random.standard_normal((16, 3, 8, 64)).astype(np.float16)
    q, expected = qkv[:, 0], qkv.astype(np.float64)
    expected[:, 0] = rms(q) * weight[:64]
    normops.forward(Kind.RMS, q, q, eps=EPS, weight=weight[:64])
    compare("RMS norm of the q heads of fp16 QKV, in place", qkv, expected, tolerance=2e-3)

    mirrored = random.standard_normal((2, 32, 7, 7), dtype=np.float32)[..., ::-1]
    y, mean = np.empty(mirrored.shape, np.float32), np.empty((2, 1, 7, 7))
    normops.forward(Kind.LAYER, mirrored, y, eps=EPS, axes=[1], mean=mean)
    expected_mean = mirrored.mean(axis=1, keepdims=True, dtype=np.float64)
    compare("layer norm over the channels of mirrored NCHW", y, rms(mirrored - expected_mean, 1))
    compare("its mean", mean, expected_mean)

    try:
        normops.forward(Kind.RMS, x, x, eps=EPS, weight=weight[:3])
    except ValueError as error:
        print("refused:", error)
    else:
        raise SystemExit("a short weight was accepted")


if __name__ == "__main__":
    main()
