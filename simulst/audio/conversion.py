"""From any rate and channel layout to 16 kHz mono, block by block."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import soxr
from numpy.typing import NDArray

from simulst.audio.decoders import Block
from simulst.samples import SAMPLE_RATE, Samples, finite

_OPPOSED = -0.5  # the correlation below which a channel counts as wired the other way round


def to_model_audio(blocks: Iterable[Block]) -> Iterator[Samples]:
    # A broadcast or a chained file can change its form part of the way through.
    for (rate, channels), run in groupby(blocks, key=lambda block: (block.rate, block.frames.shape[1])):
        downmix = _Downmix(channels)
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")
        for block in run:
            yield resampler.resample_chunk(downmix(finite(block.frames)))
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


class _Downmix:
    """The mean of the channels, with those that oppose the loudest one inverted so as not to cancel it."""

    def __init__(self, channels: int) -> None:
        self._products = np.zeros((channels, channels))

    def __call__(self, frames: NDArray[np.float32]) -> Samples:
        if frames.shape[1] == 1 or not len(frames):
            return frames[:, 0]
        centred = frames - frames.mean(axis=0)
        self._products = 0.9 * self._products + centred.T @ centred
        power = self._products.diagonal()
        loudest = power.argmax()
        opposed = self._products[loudest] < _OPPOSED * np.sqrt(power * power[loudest])
        if opposed[0]:  # the first channel keeps its sign, whichever is the loudest
            opposed = ~opposed
        return frames @ np.where(opposed, -1, 1).astype(np.float32) / np.float32(len(power))
