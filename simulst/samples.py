"""Audio inside the package: 16 kHz mono, with time counted in samples. Seconds are for the edges."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000

Samples = NDArray[np.float32]
"""Mono audio at 16 kHz, full scale at 1."""


def to_samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)


def to_seconds(samples: int) -> float:
    return samples / SAMPLE_RATE


def finite(samples: Samples) -> Samples:
    """Samples that are not numbers, or absurd ones, would spread through every filter after this."""
    return np.where(np.abs(samples) <= 2**16, samples, np.float32(0))
