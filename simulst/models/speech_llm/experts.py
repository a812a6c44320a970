"""Qwen3-Omni's mixture of experts, without the syncs that would keep it out of a CUDA graph."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import grouped_mm, linear, silu

MAX_DENSE_TOKENS = 256
"""Up to here, running every expert takes about as long as reading their weights."""
_GATHER_COST = 3  # a gathered weight is read, written and read again


def grouped_mm_syncs(weight: Tensor) -> bool:
    """Only Hopper and B200 have a kernel for it, in bfloat16. Elsewhere the host loops over the experts."""
    return weight.is_cuda and not (
        weight.dtype == torch.bfloat16 and torch.cuda.get_device_capability(weight.device)[0] in (9, 10)
    )


class SparseExperts(nn.Module):
    def __init__(self, block: Any) -> None:
        """`block` is transformers' own, whose weights are shared."""
        super().__init__()
        self.router, self.top_k = block.gate.weight, block.gate.top_k
        self.gate_up, self.down = block.experts.gate_up_proj, block.experts.down_proj
        self._normalises, self._avoids_grouping = block.gate.norm_topk_prob, grouped_mm_syncs(self.down)
        self._ids = torch.arange(len(self.down), device=self.down.device)

    def forward(self, x: Tensor) -> Tensor:
        """[tokens, width]"""
        logits = linear(x, self.router)
        best, chosen = logits.topk(self.top_k, sorted=False)
        weights = best.softmax(dim=1) if self._normalises else logits.softmax(dim=1).gather(1, chosen)
        if not self._avoids_grouping or len(x) > MAX_DENSE_TOKENS:
            outputs = self._grouped(x, chosen)
        elif _GATHER_COST * chosen.numel() < len(self.down):
            outputs = self._gathered(x, chosen)
        else:
            outputs = self._dense(x, chosen)
        return torch.bmm(weights[:, None], outputs.view(len(x), self.top_k, -1))[:, 0]

    def _grouped(self, x: Tensor, chosen: Tensor) -> Tensor:
        """Sort the tokens by expert, and multiply each group with its expert's weights where they lie."""
        experts, order = chosen.flatten().sort()
        ends = torch.searchsorted(experts, self._ids, right=True, out_int32=True)
        hidden = _swiglu(grouped_mm(x[order // self.top_k], self.gate_up.mT, offs=ends))
        outputs = grouped_mm(hidden, self.down.mT, offs=ends)
        return torch.empty_like(outputs).index_copy_(0, order, outputs)

    def _gathered(self, x: Tensor, chosen: Tensor) -> Tensor:
        hidden = _swiglu(x[:, None, None] @ self.gate_up[chosen].mT)
        return hidden @ self.down[chosen].mT

    def _dense(self, x: Tensor, chosen: Tensor) -> Tensor:
        hidden = _swiglu(linear(x, self.gate_up.flatten(0, 1)).view(len(x), len(self.down), -1))
        outputs = torch.bmm(hidden.transpose(0, 1), self.down.mT)
        return outputs[chosen, torch.arange(len(x), device=x.device)[:, None]]


def _swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, dim=-1)
    return silu(gate).mul_(up)
