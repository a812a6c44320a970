"""Audio gathered on a thread of its own, so that capture never waits for the model."""

import threading
from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from simulst.samples import Samples

_PEAK_FALL = 0.5  # per block, so that the meter is readable


class Capture:
    """Holds at most `limit` samples. Beyond that the oldest are given up, and counted."""

    def __init__(
        self, source: Iterable[Samples], limit: int, tap: Callable[[Samples], None] | None = None
    ) -> None:
        self._limit, self._tap = limit, tap
        self._blocks: deque[Samples] = deque()
        self._held = self._skipped = 0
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
            self._blocks, self._held, self._skipped = deque(), 0, 0
        return skipped, np.concatenate([np.zeros(0, np.float32), *blocks])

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
            self._blocks.append(block)
            self._held += len(block)
            self.captured += len(block)
            while self._held > self._limit:
                lost = len(self._blocks.popleft())
                self._held, self._skipped = self._held - lost, self._skipped + lost
            self._arrival.notify()
