"""Varied speech from the same log-mel frames: tempo, pitch, pauses, noise and SpecAugment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulst.models.mocha.features import SILENCE, LogMel, Mels
from simulst.models.mocha.policy import TRAILING_SILENCE_S
from simulst.samples import to_samples
from simulst.training.corpus import to_mel_frames
from simulst.training.recipe import Training

LONGEST_PAUSE_S = 0.7
_NOISY_SHARE = 0.7
# Ranges, in natural logarithms of energy.
_NOISE_BELOW_PEAK = (8.0, 16.0)  # 35 to 70 dB
_GAIN = (-6.0, 1.0)
_WIDEST_BAND_MASK, _LONGEST_TIME_MASK = 0.15, 8


class Augmented(NamedTuple):
    mels: Mels
    onset: int
    """The frame at which the first segment begins."""


def silence(seconds: float, bands: int) -> Mels:
    return np.full((to_mel_frames(seconds), bands), SILENCE, np.float32)


class Augmenter:
    def __init__(self, training: Training, bands: int) -> None:
        self._training, self._bands = training, bands
        white = np.random.default_rng(0).standard_normal(to_samples(30), np.float32)
        noise = LogMel(bands).push(white)
        self._noise = noise - noise.mean()

    def __call__(self, segments: Sequence[Mels], rng: np.random.Generator) -> Augmented:
        """The segments as one passage of a stream: a pause before each, and silence at the end."""
        parts = []
        for mels in segments:
            parts += [silence(rng.uniform(0, LONGEST_PAUSE_S), self._bands), self._stretched(mels, rng)]
        mels = np.concatenate([*parts, silence(TRAILING_SILENCE_S, self._bands)])
        tilt = np.linspace(-1, 1, self._bands, dtype=np.float32)
        if rng.random() < _NOISY_SHARE:
            noise = self._noise.take(
                rng.integers(len(self._noise)) + np.arange(len(mels)), axis=0, mode="wrap"
            )
            level = mels.max() - rng.uniform(*_NOISE_BELOW_PEAK) + rng.uniform(-3, 1) * tilt
            mels = np.log(np.exp(mels) + np.exp(noise + level))
        return Augmented(
            self._masked(mels + rng.uniform(*_GAIN) + rng.uniform(-1, 1) * tilt, rng), len(parts[0])
        )

    def _stretched(self, mels: Mels, rng: np.random.Generator) -> Mels:
        tempo, pitch = 1 + self._training.stretch * rng.uniform(-1, 1, 2)
        mels = mels[np.arange(0, len(mels) - 0.5, tempo).astype(int)]
        bands = np.minimum(pitch * np.arange(self._bands), self._bands - 1.001).astype(np.float32)
        below = bands.astype(int)
        return mels[:, below] * (1 - bands % 1) + mels[:, below + 1] * (bands % 1)

    def _masked(self, mels: Mels, rng: np.random.Generator) -> Mels:
        mean = np.median(mels[::8])
        for _ in range(self._training.band_masks):
            first, width = rng.integers(self._bands), rng.integers(1 + int(_WIDEST_BAND_MASK * self._bands))
            mels[:, first : first + width] = mean
        for _ in range(rng.poisson(self._training.time_masks * len(mels) / to_mel_frames(1))):
            mels[rng.integers(len(mels)) :][: rng.integers(1 + _LONGEST_TIME_MASK)] = mean
        return mels
