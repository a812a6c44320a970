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

    keys: Tensor  # [1, heads, places, d]
    values: Tensor  # [1, heads, places, d]
    bias: Tensor  # [1, heads, 1, places]

    @classmethod
    def of(cls, keys: Tensor, values: Tensor) -> "Memory":
        """From [frames, heads, d]."""
        keys, values = keys.transpose(0, 1)[None], values.transpose(0, 1)[None]
        return cls(keys, values, keys.new_zeros(1, keys.shape[1], 1, keys.shape[2]))

    def continued(self, settled: int, new: "Memory", padding: "Memory", missing: float) -> "Memory":
        """The first `settled` frames and then `new`, in this memory's own tensors if they have the size.

        `padding` stands in for the `missing` share of 30 s.
        """
        end = settled + new.keys.shape[2]
        room = math.ceil(end / _GROWTH) * _GROWTH
        places = room + padding.keys.shape[2]
        keys, values, bias = self
        if keys.shape[2] != places:
            blank = keys.new_zeros(1, keys.shape[1], room - settled, keys.shape[3])
            keys = torch.cat([keys[:, :, :settled], blank, padding.keys], dim=2)
            values = torch.cat([values[:, :, :settled], blank, padding.values], dim=2)
            bias = keys.new_empty(1, keys.shape[1], 1, places)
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


def _mix(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    return (queries @ keys.mT).add_(bias).softmax(dim=-1) @ values
