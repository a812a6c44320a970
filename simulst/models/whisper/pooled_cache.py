"""The encoder cache for a GPU: allocated once for all rows, and filled in padded batches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from simulst.decoding.buckets import Buckets, ladder, multiple_above, round_up, stack_clips
from simulst.decoding.cuda_graphs import Executor
from simulst.decoding.kv_cache import Layout
from simulst.models.log_mel import is_padding
from simulst.models.whisper.compact_cache import AudioKV
from simulst.models.whisper.encoder_cache import Window
from simulst.models.whisper.model import FRAME, AudioAttention

if TYPE_CHECKING:
    from simulst.models.whisper.adapter import Whisper

_NEW_FRAMES = (144, 256, 512, 1024)  # the first is enough for a step of one second
_WINDOW_FRAMES = (512, 1024)
_FRAMES_PER_PASS = 32 * _NEW_FRAMES[0]
_ALIGNMENT = 16  # of a mask's rows, for fused attention


class _Layers:
    """Attention layers of one shape. In each row the centres of the padding come first, then the frames."""

    def __init__(self, padding: Sequence[AudioKV], rows: int, frames: int) -> None:
        heads, self.centres, d = padding[0].keys.shape
        self.keys_values = padding[0].keys.new_zeros(len(padding), rows, 2 * heads, self.centres + frames, d)
        centres = torch.stack([torch.cat([each.keys, each.values]) for each in padding])
        self.keys_values[..., : self.centres, :] = centres[:, None]
        self.frames = self.keys_values[..., self.centres :, :]
        self.bias = self.keys_values.new_zeros(len(padding), rows, heads, 1, self.centres + frames)
        self._centre_bias = torch.stack([each.bias for each in padding])[:, None]

    def set_bias(self, rows: Tensor, frames: Tensor, missing: Tensor) -> None:
        """The centres stand in for the `missing` share of 30 s."""
        centre_bias = self._centre_bias + missing.log().view(-1, 1, 1, 1)
        self.bias[..., : self.centres][:, rows] = centre_bias.to(self.bias.dtype)
        is_hidden = is_padding(frames, self.frames.shape[3])[:, None, None]
        self.bias[..., self.centres :][:, rows] = torch.where(is_hidden, -torch.inf, 0.0).to(self.bias.dtype)

    def read(self, layer: int, rows: Tensor | slice, length: int) -> tuple[Tensor, Tensor, Tensor]:
        keys, values = self.keys_values[layer, :, :, :length][rows].chunk(2, dim=1)
        return keys, values, self.bias[layer, ..., :length][rows]


class PooledEncoderCache:
    def __init__(self, model: "Whisper", executor: Executor, rows: int, max_frames: int) -> None:
        self._model, n_own = model, model.network.sizes.encoder_layers
        room = multiple_above(max_frames, _ALIGNMENT)
        self._own = _Layers(model.padding[:n_own], rows, room)
        self._cross = _Layers(model.padding[n_own:], rows, room)
        self.audio_start = self._cross.centres
        self._frames = ladder(_WINDOW_FRAMES, max_frames)
        self.lengths = [self._length(frames) for frames in self._frames]
        self._buckets = Buckets(rows, ladder(_NEW_FRAMES, max_frames), _FRAMES_PER_PASS)
        self._encode = executor.wrap(self._compute, self._written)

    def encode(self, windows: Sequence[Window]) -> None:
        for batch, new in self._buckets.split(windows, lambda window: window.frames - window.settled):
            frames = round_up(max(new, *(window.frames for window in batch)), self._frames)
            places = np.array([(window.row, window.settled, window.frames) for window in batch], np.int64)
            self._encode(stack_clips([window.audio for window in batch], frames * FRAME), places, new=new)

    def length(self, window: Window) -> int:
        return self._length(round_up(window.frames, self._frames))

    def attention(self, layout: Layout, length: int) -> AudioAttention:
        rows = slice(layout.grid[0])
        return lambda layer, queries: layout.attend(queries, *self._cross.read(layer, rows, length))

    def read_keys(
        self, layers: Tensor, heads: Tensor, rows: Tensor, _slots: Tensor, length: int
    ) -> tuple[Tensor, Tensor]:
        cross = self._cross
        return cross.keys_values[layers, rows, heads, :length], cross.bias[layers, rows, heads, :, :length]

    def save(self, window: Window) -> list[Tensor]:
        return [each.frames[:, window.row, :, : window.frames].clone() for each in (self._own, self._cross)]

    def restore(self, row: int, saved: list[Tensor]) -> None:
        for each, frames in zip((self._own, self._cross), saved, strict=True):
            each.frames[:, row, :, : frames.shape[2]] = frames

    def discard(self, row: int) -> None:
        pass

    def clear(self) -> None:
        for each in (self._own, self._cross):
            each.frames.zero_()

    def exercise(self, rng: np.random.Generator) -> None:
        for count, new in self._buckets:
            for frames in (each for each in reversed(self._frames) if each >= new):
                noise = rng.random(frames * FRAME, np.float32) - np.float32(0.5)
                self.encode([Window(row, noise, frames, frames - new) for row in range(count)])

    def _length(self, frames: int) -> int:
        return self.audio_start + multiple_above(frames, _ALIGNMENT)

    def _compute(self, audio: Tensor, windows: Tensor, new: int) -> None:
        """Encodes `new` frames of each window; where it has fewer, its last is repeated."""
        network, (rows, settled, frames) = self._model.network, windows.unbind(1)
        length, whole = self._length(audio.shape[1] // FRAME), network.sizes.max_source_positions
        mels = self._model.batch_mels(audio)
        x = network.encoder.convolve(mels.masked_fill_(is_padding(2 * frames, mels.shape[2])[:, None], 0))
        positions = (settled[:, None] + torch.arange(new, device=x.device)).minimum(frames[:, None] - 1)
        x = x.take_along_dim(positions[..., None], dim=1) + network.encoder.embed_positions(positions)
        for each in (self._own, self._cross):
            each.set_bias(rows, frames, missing=(whole - frames) / whole)

        def store(layers: _Layers, layer: int, keys_values: Tensor) -> None:
            layers.frames[layer][rows[:, None], :, positions] = keys_values.unflatten(0, (-1, new))

        def attend(layer: int, queries: Tensor, keys_values: Tensor) -> Tensor:
            store(self._own, layer, keys_values)
            grid = queries.unflatten(0, (-1, new)).transpose(1, 2)
            mixed = scaled_dot_product_attention(grid, *self._own.read(layer, rows, length))
            return mixed.transpose(1, 2).reshape(len(queries), -1)

        encoded = network.encoder(x.flatten(0, 1), attend)
        for layer, keys_values in enumerate(network.decoder.audio_keys_values(encoded)):
            store(self._cross, layer, keys_values)

    def _written(self, _audio: Tensor, windows: Tensor, **_constants: int) -> Sequence[Tensor]:
        rows, _, frames = windows.unbind(1)
        return [each.frames[:, rows, :, frames - 1] for each in (self._own, self._cross)]
