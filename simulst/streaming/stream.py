"""The stream of every method: it keeps the clock and the gate, and steps a policy once a chunk."""

from dataclasses import replace
from time import perf_counter
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from simulst.errors import SimulstError
from simulst.samples import SAMPLE_RATE, Samples, finite, to_samples, to_seconds
from simulst.settings import Settings
from simulst.streaming.commit import Commit
from simulst.streaming.gate import Detector, Passage, VoiceGate
from simulst.streaming.request import Work, complete
from simulst.streaming.transcript import Transcript

_OFFSET_MEMORY = to_samples(10)
_HARMLESS_OFFSET = 5e-4  # removing less would only put clicks into silence


class Policy(Protocol):
    """A method of turning passages of speech into words."""

    transcript: Transcript
    model_calls: int

    @property
    def draft(self) -> str: ...

    @property
    def is_idle(self) -> bool:
        """No audio is waiting for its text."""

    def hear(self, passage: Passage) -> Work[None]:
        """Add what is safe to the transcript; if the passage closes, all that is owed."""


class ChunkedStream:
    def __init__(self, policy: Policy, settings: Settings, detector: Detector | None = None) -> None:
        self.policy = policy
        self._gate: VoiceGate | None = None
        if detector:
            assert settings.pause_s is not None
            self._gate = VoiceGate(detector, to_samples(settings.pause_s))
        self._chunk = to_samples(settings.chunk_s)
        self._pending: Samples = np.zeros(0, np.float32)
        self._read = 0
        self._offset = 0.0
        self._busy_until_s = 0.0
        self._finished = False

    @property
    def draft(self) -> str:
        return self.policy.draft

    @property
    def audio_time(self) -> float:
        return to_seconds(self._read + len(self._pending))

    def push(self, samples: ArrayLike) -> list[Commit]:
        return complete(self.pushing(samples))

    def finish(self) -> list[Commit]:
        return complete(self.finishing())

    def pushing(self, samples: ArrayLike) -> Work[list[Commit]]:
        self.buffer(samples)
        audio, whole = self._pending, len(self._pending) - len(self._pending) % self._chunk
        self._pending = audio[whole:].copy()
        commits = []
        for start in range(0, whole, self._chunk):
            commits += yield from self._take(audio[start : start + self._chunk], last=False)
        return commits

    def finishing(self) -> Work[list[Commit]]:
        self._finished = True
        return self._take(self._take_pending(), last=True)

    def buffer(self, samples: ArrayLike) -> None:
        """Add audio without stepping."""
        if self._finished:
            raise SimulstError("This stream has finished. Open another for more audio.")
        self._pending = np.concatenate([self._pending, _as_samples(samples)])

    def catch_up(self) -> list[Commit]:
        """One step over all that is buffered, if that is at least a chunk."""
        is_due = len(self._pending) >= self._chunk
        return complete(self._take(self._take_pending(), last=False)) if is_due else []

    def skip(self, length: int) -> list[Commit]:
        """Translate what has been heard to its end, then let `length` samples pass unheard."""
        commits = complete(self._take(self._take_pending(), last=True))
        self._read += length
        if self._gate:
            self._gate.restart(self._read)
        return commits

    def _take_pending(self) -> Samples:
        pending, self._pending = self._pending, self._pending[:0]
        return pending

    def _take(self, chunk: Samples, last: bool) -> Work[list[Commit]]:
        began_s = perf_counter()
        chunk = self._centred(chunk)
        passages = self._gate.push(chunk) if self._gate else [Passage(self._read, chunk)]
        self._read += len(chunk)
        for passage in passages:
            yield from self.policy.hear(replace(passage, closes=True) if last else passage)
        # A live listener also waits for earlier steps that have not finished.
        audio_time = to_seconds(self._read)
        self._busy_until_s = max(self._busy_until_s, audio_time) + perf_counter() - began_s
        words = self.policy.transcript.take()
        return [Commit(words, audio_time, self._busy_until_s - audio_time)] if words else []

    def _centred(self, chunk: Samples) -> Samples:
        """Remove a constant offset, which would pass for loudness."""
        if not len(chunk):
            return chunk
        weight = len(chunk) / min(self._read + len(chunk), max(_OFFSET_MEMORY, len(chunk)))
        self._offset += weight * (float(chunk.mean()) - self._offset)
        return chunk - np.float32(self._offset) if abs(self._offset) > _HARMLESS_OFFSET else chunk


def _as_samples(samples: ArrayLike) -> Samples:
    array = np.asarray(samples)
    if array.ndim == 2 and array.shape[1] == 1:  # as microphone libraries deliver mono
        array = array[:, 0]
    if array.dtype == np.int16:
        array = array / 32768
    if array.ndim != 1 or array.dtype.kind != "f":
        raise SimulstError(
            f"Cannot take {array.dtype} samples of shape {array.shape}. Push mono floats at {SAMPLE_RATE} Hz."
        )
    return finite(array.astype(np.float32, copy=False))
