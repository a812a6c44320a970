"""The keys and values of a window, with a stand-in for its padding.

Whisper was trained on padded windows and loops when the padding is simply cut off. But the keys and
values of padding frames hardly depend on the speech before them. So one padded clip is encoded once,
each head's padding keys are clustered, and the centres stand in for the padding of every window:
a centre that replaces n keys has log n added to its score.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_CENTRES = 128
_CLUSTERING_ROUNDS = 4
_SCORES_AT_ONCE = 2**21
_GROWTH = 128  # frames; until a window outgrows its room, a step copies nothing and needs no new kernel


class Memory(NamedTuple):
    """What one attention layer reads: a window's frames, hidden room for more, and the centres."""

    keys: Tensor  # [1, heads, places, d]
    values: Tensor  # [1, heads, places, d]
    bias: Tensor  # [1, heads, 1, places]

    @classmethod
    def of(cls, keys: Tensor, values: Tensor) -> "Memory":
        """From [frames, heads, d]."""
        keys, values = keys.transpose(0, 1)[None], values.transpose(0, 1)[None]
        return cls(keys, values, torch.zeros_like(keys[..., :1].mT))

    def continued(self, settled: int, new: "Memory", padding: "Memory", missing: float) -> "Memory":
        """The first `settled` frames and then `new`, in this memory's own tensors if they have the size.

        `padding` stands in for the `missing` share of 30 s.
        """
        end = settled + new.keys.shape[2]
        room = math.ceil(end / _GROWTH) * _GROWTH
        keys, values, bias = self
        if keys.shape[2] != room + _CENTRES:
            blank = keys.new_zeros(1, keys.shape[1], room - settled, keys.shape[3])
            keys = torch.cat([keys[:, :, :settled], blank, padding.keys], dim=2)
            values = torch.cat([values[:, :, :settled], blank, padding.values], dim=2)
            bias = keys.new_empty(1, keys.shape[1], 1, room + _CENTRES)
        keys[:, :, settled:end], values[:, :, settled:end] = new.keys, new.values
        bias[..., :end], bias[..., end:room] = 0, -math.inf
        bias[..., room:] = padding.bias + (math.log(missing) if missing else -math.inf)
        return Memory(keys, values, bias)

    def attend(self, queries: Tensor) -> Tensor:
        """[positions, heads, d] -> [positions, width]"""
        queries = queries.transpose(0, 1)[None]
        if queries.is_cpu and queries.dtype == torch.bfloat16:
            # The CPU's fused kernel leaves the bfloat16 instructions unused. Two matrix products are
            # faster, as long as their scores stay in the processor's cache.
            queries, heads = queries * queries.shape[-1] ** -0.5, queries.shape[1]
            group = max(1, _SCORES_AT_ONCE // (queries.shape[2] * self.keys.shape[2]))
            if group >= heads:
                mixed = _mix(queries, *self)
            else:
                mixed = torch.cat(list(map(_mix, *(x.split(group, dim=1) for x in (queries, *self)))), dim=1)
        else:
            mixed = scaled_dot_product_attention(queries, *self)
        return mixed[0].transpose(0, 1).flatten(1)

    def weights(self, queries: Tensor, heads: list[int]) -> Tensor:
        """[all heads, positions, d] in float32 -> [heads, positions, places]"""
        scores = queries[heads] @ self.keys[0, heads].float().mT / math.sqrt(queries.shape[-1])
        return (scores + self.bias[0, heads]).softmax(dim=-1)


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


def _mix(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    return (queries @ keys.mT).add_(bias).softmax(dim=-1) @ values
