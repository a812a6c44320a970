"""Whisper's layers, run on the audio that is there instead of on 30 s."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import gelu

from simulst.decoding.cpu_linear import with_gelu
from simulst.decoding.kv_cache import Feed, Layout, QueryLog, StaticCache
from simulst.models.heads import Heads
from simulst.models.whisper.encoder_cache import Memory
from simulst.models.whisper.model import CrossAttention, Layer, Network, SelfAttention

FRAME = 320
"""Samples per encoder frame."""


def encode(
    network: Network,
    mels: Tensor,
    padding: Sequence[Memory] = (),
    earlier: Sequence[Memory] = (),
    settled: int = 0,
) -> list[Memory]:
    """The memory of each encoder layer, then that of each decoder layer's cross-attention.

    mels: [1, bins, 2 * frames]. `padding` stands in for the frames from there to 30 s. The first
    `settled` frames are not encoded, but taken from `earlier`, the result for a shorter window,
    whose later frames may be overwritten.
    """
    encoder, decoder = network.encoder, network.decoder
    frames, margin = mels.shape[2] // 2, min(settled, 1)  # the convolutions see one frame to each side
    x = gelu(encoder.conv2(gelu(encoder.conv1(mels[..., 2 * (settled - margin) :]))))[0, :, margin:]
    x = x.T.contiguous() + encoder.embed_positions.weight[settled:frames]
    missing = 1 - frames / network.sizes.max_source_positions
    memories: list[Memory] = []

    def remember(keys: Tensor, values: Tensor) -> Memory:
        index, memory = len(memories), Memory.of(keys, values)
        if padding:
            before = earlier[index] if settled else padding[index]
            memory = before.continued(settled, memory, padding[index], missing)
        memories.append(memory)
        return memory

    for layer in encoder.layers:
        own = layer.self_attn
        queries, keys, values = _split_heads(own, own.qkv_proj(layer.self_attn_layer_norm(x)))
        x = x + own.out_proj(remember(keys, values).attend(queries))
        x = x + _feed_forward(layer, x)
    x = encoder.layer_norm(x)
    for layer in decoder.layers:
        remember(*_split_heads(layer.encoder_attn, layer.encoder_attn.kv_proj(x)))
    return memories


class WhisperContinuation:
    """The text decoder for several streams. Each attends to its own window, so none is padded."""

    def __init__(
        self,
        network: Network,
        windows: Sequence[Sequence[Memory]],
        firsts: Sequence[int],
        capacity: int,
        banned: Tensor | None = None,
    ) -> None:
        """`windows` come from `encode`. Queries are logged from each row's first on."""
        self._decoder = network.decoder
        self._windows = [window[-len(self._decoder.layers) :] for window in windows]
        self._firsts, self._banned = firsts, banned
        like = windows[0][-1].keys
        count, _, d = like.shape
        self._cache = StaticCache.empty(like, len(self._decoder.layers), len(windows), count, capacity, d)
        self._log = QueryLog.empty(like, firsts, len(self._decoder.layers), capacity - min(firsts), count, d)

    def feed(self, feeds: Sequence[Feed]) -> Tensor:
        layout, sizes = Layout.of(feeds, self._cache), [len(feed.tokens) for feed in feeds]
        x = self._decoder.embed_tokens(layout.tokens) + self._decoder.embed_positions.weight[layout.positions]
        asked = []
        for index, layer in enumerate(self._decoder.layers):
            own, cross = layer.self_attn, layer.encoder_attn
            projected = _split_heads(own, own.qkv_proj(layer.self_attn_layer_norm(x)))
            x = x + own.out_proj(self._cache.attend(index, layout, *projected).flatten(1))
            (queries,) = _split_heads(cross, cross.q_proj(layer.encoder_attn_layer_norm(x)))
            asked.append(queries)
            parts = zip(feeds, queries.split(sizes), strict=True)
            x = x + cross.out_proj(
                torch.cat([self._windows[feed.row][index].attend(part) for feed, part in parts])
            )
            x = x + _feed_forward(layer, x)
        self._log.record(slice(None), layout, torch.stack(asked))
        logits = self._decoder.head(self._decoder.layer_norm(x[layout.answers]))
        return logits if self._banned is None else logits.index_fill_(1, self._banned, -torch.inf)

    def rows(self, row: int, places: Sequence[int], frames: int, heads: Heads) -> Tensor:
        """[places, frames]: cross-attention, averaged over the chosen heads."""
        weights = [
            self._windows[row][layer].weights(self._log.read(layer, row, places), chosen)[..., :frames]
            for layer, chosen in heads.items()
        ]
        return torch.cat(weights).mean(dim=0)

    def save(self, row: int, slots: int) -> list[Tensor]:
        """What has been computed for the first tokens of a row."""
        return [part.clone() for part in self._stored(row, slots)]

    def restore(self, row: int, slots: int, saved: Sequence[Tensor]) -> None:
        """Take the first tokens of a saved text as fed."""
        for part, earlier in zip(self._stored(row, slots), saved, strict=True):
            part.copy_(earlier[:, : part.shape[1]])

    def _stored(self, row: int, slots: int) -> list[Tensor]:
        """Keys, values and logged queries, each [layers, slots, heads, d]."""
        cached = [part[:, row, :, :slots].transpose(1, 2) for part in self._cache]
        return [*cached, self._log.queries[:, row, 1 : 1 + max(0, slots - self._firsts[row])]]


def _split_heads(attention: SelfAttention | CrossAttention, x: Tensor) -> tuple[Tensor, ...]:
    """[positions, heads, d] for each of the projections that lie side by side in `x`."""
    return x.view(len(x), -1, *attention.head_shape).unbind(1)


def _feed_forward(layer: Layer, x: Tensor) -> Tensor:
    return layer.fc2(with_gelu(layer.fc1, layer.final_layer_norm(x)))
