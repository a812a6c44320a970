"""Audio gathered on a thread of its own, so that capture never waits for the model."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic

import numpy as np

from simulst.samples import Samples

_PEAK_FALL = 0.5  # per block, so that the meter is readable


class Capture:
    """Audio that has waited for over `limit_s` is given up, and counted. A burst has not waited."""

    def __init__(
        self, source: Iterable[Samples], limit_s: float, tap: Callable[[Samples], None] | None = None
    ) -> None:
        self._limit_s, self._tap = limit_s, tap
        self._blocks: deque[tuple[float, Samples]] = deque()  # each with its time of arrival
        self._skipped = 0
        self._arrival = threading.Condition()
        self.captured = 0
        self.peak = 0.0
        self.ended = False
        self.error: Exception | None = None
        threading.Thread(target=self._gather, args=(iter(source),), daemon=True).start()

    def take(self, timeout_s: float = 0.0) -> tuple[int, Samples]:
        """How many samples were given up since the last call, and all that came after them."""
        with self._arrival:
            self._arrival.wait_for(lambda: self._blocks or self.ended, timeout_s)
            skipped, blocks = self._skipped, self._blocks
            self._blocks, self._skipped = deque(), 0
        return skipped, np.concatenate([np.zeros(0, np.float32), *(block for _, block in blocks)])

    def _gather(self, source: Iterable[Samples]) -> None:
        try:
            for block in source:
                if self._tap:
                    self._tap(block)
                if len(block):
                    self._hold(block)
        except Exception as error:
            self.error = error
        with self._arrival:
            self.ended = True
            self._arrival.notify()

    def _hold(self, block: Samples) -> None:
        self.peak = max(float(np.abs(block).max()), self.peak * _PEAK_FALL)
        with self._arrival:
            now_s = monotonic()
            self._blocks.append((now_s, block))
            self.captured += len(block)
            while now_s - self._blocks[0][0] > self._limit_s:
                self._skipped += len(self._blocks.popleft()[1])
            self._arrival.notify()
