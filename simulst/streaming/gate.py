"""The voice gate (VAD): speech passes with a margin, and the rest never reaches the model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from simulst.samples import Samples, to_samples

# The gate opens once the detector's excess over SPEECH_PROB adds up to _ENOUGH_EVIDENCE: five frames of
# clear speech, or more of unclear. A creak or a cough, on which models invent text, stays short of that.
# Waiting loses nothing, because the speech that is passed on begins before the evidence did.
SPEECH_PROB, _ENOUGH_EVIDENCE = 0.4, 2.5
_PRE_ROLL, _LONGEST_ONSET = to_samples(0.5), to_samples(3.0)
PAUSE_PROB = 0.2  # only below this does a pause begin


class Detector(Protocol):
    frame: int

    def __call__(self, frames: Samples) -> NDArray[np.float32]:
        """[frames, frame] -> the probability that each holds speech."""


@dataclass(frozen=True)
class SpeechChunk:
    """Audio for the model. Chunks follow one another without a gap until one closes."""

    start: int
    samples: Samples
    closes: bool = False
    speech_probs: NDArray[np.float32] | None = None
    """[samples]: the detector's probability of speech, if there is one."""


class VoiceGate:
    def __init__(self, detector: Detector, pause: int) -> None:
        self._detector, self._pause = detector, pause
        self.restart(0)

    def restart(self, sample: int) -> None:
        """Begin closed, with the next chunk at `sample` of the stream."""
        self._held = np.zeros(0, np.float32)  # the newest audio, from sample `_held_from` on
        self._probs = np.zeros(0, np.float32)  # likewise, as far as it has been judged
        self._held_from = self._judged = self._passed = sample
        self._open = False
        self._evidence = 0.0
        self._since = sample  # when closed, where the evidence begins; when open, where the pause does

    def push(self, chunk: Samples) -> list[SpeechChunk]:
        self._held = np.concatenate([self._held, chunk])
        end, frame = self._held_from + len(self._held), self._detector.frame
        frames = self._between(self._judged, end - (end - self._judged) % frame).reshape(-1, frame)
        probs, chunks = self._detector(frames), []
        self._probs = np.append(self._probs, np.repeat(probs, frame))
        for prob in probs.tolist():
            self._judged += frame
            if not self._open:
                self._await_speech(prob)
            elif prob >= PAUSE_PROB:
                self._since = self._judged
            elif self._judged - self._since >= self._pause:
                chunks.append(self._pass(self._judged, closes=True))
                self._open, self._evidence, self._since = False, 0.0, self._judged
        if self._open:
            chunks.append(self._pass(end))
        keep_from = max(self._held_from, self._judged - _LONGEST_ONSET)
        self._probs = self._probs[keep_from - self._held_from :]
        self._held, self._held_from = self._between(keep_from, end), keep_from
        return chunks

    def _await_speech(self, prob: float) -> None:
        self._evidence = max(0.0, self._evidence + prob - SPEECH_PROB)
        if not self._evidence:
            self._since = self._judged
        elif self._evidence >= _ENOUGH_EVIDENCE:
            self._passed = max(self._passed, self._since - _PRE_ROLL, self._judged - _LONGEST_ONSET)
            self._open, self._since = True, self._judged

    def _pass(self, end: int, closes: bool = False) -> SpeechChunk:
        probs = np.pad(self._probs, (0, end - self._judged), "edge")
        probs = probs[self._passed - self._held_from : end - self._held_from]
        speech = SpeechChunk(self._passed, self._between(self._passed, end), closes, probs)
        self._passed = end
        return speech

    def _between(self, start: int, end: int) -> Samples:
        return self._held[start - self._held_from : end - self._held_from]
