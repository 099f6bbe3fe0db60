"""Runs every test with seeded data, on every tier that this CPU has."""

import pytest
import torch

import abi

pytest.register_assert_rewrite("support")

TIERS = ["scalar", "sse4", "avx2", "avx512", "avx512bf16", "neon", "neonbf16"]
AVAILABLE = [tier for tier in TIERS if abi.library.normops_set_isa(tier.encode()) == 0]
assert "scalar" in AVAILABLE


def pytest_terminal_summary(terminalreporter):
    skipped = [tier for tier in TIERS if tier not in AVAILABLE]
    terminalreporter.line(f"Tiers run: {', '.join(AVAILABLE)}. Skipped: {', '.join(skipped)}.")


@pytest.fixture(autouse=True, params=AVAILABLE)
def tier(request):
    abi.check(abi.library.normops_set_isa(request.param.encode()))
    torch.manual_seed(0)
    torch.set_num_threads(1)


def pytest_make_parametrize_id(val):
    if isinstance(val, torch.dtype | tuple):
        return str(val).replace("torch.", "").replace(" ", "")
    return None
