"""Hard online decoding: greedy, in linear time, over frames that arrive a few at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from simulst.models.mocha.alignment import NEVER
from simulst.models.mocha.network import DecoderState, Network
from simulst.models.mocha.pieces import END

_SCAN = 16  # frames whose energies are computed together
_MAX_TOKENS_PER_STOP = 12
_MAX_TOKENS_PER_FRAME = 2  # for soft attention, which has no stops


class Emission(NamedTuple):
    token: int
    frame: int


class Search:
    """Frames are counted from the start of the utterance. Those that no chunk can reach are dropped."""

    def __init__(self, network: Network) -> None:
        self._network, self._attention, self._shape = network, network.attention, network.shape
        self._memory = self._attention.memory_of(torch.zeros(1, 0, self._shape.width, device=network.device))
        self._first = self._end = 0  # the frames in memory
        self._head = self._tokens_here = 0
        self._restart()

    def abandon_sentence(self) -> None:
        self._head, self._tokens_here = self._head + 1 if self._shape.monotonic else self._end, 0
        self._restart()

    def _restart(self) -> None:
        """Begin a sentence where the head is."""
        self._forget_before(min(self._head, self._end))
        self._said = 0
        self._feed(END, self._memory.values.new_zeros(1, self._shape.width), None)

    def extend(self, frames: Tensor) -> None:
        self._memory = self._memory.followed_by(self._attention.memory_of(frames))
        self._end += frames.shape[1]

    def emissions(self, final: bool) -> Iterator[Emission]:
        """Tokens, until the head runs out of frames. `final` says that no more will come."""
        while (stop := self._find_stop(final)) is not None:
            context = self._read(stop)
            token = END + int(self._network.logits(self._state.hidden, context)[0, END:].argmax())
            self._move_head(stop, token)
            if token == END:
                self._restart()
            else:
                self._said += 1
                self._feed(token, context, self._state)
            yield Emission(token, stop)

    def _feed(self, token: int, context: Tensor, state: DecoderState | None) -> None:
        self._state = self._network.advance(self._network.embedding.weight[token, None], context, state)
        self._scanned, self._log_passed = self._head, 0.0

    def _find_stop(self, final: bool) -> int | None:
        """The first frame by which the head has more likely stopped than not.

        With saturated probabilities that is the paper's first p >= 0.5. Where a stop is spread over
        two or three frames, the paper's rule would run past it and lose the words.
        """
        if not self._shape.monotonic:
            has_more = self._head < self._end and self._tokens_here < _MAX_TOKENS_PER_FRAME * self._end
            return self._end - 1 if final and has_more else None
        limit = self._end if final else self._end - self._shape.look_ahead
        while self._scanned < limit:
            start, self._scanned = self._scanned, min(limit, self._scanned + _SCAN)
            ahead = self._memory.between(start - self._first, self._scanned - self._first)
            passes = logsigmoid(-self._attention.stop_energies(self._state.hidden, ahead))[0].tolist()
            for frame, log_pass in enumerate(passes, start):
                self._log_passed += log_pass
                if self._log_passed <= math.log(0.5):
                    return frame
        self._forget_behind(self._scanned)
        return None

    def _read(self, stop: int) -> Tensor:
        self._forget_behind(stop)
        chunk = self._memory.between(0, stop - self._first + self._shape.look_ahead + 1)
        log_alpha = chunk.values.new_full(chunk.values.shape[:2], NEVER, dtype=torch.float64)
        log_alpha[0, stop - self._first] = 0
        return self._attention.context(self._state.hidden, chunk, log_alpha)

    def _move_head(self, stop: int, token: int) -> None:
        if not self._shape.monotonic:
            self._head, self._tokens_here = self._end if token == END else self._head, self._tokens_here + 1
            return
        self._tokens_here = self._tokens_here + 1 if stop == self._head else 1
        self._head = stop
        if self._tokens_here == _MAX_TOKENS_PER_STOP or (token == END and not self._said):
            self._head, self._tokens_here = stop + 1, 0

    def _forget_behind(self, frame: int) -> None:
        self._forget_before(min(frame - self._attention.look_back, self._end))

    def _forget_before(self, frame: int) -> None:
        if frame > self._first:
            self._memory, self._first = self._memory.between(frame - self._first), frame
