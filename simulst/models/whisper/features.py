"""Whisper's log-mel spectrogram."""

import numpy as np
import torch

from simulst.samples import SAMPLE_RATE, Samples

_WINDOW, _HOP = 400, 160
_DECADES = 8  # below the loudest band, everything counts as silence
# Slaney's mel scale is linear up to the knee, and logarithmic from there.
_KNEE_HZ, _KNEE_MEL, _GROWTH = 1000, 15, np.log(6.4) / 27


class Spectrogram:
    def __init__(self, bins: int) -> None:
        top = _KNEE_MEL + np.log(SAMPLE_RATE / 2 / _KNEE_HZ) / _GROWTH
        mels = np.linspace(0, top, bins + 2)
        corners = _KNEE_HZ * np.where(
            mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp(_GROWTH * (mels - _KNEE_MEL))
        )
        hertz = np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE)
        triangles = [
            np.interp(hertz, (low, peak, high), (0, 2 / (high - low), 0))
            for low, peak, high in zip(corners, corners[1:], corners[2:], strict=False)
        ]
        self._bank = torch.tensor(np.array(triangles), dtype=torch.float32)
        self._taper = torch.hann_window(_WINDOW)

    def __call__(self, audio: Samples) -> torch.Tensor:
        """[bins, samples // 160]"""
        spectrum = torch.stft(torch.from_numpy(audio), _WINDOW, _HOP, window=self._taper, return_complex=True)
        power = (spectrum.real.square() + spectrum.imag.square())[:, :-1]
        levels = (self._bank @ power).clamp(min=1e-10).log10()
        return levels.clamp(min=levels.max() - _DECADES) / 4 + 1
