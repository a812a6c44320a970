"""Beam search over a tree in the KV cache: the beams share their stream's row, so nothing is copied.

A pass is bound by reading the weights, so a few more tokens cost little. Each pass therefore also feeds
guesses at what later ones will need. They save passes when right, and never change the result.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from simulst.decoding.generation import Generation, n_candidates
from simulst.decoding.kv_cache import ForwardInput
from simulst.decoding.logits import Candidates, Prediction
from simulst.streaming.request import Tokens

_BEAM_PRUNE_LOGPROB = math.log(10)  # a beam that trails the best by this much is dropped
_FINISHED_MARGIN = 0.05  # and so is one whose mean trails that of a finished one by this


class _Beam(NamedTuple):
    tokens: Tokens = ()
    logprobs: tuple[float, ...] = ()
    """That of the stop token included."""

    @property
    def mean(self) -> float:
        return sum(self.logprobs) / len(self.logprobs)

    @property
    def has_stopped(self) -> bool:
        return len(self.logprobs) > len(self.tokens)


class BeamSearch:
    """Finds the continuation with the best mean log-probability."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._beams = [_Beam()] if generation.max_new_tokens > 0 else []
        self._best: _Beam | None = None
        self._next_slot = generation.n_cached
        self._spare_slots = generation.max_new_tokens  # for guesses
        # For each continuation that has been fed: where its tokens are in the cache, and what may follow it.
        self._slots: dict[Tokens, tuple[int, ...]] = {(): ()}
        self._candidates: dict[Tokens, Candidates] = {}
        self._fed: list[Tokens] = []

    @property
    def is_open(self) -> bool:
        return bool(self._beams)

    def next_pass(self) -> tuple[ForwardInput, list[Prediction]]:
        generation, start, n_prompt = self._generation, self._next_slot, len(self._generation.prompt)
        needed = [beam.tokens for beam in self._beams if beam.tokens not in self._candidates]
        self._fed = needed + list(islice(self._guesses(), self._spare_slots))
        self._spare_slots -= len(self._fed) - len(needed)

        prefill, paths = generation.prompt[start:], [path for path in self._fed if path]
        self._next_slot += len(prefill) + len(paths)
        for slot, path in enumerate(paths, start + len(prefill)):
            self._slots[path] = (*self._slots[path[:-1]], slot)
        tokens = [*prefill, *(path[-1] for path in paths)]
        branches = [()] * len(prefill) + [self._slots[path] for path in paths]
        return (
            ForwardInput(generation.row, start, tokens, generation.log_from, n_prompt, branches),
            [generation.prediction((n_prompt - 1, *self._slots[path])[-1], path) for path in self._fed],
        )

    def accept(self, candidates: Sequence[Candidates]) -> None:
        self._candidates.update(zip(self._fed, candidates, strict=True))
        while self._beams and all(beam.tokens in self._candidates for beam in self._beams):
            self._beams, finished = self._extended(self._beams)
            for beam in finished:
                if not self._best or beam.mean > self._best.mean:
                    self._set_best(beam)
            self._beams = list(filter(self._can_win, self._beams))

    def _extended(self, beams: Sequence[_Beam]) -> tuple[list[_Beam], list[_Beam]]:
        """The best that are one token longer: those that can grow further, and those that cannot."""
        generation = self._generation
        ranked = sorted(
            (
                (sum(beam.logprobs) + logprob, beam, logprob, token)
                for beam in beams
                for logprob, token in self._candidates[beam.tokens]
            ),
            reverse=True,
        )
        growing, finished = list[_Beam](), list[_Beam]()
        for total, beam, logprob, token in ranked[: n_candidates(generation.beams)]:
            if total >= ranked[0][0] - _BEAM_PRUNE_LOGPROB:
                stops = token in generation.stop_tokens
                longer = _Beam(beam.tokens + (token,) * (not stops), (*beam.logprobs, logprob))
                (finished if stops or len(longer.tokens) >= generation.max_new_tokens else growing).append(
                    longer
                )
        return growing[: generation.beams], finished

    def _can_win(self, beam: _Beam) -> bool:
        """It is given the benefit of one more token that is certain."""
        bar = self._best.mean - _FINISHED_MARGIN if self._best else -math.inf
        return sum(beam.logprobs) > bar * (len(beam.logprobs) + 1)

    def _guesses(self) -> Iterator[Tokens]:
        """What the draft says after each new beam. Beams that a guess has put ahead go on by themselves."""
        beams, is_ahead = self._beams, False
        while beams:
            for path in (beam.tokens for beam in beams if beam.tokens not in self._candidates):
                guess = self._generation.guess_after(path)
                yield from (path + guess[:count] for count in range(not is_ahead, len(guess) + 1))
            growing, _ = self._extended([beam for beam in beams if beam.tokens in self._candidates])
            beams, is_ahead = list(filter(self._can_win, growing)), True

    def _set_best(self, beam: _Beam) -> None:
        self._best, generation = beam, self._generation
        generation.tokens, generation.ended = list(beam.tokens), beam.has_stopped
        generation.slots = self._slots[beam.tokens[: len(beam.logprobs) - 1]]
        generation.probs = [math.exp(logprob) for logprob in beam.logprobs[: len(beam.tokens)]]
