"""Qwen3-Omni's features and audio encoder for a padded batch.

transformers' own forward asks the device for the lengths in every layer, so it cannot be a CUDA graph.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, pad, scaled_dot_product_attention

from simulst.models.log_mel import HOP, Spectrogram, is_padding

MELS_PER_SECOND, TOKENS_PER_SECOND, MELS_PER_TOKEN = 100, 13, 8


class Qwen3OmniEncoder:
    """Each layer must have a fused `qkv_proj`."""

    def __init__(self, tower: Any) -> None:
        self._tower, self._spectrogram = tower, Spectrogram(tower.num_mel_bins, tower.device)
        self._block = tower.n_window_infer // MELS_PER_SECOND * TOKENS_PER_SECOND  # attention stays within

    def __call__(self, audio: Tensor, lengths: Tensor) -> Tensor:
        tower, frames = self._tower, lengths // HOP
        x = self._subsample(self._log_mels(audio, lengths).to(tower.dtype), frames)
        rest = (frames % MELS_PER_SECOND + MELS_PER_TOKEN - 1) // MELS_PER_TOKEN
        block = min(x.shape[1], self._block)
        spare = -x.shape[1] % block
        is_hidden = is_padding(frames // MELS_PER_SECOND * TOKENS_PER_SECOND + rest, x.shape[1] + spare)
        # Fused attention would copy, in every layer, a mask whose rows do not start at multiples of 16.
        attn_mask = x.new_zeros(is_hidden.numel() // block, 1, 1, block + -block % 16)[..., :block]
        attn_mask.masked_fill_(is_hidden.view(attn_mask.shape), torch.finfo(x.dtype).min / 2)
        for layer in tower.layers:
            attention = layer.self_attn
            qkv = attention.qkv_proj(layer.self_attn_layer_norm(x))
            qkv = (pad(qkv, (0, 0, 0, spare)) if spare else qkv).view(
                -1, block, 3, attention.num_heads, attention.head_dim
            )
            queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind()
            mixed = scaled_dot_product_attention(queries, keys, values, attn_mask).transpose(1, 2)
            x += attention.out_proj(mixed.reshape(len(x), -1, x.shape[2])[:, : x.shape[1]])
            x += layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return tower.proj2(tower.act(tower.proj1(tower.ln_post(x))))

    def _log_mels(self, audio: Tensor, lengths: Tensor) -> Tensor:
        """[clips, bins, frames of whole seconds]. Each clip is mirrored at its end, as if it were alone."""
        frames = audio.shape[1] // HOP
        frames += -frames % MELS_PER_SECOND
        last, places = lengths[:, None] - 1, torch.arange((frames + 1) * HOP, device=audio.device)
        mirrored = audio.gather(1, (last - (places - last).abs()).clamp(min=0))
        return self._spectrogram(mirrored, lengths // HOP)[..., :frames]

    def _subsample(self, mels: Tensor, frames: Tensor) -> Tensor:
        """[clips, tokens, width]. The convolutions and the positions start again every second."""
        tower, clips = self._tower, len(mels)
        x = mels.unflatten(2, (-1, MELS_PER_SECOND)).transpose(1, 2).flatten(0, 1)[:, None]
        for conv in (tower.conv2d1, tower.conv2d2):
            x, frames = gelu(conv(x)), (frames + 1) // 2
            # The last second is filled with silence, unless it is the only one: then zeros follow it.
            x.unflatten(0, (clips, -1)).masked_fill_(is_padding(frames, x.shape[3])[:, None, None, None], 0)
        x = tower.conv_out(gelu(tower.conv2d3(x)).permute(0, 3, 1, 2).flatten(2))
        return (x + tower.positional_embedding(TOKENS_PER_SECOND).to(x.dtype)).view(clips, -1, x.shape[2])
