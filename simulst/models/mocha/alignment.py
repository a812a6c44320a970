"""Where a monotonic head is expected to stop, and what its chunk is expected to hold.

The usual parallel form divides by a cumulative product. That product underflows, and with the divisor
clamped the alignment silently loses its mass. Here the division is a subtraction of float64 logarithms.
"""

import torch
from torch import Tensor
from torch.nn.functional import fold, logsigmoid, pad

NEVER = -1e4
"""The energy, or the log-probability, of what cannot be. Minus infinity would spoil the gradients."""


def first_alignment(rows: int, frames: int, device: torch.device) -> Tensor:
    """log alpha before the first token: the head is on the first frame."""
    return pad(torch.zeros(rows, 1, dtype=torch.float64, device=device), (0, frames - 1), value=NEVER)


def next_alignment(log_alpha: Tensor, energies: Tensor) -> Tensor:
    """log alpha for the next token, over the last axis. With p = sigmoid(energies):

    alpha'[j] = p[j] * sum over k <= j of alpha[k] * product over k <= l < j of (1 - p[l])
    """
    energies = energies.double()
    passed = pad(logsigmoid(-energies).cumsum(-1), (1, -1))
    return logsigmoid(energies) + passed + (log_alpha - passed).logcumsumexp(-1)


def chunk_weights(
    alpha: Tensor, energies: Tensor, width: int, look_ahead: int = 0, bias: Tensor | None = None
) -> Tensor:
    """beta[j] = sum over stops k of alpha[k] * softmax(energies[k - width + 1 .. k + look_ahead])[j]

    alpha, energies: [rows, frames]. bias: [rows, frames, width + look_ahead], added inside each chunk.
    """
    frames, size = alpha.shape[1], width + look_ahead
    chunks = pad(energies, (width - 1, look_ahead), value=2 * NEVER).unfold(1, size, 1)
    shares = alpha[..., None] * (chunks if bias is None else chunks + bias).softmax(-1)
    return fold(shares.mT, (1, frames + size - 1), (1, size))[:, 0, 0, width - 1 : width - 1 + frames]


def look_back_weights(log_alpha: Tensor, energies: Tensor) -> Tensor:
    """The same for a chunk that reaches back to the first frame, in linear time."""
    wide = energies.double()
    later_stops = (log_alpha - wide.logcumsumexp(-1)).flip(-1).logcumsumexp(-1).flip(-1)
    return (wide + later_stops).exp().to(energies.dtype)
