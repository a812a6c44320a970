"""Phi-4's features and Conformer for a padded batch.

transformers' own forward adds its padding mask to the scores instead of masking, so it is right only for
a single unpadded clip. This one runs the same layers with a real mask.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from simulst.models.log_mel import HOP, KALDI_FULL_SCALE, WINDOW, is_padding, kaldi_power

_BLOCK = 500  # tokens; longer audio is encoded in blocks that do not see each other


class Phi4Encoder:
    def __init__(self, tower: Any, mel_filters: Tensor) -> None:
        self._tower, self._mel_filters = tower, mel_filters
        self._window = (KALDI_FULL_SCALE * torch.hamming_window(WINDOW, periodic=False)).to(
            mel_filters.device
        )

    def __call__(self, audio: Tensor, lengths: Tensor) -> Tensor:
        tower, encoder = self._tower, self._tower.encoder
        mels = encoder.encoder_embedding(self._log_mels(audio).to(tower.up_proj_for_speech.weight.dtype))
        x, lengths = _subsample(encoder.embed, mels, (lengths - WINDOW) // HOP + 1)
        clips, tokens, width = x.shape
        if tokens > _BLOCK:
            # As published, a clip of several blocks attends to the zeros that fill its last one.
            x = pad(x.masked_fill(is_padding(lengths, tokens)[..., None], 0), (0, 0, 0, -tokens % _BLOCK))
            lengths = lengths.masked_fill(lengths > _BLOCK, x.shape[1])
        block = min(tokens, _BLOCK)
        is_hidden = is_padding(lengths, x.shape[1]).view(-1, 1, 1, block)
        x = x.reshape(-1, block, width)
        # Fused attention needs it contiguous.
        attn_mask = encoder.relative_attention_bias_layer(x).where(~is_hidden, -torch.inf).contiguous()
        for layer in encoder.encoders:
            x = layer(x, attn_mask)
        x = x.reshape(clips, -1, width)[:, :tokens]
        return tower.down_proj_for_speech(gelu(tower.up_proj_for_speech(x)))

    def _log_mels(self, audio: Tensor) -> Tensor:
        """[clips, frames, bins]"""
        power = kaldi_power(audio.unfold(1, WINDOW, HOP), self._window)
        return (power @ self._mel_filters).clamp(min=1).log()


def _subsample(embed: Any, mels: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Each strided convolution must find zeros after the end of a clip."""
    x = mels[:, None]
    for module in embed.conv:
        if isinstance(module, nn.Conv2d) and module.stride[0] == 2:
            x.masked_fill_(is_padding(lengths, x.shape[2])[:, None, :, None], 0)
            lengths = (lengths + 1) // 2
        x = module(x)
    return embed.out(x.transpose(1, 2).flatten(2)), lengths
