"""Log-mel frames that depend on no later audio."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from simulst.models.log_mel import HOP, KALDI_FFT_SIZE, WINDOW, kaldi_bank
from simulst.samples import SAMPLE_RATE, Samples

SILENCE = -25.0
"""The log-energy of every band when all samples are zero."""

Mels = NDArray[np.float32]
"""[frames, bands]"""


class LogMel:
    """Frame i ends at sample HOP * (i + 1), however the audio is divided."""

    def __init__(self, bands: int) -> None:
        self._bank = kaldi_bank(bands, lowest_hz=SAMPLE_RATE / KALDI_FFT_SIZE)
        self._taper = np.hanning(WINDOW).astype(np.float32)
        self._held = np.zeros(WINDOW - HOP, np.float32)

    def push(self, samples: Samples) -> Mels:
        audio = np.concatenate([self._held, samples])
        count = (len(audio) - WINDOW) // HOP + 1
        self._held = audio[count * HOP :]
        windows = sliding_window_view(audio, WINDOW)[::HOP] if count else np.zeros((0, WINDOW), np.float32)
        power = np.abs(np.fft.rfft(windows * self._taper, KALDI_FFT_SIZE)) ** 2
        # Not a matrix product, whose threads would compete with torch's.
        return np.log(np.einsum("tf,fb->tb", power, self._bank) + np.float32(np.exp(SILENCE)))
