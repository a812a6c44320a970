"""What changes the logits before a token is chosen."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch

from simulst.settings import Settings

Penalties = Callable[[Any, Any], torch.Tensor] | None
"""From the tokens so far and the logits of the next, to other logits."""


def penalties(settings: Settings) -> Penalties:
    if settings.repetition_penalty == 1 and not settings.no_repeat_ngram:
        return None
    import transformers  # slow, and Whisper needs it for nothing else

    processors = transformers.LogitsProcessorList()
    if settings.repetition_penalty != 1:
        processors.append(transformers.RepetitionPenaltyLogitsProcessor(float(settings.repetition_penalty)))
    if settings.no_repeat_ngram:
        processors.append(transformers.NoRepeatNGramLogitsProcessor(settings.no_repeat_ngram))
    return processors


def penalise(logits: torch.Tensor, texts: Iterable[Sequence[int]], processors: Penalties) -> torch.Tensor:
    """Each row of `logits` follows one of `texts`."""
    if processors is None:
        return logits
    rows = zip(texts, logits.float().split(1), strict=True)
    return torch.cat([processors(torch.tensor([text], device=logits.device), row) for text, row in rows])


def forbid_stopping(logits: torch.Tensor, owed: Iterable[int], stop_tokens: Collection[int]) -> None:
    """In each row of `logits` whose text still owes a token."""
    for row, count in enumerate(owed):
        if count > 0:
            logits[row, list(stop_tokens)] = -torch.inf
