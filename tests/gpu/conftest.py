"""Each test here that takes `card` runs on the simulated card, and under `-m gpu` on a real one."""

from contextlib import nullcontext

import pytest
import torch

from tests.support.simulated_cuda import CARDS, SimulatedCuda

REAL = pytest.param(
    "real", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
)


@pytest.fixture(params=["simulated", REAL])
def card(request, monkeypatch):
    """A context within which "cuda" exists."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # so that float32 is the CPU's
    return nullcontext() if request.param == "real" else SimulatedCuda(*CARDS["h100"])
