"""The encoder cache for a CPU: each window has tensors of its own size, and is encoded alone."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from simulst.decoding.kv_cache import Layout
from simulst.models.whisper.encoder_cache import Window
from simulst.models.whisper.model import AudioAttention, WhisperModel

if TYPE_CHECKING:
    from simulst.models.whisper.adapter import Whisper

_SCORES_AT_ONCE = 2**21
_GROWTH = 128  # frames; until a window outgrows its room, a step copies nothing and needs no new kernel


class AudioKV(NamedTuple):
    """What one attention layer reads: a window's frames, hidden room for more, and the centres."""

    keys: Tensor  # [heads, places, d]
    values: Tensor  # [heads, places, d]
    bias: Tensor  # [heads, 1, places]

    @classmethod
    def of(cls, keys_values: Tensor) -> "AudioKV":
        """From [frames, 2 * heads, d]."""
        keys, values = keys_values.transpose(0, 1).chunk(2)
        return cls(keys, values, keys.new_zeros(len(keys), 1, len(keys_values)))

    def continued(self, settled: int, new: "AudioKV", padding: "AudioKV", missing: float) -> "AudioKV":
        """The first `settled` frames and then `new`, in these very tensors if they have the size.

        `padding` stands in for the `missing` share of 30 s.
        """
        heads, centres, d = padding.keys.shape
        end = settled + new.keys.shape[1]
        room = math.ceil(end / _GROWTH) * _GROWTH
        keys, values, bias = self
        if keys.shape[1] != room + centres:
            blank = keys.new_zeros(heads, room - settled, d)
            keys = torch.cat([keys[:, :settled], blank, padding.keys], dim=1)
            values = torch.cat([values[:, :settled], blank, padding.values], dim=1)
            bias = keys.new_empty(heads, 1, room + centres)
        keys[:, settled:end], values[:, settled:end] = new.keys, new.values
        bias[..., :end], bias[..., end:room] = 0, -math.inf
        bias[..., room:] = padding.bias + (math.log(missing) if missing else -math.inf)
        return AudioKV(keys, values, bias)

    def attend(self, queries: Tensor) -> Tensor:
        """[positions, heads, d] -> [positions, width]"""
        positions, heads, _ = queries.shape
        queries = queries.transpose(0, 1)
        if queries.is_cpu and queries.dtype == torch.bfloat16:
            # The CPU's fused kernel leaves the bfloat16 instructions unused. Two matrix products are
            # faster, as long as their scores stay in the processor's cache.
            group = max(1, _SCORES_AT_ONCE // (positions * self.keys.shape[1]))
            if group >= heads:
                mixed = _mix(queries, *self)
            else:
                mixed = torch.cat(list(map(_mix, *(x.split(group) for x in (queries, *self)))))
        else:
            queries, keys, values, bias = (x[None] for x in (queries, *self))
            mixed = scaled_dot_product_attention(queries, keys, values, bias)[0]
        return mixed.transpose(0, 1).flatten(1)


class CompactEncoderCache:
    audio_start, lengths = 0, ()

    def __init__(self, model: "Whisper") -> None:
        self._model, self._rows = model, dict[int, list[AudioKV]]()
        self._n_cross = model.network.sizes.decoder_layers

    def encode(self, windows: Sequence[Window]) -> None:
        model = self._model
        for row, audio, frames, settled, will_grow in windows:
            if not settled:
                self._rows[row] = []
            layers = encode(model.network, model.mels(audio, frames), model.padding, self._rows[row], settled)
            self._rows[row] = layers if will_grow else layers[-self._n_cross :]

    def length(self, window: Window) -> int:
        return self._rows[window.row][-1].keys.shape[1]

    def attention(self, layout: Layout, _length: int) -> AudioAttention:
        rows, counts = (each.tolist() for each in layout.rows.unique_consecutive(return_counts=True))

        def attend(layer: int, queries: Tensor) -> Tensor:
            parts = zip(rows, queries.split(counts), strict=True)
            return torch.cat([self._rows[row][layer - self._n_cross].attend(part) for row, part in parts])

        return attend

    def read_keys(
        self, layers: Tensor, heads: Tensor, rows: Tensor, _slots: Tensor, _length: int
    ) -> tuple[Tensor, Tensor]:
        cross, pairs = self._rows[int(rows)][-self._n_cross :], torch.cat([layers, heads], dim=1).tolist()
        keys = torch.stack([cross[layer].keys[head] for layer, head in pairs])
        return keys[:, None], torch.stack([cross[layer].bias[head] for layer, head in pairs])[:, None]

    def save(self, window: Window) -> list[AudioKV]:
        return self._rows[window.row]

    def restore(self, row: int, saved: list[AudioKV]) -> None:
        self._rows[row] = saved

    def discard(self, row: int) -> None:
        self._rows.pop(row, None)

    def clear(self) -> None:
        self._rows.clear()

    def exercise(self, rng: np.random.Generator) -> None:
        pass


def encode(
    network: WhisperModel,
    mels: Tensor,
    padding: Sequence[AudioKV] = (),
    earlier: list[AudioKV] | None = None,
    settled: int = 0,
    keep: Callable[[AudioKV], AudioKV] = lambda layer: layer,
) -> list[AudioKV]:
    """The keys and values of each encoder layer, then those of each decoder layer's cross-attention.

    mels: [1, bins, 2 * frames]. `padding` stands in for the frames from there to 30 s. The first
    `settled` frames are not encoded, but taken from `earlier`, the result for a shorter window.
    That is updated layer by layer, so that a window is never held twice.
    `keep` can shrink each layer's result before the next is computed.
    """
    encoder, frames, margin = network.encoder, mels.shape[2] // 2, min(settled, 1)
    x = encoder.convolve(mels[..., 2 * (settled - margin) :])[0, margin:].contiguous()
    missing = 1 - frames / network.sizes.max_source_positions
    layers: list[AudioKV] = []

    def store(keys_values: Tensor) -> AudioKV:
        index, new = len(layers), AudioKV.of(keys_values)
        if earlier:
            new = earlier[index] = earlier[index].continued(settled, new, padding[index], missing)
        elif padding:
            new = padding[index].continued(0, new, padding[index], missing)
        layers.append(keep(new))
        return new

    x = x + encoder.embed_positions.weight[settled:frames]
    encoded = encoder(x, lambda _, queries, keys_values: store(keys_values).attend(queries))
    for keys_values in network.decoder.audio_keys_values(encoded):
        store(keys_values)
    return layers


def _mix(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    scores = torch.bmm(queries, keys.mT)
    torch.add(bias, scores, alpha=queries.shape[-1] ** -0.5, out=scores)
    return torch.bmm(scores.softmax(dim=-1), values)
