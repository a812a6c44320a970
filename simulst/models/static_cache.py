"""Self-attention for many streams in one pass, over a cache that is written at explicit positions.

The streams' tokens are packed end to end, so the linear layers do no work on padding. Only attention
sees them as rows. Nothing here depends on a tensor's values, so a pass compiles to one graph.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


class Feed(NamedTuple):
    """One stream's part of a pass."""

    row: int
    start: int
    """The position of the first token."""
    tokens: Sequence[int]
    answers: int
    """How many of the last tokens need logits."""


class Layout(NamedTuple):
    """Where each packed token belongs."""

    tokens: Tensor  # [packed]
    rows: Tensor  # [packed]
    columns: Tensor  # [packed]: its place within its feed
    positions: Tensor  # [packed]: its place within its stream
    answers: Tensor  # the packed tokens that need logits
    bias: Tensor  # [rows, 1, columns, positions]: minus infinity for the future

    @classmethod
    def of(cls, feeds: Sequence[Feed], cache: "StaticCache") -> "Layout":
        places: list[tuple[int, int, int, int]] = []
        answers: list[int] = []
        for feed in feeds:
            places += [(token, feed.row, n, feed.start + n) for n, token in enumerate(feed.tokens)]
            answers += range(len(places) - feed.answers, len(places))
        _, rows, _, _, _ = cache.keys.shape
        device = cache.keys.device
        packed = torch.tensor(places, device=device).T.contiguous()
        reach = packed.new_zeros(rows, max(len(feed.tokens) for feed in feeds))
        reach[packed[1], packed[2]] = packed[3]
        future = torch.arange(max(place[3] for place in places) + 1, device=device) > reach[:, None, :, None]
        bias = torch.zeros_like(future, dtype=cache.keys.dtype).masked_fill_(future, -torch.inf)
        return cls(packed[0], packed[1], packed[2], packed[3], torch.tensor(answers, device=device), bias)


class StaticCache(NamedTuple):
    keys: Tensor  # [layers, rows, key heads, positions, d]
    values: Tensor

    @classmethod
    def empty(cls, like: Tensor, *shape: int) -> "StaticCache":
        return cls(like.new_zeros(shape), like.new_zeros(shape))

    def attend(self, layer: int, layout: Layout, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the keys and values, and attend to all before. In and out: [packed, heads, d]."""
        self.keys[layer][layout.rows, :, layout.positions] = keys
        self.values[layer][layout.rows, :, layout.positions] = values
        rows, _, columns, length = layout.bias.shape
        grid = queries.new_zeros(rows, columns, *queries.shape[1:])
        grid[layout.rows, layout.columns] = queries
        seen = self.keys[layer, :, :, :length], self.values[layer, :, :, :length]
        mixed = scaled_dot_product_attention(grid.transpose(1, 2), *seen, layout.bias, enable_gqa=True)
        return mixed[layout.rows, :, layout.columns]


class QueryLog(NamedTuple):
    """The queries of the positions that predict text, from which the alignment is rebuilt."""

    queries: Tensor  # [layers, rows, 1 + logged positions, heads, d]; place 0 takes what is not wanted
    firsts: Tensor  # [rows]: the first position to log

    @classmethod
    def empty(cls, like: Tensor, firsts: Sequence[int], layers: int, length: int, *shape: int) -> "QueryLog":
        return cls(
            like.new_empty(layers, len(firsts), 1 + length, *shape), torch.tensor(firsts, device=like.device)
        )

    def record(self, layer: int, layout: Layout, queries: Tensor) -> None:
        places = (layout.positions - self.firsts[layout.rows] + 1).clamp(min=0)
        self.queries[layer][layout.rows, places] = queries

    def read(self, layer: int, row: int, count: int) -> Tensor:
        """[heads, count, d], in float32"""
        return self.queries[layer, row, 1 : 1 + count].transpose(0, 1).float()
