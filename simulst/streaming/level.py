"""Automatic gain control, so that a model does not take a quiet speaker between loud ones for background."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from simulst.samples import Samples, to_samples
from simulst.streaming.gate import SPEECH_PROB

_FRAME = to_samples(0.032)
_BEHIND, _AHEAD = 12, 8  # frames whose peak is the level of the speech: longer than a syllable
_ONSET = 3
_LOW, _MIDDLE, _HIGH = 0.12, 0.5, 1.0
_MAX_GAIN = 1000.0


class Leveller:
    """The gain holds while speech peaks between two levels, so one voice keeps its dynamics."""

    def __init__(self) -> None:
        self._gain = 1.0
        self._earlier_peaks = np.zeros(_BEHIND, np.float32)

    def __call__(self, samples: Samples, speech_probs: NDArray[np.float32]) -> Samples:
        if not len(samples):
            return samples
        starts = np.arange(0, len(samples), _FRAME)
        peaks = np.concatenate([self._earlier_peaks, np.maximum.reduceat(np.abs(samples), starts)])
        self._earlier_peaks = peaks[-_BEHIND:]
        levels = sliding_window_view(np.pad(peaks, (0, _AHEAD)), _BEHIND + 1 + _AHEAD).max(axis=1)
        # The detector is a little late, so a frame counts as speech if one of the next does.
        probs = sliding_window_view(np.pad(speech_probs[starts], (0, _ONSET)), 1 + _ONSET).max(axis=1)
        gains = []
        for level, prob in zip(np.maximum(levels, _MIDDLE / _MAX_GAIN).tolist(), probs.tolist(), strict=True):
            if prob >= SPEECH_PROB and self._gain * level < _LOW:
                self._gain = _MIDDLE / level
            self._gain = min(self._gain, _HIGH / level)
            gains.append(self._gain)
        return samples * np.interp(np.arange(len(samples)), starts, gains).astype(np.float32)
