"""The keys and values of a window, with the centres that stand in for its padding."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_SCORES_AT_ONCE = 2**21
_GROWTH = 128  # frames; until a window outgrows its room, a step copies nothing and needs no new kernel


class Memory(NamedTuple):
    """What one attention layer reads: a window's frames, hidden room for more, and the centres."""

    keys: Tensor  # [heads, places, d]
    values: Tensor  # [heads, places, d]
    bias: Tensor  # [heads, 1, places]

    @classmethod
    def of(cls, keys: Tensor, values: Tensor) -> "Memory":
        """From [frames, heads, d]."""
        frames, heads, _ = keys.shape
        return cls(keys.transpose(0, 1), values.transpose(0, 1), keys.new_zeros(heads, 1, frames))

    def continued(self, settled: int, new: "Memory", padding: "Memory", missing: float) -> "Memory":
        """The first `settled` frames and then `new`, in this memory's own tensors if they have the size.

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
        return Memory(keys, values, bias)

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

    def weights(self, queries: Tensor, heads: list[int]) -> Tensor:
        """[all heads, positions, d] in float32 -> [heads, positions, places]"""
        return _weights(queries[heads], self.keys[heads].float(), self.bias[heads])


def _weights(queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
    scores = torch.bmm(queries, keys.mT)
    return torch.add(bias, scores, alpha=queries.shape[-1] ** -0.5, out=scores).softmax(dim=-1)


def _mix(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    return torch.bmm(_weights(queries, keys, bias), values)
