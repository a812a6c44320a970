"""A stand-in for the padding of Whisper's windows.

Whisper was trained on padded windows and loops when the padding is simply cut off. But the keys and
values of padding frames hardly depend on the speech before them. So one padded clip is encoded once,
each head's padding keys are clustered, and the centres stand in for the padding of every window:
a centre that replaces n keys has log n added to its score.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from simulst.errors import SimulstError
from simulst.files import cache_path, write_whole
from simulst.models.whisper.compact_cache import AudioKV, encode
from simulst.models.whisper.model import FRAME, WhisperModel
from simulst.samples import SAMPLE_RATE, Samples

_CENTRES = 128
_CLUSTERING_ROUNDS = 4
_PROBE_FRAMES = 8


def stand_in(network: WhisperModel, mels_of: Callable[[Samples, int], Tensor]) -> list[AudioKV]:
    """One for each result of `encode`. On a CPU it takes half of the start-up, so it is kept on disk."""
    clip = _hum()
    mels = mels_of(clip, network.sizes.max_source_positions)
    path = _cache_path(network, mels) if mels.is_cpu else None
    if path and (padding := _read(path)):
        return padding
    padding = encode(network, mels, keep=partial(fold_padding, first=2 * len(clip) // FRAME))
    if path:
        _write(path, padding)
    return padding


def fold_padding(audio: AudioKV, first: int) -> AudioKV:
    """k-means over each head's keys from frame `first` on, weighted as if they filled all 30 s."""
    keys, values = audio.keys[:, first:].float(), audio.values[:, first:].float()
    centres = keys[:, torch.linspace(0, keys.shape[1] - 1, _CENTRES).long()]

    def totals(parts: Tensor) -> Tensor:
        sums = parts.new_zeros(len(parts), _CENTRES, parts.shape[2])
        return sums.scatter_add_(1, nearest.expand_as(parts), parts)

    for _ in range(_CLUSTERING_ROUNDS):
        distances = torch.baddbmm(centres.square().sum(dim=2)[:, None], keys, centres.mT, alpha=-2)
        nearest = distances.min(dim=2, keepdim=True).indices
        counts = totals(torch.ones_like(keys[..., :1])).clamp(min=1e-9)
        centres = totals(keys) / counts
    bias = (counts.mT * audio.keys.shape[1] / keys.shape[1]).log()
    return AudioKV(*(tensor.to(audio.keys.dtype) for tensor in (centres, totals(values) / counts, bias)))


def _cache_path(network: WhisperModel, mels: Tensor) -> Path:
    """Named after this code and after what the network makes of a few frames, which every weight shapes."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for keys, values, _ in encode(network, mels[..., : 2 * _PROBE_FRAMES]):
        digest.update(torch.cat([keys, values]).float().numpy().tobytes())
    return cache_path(f"padding-{digest.hexdigest()[:32]}.safetensors")


def _read(path: Path) -> list[AudioKV] | None:
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError):
        return None
    layers = range(len(tensors) // len(AudioKV._fields))
    return [AudioKV(*(tensors[f"{layer}.{name}"] for name in AudioKV._fields)) for layer in layers]


def _write(path: Path, padding: Sequence[AudioKV]) -> None:
    tensors = {
        f"{layer}.{name}": tensor.contiguous()
        for layer, audio in enumerate(padding)
        for name, tensor in audio._asdict().items()
    }
    with suppress(OSError, SimulstError):  # the next start is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, safetensors.torch.save(tensors))


def _hum() -> Samples:
    """Three seconds with a voice's pitch, harmonics and rhythm, but no words that could leak out."""
    seconds = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    phase = 2 * np.pi * np.cumsum(130 + 30 * np.sin(2 * np.pi * 0.7 * seconds)) / SAMPLE_RATE
    harmonics = sum(np.sin(k * phase) / k for k in range(1, 26))
    return (harmonics * np.sin(4 * np.pi * seconds) ** 2).astype(np.float32)
