"""Keep a stream up with audio that will not wait."""

import logging
from collections.abc import Callable, Iterator
from time import perf_counter

import numpy as np

from simulst.audio.capture import Capture
from simulst.outputs.status import Reading
from simulst.samples import to_seconds
from simulst.streaming.commit import Commit
from simulst.streaming.stream import ChunkedStream

_POLL_S = 0.1

log = logging.getLogger(__name__)


class Listener:
    """When a step overruns, the next one takes all that has arrived since."""

    def __init__(self, stream: ChunkedStream, capture: Capture) -> None:
        self._stream, self._capture = stream, capture
        self._skipped = 0
        self._step_times_s: list[float] = []
        self._last_lag_s = 0.0
        self._busy_from_s: float | None = None  # where in the audio the running step ends

    def reading(self) -> Reading:
        """The lag is how far the finished text trails the microphone because of computing."""
        captured_s, busy_from_s = to_seconds(self._capture.captured), self._busy_from_s
        running_s = 0.0 if busy_from_s is None else captured_s - busy_from_s
        return Reading(captured_s, self._capture.peak, max(self._last_lag_s, running_s))

    def listen(self, stopped: Callable[[], bool]) -> Iterator[list[Commit]]:
        """Yields at least ten times a second between steps, until `stopped` or the source ends."""
        last = False
        while not last:
            last = stopped() or self._capture.ended
            skipped, samples = self._capture.take(0 if last else _POLL_S)
            if skipped:
                yield self._skip(skipped)
            self._stream.buffer(samples)
            yield self._timed(self._stream.finish if last else self._stream.catch_up)

    def summary(self) -> str:
        text = f"Heard {to_seconds(self._capture.captured):.0f} s"
        if self._skipped:
            text += f", of which {to_seconds(self._skipped):.1f} s were skipped"
        if self._step_times_s:
            text += f"; 95% of steps took under {np.percentile(self._step_times_s, 95):.2f} s"
        return f"{text}."

    def _skip(self, length: int) -> list[Commit]:
        start_s, self._skipped = self._stream.audio_time, self._skipped + length
        log.warning(
            "The model fell behind: skipped the audio from %.1f s to %.1f s.",
            start_s,
            start_s + to_seconds(length),
        )
        return self._timed(lambda: self._stream.skip(length))

    def _timed(self, step: Callable[[], list[Commit]]) -> list[Commit]:
        policy = self._stream.policy
        began_s, calls, self._busy_from_s = perf_counter(), policy.model_calls, self._stream.audio_time
        commits = step()
        model_ran = policy.model_calls > calls
        if model_ran:
            self._step_times_s.append(perf_counter() - began_s)
        if model_ran or policy.is_idle:
            self._last_lag_s = to_seconds(self._capture.captured) - self._busy_from_s
        self._busy_from_s = None
        return commits
