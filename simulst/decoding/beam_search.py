"""Beam search over a tree in the KV cache: the beams share their stream's row, so nothing is copied.

A pass is bound by reading the weights, so a few beams cost little more than one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from simulst.decoding.generation import Generation, n_candidates
from simulst.decoding.kv_cache import ForwardInput
from simulst.decoding.logits import Candidates, Prediction

_BEAM_PRUNE_LOGPROB = 1.5  # a beam that trails the best by this much is dropped
_FINISHED_MARGIN = 0.05  # and so is one whose mean trails that of a finished one by this


class _Beam(NamedTuple):
    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    """That of the stop token included."""
    slots: tuple[int, ...] = ()
    """Where in the cache its tokens are, as far as they have been fed."""

    @property
    def mean(self) -> float:
        return sum(self.logprobs) / len(self.logprobs)


class BeamSearch:
    """Finds the continuation with the best mean log-probability."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._next_slot = len(generation.prompt)
        self._beams = [_Beam()]
        self._best: _Beam | None = None

    @property
    def is_open(self) -> bool:
        return bool(self._beams)

    def next_pass(self) -> tuple[ForwardInput, list[Prediction]]:
        generation, start = self._generation, self._next_slot
        if not self._beams[0].tokens:
            rest = generation.prompt[generation.n_cached :]
            prefill = ForwardInput(generation.row, generation.n_cached, rest, generation.log_from)
            return prefill, [generation.prediction(start - 1, ())]
        beams = [beam._replace(slots=(*beam.slots, slot)) for slot, beam in enumerate(self._beams, start)]
        self._beams, self._next_slot = beams, start + len(beams)
        tokens, slots = [beam.tokens[-1] for beam in beams], [beam.slots for beam in beams]
        return (
            ForwardInput(generation.row, start, tokens, generation.log_from, len(generation.prompt), slots),
            [generation.prediction(beam.slots[-1], beam.tokens) for beam in beams],
        )

    def accept(self, candidates: Sequence[Candidates]) -> None:
        generation = self._generation
        ranked = sorted(
            (
                (sum(beam.logprobs) + logprob, beam, logprob, token)
                for beam, options in zip(self._beams, candidates, strict=True)
                for logprob, token in options
            ),
            reverse=True,
        )
        growing = []
        for total, beam, logprob, token in ranked[: n_candidates(generation.beams)]:
            if total >= ranked[0][0] - _BEAM_PRUNE_LOGPROB:
                stops = token in generation.stop_tokens
                longer = _Beam(beam.tokens + (token,) * (not stops), (*beam.logprobs, logprob), beam.slots)
                if not stops and len(longer.tokens) < generation.max_new_tokens:
                    growing.append(longer)
                elif not self._best or longer.mean > self._best.mean:
                    self._set_best(longer)
        bar = self._best.mean - _FINISHED_MARGIN if self._best else -math.inf
        # Each is given the benefit of one more token that is certain.
        self._beams = [
            beam
            for beam in growing[: generation.beams]
            if sum(beam.logprobs) > bar * (len(beam.logprobs) + 1)
        ]

    def _set_best(self, beam: _Beam) -> None:
        self._best, generation = beam, self._generation
        generation.tokens, generation.slots = list(beam.tokens), beam.slots
        generation.probs = [math.exp(logprob) for logprob in beam.logprobs[: len(beam.tokens)]]
        generation.ended = len(beam.logprobs) > len(beam.tokens)
