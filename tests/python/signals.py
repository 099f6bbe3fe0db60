"""Interrupts fused adds with a signal handler that raises."""

import signal

import numpy as np
import pytest

import normops


def additions_when_interrupted(convert, **options):
    """The most times that one call added x to the residual. convert wraps a NumPy array."""

    def handler(*_):
        raise ValueError("the handler's y")

    def add_until_interrupted(delay):
        signal.setitimer(signal.ITIMER_REAL, delay)
        normops.fused_add_rms_norm(*operands, **options)
        for _ in range(10**8):  # the timer may not have run out yet
            pass

    x, residual = np.empty((2, 2048, 1024), np.float32)
    operands, most = (convert(x), convert(residual)), 0.0
    normops.fused_add_rms_norm(*operands, **options)
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        for delay in np.geomspace(2e-5, 2e-3, 30):
            x[...], residual[...] = 1, 0
            with pytest.raises(ValueError, match=r"^the handler's y$"):
                add_until_interrupted(delay)
            assert residual.min() == residual.max()
            most = max(most, float(residual.max()))
    finally:
        signal.signal(signal.SIGALRM, previous)
    return most
