"""The attention rows that the policy reads, rebuilt from logged queries and cached keys.

The passes use fused attention, which yields no weights. Only the rows of the text are needed, so they are
computed again afterwards, in float32, for all chosen layers and many streams at once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from simulst.decoding.buckets import Buckets, batches, padded
from simulst.decoding.cuda_graphs import Executor
from simulst.decoding.kv_cache import KVCache
from simulst.decoding.logits import NotFinite

Heads = tuple[tuple[int, int], ...]
"""Pairs of a decoder layer and a head, whose attention is averaged."""

_ROWS_PER_PIECE = 32
_PIECES_PER_STREAM, _MAX_PIECES = 4, 32
_SCORES_AT_ONCE = 2**24

ReadKeys = Callable[[Tensor, Tensor, Tensor, Tensor, int], tuple[Tensor, Tensor]]
"""layers and KV heads [heads, 1], rows [pieces], the queries' slots [pieces, n], and a length ->
keys [heads, pieces, length, d] and a bias that broadcasts to [heads, pieces, n, length]."""


class RowsRequest(NamedTuple):
    row: int
    slots: Sequence[int]
    """Of the tokens whose attention is wanted."""
    log_from: int
    length: int
    """How many keys they can see."""
    columns: slice
    """The keys that are audio."""
    heads: Heads

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.slots), self.columns.stop - self.columns.start


class _Piece(NamedTuple):
    """On a GPU, a long text is rebuilt in pieces of one size."""

    request: RowsRequest
    target: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class _HeadIndex:
    """The KV heads that the chosen heads read."""

    layers: Tensor  # [KV heads, 1]
    kv_heads: Tensor  # [KV heads, 1]
    weights: Tensor  # [KV heads, query heads of each]: their share of the mean


class AttentionRows:
    def __init__(
        self, cache: KVCache, read_keys: ReadKeys, executor: Executor, lengths: Sequence[int]
    ) -> None:
        self._cache, self._read_keys, self._lengths = cache, read_keys, lengths
        self._rebuild = executor.wrap(self._compute)
        self._indices: dict[Heads, _HeadIndex] = {}
        self._buckets: Buckets | None = None
        if executor.uses_buckets:
            pieces = min(_PIECES_PER_STREAM * max(4, cache.n_rows), _MAX_PIECES)
            self._buckets = Buckets(pieces, lengths, pieces * lengths[-1])

    def __call__(self, requests: Sequence[RowsRequest]) -> list[NDArray[np.float32]]:
        """For each request, [slots, columns]."""
        results = [np.empty(request.shape, np.float32) for request in requests]
        pieces: dict[Heads, list[_Piece]] = defaultdict(list)
        for request, result in zip(requests, results, strict=True):
            size = _ROWS_PER_PIECE if self._buckets else len(result)
            for part in (slice(start, start + size) for start in range(0, len(result), size)):
                pieces[request.heads].append(
                    _Piece(request._replace(slots=request.slots[part]), result[part])
                )
        for alike in pieces.values():
            for batch, length in batches(alike, lambda piece: piece.request.length, self._buckets):
                rebuilt = self._run([piece.request for piece in batch], length).cpu().numpy()
                for (request, target), weights in zip(batch, rebuilt, strict=True):
                    target[:] = weights[: len(target), request.columns]
        if not all(np.isfinite(result).all() for result in results):
            raise NotFinite
        return results

    def exercise(self, rng: np.random.Generator, choices: Iterable[Heads]) -> None:
        cache = self._cache
        for heads in choices:
            for count, length in self._buckets or ():
                rows = rng.integers(cache.n_rows, size=count).tolist()
                slots = rng.integers(min(length, cache.n_logged), size=_ROWS_PER_PIECE).tolist()
                self._run([RowsRequest(row, slots, 0, length, slice(0), heads) for row in rows], length)

    def _run(self, pieces: Sequence[RowsRequest], length: int) -> Tensor:
        size = _ROWS_PER_PIECE if self._buckets else len(pieces[0].slots)
        places = np.array([(each.row, each.log_from, *padded(each.slots, size)) for each in pieces], np.int64)
        return self._rebuild(places, heads=self._index(pieces[0].heads), length=length)

    def _index(self, heads: Heads) -> _HeadIndex:
        if heads not in self._indices:
            shape, device = self._cache.shape, self._cache.outputs.device
            weights = torch.zeros(shape.layers, shape.heads)
            weights[tuple(zip(*heads, strict=True))] = 1 / len(heads)
            weights = weights.view(shape.layers, shape.kv_heads, -1)
            is_read = weights.any(dim=2)
            parts = (*is_read.nonzero().split(1, dim=1), weights[is_read])
            self._indices[heads] = _HeadIndex(*(part.to(device) for part in parts))
        return self._indices[heads]

    def _compute(self, places: Tensor, heads: _HeadIndex, length: int) -> Tensor:
        """[pieces, n, length]. The heads go in as few groups as memory allows."""
        rows, slots, shape = places[:, 0], places[:, 2:], self._cache.shape
        log_slots, logged = slots - places[:, 1:2], self._cache.queries.unflatten(3, (shape.kv_heads, -1))
        per_head = len(places) * length * max(slots.shape[1] * heads.weights.shape[1], shape.head_dim)
        groups = (each.split(max(1, _SCORES_AT_ONCE // per_head)) for each in vars(heads).values())
        total = places.new_zeros(*slots.shape, length, dtype=torch.float32)
        for layers, kv_heads, weights in zip(*groups, strict=True):
            keys, bias = self._read_keys(layers, kv_heads, rows, slots, length)
            # [heads, pieces, n, query heads of each, d]
            queries = logged[layers[..., None], rows[:, None], log_slots, kv_heads[..., None]].float()
            scores = (queries.flatten(2, 3) * shape.head_dim**-0.5) @ keys.float().mT
            scores = scores.unflatten(2, queries.shape[2:4]).add_(bias[..., None, :])
            total += scores.softmax(dim=-1).mul_(weights[:, None, None, :, None]).sum(dim=(0, 3))
        return total
