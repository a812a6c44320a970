"""Whisper's layers, run on the audio that is there instead of on 30 s.

Whisper was trained on padded windows and loops when the padding is simply cut off. But the keys and
values of padding frames hardly depend on the speech before them. So one padded clip is encoded once,
each head's padding keys are clustered, and the centres stand in for the padding of every window:
a centre that replaces n keys has log n added to its score.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import gelu, pad, scaled_dot_product_attention

from simulst.models.heads import Heads
from simulst.models.packing import with_gelu
from simulst.models.static_cache import Feed, Layout, QueryLog, StaticCache
from simulst.models.whisper_network import CrossAttention, Layer, Network, SelfAttention

FRAME = 320
"""Samples per encoder frame."""

_CENTRES = 128
_CLUSTERING_ROUNDS = 4
_SCORES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Memory:
    """What one attention layer reads."""

    keys: Tensor  # [1, heads, positions, d]
    values: Tensor  # [1, heads, positions, d]
    bias: Tensor | None = None  # [1, heads, 1, positions]


def encode(
    network: Network,
    mels: Tensor,
    padding: Sequence[Memory] = (),
    earlier: Sequence[Memory] = (),
    settled: int = 0,
) -> list[Memory]:
    """The memory of each encoder layer, then that of each decoder layer's cross-attention.

    mels: [1, bins, 2 * frames]. `padding` stands in for the frames from there to 30 s. The first
    `settled` frames are not encoded, but taken from `earlier`, the result for a shorter window.
    """
    encoder, decoder = network.encoder, network.decoder
    frames, margin = mels.shape[2] // 2, min(settled, 1)  # the convolutions see one frame to each side
    x = gelu(encoder.conv2(gelu(encoder.conv1(mels[..., 2 * (settled - margin) :]))))[0, :, margin:]
    x = x.T.contiguous() + encoder.embed_positions.weight[settled:frames]
    missing = 1 - frames / network.sizes.max_source_positions
    memories: list[Memory] = []

    def remember(keys: Tensor, values: Tensor) -> Memory:
        parts = [Memory(keys.transpose(0, 1)[None], values.transpose(0, 1)[None])]
        if settled:
            past = earlier[len(memories)]
            parts.insert(0, Memory(past.keys[:, :, :settled], past.values[:, :, :settled]))
        bias = padding[len(memories)].bias if padding and missing else None
        if bias is not None:
            parts.append(padding[len(memories)])
            bias = pad(bias + math.log(missing), (frames, 0))
        keys, values = (
            torch.cat(each, dim=2) for each in zip(*((p.keys, p.values) for p in parts), strict=True)
        )
        memories.append(Memory(keys, values, bias))
        return memories[-1]

    for layer in encoder.layers:
        own = layer.self_attn
        queries, keys, values = _split_heads(own, own.qkv_proj(layer.self_attn_layer_norm(x)))
        x = x + own.out_proj(_attend(queries, remember(keys, values)))
        x = x + _feed_forward(layer, x)
    x = encoder.layer_norm(x)
    for layer in decoder.layers:
        remember(*_split_heads(layer.encoder_attn, layer.encoder_attn.kv_proj(x)))
    return memories


def fold_padding(memory: Memory, first: int) -> Memory:
    """k-means over each head's keys from frame `first` on, weighted as if they filled all 30 s."""
    keys, values = memory.keys[0, :, first:].float(), memory.values[0, :, first:].float()
    centres = keys[:, torch.linspace(0, keys.shape[1] - 1, _CENTRES).long()]

    def totals(parts: Tensor) -> Tensor:
        sums = parts.new_zeros(len(parts), _CENTRES, parts.shape[2])
        return sums.scatter_add_(1, nearest.expand_as(parts), parts)

    for _ in range(_CLUSTERING_ROUNDS):
        distances = torch.baddbmm(centres.square().sum(dim=2)[:, None], keys, centres.mT, alpha=-2)
        nearest = distances.min(dim=2, keepdim=True).indices
        counts = totals(torch.ones_like(keys[..., :1])).clamp(min=1e-9)
        centres = totals(keys) / counts
    bias = (counts.mT * memory.keys.shape[2] / keys.shape[1]).log()
    return Memory(
        *(tensor[None].to(memory.keys.dtype) for tensor in (centres, totals(values) / counts, bias))
    )


class WhisperContinuation:
    """The text decoder for several streams. Each attends to its own window, so none is padded."""

    def __init__(
        self,
        network: Network,
        windows: Sequence[Sequence[Memory]],
        heads: Heads,
        firsts: Sequence[int],
        capacity: int,
        banned: Tensor | None = None,
    ) -> None:
        """`windows` come from `encode`. Queries are logged from each row's first on."""
        self._decoder = network.decoder
        self._windows = [window[-len(self._decoder.layers) :] for window in windows]
        self._heads, self._banned = heads, banned
        like = windows[0][-1].keys
        _, count, _, d = like.shape
        self._cache = StaticCache.empty(like, len(self._decoder.layers), len(windows), count, capacity, d)
        self._log = QueryLog.empty(like, firsts, len(self._decoder.layers), capacity - min(firsts), count, d)

    def feed(self, feeds: Sequence[Feed]) -> Tensor:
        layout, sizes = Layout.of(feeds, self._cache), [len(feed.tokens) for feed in feeds]
        x = self._decoder.embed_tokens(layout.tokens) + self._decoder.embed_positions.weight[layout.positions]
        for index, layer in enumerate(self._decoder.layers):
            own, cross = layer.self_attn, layer.encoder_attn
            projected = _split_heads(own, own.qkv_proj(layer.self_attn_layer_norm(x)))
            x = x + own.out_proj(self._cache.attend(index, layout, *projected).flatten(1))
            (queries,) = _split_heads(cross, cross.q_proj(layer.encoder_attn_layer_norm(x)))
            if index in self._heads:
                self._log.record(index, layout, queries)
            parts = zip(feeds, queries.split(sizes), strict=True)
            x = x + cross.out_proj(
                torch.cat([_attend(part, self._windows[feed.row][index]) for feed, part in parts])
            )
            x = x + _feed_forward(layer, x)
        logits = self._decoder.head(self._decoder.layer_norm(x[layout.answers]))
        return logits if self._banned is None else logits.index_fill_(1, self._banned, -torch.inf)

    def rows(self, row: int, places: Sequence[int], frames: int) -> Tensor:
        """[places, frames]: cross-attention, averaged over the chosen heads."""
        weights = []
        for layer, heads in self._heads.items():
            memory, queries = self._windows[row][layer], self._log.read(layer, row, places)[heads]
            scores = queries @ memory.keys[0, heads].float().mT / math.sqrt(queries.shape[-1])
            if memory.bias is not None:
                scores += memory.bias[0, heads]
            weights.append(scores.softmax(dim=-1)[..., :frames])
        return torch.cat(weights).mean(dim=0)


def _split_heads(attention: SelfAttention | CrossAttention, x: Tensor) -> tuple[Tensor, ...]:
    """[positions, heads, d] for each of the projections that lie side by side in `x`."""
    return x.view(len(x), -1, *attention.head_shape).unbind(1)


def _attend(queries: Tensor, memory: Memory) -> Tensor:
    """[positions, heads, d] -> [positions, width]"""
    queries = queries.transpose(0, 1)[None]
    if queries.is_cpu and queries.dtype == torch.bfloat16:
        # The CPU's fused kernel leaves the bfloat16 instructions unused; two matrix products are faster,
        # as long as their scores stay in the processor's cache.
        queries, heads = queries * queries.shape[-1] ** -0.5, queries.shape[1]
        group = max(1, _SCORES_AT_ONCE // (queries.shape[2] * memory.keys.shape[2]))
        parts = [_mix(queries, memory, slice(first, first + group)) for first in range(0, heads, group)]
        mixed = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
    else:
        mixed = scaled_dot_product_attention(queries, memory.keys, memory.values, memory.bias)
    return mixed[0].transpose(0, 1).flatten(1)


def _mix(queries: Tensor, memory: Memory, heads: slice) -> Tensor:
    scores = queries[:, heads] @ memory.keys[:, heads].mT
    if memory.bias is not None:
        scores += memory.bias[:, heads]
    return scores.softmax(dim=-1) @ memory.values[:, heads]


def _feed_forward(layer: Layer, x: Tensor) -> Tensor:
    return layer.fc2(with_gelu(layer.fc1, layer.final_layer_norm(x)))
