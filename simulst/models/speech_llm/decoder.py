"""A SpeechLLM's decoder layers over our KV cache, in a third of the kernels of transformers' own forward."""

from typing import Any

import torch
from torch import Tensor, nn

from simulst.decoding.kv_cache import SPARE, KVCache, Layout


class TextDecoder:
    """Each layer must have a fused `qkv_proj`, and may have a `qk_norm`."""

    def __init__(self, modules: Any, cache: KVCache, audio_token: int) -> None:
        self._modules, self._cache, self._audio_token = modules, cache, audio_token
        like = cache.outputs
        self.audio = like.new_zeros(cache.n_rows, cache.n_slots + 1, cache.shape.width)
        """The audio's embeddings, in the slots of their placeholders."""
        cos, sin = modules.rotary_emb(like, torch.arange(cache.n_slots, device=like.device)[None])
        self._rotation = torch.stack([cos[0], sin[0]]).unflatten(2, (1, 2, -1))
        self._rotation[1, :, :, 0].neg_()

    def __call__(self, layout: Layout) -> Tensor:
        cache, (_, heads, kv_heads, head_dim, _) = self._cache, self._cache.shape
        is_audio = (layout.tokens == self._audio_token) & (layout.log_slots == SPARE)
        x = self.audio[layout.rows, layout.slots].where(
            is_audio[:, None], self._modules.embed_tokens(layout.tokens)
        )
        cos, sin = self._rotation[:, layout.positions].unbind()  # [tokens, 1, 2 halves, rotated / 2]
        for index, layer in enumerate(self._modules.layers):
            attention = layer.self_attn
            qkv = attention.qkv_proj(layer.input_layernorm(x)).view(len(x), -1, head_dim)
            if hasattr(attention, "qk_norm"):
                attention.qk_norm(qkv)
            halves = qkv[:, : heads + kv_heads, : 2 * cos.shape[-1]].unflatten(2, (2, -1))
            torch.addcmul(halves * cos, halves.flip(2), sin, out=halves)  # RoPE
            queries, keys_values = qkv[:, :heads], qkv[:, heads:]
            cache.log_queries(index, layout, queries)
            x += attention.o_proj(cache.attend(index, layout, queries, keys_values))
            x += layer.mlp(layer.post_attention_layernorm(x))
        return self._modules.norm(x)

    def read_keys(
        self, layers: Tensor, kv_heads: Tensor, rows: Tensor, slots: Tensor, length: int
    ) -> tuple[Tensor, Tensor]:
        is_future = torch.arange(length, device=slots.device) > slots[..., None]
        return self._cache.keys_values[layers, rows, kv_heads, :length], torch.where(
            is_future, -torch.inf, 0.0
        )


class QKNorm(nn.Module):
    """The RMS norms of each query and key head together, applied in place."""

    def __init__(self, attention: Any, heads: int, kv_heads: int) -> None:
        super().__init__()
        weights = attention.q_norm.weight.expand(heads, -1), attention.k_norm.weight.expand(kv_heads, -1)
        self._weight, self._eps = torch.cat(weights), attention.q_norm.variance_epsilon

    def forward(self, qkv: Tensor) -> None:
        # The values are normalised too, for nothing: that is cheaper than a copy without them.
        normed, count = nn.functional.rms_norm(qkv, qkv.shape[2:], eps=self._eps), len(self._weight)
        torch.mul(normed[:, :count], self._weight, out=qkv[:, :count])


def use_fused_norms(modules: Any) -> None:
    """torch's RMS norm is one kernel, and transformers' is eight."""
    places = [
        (layer, f"{name}_layernorm") for layer in modules.layers for name in ("input", "post_attention")
    ]
    for parent, name in [*places, (modules, "norm")]:
        slow = getattr(parent, name)
        fused = nn.RMSNorm(slow.weight.shape, slow.variance_epsilon, device="meta")
        fused.weight = slow.weight
        setattr(parent, name, fused)


def fuse_qkv(attention: Any) -> None:
    """Replace the three projections with one `qkv_proj`."""
    parts = [attention._modules.pop(f"{letter}_proj") for letter in "qkv"]
    has_bias = parts[0].bias is not None
    fused = nn.Linear(parts[0].in_features, sum(part.out_features for part in parts), has_bias, device="meta")
    for name in ("weight", "bias")[: 1 + has_bias]:
        setattr(fused, name, nn.Parameter(torch.cat([getattr(part, name) for part in parts]), False))
    attention.qkv_proj = fused
