"""The repetition penalty and the n-gram ban, which are transformers' own."""

from collections.abc import Callable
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
