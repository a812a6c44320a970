"""Whisper's layers, run on the audio that is there instead of on 30 s.

Whisper was trained on padded windows and loops when the padding is simply cut off. But the keys and
values of padding frames hardly depend on the speech before them. So one padded clip is encoded once,
each head's padding keys are clustered, and the centres stand in for the padding of every window:
a centre that replaces n keys has log n added to its score.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, one_hot, pad, scaled_dot_product_attention

from simulst.models.heads import Heads
from simulst.models.static_cache import Feed, Layout, QueryLog, StaticCache

_CENTRES = 128
_CLUSTERING_ROUNDS = 4


@dataclass(frozen=True)
class Memory:
    """What one attention layer reads."""

    keys: Tensor  # [1, heads, positions, d]
    values: Tensor  # [1, heads, positions, d]
    bias: Tensor | None = None  # [1, heads, 1, positions]


def encode(network: Any, mels: Tensor, padding: Sequence[Memory] = ()) -> list[Memory]:
    """The memory of each encoder layer, then that of each decoder layer's cross-attention.

    mels: [1, bins, 2 * frames]. `padding` stands in for the frames from there to 30 s.
    """
    encoder, decoder = network.model.encoder, network.model.decoder
    x = gelu(encoder.conv2(gelu(encoder.conv1(mels))))[0].T.contiguous()
    frames = len(x)
    x = x + encoder.embed_positions.weight[:frames]
    missing = 1 - frames / encoder.max_source_positions
    stand_ins = iter(padding if missing else ())
    memories = []
    for layer in encoder.layers:
        normed, own = layer.self_attn_layer_norm(x), layer.self_attn
        memories.append(_remember(own, normed, stand_ins, missing))
        x = x + own.out_proj(_attend(_split_heads(own, own.q_proj(normed)), memories[-1]))
        x = x + _feed_forward(layer, x)
    x = encoder.layer_norm(x)
    return memories + [_remember(layer.encoder_attn, x, stand_ins, missing) for layer in decoder.layers]


def fold_padding(memory: Memory, first: int) -> Memory:
    """k-means over each head's keys from frame `first` on, weighted as if they filled all 30 s."""
    keys, values = memory.keys[:, :, first:].float(), memory.values[:, :, first:].float()
    centres = keys[:, :, torch.linspace(0, keys.shape[2] - 1, _CENTRES).long()]
    for _ in range(_CLUSTERING_ROUNDS):
        members = one_hot(torch.cdist(keys, centres).argmin(dim=-1), _CENTRES).float().mT
        counts = members.sum(dim=-1, keepdim=True).clamp(min=1e-9)
        centres = members @ keys / counts
    bias = (counts.mT * memory.keys.shape[2] / keys.shape[2]).log()
    return Memory(*(tensor.to(memory.keys.dtype) for tensor in (centres, members @ values / counts, bias)))


class WhisperContinuation:
    """The text decoder for several streams. Each attends to its own window, so none is padded."""

    def __init__(
        self,
        network: Any,
        windows: Sequence[Sequence[Memory]],
        heads: Heads,
        firsts: Sequence[int],
        capacity: int,
    ) -> None:
        """windows[row][layer] is a cross-attention's memory. Queries are logged from each row's first on."""
        self._decoder, self._head = network.model.decoder, network.proj_out
        self._windows, self._heads = windows, heads
        like = windows[0][0].keys
        _, count, _, d = like.shape
        self._cache = StaticCache.empty(like, len(self._decoder.layers), len(windows), count, capacity, d)
        self._log = QueryLog.empty(like, firsts, len(self._decoder.layers), capacity - min(firsts), count, d)

    def feed(self, feeds: Sequence[Feed]) -> Tensor:
        layout, sizes = Layout.of(feeds, self._cache), [len(feed.tokens) for feed in feeds]
        x = self._decoder.embed_tokens(layout.tokens) + self._decoder.embed_positions.weight[layout.positions]
        for index, layer in enumerate(self._decoder.layers):
            normed, own, cross = layer.self_attn_layer_norm(x), layer.self_attn, layer.encoder_attn
            projected = (
                _split_heads(own, project(normed)) for project in (own.q_proj, own.k_proj, own.v_proj)
            )
            x = x + own.out_proj(self._cache.attend(index, layout, *projected).flatten(1))
            queries = _split_heads(cross, cross.q_proj(layer.encoder_attn_layer_norm(x)))
            if index in self._heads:
                self._log.record(index, layout, queries)
            parts = zip(feeds, queries.split(sizes), strict=True)
            x = x + cross.out_proj(
                torch.cat([_attend(part, self._windows[feed.row][index]) for feed, part in parts])
            )
            x = x + _feed_forward(layer, x)
        return self._head(self._decoder.layer_norm(x[layout.answers]))

    def rows(self, row: int, count: int, frames: int) -> Tensor:
        """[count, frames]: cross-attention, averaged over the chosen heads."""
        weights = []
        for layer, heads in self._heads.items():
            memory, queries = self._windows[row][layer], self._log.read(layer, row, count)[heads]
            scores = queries @ memory.keys[0, heads].float().mT / math.sqrt(queries.shape[-1])
            if memory.bias is not None:
                scores += memory.bias[0, heads]
            weights.append(scores.softmax(dim=-1)[..., :frames])
        return torch.cat(weights).mean(dim=0)


def _remember(attention: Any, x: Tensor, stand_ins: Iterator[Memory], share: float) -> Memory:
    keys, values = (
        _split_heads(attention, project(x)).transpose(0, 1)[None]
        for project in (attention.k_proj, attention.v_proj)
    )
    padding = next(stand_ins, None)
    if padding is None or padding.bias is None:
        return Memory(keys, values)
    return Memory(
        torch.cat([keys, padding.keys], dim=2),
        torch.cat([values, padding.values], dim=2),
        pad(padding.bias + math.log(share), (len(x), 0)),
    )


def _split_heads(attention: Any, x: Tensor) -> Tensor:
    return x.view(-1, attention.num_heads, attention.head_dim)


def _attend(queries: Tensor, memory: Memory) -> Tensor:
    """[positions, heads, d] -> [positions, width]"""
    queries = queries.transpose(0, 1)[None]
    if queries.is_cpu and queries.dtype == torch.bfloat16:
        # The CPU's fused kernel leaves the bfloat16 instructions unused; two matrix products are faster.
        scores = (queries * queries.shape[-1] ** -0.5) @ memory.keys.mT
        mixed = (scores if memory.bias is None else scores.add_(memory.bias)).softmax(dim=-1) @ memory.values
    else:
        mixed = scaled_dot_product_attention(queries, memory.keys, memory.values, memory.bias)
    return mixed[0].transpose(0, 1).flatten(1)


def _feed_forward(layer: Any, x: Tensor) -> Tensor:
    return layer.fc2(gelu(layer.fc1(layer.final_layer_norm(x))))
