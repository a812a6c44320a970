"""From a decoder's outputs to the likeliest next tokens, with all constraints applied on the device."""

from collections.abc import Callable, Sequence
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from simulst.decoding.buckets import ladder, padded, round_up
from simulst.decoding.cuda_graphs import Executor
from simulst.settings import Settings

Penalties = Callable[[Any, Any], Tensor]
"""From the tokens so far and the logits of the next, to other logits."""
Candidates = list[tuple[float, int]]
"""Log-probabilities and their tokens, best first."""

_BATCH_SIZES = (1, 4, 8, 16, 32, 64, 128)
_LOGITS_PER_STREAM, _MAX_LOGITS = 32, 256


class NotFinite(ArithmeticError):
    """The model's numbers have overflowed."""


class Suppress(IntFlag):
    """Which tokens are ruled out at a position, besides those that never may come."""

    NOTHING = 0
    STOP = 1
    AT_START = 2


class Prediction(NamedTuple):
    """A position whose next token is wanted."""

    row: int
    log_slot: int
    mask: int = Suppress.NOTHING
    """A row of the head's token masks."""
    penalties: Penalties | None = None
    text: Sequence[int] = ()
    """All tokens so far, if there are penalties."""


def token_masks(
    size: int, stop: Sequence[int], at_start: Sequence[int] = (), always: Sequence[int] = ()
) -> Tensor:
    """[4, size]: true for the tokens that each combination of `Suppress` rules out."""
    masks = torch.zeros(4, size, dtype=torch.bool)
    for flags, mask in enumerate(masks):
        mask[list(always)] = True
        for flag, tokens in ((Suppress.STOP, stop), (Suppress.AT_START, at_start)):
            mask[list(tokens) if flags & flag else []] = True
    return masks


def penalties(settings: Settings) -> Penalties | None:
    """The repetition penalty and the n-gram ban, which are transformers' own."""
    if settings.repetition_penalty == 1 and not settings.no_repeat_ngram:
        return None
    import transformers  # slow, and Whisper needs it for nothing else

    processors = transformers.LogitsProcessorList()
    if settings.repetition_penalty != 1:
        processors.append(transformers.RepetitionPenaltyLogitsProcessor(float(settings.repetition_penalty)))
    if settings.no_repeat_ngram:
        processors.append(transformers.NoRepeatNGramLogitsProcessor(settings.no_repeat_ngram))
    return processors


class LogitsHead:
    """Computes logits only where a token is chosen, and brings only the best few to the host."""

    def __init__(self, lm_head: torch.nn.Module, masks: Tensor, outputs: Tensor, executor: Executor) -> None:
        """`outputs` is the KV cache's log."""
        self._lm_head, self._outputs = lm_head, outputs
        self._masks = outputs.new_zeros(masks.shape).masked_fill_(masks.to(outputs.device), -torch.inf)
        self._top_k = executor.wrap(self._compute)
        largest = min(_LOGITS_PER_STREAM * len(outputs), _MAX_LOGITS)
        self._batch_sizes = ladder(_BATCH_SIZES, largest) if executor.uses_buckets else []

    def top_k(self, predictions: Sequence[Prediction], k: int) -> list[Candidates]:
        found: list[Candidates] = []
        while rest := predictions[len(found) :]:
            count = round_up(len(rest), self._batch_sizes or [len(rest)])
            batch = padded(rest[:count], count)
            places = np.array([prediction[:3] for prediction in batch], np.int64)
            if any(prediction.penalties for prediction in batch):
                best = self._top_k.eager(places, k=k, penalised=batch)
            else:
                best = self._top_k(places, k=k)
            logprobs, tokens = best.cpu().numpy()[:, : len(rest)]
            if not np.isfinite(logprobs[:, 0]).all():
                raise NotFinite
            found += map(list, map(zip, logprobs.tolist(), tokens.astype(int).tolist()))
        return found

    def exercise(self, rng: np.random.Generator, ks: Sequence[int]) -> None:
        self._outputs.copy_(torch.from_numpy(rng.standard_normal(self._outputs.shape[1:], np.float32)))
        for count in reversed(self._batch_sizes):
            for k in ks:
                self._top_k(rng.integers((*self._outputs.shape[:2], len(self._masks)), size=(count, 3)), k=k)

    def _compute(self, places: Tensor, k: int, penalised: Sequence[Prediction] = ()) -> Tensor:
        """[2, predictions, k]: log-probabilities and tokens, both float32 so that one copy fetches them."""
        rows, log_slots, masks = places.unbind(1)
        logits = self._lm_head(self._outputs[rows, log_slots]).add_(self._masks.index_select(0, masks))
        if penalised:
            logits = torch.cat(list(map(_penalise, penalised, logits.float().split(1))))
        logprobs = logits.log_softmax(dim=1, dtype=torch.float32)
        best, tokens = logprobs.topk(k) if k > 1 else logprobs.max(dim=1, keepdim=True)
        return torch.stack([best, tokens.float()])


def _penalise(prediction: Prediction, logits: Tensor) -> Tensor:
    if not prediction.penalties:
        return logits
    return prediction.penalties(torch.tensor([prediction.text], device=logits.device), logits)
