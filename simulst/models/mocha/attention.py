"""One module for every variant: chunks of any width, hard monotonic, unlimited look-back and soft."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize

from simulst.models.mocha.alignment import NEVER, chunk_weights, look_back_weights
from simulst.models.mocha.config import UNLIMITED, Architecture

_LONGEST_LOOK_BACK = 3000  # frames; more than any sentence, so it only bounds a head that never stops


class Memory(NamedTuple):
    """What attention needs of the encoder's frames, each [rows, frames, ...]."""

    values: Tensor
    stop_keys: Tensor
    chunk_keys: Tensor

    def between(self, start: int, end: int | None = None) -> "Memory":
        return Memory(*(part[:, start:end] for part in self))

    def followed_by(self, other: "Memory") -> "Memory":
        return Memory(*(torch.cat(parts, dim=1) for parts in zip(self, other, strict=True)))


class Energy(nn.Module):
    """g * (v / |v|) . tanh(W s + V h + b) + r, for each of several heads."""

    def __init__(self, shape: Architecture, heads: int, offset: float = 0.0) -> None:
        super().__init__()
        self.key = nn.Linear(shape.width, shape.energy_width)
        self.query = nn.Linear(shape.decoder_width, shape.energy_width, bias=False)
        self.direction = nn.Parameter(torch.randn(shape.energy_width, heads) / shape.energy_width**0.5)
        self.gain = nn.Parameter(torch.ones(heads))
        self.offset = nn.Parameter(torch.full((heads,), offset))

    def forward(self, state: Tensor, keys: Tensor) -> Tensor:
        """[rows, frames, heads]"""
        hidden = (keys + self.query(state)[:, None]).tanh()
        return hidden @ (self.gain * normalize(self.direction, dim=0)) + self.offset


class Attention(nn.Module):
    """One monotonic head chooses the stop. Each chunk head reads its share of the channels around it."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.stop = Energy(shape, 1, shape.stop_offset)
        self.chunk = Energy(shape, len(shape.chunks))
        self.reach = nn.Linear(shape.width, len(shape.chunks)) if shape.adaptive else None

    @property
    def look_back(self) -> int:
        """How many frames before a stop are kept."""
        limited = self.shape.monotonic and UNLIMITED not in self.shape.chunks
        return max(self.shape.chunks) - 1 if limited else _LONGEST_LOOK_BACK

    def memory_of(self, frames: Tensor) -> Memory:
        return Memory(frames, self.stop.key(frames), self.chunk.key(frames))

    def stop_energies(self, state: Tensor, memory: Memory) -> Tensor:
        return self.stop(state, memory.stop_keys)[..., 0]

    def context(
        self, state: Tensor, memory: Memory, log_alpha: Tensor, is_masked: Tensor | None = None
    ) -> Tensor:
        """[rows, width], for stops distributed as `log_alpha`; in decoding, that is one frame.

        is_masked: [rows, frames], true for padding and for frames of earlier sentences.
        """
        energies = self.chunk(state, memory.chunk_keys)
        if is_masked is not None:
            energies = energies.masked_fill(is_masked[..., None], NEVER)
        weights = [self._weights(head, log_alpha, u, memory) for head, u in enumerate(energies.unbind(-1))]
        read = torch.stack(weights, dim=1) @ memory.values  # [rows, heads, width]
        return read.unflatten(2, (len(weights), -1)).diagonal(dim1=1, dim2=2).mT.flatten(1)

    def _weights(self, head: int, log_alpha: Tensor, energies: Tensor, memory: Memory) -> Tensor:
        width, look_ahead = self.shape.chunks[head], self.shape.look_ahead
        if not self.shape.monotonic:
            return energies.softmax(-1)
        if width == UNLIMITED:
            return look_back_weights(log_alpha, energies)
        bias = None
        if self.reach is not None:  # frames further back than the stop's reach fade out of the softmax
            reach = width * self.reach(memory.values)[..., head, None].sigmoid()
            bias = logsigmoid(2 * (reach - torch.arange(width - 1, -look_ahead - 1, -1, device=reach.device)))
        return chunk_weights(log_alpha.exp().to(energies.dtype), energies, width, look_ahead, bias)
