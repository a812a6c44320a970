"""Linear layers with their weights laid out for the CPU's matrix kernels."""

import os
from typing import Any

import torch
from torch import nn

# oneDNN and torch each keep a kernel for every shape they meet, and window and text take ever new
# shapes: at the default of 1024 kernels that is a gigabyte. Both read these before their first kernel.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "64"}
_TINY = 1e-12


class PackedLinear(nn.Module):
    """`nn.Linear` has oneDNN reorder its weight on every call, which is most of a one-token pass."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._weight, self._bias, "none", [], "")


class Int8Linear(nn.Module):
    """8-bit products, with a scale for each row of the weight and for each token.

    A token's result does not depend on the others in its pass.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit inputs would overflow.
        self._levels = 127 if has_vnni() else 63
        self._scales = weight.abs().amax(dim=1).clamp(min=_TINY) / 127
        whole = (weight / self._scales[:, None]).round_()
        self._weight = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        # The kernels want unsigned inputs. Adding the half makes truncation round.
        self._shift = torch.tensor(self._levels + 1.5)
        self._unshift = -(self._levels + 1) * whole.sum(dim=1) * self._scales
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        steps = inputs.abs().amax(dim=-1, keepdim=True).div_(self._levels).add_(_TINY)
        whole = torch.addcdiv(self._shift, inputs, steps).to(torch.uint8)
        weight = (self._weight, self._scales, self._zeros, self._unshift)
        sums = torch.ops.onednn.qlinear_pointwise.default(
            whole, 1.0, 0, *weight, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, sums, steps, out=sums)


def pack_linears(module: nn.Module, *children: str, int8: bool = False) -> None:
    """Pack the linear layers in the named children of `module`, or in all, where the processor can."""
    for variable, capacity in _KERNEL_CACHES.items():
        os.environ.setdefault(variable, capacity)
    for name in children or [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if not isinstance(child, nn.Linear):
            pack_linears(child, int8=int8)
        elif _can_pack(child.weight):
            setattr(module, name, Int8Linear(child) if int8 else PackedLinear(child))


def has_vnni() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_vnni") or features.get("avx_vnni"))


def precision_of(network: Any) -> str:
    is_int8 = any(isinstance(module, Int8Linear) for module in network.modules())
    return "int8" if is_int8 else str(network.dtype).removeprefix("torch.")


def _can_pack(weight: torch.Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32 and torch.cpu.get_capabilities()["architecture"] == "x86_64"
