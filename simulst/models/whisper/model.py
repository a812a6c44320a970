"""Whisper's layers, which run on the audio that is there instead of on 30 s.

transformers has such a class too, but importing it takes longer than loading whisper-small.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from simulst.decoding.cpu_linear import with_gelu
from simulst.decoding.kv_cache import KVCache, Layout
from simulst.models.weights import EmptyEmbedding, EmptyLinear, Slot

FRAME = 320
"""Samples per encoder frame."""

EncoderAttention = Callable[[int, Tensor, Tensor], Tensor]
"""A layer's number, queries [frames, heads, d], keys and values [frames, 2 * heads, d] -> [frames, width]"""
AudioAttention = Callable[[int, Tensor], Tensor]
"""A decoder layer's number and queries [tokens, heads, d] -> [tokens, width]"""

_FUSED = re.compile(r"(.*\.)(qkv|kv)_proj\.(weight|bias)")


@dataclass(frozen=True)
class Sizes:
    """Under the names and with the defaults of config.json."""

    d_model: int = 384
    encoder_layers: int = 4
    decoder_layers: int = 4
    encoder_attention_heads: int = 6
    decoder_attention_heads: int = 6
    encoder_ffn_dim: int = 1536
    decoder_ffn_dim: int = 1536
    num_mel_bins: int = 80
    vocab_size: int = 51865
    max_source_positions: int = 1500
    max_target_positions: int = 448

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Sizes":
        return cls(**{field.name: config.get(field.name, field.default) for field in fields(cls)})


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, **place: Any) -> None:
        super().__init__()
        self.heads, self.head_dim = heads, width // heads
        self.qkv_proj = EmptyLinear(width, 3 * width, **place)
        self.out_proj = EmptyLinear(width, width, **place)

    def project(self, x: Tensor) -> Any:
        """The queries, and the keys and values."""
        return self.qkv_proj(x).view(len(x), -1, self.head_dim).split((self.heads, 2 * self.heads), dim=1)


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int, **place: Any) -> None:
        super().__init__()
        self.heads, self.head_dim = heads, width // heads
        self.q_proj = EmptyLinear(width, width, **place)
        self.kv_proj = EmptyLinear(width, 2 * width, **place)
        self.out_proj = EmptyLinear(width, width, **place)


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, **place: Any) -> None:
        super().__init__()
        self.self_attn_layer_norm = nn.LayerNorm(width, **place)
        self.self_attn = SelfAttention(width, heads, **place)
        self.final_layer_norm = nn.LayerNorm(width, **place)
        self.fc1, self.fc2 = EmptyLinear(width, hidden, **place), EmptyLinear(hidden, width, **place)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.fc2(with_gelu(self.fc1, self.final_layer_norm(x)))


class DecoderLayer(Layer):
    def __init__(self, width: int, heads: int, hidden: int, **place: Any) -> None:
        super().__init__(width, heads, hidden, **place)
        self.encoder_attn_layer_norm = nn.LayerNorm(width, **place)
        self.encoder_attn = CrossAttention(width, heads, **place)


class Encoder(nn.Module):
    def __init__(self, sizes: Sizes, **place: Any) -> None:
        super().__init__()
        width, shape = sizes.d_model, (sizes.encoder_attention_heads, sizes.encoder_ffn_dim)
        self.conv1 = nn.Conv1d(sizes.num_mel_bins, width, 3, padding=1, **place)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1, **place)
        self.embed_positions = EmptyEmbedding(sizes.max_source_positions, width, **place)
        self.layers: Any = nn.ModuleList(Layer(width, *shape, **place) for _ in range(sizes.encoder_layers))
        self.layer_norm = nn.LayerNorm(width, **place)

    def convolve(self, mels: Tensor) -> Tensor:
        """[clips, bins, 2 * frames] -> [clips, frames, width]. Each frame sees one to each side."""
        return gelu(self.conv2(gelu(self.conv1(mels)))).mT

    def forward(self, x: Tensor, attend: EncoderAttention) -> Tensor:
        """[frames, width], with their positions added."""
        for index, layer in enumerate(self.layers):
            attention = layer.self_attn
            x = x + attention.out_proj(attend(index, *attention.project(layer.self_attn_layer_norm(x))))
            x = x + layer.feed_forward(x)
        return self.layer_norm(x)


class Decoder(nn.Module):
    def __init__(self, sizes: Sizes, **place: Any) -> None:
        super().__init__()
        width, shape = sizes.d_model, (sizes.decoder_attention_heads, sizes.decoder_ffn_dim)
        self.embed_tokens = EmptyEmbedding(sizes.vocab_size, width, **place)
        self.embed_positions = EmptyEmbedding(sizes.max_target_positions, width, **place)
        self.layers: Any = nn.ModuleList(
            DecoderLayer(width, *shape, **place) for _ in range(sizes.decoder_layers)
        )
        self.layer_norm = nn.LayerNorm(width, **place)
        self.head = EmptyLinear(width, sizes.vocab_size, bias=False, **place)
        self.head.weight = self.embed_tokens.weight

    def audio_keys_values(self, encoded: Tensor) -> Iterator[Tensor]:
        """[frames, 2 * heads, d] for each layer's cross-attention."""
        for layer in self.layers:
            yield layer.encoder_attn.kv_proj(encoded).view(len(encoded), -1, layer.encoder_attn.head_dim)

    def forward(self, layout: Layout, cache: KVCache, attend_audio: AudioAttention) -> Tensor:
        """The queries that are logged are those of the cross-attention."""
        x, logged = self.embed_tokens(layout.tokens) + self.embed_positions(layout.positions), []
        for index, layer in enumerate(self.layers):
            own, cross = layer.self_attn, layer.encoder_attn
            x = x + own.out_proj(cache.attend(index, layout, *own.project(layer.self_attn_layer_norm(x))))
            logged.append(cross.q_proj(layer.encoder_attn_layer_norm(x)).view(len(x), -1, cross.head_dim))
            x = x + cross.out_proj(attend_audio(index, logged[-1]))
            x = x + layer.feed_forward(x)
        cache.log_queries(slice(None), layout, torch.stack(logged))
        return self.layer_norm(x)


class WhisperModel(nn.Module):
    def __init__(self, sizes: Sizes, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.sizes, self.device = sizes, device
        self.encoder = Encoder(sizes, device=device, dtype=dtype)
        self.decoder = Decoder(sizes, device=device, dtype=dtype)
        self.requires_grad_(False)

    @property
    def dtype(self) -> torch.dtype:
        return self.encoder.layer_norm.weight.dtype

    def published(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Each weight, or part of a fused one, under its name in a checkpoint."""
        for name, weight in self.named_parameters("model"):
            if fused := _FUSED.fullmatch(name):
                module, letters, kind = fused.groups()
                for letter, part in zip(letters, weight.chunk(len(letters)), strict=True):
                    if (letter, kind) != ("k", "bias"):
                        yield f"{module}{letter}_proj.{kind}", part
            else:
                yield name, weight

    def slots(self) -> list[Slot]:
        return [Slot.of(weight, name) for name, weight in self.published()]
