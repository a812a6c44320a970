"""CTC as a helper in training: its loss, and the frames at which it places the tokens."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import ctc_loss

from simulst.models.mocha.pieces import BLANK


def loss_per_token(log_probs: Tensor, lengths: Tensor, tokens: Tensor) -> Tensor:
    """Rows without tokens, and rows with more tokens than frames, add nothing."""
    counts = (tokens != BLANK).sum(dim=1)
    losses = ctc_loss(log_probs.transpose(0, 1), tokens, lengths, counts, BLANK, "none", True)
    return (losses * (counts > 0)).sum() / counts.sum().clamp(min=1)


def first_frames(log_probs: Tensor, lengths: Tensor, tokens: Tensor) -> Tensor:
    """[rows, tokens]: where each token begins on the likeliest path; -1 for padding, or without a path."""
    labels = tokens.new_full((len(tokens), 2 * tokens.shape[1] + 1), BLANK)
    labels[:, 1::2] = tokens  # the states: a blank before, between and after the tokens
    index = labels[:, None].expand(-1, log_probs.shape[1], -1)
    scores = log_probs.detach().gather(2, index).cpu().numpy()
    skips = np.where((labels != labels.roll(2, dims=1)).cpu().numpy(), 0, -np.inf)
    rows, frames, states = scores.shape
    best = np.full((frames + 1, rows, states + 2), -np.inf)  # two states that cannot be come first
    best[0, :, 2] = 0
    moves = np.zeros((frames, rows, states), np.int8)
    for frame in range(frames):
        options = np.stack([best[frame, :, 2:], best[frame, :, 1:-1], best[frame, :, :-2] + skips])
        moves[frame], best[frame + 1, :, 2:] = options.argmax(axis=0), options.max(axis=0) + scores[:, frame]

    firsts = np.full(tokens.shape, -1)
    for row, (length, count) in enumerate(
        zip(lengths.tolist(), (tokens != BLANK).sum(1).tolist(), strict=True)
    ):
        endings = best[length, row, 2 * count + 1 : 2 * count + 3]
        state = 2 * count - 1 + int(endings.argmax())
        for frame in reversed(range(length if np.isfinite(endings.max()) else 0)):
            if state % 2:
                firsts[row, state // 2] = frame
            state -= int(moves[frame, row, state])
    return torch.from_numpy(firsts).to(tokens.device)
