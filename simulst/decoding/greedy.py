"""Greedy decoding of many streams together, which checks a draft instead of generating it again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from simulst.decoding.kv_cache import Feed
from simulst.decoding.logits import Penalties
from simulst.streaming.attention.rules import common_prefix
from simulst.streaming.request import Hypothesis, Tokens

# After a mismatch, this many tokens of what the draft went on to say ride along with each pass.
_GUESS_TOKENS = 5


class Continuation(Protocol):
    """A decoder with its cache, over one window of audio for each stream."""

    def feed(self, feeds: Sequence[Feed]) -> torch.Tensor:
        """One pass. The logits [answers, vocabulary] of all feeds, in their order."""


@dataclass
class Answer:
    """What follows `prompt`: `limit` tokens at most, whatever the draft."""

    prompt: Sequence[int]
    draft: Tokens
    limit: int
    least: int = 0
    known: int = 0
    """How much of the prompt is in the cache already."""
    not_first: Sequence[int] = ()
    """Tokens that it may not begin with."""
    tokens: list[int] = field(default_factory=list)
    chances: list[float] = field(default_factory=list)
    """The probability of each of `tokens`."""
    ended: bool = False
    """A stop token came, which is not among `tokens`."""

    @property
    def is_open(self) -> bool:
        return not self.ended and len(self.tokens) < self.limit

    @property
    def length(self) -> int:
        """The positions that have predicted something, and those before them."""
        return len(self.prompt) + len(self.tokens) + self.ended - 1

    @property
    def capacity(self) -> int:
        """The most that `length` can become."""
        return len(self.prompt) + self.limit - 1

    def hypothesis(
        self, attention: torch.Tensor, frame_starts: NDArray[np.int64], carried: Any = None
    ) -> Hypothesis:
        return Hypothesis(
            tuple(self.tokens),
            self.ended,
            attention.float().cpu().numpy(),
            frame_starts,
            tuple(self.chances),
            carried,
        )

    def guess(self) -> Tokens:
        """What the draft says after the newest token: one changed word seldom changes the rest."""
        room = self.limit - len(self.tokens) - 1
        if not self.tokens:
            return self.draft[:room]
        places = [index for index, token in enumerate(self.draft) if token == self.tokens[-1]]
        nearest = min(places, key=lambda index: abs(index + 1 - len(self.tokens)), default=len(self.draft))
        return self.draft[nearest + 1 :][: min(room, _GUESS_TOKENS)]

    def accept(
        self, guess: Tokens, choices: Sequence[tuple[int, float]], stop_tokens: Collection[int]
    ) -> None:
        for token, chance in choices[: common_prefix(guess, [token for token, _ in choices]) + 1]:
            if token in stop_tokens:
                self.ended = True
                break
            self.tokens.append(token)
            self.chances.append(chance)


def constrain(
    logits: torch.Tensor,
    texts: Sequence[tuple[Answer, Sequence[int]]],
    stop_tokens: Collection[int],
    processors: Penalties,
) -> torch.Tensor:
    """Penalise, and forbid what an answer rules out. Each row follows its prompt and some new tokens."""
    if processors:
        ids = (torch.tensor([[*answer.prompt, *new]], device=logits.device) for answer, new in texts)
        logits = torch.cat(list(map(processors, ids, logits.float().split(1))))
    for row, (answer, new) in enumerate(texts):
        if len(new) < answer.least:
            logits[row, list(stop_tokens)] = -torch.inf
        if answer.not_first and not new:
            logits[row, answer.not_first] = -torch.inf
    return logits


def decode_greedily(
    continuation: Continuation,
    answers: Sequence[Answer],
    stop_tokens: Collection[int],
    processors: Penalties,
) -> None:
    """Complete `answers`. A wrong guess needs no undoing, since the next pass writes over it."""
    while guesses := {row: answer.guess() for row, answer in enumerate(answers) if answer.is_open}:
        texts = {row: [*answers[row].prompt, *answers[row].tokens, *guess] for row, guess in guesses.items()}
        starts = {row: answers[row].length if answers[row].tokens else answers[row].known for row in guesses}
        feeds = [Feed(row, starts[row], texts[row][starts[row] :], len(guesses[row]) + 1) for row in guesses]
        prefixes = [
            (answers[row], [*answers[row].tokens, *guess[:count]])
            for row, guess in guesses.items()
            for count in range(len(guess) + 1)
        ]
        logits = constrain(continuation.feed(feeds), prefixes, stop_tokens, processors)
        chances, tokens = logits.softmax(dim=-1, dtype=torch.float32).max(dim=-1)
        choices = zip(tokens.tolist(), chances.tolist(), strict=True)
        for row, guess in guesses.items():
            answers[row].accept(guess, [next(choices) for _ in range(len(guess) + 1)], stop_tokens)
