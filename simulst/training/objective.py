"""The network with the heads and losses that only training needs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from simulst.models.mocha.alignment import NEVER
from simulst.models.mocha.network import Network
from simulst.models.mocha.pieces import BLANK
from simulst.training import ctc
from simulst.training.batches import Batch
from simulst.training.corpus import to_mel_frames
from simulst.training.recipe import Recipe

_FIRST_WORD_S = 0.4


class Objective(nn.Module):
    def __init__(self, recipe: Recipe, vocabulary_size: int, precision: torch.dtype) -> None:
        super().__init__()
        width, self.settings, self._precision = recipe.model.width, recipe.training, precision
        self.network = Network(recipe.model, vocabulary_size)
        self.source_norm, self.source_head = nn.LayerNorm(width), nn.Linear(width, vocabulary_size)
        self.target_head = nn.Linear(width, vocabulary_size)

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The weighted sum, and each loss for one token."""
        settings, losses = self.settings, {}
        # The decoder stays in float32: its small products gain nothing, and its alignment needs the digits.
        with torch.autocast(batch.mels.device.type, self._precision, self._precision != torch.float32):
            frames, halfway, _ = self.network.encoder(batch.mels)
            source_logits = self.source_head(self.source_norm(halfway))
            target_logits = self.target_head(frames)
        logits, log_alpha = self.network.teacher_forced(frames.float(), batch.lengths, batch.targets)
        real = batch.targets != BLANK
        losses["decoder"] = cross_entropy(
            logits[real], batch.targets[real], label_smoothing=settings.label_smoothing
        )
        if settings.source_ctc and batch.sources.numel():
            losses["source_ctc"] = ctc.loss_per_token(
                self._ctc_log_probs(source_logits, batch), batch.lengths, batch.sources
            )
        if settings.target_ctc:
            target_log_probs = self._ctc_log_probs(target_logits, batch)
            losses["target_ctc"] = ctc.loss_per_token(target_log_probs, batch.lengths, batch.targets)
        if self.network.shape.monotonic:
            losses["quantity"] = 1 - log_alpha.exp().sum(-1)[real].mean().float()  # no row's mass exceeds 1
            if settings.target_ctc and settings.synchrony:
                losses["synchrony"] = _stop_nll(
                    log_alpha, ctc.first_frames(target_log_probs, batch.lengths, batch.targets)
                )
        weighted = [getattr(settings, name, 1) * loss for name, loss in losses.items()]
        return torch.stack(weighted).sum(), {name: loss.detach() for name, loss in losses.items()}

    def _ctc_log_probs(self, logits: Tensor, batch: Batch) -> Tensor:
        """CTC's log-probabilities, with only blanks allowed until a word can have been heard.

        Left free, a causal encoder settles on guessing the first token in the silence before it.
        """
        earliest = batch.onsets + to_mel_frames(_FIRST_WORD_S) // self.network.shape.stack
        frames, tokens = (torch.arange(size, device=logits.device) for size in logits.shape[1:])
        too_early = (frames < earliest[:, None])[..., None] & (tokens != BLANK)
        return logits.float().log_softmax(-1).masked_fill(too_early, NEVER)


def _stop_nll(log_alpha: Tensor, stops: Tensor) -> Tensor:
    """The mean of -log alpha at the given stops."""
    known = stops >= 0
    chosen = log_alpha.gather(2, stops.clamp(min=0)[..., None])[..., 0]
    return -(chosen * known).sum().float() / known.sum().clamp(min=1)
