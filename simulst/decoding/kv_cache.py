"""Self-attention for many streams in one pass, over a cache that is written at explicit positions.

The streams' tokens are packed end to end, so the linear layers do no work on padding. Only attention
sees them as rows. Nothing here depends on a tensor's values, so a pass compiles to one graph.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


class Feed(NamedTuple):
    """One stream's part of a pass."""

    row: int
    start: int
    """The slot of the first token in its row of the cache."""
    tokens: Sequence[int]
    answers: int
    """How many of the last tokens need logits."""
    trunk: int = 0
    branches: Sequence[Sequence[int]] = ()
    """If the tokens are alternatives: the slots that each sees after the first `trunk`, its own last."""


class Layout(NamedTuple):
    """Where each packed token belongs."""

    tokens: Tensor  # [packed]
    rows: Tensor  # [packed]
    columns: Tensor  # [packed]: its place within its feed
    slots: Tensor  # [packed]: its place in the cache
    positions: Tensor  # [packed]: its place in its text, which is its slot unless the text branches
    answers: Tensor  # the packed tokens that need logits
    bias: Tensor  # [rows, 1, columns, slots]: minus infinity for what a token cannot see

    @classmethod
    def of(cls, feeds: Sequence[Feed], cache: "StaticCache") -> "Layout":
        width, length = max(len(f.tokens) for f in feeds), max(f.start + len(f.tokens) for f in feeds)
        seen = np.zeros((cache.keys.shape[1], 1, width, length), bool)
        seen[..., 0] = True  # padding must see something too
        places: list[tuple[int, ...]] = []
        answers: list[int] = []
        for row, start, tokens, answer_count, trunk, branches in feeds:
            for column, (token, branch) in enumerate(
                zip(tokens, branches or [()] * len(tokens), strict=True)
            ):
                before = trunk if branch else start + column + 1
                seen[row, 0, column, :before] = seen[row, 0, column, list(branch)] = True
                places.append((token, row, column, start + column, before + len(branch) - 1))
            answers += range(len(places) - answer_count, len(places))
        like = cache.keys
        bias = torch.from_numpy(np.where(seen, np.float32(0), np.float32(-np.inf))).to(like)
        packed = torch.tensor(places, device=like.device).T.contiguous()
        return cls._make([*packed, torch.tensor(answers, device=like.device), bias])


class StaticCache(NamedTuple):
    keys: Tensor  # [layers, rows, key heads, slots, d]
    values: Tensor

    @classmethod
    def empty(cls, like: Tensor, *shape: int) -> "StaticCache":
        """Hidden slots must be finite, but a single row reads none that it has not written."""
        make = like.new_empty if shape[1] == 1 else like.new_zeros
        return cls(make(shape), make(shape))

    def attend(self, layer: int, layout: Layout, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the keys and values, and attend to all before. In and out: [packed, heads, d]."""
        self.keys[layer][layout.rows, :, layout.slots] = keys
        self.values[layer][layout.rows, :, layout.slots] = values
        rows, _, columns, length = layout.bias.shape
        seen = self.keys[layer, :, :, :length], self.values[layer, :, :, :length]

        def mix(grid: Tensor) -> Tensor:
            mixed = scaled_dot_product_attention(grid.transpose(1, 2), *seen, layout.bias, enable_gqa=True)
            return mixed.transpose(1, 2)

        if rows == 1:  # packed is the row
            return mix(queries[None])[0]
        grid = queries.new_zeros(rows, columns, *queries.shape[1:])
        grid[layout.rows, layout.columns] = queries
        return mix(grid)[layout.rows, layout.columns]


class QueryLog(NamedTuple):
    """The queries of the positions that predict text, from which the alignment is rebuilt."""

    queries: Tensor  # [layers, rows, 1 + logged slots, heads, d]; place 0 takes what is not wanted
    firsts: Tensor  # [rows]: the first slot to log

    @classmethod
    def empty(cls, like: Tensor, firsts: Sequence[int], layers: int, length: int, *shape: int) -> "QueryLog":
        return cls(
            like.new_empty(layers, len(firsts), 1 + length, *shape), torch.tensor(firsts, device=like.device)
        )

    def record(self, layers: int | slice, layout: Layout, queries: Tensor) -> None:
        places = (layout.slots - self.firsts[layout.rows] + 1).clamp(min=0)
        self.queries[layers][..., layout.rows, places, :, :] = queries

    def read(self, layer: int, row: int, places: Sequence[int]) -> Tensor:
        """[heads, places, d] in float32, counted from the row's first."""
        return self.queries[layer, row, 1:][list(places)].transpose(0, 1).float()
