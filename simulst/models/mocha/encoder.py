"""A causal encoder. Each part takes and returns a state of bounded size, so a frame is encoded once."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import glu, pad, scaled_dot_product_attention, silu

from simulst.models.mocha.config import Architecture

# In natural logarithms of energy.
_LEVEL_DECAY = 0.003  # per mel frame: 1.3 dB a second
_LOWEST_LEVEL = -6.0
_RANGE = 14.0


class Encoded(NamedTuple):
    frames: Tensor  # [rows, frames, width]
    halfway: Tensor
    """After half of the layers, where the frames still follow the order of the speech."""
    state: list[Any]


class Encoder(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.stack = shape.stack
        self.embed = nn.Sequential(
            nn.Linear(shape.stack * shape.mels, 2 * shape.width),
            nn.SiLU(),
            nn.Linear(2 * shape.width, shape.width),
        )
        block = ConformerBlock if shape.encoder == "conformer" else RecurrentBlock
        self.blocks = nn.ModuleList(block(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, mels: Tensor, state: list[Any] | None = None) -> Encoded:
        """mels: [rows, a multiple of `stack`, bands]"""
        level, *pasts = state or [None] * (1 + len(self.blocks))
        mels, level = _levelled(mels, level)
        x = self.embed(mels.unflatten(1, (-1, self.stack)).flatten(2)).float()
        outputs, state = [], [level]
        for block, past in zip(self.blocks, pasts, strict=True):
            x, past = block(x, past)
            outputs.append(x)
            state.append(past)
        return Encoded(self.norm(x), outputs[(len(outputs) - 1) // 2], state)


def _levelled(mels: Tensor, level: Tensor | None) -> tuple[Tensor, Tensor]:
    """Energies relative to the recent peak, so that the recording's volume does not matter."""
    ramp = _LEVEL_DECAY * torch.arange(1, mels.shape[1] + 1, device=mels.device)
    peaks = (mels.amax(dim=2) + ramp).cummax(dim=1).values
    levels = ((peaks if level is None else peaks.maximum(level)) - ramp).clamp(min=_LOWEST_LEVEL)
    return (mels - levels[..., None]).clamp(min=-_RANGE) * (4 / _RANGE) + 2.5, levels[:, -1:]


class ConformerBlock(nn.Module):
    """Convolution, self-attention over the last `left_frames`, and a feed-forward layer."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width, self.shape = shape.width, shape
        self.gate = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width))
        self.taps = nn.Parameter(torch.randn(shape.kernel, width) / shape.kernel**0.5)
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, width))
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        slopes = 2 ** -torch.linspace(1, 7, shape.heads)
        self.distance_bias = nn.Parameter(-slopes[:, None] * torch.arange(shape.left_frames + 1))
        self.merge = nn.Linear(width, width)
        self.expand = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, shape.feed_forward))
        self.contract = nn.Linear(shape.feed_forward, width)
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, x: Tensor, past: tuple[Tensor, Tensor] | None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        convolved, gated = self._convolve(x, past[0] if past else None)
        x = x + self.dropout(convolved)
        attended, cache = self._attend(x, past[1] if past else None)
        x = x + self.dropout(attended)
        return x + self.dropout(self.contract(silu(self.expand(x)))), (gated, cache)

    def _convolve(self, x: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        gated, frames = glu(self.gate(x)), x.shape[1]
        gated = pad(gated, (0, 0, len(self.taps) - 1, 0)) if past is None else torch.cat([past, gated], dim=1)
        convolved = torch.conv2d(gated.mT[..., None], self.taps.T[:, None, :, None], groups=x.shape[2])
        return self.mix(convolved[..., 0].mT), gated[:, frames:]

    def _attend(self, x: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        left = self.shape.left_frames
        projected = self.project(x).unflatten(2, (3, self.shape.heads, -1)).permute(2, 0, 3, 1, 4)
        cache = projected[1:] if past is None else torch.cat([past, projected[1:]], dim=3)
        positions = torch.arange(cache.shape[3], device=x.device)
        distance = positions[-x.shape[1] :, None] - positions
        bias = self.distance_bias[:, distance.clamp(0, left)]
        bias = bias.masked_fill((distance < 0) | (distance > left), -torch.inf)
        mixed = scaled_dot_product_attention(projected[0], cache[0], cache[1], bias)
        return self.merge(mixed.transpose(1, 2).flatten(2)), cache[:, :, :, -left:]


class RecurrentBlock(nn.Module):
    """The paper's kind of layer: a unidirectional LSTM and a projection."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.width)
        self.lstm = nn.LSTM(shape.width, shape.width, batch_first=True)
        self.project = nn.Sequential(nn.Linear(shape.width, shape.width), nn.Dropout(shape.dropout))

    def forward(self, x: Tensor, past: tuple[Tensor, Tensor] | None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        output, state = self.lstm(self.norm(x), past)
        return x + self.project(output), state
