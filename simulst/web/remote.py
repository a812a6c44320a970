"""Live audio translated by a server. A lost session is followed by another, from where the text left off."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic, sleep

import numpy as np

from simulst.audio.url import Url
from simulst.errors import SimulstError
from simulst.samples import Samples, to_samples, to_seconds
from simulst.streaming.commit import Commit, Word
from simulst.streaming.live import LiveSource, Reading, StallWatch
from simulst.streaming.splicing import Splicer
from simulst.task import Task
from simulst.web.remote_session import RemoteSession

_POLL_S, _RETRY_S = 0.05, 1.0
_LONGEST_WINDOW_S = 30.0  # how far the text may trail the audio that the server has read

log = logging.getLogger(__name__)


class RemoteServer:
    """Opens its first session at once, so that a refusal comes before any file is touched."""

    def __init__(self, url: Url, token: str | None, tasks: Sequence[Task]) -> None:
        self.name, self.languages = str(url), [task.target.tag for task in tasks]
        self.open = partial(RemoteSession, url, token, tasks)
        self.first = self.open()
        while not self.first.is_ready:
            sleep(_POLL_S)
            self.first.take()
            if cause := self.first.ending:
                remedy = "" if ". " in cause else " Check the address, and that 'simulst serve' runs there."
                raise SimulstError(f"Cannot use {url}: {cause}.{remedy}")


class RemoteListener:
    """What `Listener` is for a local model. Audio waits for a server for at least `max_lag_s`."""

    def __init__(self, server: RemoteServer, capture: LiveSource, stall_s: float, max_lag_s: float) -> None:
        self._server, self._capture, self._watch = server, capture, StallWatch(capture, stall_s, _POLL_S)
        self._session = server.first
        self._recent = _RecentAudio(to_samples(max_lag_s + _LONGEST_WINDOW_S))
        self._splicer = Splicer()
        self._start = self._sent = 0  # where in the event the session's audio begins, and ends so far
        self._written: dict[str, Word] = {}  # by language, the last word of earlier sessions
        self._read = 0  # how far the last session that was lost had read
        self._retry_s = 0.0
        self._is_lost = self._is_finishing = self._is_last_chance = False

    @property
    def drafts(self) -> dict[str, str]:
        return self._session.drafts

    def reading(self) -> Reading:
        captured_s = to_seconds(self._capture.captured)
        lag_s = captured_s - to_seconds(self._read) if self._is_lost else self._session.delay_s
        return Reading(captured_s, self._capture.peak, lag_s)

    def listen(self, stopped: Callable[[], bool]) -> Iterator[list[Commit]]:
        is_last = False
        while True:
            if is_last:
                sleep(_POLL_S)
            else:
                is_last = stopped() or self._capture.ended
                self._hear(0 if is_last else _POLL_S)
            yield [self._splicer(new) for commit in self._session.take() if (new := self._unwritten(commit))]
            if not self._session.ending:
                self._send(is_last)
            elif is_last and self._session.is_closed and not self._is_lost and self._has_read_all():
                return
            else:
                self._recover(is_last)

    def summary(self) -> str:
        return f"Heard {to_seconds(self._capture.captured):.0f} s."

    def _hear(self, wait_s: float) -> None:
        skipped, samples = self._capture.take(wait_s)
        self._recent.add(skipped, samples)
        if self._watch.has_just_stalled(samples):
            self._session.flush()

    def _has_read_all(self) -> bool:
        return self._start + to_samples(self._session.read_s) >= self._recent.end

    def _send(self, is_last: bool) -> None:
        if not self._session.is_ready or self._is_finishing:
            return
        if self._is_lost:
            self._resume()
        self._session.send(self._recent.since(self._sent))
        self._sent = self._recent.end
        if is_last:
            self._session.finish()
            self._is_finishing = True

    def _recover(self, is_last: bool) -> None:
        """At the end of the event, the server gets one more chance."""
        name, cause = self._server.name, self._session.ending
        if not self._is_lost:
            log.warning("Lost %s: %s. Waiting for it.", name, cause)
            self._rewind()
        if self._is_last_chance:
            raise SimulstError(
                f"The speech after {to_seconds(self._start):.1f} s has no text. {name}: {cause}."
            )
        if is_last or monotonic() > self._retry_s:
            self._session, self._retry_s = self._server.open(), monotonic() + _RETRY_S
            self._is_finishing, self._is_last_chance = False, is_last

    def _rewind(self) -> None:
        """A session that broke off had withheld some words, so their audio is sent again."""
        self._is_lost, self._read = True, self._start + to_samples(self._session.read_s)
        self._written = dict(self._splicer.last_words)
        least_s = min(self._written[tag].end if tag in self._written else 0 for tag in self._server.languages)
        self._start = self._read if self._session.is_closed else max(self._start, to_samples(least_s))

    def _resume(self) -> None:
        log.info("%s is back.", self._server.name)
        if self._recent.start > self._read:
            log.warning(
                "Skipped the audio from %.1f s to %.1f s.", *map(to_seconds, (self._read, self._recent.start))
            )
        self._is_lost, self._start = False, max(self._start, self._recent.start)
        self._sent = self._start
        self._splicer.restart(to_seconds(self._start))

    def _unwritten(self, commit: Commit) -> Commit | None:
        """Audio that is sent again for one language may have its text in another already."""
        if not (last := self._written.get(commit.language)):
            return commit
        written_s = last.end - to_seconds(self._start + 1)

        def is_new(word: Word) -> bool:
            """Word times vary between sessions, so any overlap counts if it is the same word."""
            is_same = word.text.strip().casefold() == last.text.strip().casefold()
            return (word.start if is_same else (word.start + word.end) / 2) >= written_s

        words = tuple(filter(is_new, commit.words))
        return replace(commit, words=words) if words else None


class _RecentAudio:
    """At least the last `length` samples of the event, which are those from `start` to `end`."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._blocks: deque[Samples] = deque()
        self.start = self.end = 0

    def add(self, skipped: int, samples: Samples) -> None:
        while self._blocks and self.end - self.start - len(self._blocks[0]) >= self._length:
            self.start += len(self._blocks.popleft())
        if skipped or len(samples):
            self._blocks.append(np.pad(samples, (skipped, 0)))
            self.end += skipped + len(samples)

    def since(self, position: int) -> Samples:
        blocks, start = [np.zeros(0, np.float32)], self.end
        for block in reversed(self._blocks):
            if start <= position:
                break
            blocks.append(block)
            start -= len(block)
        return np.concatenate(blocks[::-1])[position - start :]
