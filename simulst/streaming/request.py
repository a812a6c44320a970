"""The contract between the attention policy and the models that it drives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from simulst.settings import Settings
from simulst.streaming.scheduler import Runner

Tokens = tuple[int, ...]


class Session(Protocol):
    """A model's side of one stream: its prompt, its decoding options and what it reuses between steps."""

    @property
    def runner(self) -> Runner:
        """Answers each `DecodeRequest` with a `Hypothesis`."""

    def token_bytes(self, tokens: Sequence[int]) -> list[bytes]:
        """The UTF-8 bytes of each token. A token may end inside a character."""

    def as_opening(self, tokens: Tokens) -> Tokens:
        """The same text, tokenised as the model would write it at the start of its answer."""

    def close(self) -> None:
        """Free what is held for later steps."""


@dataclass(frozen=True)
class DecodeRequest:
    """A request to continue `prefix`, the committed text that belongs to `source`."""

    session: Session
    source: NDArray[Any]
    """The samples of a window or, for a text translator, its tokens."""
    prefix: Tokens = ()
    draft: Tokens = ()
    """For speculative decoding: it saves time when right and never changes the result."""
    max_new_tokens: int = Settings.max_new_tokens
    min_new_tokens: int = 0
    opens_sentence: bool = False
    """There is no prefix, and no sentence is unfinished."""
    is_final: bool = False
    """No more audio will follow this."""

    @property
    def runner(self) -> Runner:
        return self.session.runner


@dataclass(frozen=True)
class Hypothesis:
    """A model's continuation, and where in the source it looked."""

    tokens: Tokens
    ended: bool
    """The model stopped by itself, not at the token limit."""
    attention: NDArray[np.float32]
    """[prefix + new + ended, frames]. Row i belongs to the position that predicts token i."""
    frame_starts: NDArray[np.int64]
    """[frames], in samples or tokens from the start of the source."""
    probs: tuple[float, ...] = ()
    """The probability that the model gave each of `tokens`."""
    language_changed: bool = False
    language_in_doubt: bool = False
    spoken: str | None = None
    """The likeliest language of the speech, if the model detects it."""
