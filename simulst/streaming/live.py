"""Keep a stream up with audio that will not wait."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from simulst.samples import Samples, to_seconds
from simulst.streaming.commit import Commit
from simulst.streaming.scheduler import Work
from simulst.streaming.stream import ChunkedStream, Update

_POLL_S = 0.1

log = logging.getLogger(__name__)


class LiveSource(Protocol):
    """Audio that is recorded while the model works."""

    captured: int
    peak: float
    ended: bool

    def take(self, timeout_s: float) -> tuple[int, Samples]:
        """How many samples were dropped for being too old, and those that have arrived after them."""


@dataclass(frozen=True)
class Reading:
    audio_s: float
    peak: float
    lag_s: float


class StallWatch:
    """Counts the polls that bring no audio, so that a slow step cannot pass for a stall."""

    def __init__(self, capture: LiveSource, stall_s: float, poll_s: float) -> None:
        self._capture, self._patience, self._empty_polls = capture, round(stall_s / poll_s), 0

    def has_just_stalled(self, samples: Samples) -> bool:
        """Given what the last poll brought. It also warns."""
        self._empty_polls = 0 if len(samples) else self._empty_polls + 1
        if self._empty_polls != self._patience or not self._capture.captured:
            return False
        log.warning("No audio has come since %.1f s. Waiting for it.", to_seconds(self._capture.captured))
        return True


class Listener:
    """When a step overruns, the next one takes all that has arrived since."""

    def __init__(self, stream: ChunkedStream, capture: LiveSource, stall_s: float) -> None:
        """After `stall_s` without audio, the words that were withheld are committed."""
        self._stream, self._capture, self._watch = stream, capture, StallWatch(capture, stall_s, _POLL_S)
        self._skipped = 0
        self._step_times_s: list[float] = []
        self._last_lag_s = 0.0
        self._busy_from_s: float | None = None  # where in the audio the running step ends

    @property
    def drafts(self) -> dict[str, str]:
        return self._stream.drafts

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
            if self._watch.has_just_stalled(samples):
                yield self._timed(self._stream.skip(0))  # the withheld words need not wait too
            self._stream.buffer(samples)
            yield self._timed(self._stream.end() if last else self._stream.advance(catch_up=True))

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
        return self._timed(self._stream.skip(length))

    def _timed(self, work: Work[Update]) -> list[Commit]:
        self._busy_from_s = self._stream.audio_time
        update = self._stream.run(work)
        if update.model_time_s is not None:
            self._step_times_s.append(update.model_time_s)
        if update.model_time_s is not None or self._stream.is_idle:
            self._last_lag_s = to_seconds(self._capture.captured) - self._busy_from_s
        self._busy_from_s = None
        return update.commits
