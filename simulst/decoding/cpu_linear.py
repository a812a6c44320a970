"""Linear layers with their weights laid out for the CPU's matrix kernels."""

import os
import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import nn

# oneDNN and torch each keep a kernel for every shape they meet, and window and text take ever new
# shapes: at the default of 1024 kernels that is a gigabyte. Both read these before their first kernel.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "64"}
_LEVELS = 127  # to each side of zero
_TINY = 1e-12
_FEW_TOKENS = 4  # the 8-bit kernel reads the weights again for every four
_VECTOR = 16  # that kernel reads whole vectors, even past the end of a row
_ROWS_AT_ONCE = 512


class PackedLinear(nn.Module):
    """`nn.Linear` has oneDNN reorder its weight on every call, which is most of a one-token pass."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: torch.Tensor, then: str = "none") -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._weight, self._bias, then, [], "none")


class WeightOnlyInt8Linear(PackedLinear):
    """In bfloat16, a pass over a few tokens is bound by reading the weights, so it reads an 8-bit copy."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear)
        self._int8_weight, self._scales = _quantize(linear.weight, linear.weight.dtype)

    def forward(self, inputs: torch.Tensor, then: str = "none") -> torch.Tensor:
        if inputs.shape[0] > _FEW_TOKENS or inputs.shape[1] % _VECTOR:
            return super().forward(inputs, then)
        outputs = torch._weight_int8pack_mm(inputs, self._int8_weight, self._scales)
        if self._bias is not None:
            outputs += self._bias
        return nn.functional.gelu(outputs) if then == "gelu" else outputs


class Int8Linear(nn.Module):
    """8-bit products, with a scale for each row of the weight and for each token.

    A token's result does not depend on the others in its pass.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # Without AVX-512 VNNI, pairs of products are summed in 16 bits, so one factor must lose a bit.
        # The weights miss it less than the inputs, which have outliers.
        levels = _LEVELS if torch.cpu.get_capabilities().get("avx512_vnni") else 64
        int8_weight, scales = _quantize(linear.weight, torch.float32, levels)
        with warnings.catch_warnings(action="ignore"):  # see `has_int8`
            weight = torch._make_per_channel_quantized_tensor(
                int8_weight, scales, torch.zeros_like(scales).long(), 0
            )
        self._weight = torch.ops.quantized.linear_prepack(weight, None)
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().float()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        peaks = inputs.abs().amax(dim=-1, keepdim=True)  # if it is 0, so is its product with any sum
        sums = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default(
            inputs / peaks, 1 / _LEVELS, _LEVELS + 1, self._weight
        )
        return torch.addcmul(self._bias, sums, peaks, out=sums)


def with_gelu(linear: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """oneDNN applies it while the product is still in registers."""
    return linear(inputs, "gelu") if isinstance(linear, PackedLinear) else nn.functional.gelu(linear(inputs))


def pack_linears(
    module: nn.Module, *children: str, kind: Callable[[nn.Linear], nn.Module] = PackedLinear
) -> None:
    """Pack the linear layers in the named children of `module`, or in all, where the processor can."""
    for variable, capacity in _KERNEL_CACHES.items():
        os.environ.setdefault(variable, capacity)
    for name in children or [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if not isinstance(child, nn.Linear):
            pack_linears(child, kind=kind)
        elif child.weight.device.type == "cpu" and _works(kind, child.weight.dtype):
            setattr(module, name, kind(child))


def pack_encoder_decoder(network: nn.Module, precision: str) -> None:
    """Only the decoder and its head meet passes of a few tokens."""
    if precision == "bfloat16" and has_bfloat16():
        few_tokens = [name for name, _ in network.named_children() if name != "encoder"]
        pack_linears(network, *few_tokens, kind=WeightOnlyInt8Linear)
    pack_linears(network, kind=Int8Linear if precision == "int8" else PackedLinear)
    if precision == "int8":
        network.float()  # all that is not a linear layer


@cache
def _works(kind: Callable[[nn.Linear], nn.Module], dtype: torch.dtype) -> bool:
    """These operators are private, so any release of torch may drop or change them."""
    try:
        linear = nn.Linear(64, 64, device="meta")  # `to_empty` would import sympy, which takes 0.4 s
        linear.weight, linear.bias = (
            nn.Parameter(torch.ones(x, dtype=dtype), False) for x in ((64, 64), (64,))
        )
        if kind is not Int8Linear and not _can_pack(dtype):
            return False
        inputs = torch.ones(1, 64, dtype=torch.float32 if kind is Int8Linear else dtype)
        return bool(((kind(linear)(inputs) - 65).abs() < 2).all())
    except (AttributeError, RuntimeError, TypeError):
        return False


def has_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def has_int8() -> bool:
    """torch has deprecated FBGEMM's kernels, but their successors gain nothing without VNNI."""
    has_kernels = torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(
        torch, "_make_per_channel_quantized_tensor"
    )
    return has_kernels and bool(torch.cpu.get_capabilities().get("avx2"))


def _quantize(
    weight: torch.Tensor, scale_dtype: torch.dtype, levels: int = _LEVELS
) -> tuple[torch.Tensor, torch.Tensor]:
    """The weight in int8, and the scale of each row."""
    int8_weight = torch.empty_like(weight, dtype=torch.int8)
    scales = torch.empty(len(weight), dtype=scale_dtype)
    # In blocks, so that the steps between stay in the processor's cache.
    for rows, quantized, scale in zip(
        *(x.split(_ROWS_AT_ONCE) for x in (weight, int8_weight, scales)), strict=True
    ):
        exact = rows.detach().float()
        scale.copy_(exact.abs().amax(dim=1).clamp_(min=_TINY) / levels)
        quantized.copy_((exact / scale.float()[:, None]).round_().clamp_(-levels, levels))
    return int8_weight, scales


def _can_pack(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32 and torch.cpu.get_capabilities()["architecture"] == "x86_64"
