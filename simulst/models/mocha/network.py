"""The encoder-decoder, and its pass over a known target with the alignment in expectation."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from simulst.models.mocha.alignment import NEVER, first_alignment, next_alignment
from simulst.models.mocha.attention import Attention
from simulst.models.mocha.config import Architecture
from simulst.models.mocha.encoder import Encoder
from simulst.models.mocha.pieces import END


class DecoderState(NamedTuple):
    hidden: Tensor  # [rows, decoder width]
    cell: Tensor


class Network(nn.Module):
    def __init__(self, shape: Architecture, vocabulary_size: int) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = Encoder(shape)
        self.attention = Attention(shape)
        self.embedding = nn.Embedding(vocabulary_size, shape.width)
        self.recurrence = nn.LSTMCell(2 * shape.width, shape.decoder_width)
        self.readout = nn.Sequential(
            nn.Linear(shape.decoder_width + shape.width, shape.decoder_width),
            nn.SiLU(),
            nn.Dropout(shape.dropout),
        )
        self.head = nn.Linear(shape.decoder_width, vocabulary_size)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.head.weight.dtype

    def advance(self, embedded: Tensor, context: Tensor, state: DecoderState | None) -> DecoderState:
        """s[i] = LSTM(y[i-1], c[i-1], s[i-1]): the state that looks for token i's stop."""
        return DecoderState(*self.recurrence(torch.cat([embedded, context], dim=1), state))

    def logits(self, hidden: Tensor, context: Tensor) -> Tensor:
        return self.head(self.readout(torch.cat([hidden, context], dim=-1)))

    def teacher_forced(self, frames: Tensor, lengths: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [rows, tokens, vocabulary] and log alpha [rows, tokens, frames] for `targets`.

        A row may hold several sentences. As in a stream, the decoder starts afresh after each, and the
        head goes on from where it stopped.
        """
        memory = self.attention.memory_of(frames)
        positions = torch.arange(frames.shape[1], device=frames.device)
        is_masked = padding = positions >= lengths[:, None]
        previous = pad(targets, (1, -1), value=END)
        opens = (previous == END)[..., None]
        log_alpha = first_alignment(len(frames), len(positions), frames.device)
        context, state, steps = torch.zeros_like(frames[:, 0]), None, []
        for embedded, fresh, any_fresh in zip(
            self.embedding(previous).unbind(1), opens.unbind(1), opens.any(dim=0).tolist(), strict=True
        ):
            if state is not None and any_fresh[0]:
                context, state = context * ~fresh, DecoderState(state.hidden * ~fresh, state.cell * ~fresh)
                is_masked = is_masked | (fresh & (positions < log_alpha.argmax(dim=1, keepdim=True)))
            state = self.advance(embedded, context, state)
            if self.shape.monotonic:
                energies = self.attention.stop_energies(state.hidden, memory)
                if self.training:  # only energies far from 0 survive the noise, so the stops become hard
                    energies = energies + torch.randn_like(energies)
                log_alpha = next_alignment(log_alpha, energies.masked_fill(padding, NEVER))
            context = self.attention.context(state.hidden, memory, log_alpha, is_masked)
            steps.append((state.hidden, context, log_alpha))
        hiddens, contexts, log_alphas = (torch.stack(parts, dim=1) for parts in zip(*steps, strict=True))
        return self.logits(hiddens, contexts), log_alphas
