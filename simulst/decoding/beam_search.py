"""Beam search over a tree in the cache: the beams share their stream's row, so nothing is copied.

On a CPU a pass is bound by reading the weights, so a few beams cost little more than one.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch

from simulst.decoding.greedy import Answer, Continuation, constrain
from simulst.decoding.kv_cache import Feed
from simulst.decoding.logits import Penalties

_WIDEST_GAP = 3.0  # a beam that trails the best by this much log-probability is dropped
_HOPE = 0.05  # and so is one whose mean trails that of a finished one by this


class _Beam(NamedTuple):
    tokens: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    """Log-probabilities, that of the stop token included."""
    slots: tuple[int, ...] = ()
    """Where in the cache its tokens are, as far as they have been fed."""

    @property
    def mean(self) -> float:
        return sum(self.scores) / len(self.scores)


class _Search:
    def __init__(self, row: int, answer: Answer, width: int) -> None:
        self._row, self.answer, self._width = row, answer, width
        self._used = len(answer.prompt)
        self.beams = [_Beam()]
        self.best: _Beam | None = None

    def feed(self) -> Feed:
        if not self.beams[0].tokens:
            return Feed(self._row, self.answer.known, self.answer.prompt[self.answer.known :], 1)
        start, self._used = self._used, self._used + len(self.beams)
        self.beams = [beam._replace(slots=(*beam.slots, slot)) for slot, beam in enumerate(self.beams, start)]
        tokens, branches = [beam.tokens[-1] for beam in self.beams], [beam.slots for beam in self.beams]
        return Feed(self._row, start, tokens, len(tokens), len(self.answer.prompt), branches)

    def grow(self, options: Sequence[Sequence[tuple[float, int]]], stop_tokens: Collection[int]) -> None:
        """`options` has the likeliest scores and tokens after each beam."""
        ranked = sorted(
            (
                (sum(beam.scores) + score, beam, score, token)
                for beam, row in zip(self.beams, options, strict=True)
                for score, token in row
            ),
            reverse=True,
        )
        growing = []
        for total, beam, score, token in ranked[: self._width + 1]:
            if total >= ranked[0][0] - _WIDEST_GAP:
                stops = token in stop_tokens
                longer = _Beam(beam.tokens + (token,) * (not stops), (*beam.scores, score), beam.slots)
                if not stops and len(longer.tokens) < self.answer.limit:
                    growing.append(longer)
                elif not self.best or longer.mean > self.best.mean:
                    self.best = longer
        bar = self.best.mean - _HOPE if self.best else -math.inf
        # Each is given the benefit of one more token that is certain.
        self.beams = [
            beam for beam in growing[: self._width] if sum(beam.scores) > bar * (len(beam.scores) + 1)
        ]

    def conclude(self) -> tuple[int, ...]:
        assert self.best
        tokens, scores, slots = self.best
        self.answer.tokens, self.answer.ended = list(tokens), len(scores) > len(tokens)
        self.answer.chances = [math.exp(score) for score in scores[: len(tokens)]]
        return slots


def decode_with_beams(
    continuation: Continuation,
    answers: Sequence[Answer],
    stop_tokens: Collection[int],
    processors: Penalties,
    width: int,
) -> list[tuple[int, ...]]:
    """Complete `answers` with the best mean log-probability found. Returns the slots of each one's tokens."""
    searches = [_Search(row, answer, width) for row, answer in enumerate(answers)]
    while active := [search for search in searches if search.beams]:
        logits = continuation.feed([search.feed() for search in active])
        texts = [(search.answer, beam.tokens) for search in active for beam in search.beams]
        logits = constrain(logits, texts, stop_tokens, processors)
        scores, tokens = logits.log_softmax(dim=-1, dtype=torch.float32).topk(width + 1)
        options = (list(zip(*row, strict=True)) for row in zip(scores.tolist(), tokens.tolist(), strict=True))
        for search in active:
            search.grow([next(options) for _ in search.beams], stop_tokens)
    return [search.conclude() for search in searches]
