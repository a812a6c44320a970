"""Whisper's log-mel spectrogram, which Qwen3-Omni uses too, and the parts of Kaldi's that others use."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from simulst.samples import SAMPLE_RATE

HOP, WINDOW = 160, 400
KALDI_FFT_SIZE, KALDI_FULL_SCALE, _PRE_EMPHASIS = 512, 32768, 0.97
_DECADES = 8  # below the loudest band, everything counts as silence
# Slaney's mel scale is linear up to the knee, and logarithmic from there.
_KNEE_HZ, _KNEE_MEL, _GROWTH = 1000, 15, np.log(6.4) / 27


class Spectrogram:
    def __init__(self, bins: int, device: torch.device) -> None:
        top = _KNEE_MEL + np.log(SAMPLE_RATE / 2 / _KNEE_HZ) / _GROWTH
        mels = np.linspace(0, top, bins + 2)
        corners = _KNEE_HZ * np.where(
            mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp(_GROWTH * (mels - _KNEE_MEL))
        )
        hertz = np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE)
        triangles = [
            np.interp(hertz, (low, peak, high), (0, 2 / (high - low), 0))
            for low, peak, high in zip(corners, corners[1:], corners[2:], strict=False)
        ]
        self._bank = torch.tensor(np.array(triangles), dtype=torch.float32, device=device)
        self._window = torch.hann_window(WINDOW).to(device)

    def __call__(self, audio: Tensor, frames: Tensor | None = None) -> Tensor:
        """[clips, samples] -> [clips, bins, samples // 160]. After each clip's own `frames` come zeros."""
        spectrum = torch.stft(audio, WINDOW, HOP, window=self._window, return_complex=True)
        power = (spectrum.real.square() + spectrum.imag.square())[..., :-1]
        levels = (self._bank @ power).clamp(min=1e-10).log10()
        if frames is not None:
            unused = is_padding(frames, levels.shape[2])[:, None]
            levels.masked_fill_(unused, -torch.inf)
        mels = levels.maximum(levels.amax(dim=(1, 2), keepdim=True) - _DECADES) / 4 + 1
        return mels if frames is None else mels.masked_fill_(unused, 0)


def kaldi_bank(bins: int, lowest_hz: float) -> NDArray[np.float32]:
    """[frequencies, bins]: triangles that are evenly spaced on the mel scale."""
    mels = np.log1p(np.fft.rfftfreq(KALDI_FFT_SIZE, 1 / SAMPLE_RATE) / 700)
    centres, spacing = np.linspace(np.log1p(lowest_hz / 700), mels[-1], bins + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / spacing).astype(np.float32)


def kaldi_power(frames: Tensor, window: Tensor) -> Tensor:
    """[clips, frames, samples] -> [clips, frames, frequencies]: the power spectrum after pre-emphasis."""
    emphasised = frames - _PRE_EMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=2)
    spectrum = torch.fft.rfft(emphasised * window, KALDI_FFT_SIZE)
    return spectrum.real.square() + spectrum.imag.square()


def is_padding(lengths: Tensor, size: int) -> Tensor:
    """[clips] -> [clips, size]"""
    return torch.arange(size, device=lengths.device) >= lengths[:, None]
