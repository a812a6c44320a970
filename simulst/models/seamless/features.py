"""SeamlessM4T's features: Kaldi's filter bank, standardised over the clip, with frames joined in pairs."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from simulst.models.log_mel import HOP, KALDI_FULL_SCALE, WINDOW, is_padding, kaldi_bank, kaldi_power

BINS = 80
PAIR = 2 * HOP
MIN_SAMPLES = WINDOW + HOP
_LOWEST_HZ = 20
_FLOOR = torch.finfo(torch.float32).eps

Count = TypeVar("Count", int, Tensor)


def n_pairs(samples: Count) -> Count:
    return _n_mel_frames(samples) // 2


def _n_mel_frames(samples: Count) -> Count:
    return (samples - WINDOW) // HOP + 1


class FilterBank:
    def __init__(self, device: torch.device) -> None:
        triangles, povey = kaldi_bank(BINS, _LOWEST_HZ), KALDI_FULL_SCALE * np.hanning(WINDOW) ** 0.85
        self._bank, self._window = (torch.from_numpy(x).float().to(device) for x in (triangles, povey))

    def __call__(self, audio: Tensor, lengths: Tensor) -> Tensor:
        """[clips, samples] of an even number of mel frames -> [clips, pairs, 2 * bins]"""
        frames = audio.unfold(1, WINDOW, HOP)
        power = kaldi_power(frames - frames.mean(dim=2, keepdim=True), self._window)
        mels = (power @ self._bank).clamp(min=_FLOOR).log()

        counts = _n_mel_frames(lengths)
        unused, counts = is_padding(counts, mels.shape[1])[..., None], counts[:, None, None]
        centred = (mels - mels.masked_fill(unused, 0).sum(1, keepdim=True) / counts).masked_fill(unused, 0)
        variance = centred.square().sum(1, keepdim=True) / (counts - 1)
        return (centred * (variance + 1e-7).rsqrt()).view(len(audio), -1, 2 * BINS)
