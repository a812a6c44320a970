"""The contract between the attention policy and the models that it drives."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from simulst.samples import Samples
from simulst.settings import Settings

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Step:
    """A request to continue `kept`, the committed text that belongs to `audio`."""

    audio: Samples
    kept: Tokens = ()
    draft: Tokens = ()
    """A guess at the answer. It saves time when right and never changes the result."""
    limit: int = Settings.max_new_tokens
    """The most tokens to add."""
    carried: Any = None
    """What the stream's last hypothesis carried."""
    least: int = 0
    """The fewest tokens to add."""
    opens_sentence: bool = False
    """Nothing is kept, and no sentence is unfinished."""


@dataclass(frozen=True)
class Hypothesis:
    """A model's greedy continuation, and where in the audio it looked."""

    tokens: Tokens
    ended: bool
    """The model stopped by itself, not at the token limit."""
    attention: NDArray[np.float32]
    """[kept + new + ended, frames]. Row i belongs to the position that predicts token i."""
    frame_starts: NDArray[np.int64]
    """[frames], in samples from the start of the window."""
    chances: tuple[float, ...] = ()
    """The probability that the model gave each of `tokens`."""
    carried: Any = None
    """What the model wants to know at this stream's next step."""
    turned: bool = False
    """The speech has turned to another language."""


class Decoder(Protocol):
    """A model at work on a task. It keeps nothing of a stream, so one serves many."""

    @property
    def frames_per_second(self) -> float: ...

    def decode(self, steps: Sequence[Step]) -> list[Hypothesis]:
        """Answer steps of different streams together, each as if it were alone."""

    def spell(self, tokens: Sequence[int]) -> list[bytes]:
        """The UTF-8 bytes of each token. A token may end inside a character."""

    def as_opening(self, tokens: Tokens) -> Tokens:
        """The same text, tokenised as the model would write it at the start of its answer."""


class Call(NamedTuple):
    decoder: Decoder
    step: Step


Result = TypeVar("Result")
Work = Generator[Call, Hypothesis, Result]
"""A computation that hands out its model calls, so that those of many streams can share a pass."""


def complete(work: Work[Result]) -> Result:
    """Make the calls one by one."""
    try:
        decoder, step = next(work)
        while True:
            decoder, step = work.send(decoder.decode([step])[0])
    except StopIteration as finished:
        return finished.value
