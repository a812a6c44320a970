"""The audio of a window, with where it holds speech and how far its text has come."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulst.samples import Samples, to_samples
from simulst.streaming.attention import cut
from simulst.streaming.attention.alignment import Positions
from simulst.streaming.gate import PAUSE_PROB, SPEECH_PROB

_REST_OF_WORD = (to_samples(0.1), to_samples(1.0))  # how far after its position a word can end
_CERTAIN_SPEECH_PROB, _CLEAR = 0.99, 0.6
_LONG_PAUSE, _KEPT_OF_PAUSE = to_samples(0.9), (to_samples(0.05), to_samples(0.25))
_FIRST_UTTERANCE = (to_samples(0.7), to_samples(2.5))
_UTTERANCE_PAUSE, _SHORTEST_UTTERANCE = to_samples(0.4), to_samples(0.3)


class AudioWindow:
    """Positions count from the start of `audio`."""

    def __init__(self) -> None:
        self.start = 0
        """Where `audio` begins, on a clock that leaves out what was cut from pauses. See `in_stream`."""
        self.audio: Samples = np.zeros(0, np.float32)
        self.speech_probs = np.zeros(0, np.float32)
        self._covered_until = self._spoken_until = 0  # on that clock
        self._omitted_before = 0
        self._omissions: list[tuple[int, int]] = []  # where on that clock, and how many samples

    def __len__(self) -> int:
        return len(self.audio)

    def restart(self, sample: int) -> None:
        """An empty window goes on at that sample of the stream."""
        self.start, self._omitted_before, self._omissions = sample, 0, []

    def append(self, samples: Samples, speech_probs: NDArray[np.float32]) -> None:
        """A long pause that these samples end is shortened: a model would put a full stop in any."""
        earlier, later = (np.flatnonzero(probs >= PAUSE_PROB) for probs in (self.speech_probs, speech_probs))
        later += len(self)
        self.audio = np.concatenate([self.audio, samples])
        self.speech_probs = np.concatenate([self.speech_probs, speech_probs])
        if len(earlier) and len(later) and later[0] - earlier[-1] > _LONG_PAUSE:
            self._omit(int(earlier[-1]) + _KEPT_OF_PAUSE[0], int(later[0]) - _KEPT_OF_PAUSE[1])

    def drop(self, count: int) -> None:
        self.audio, self.speech_probs = self.audio[count:], self.speech_probs[count:]
        self.start += count
        while self._omissions and self._omissions[0][0] <= self.start:
            self._omitted_before += self._omissions.pop(0)[1]

    def in_stream(self, positions: Any) -> Any:
        """The stream's samples for one position in the window, or an array of them."""
        omitted = sum(count * (self.start + positions >= place) for place, count in self._omissions)
        return self.start + positions + self._omitted_before + omitted

    def cover(self, positions: Positions, word_ends: Positions) -> None:
        """Note where newly committed words were spoken."""
        self._spoken_until = max(self._spoken_until, self.start + int(word_ends.max(initial=0)))
        self._covered_until = int((self.start + positions).max(initial=self._covered_until))

    @property
    def last_word(self) -> int:
        return max(0, self._covered_until - self.start)

    @property
    def after_last_word(self) -> int:
        return max(0, self._covered_until - self.start + _REST_OF_WORD[0])

    @property
    def closing_pause(self) -> int:
        """The samples since the last speech."""
        return int(np.append(self._is_speech[::-1], True).argmax())

    def speech_after(self, positions: Positions) -> Positions:
        """How many samples of speech follow each position."""
        return np.cumsum(self._is_speech[::-1], dtype=np.int64)[::-1][positions]

    def speech_between(self, start: int, end: int) -> int:
        return int(np.count_nonzero(self.speech_probs[start:end] >= SPEECH_PROB))

    def clarity(self, start: int, end: int) -> float:
        """The share of the speech there of which the detector was certain."""
        certain = np.count_nonzero(self.speech_probs[start:end] >= _CERTAIN_SPEECH_PROB)
        return certain / max(1, self.speech_between(start, end))

    def is_less_clear(self, start: int, end: int, than: float) -> bool:
        """Beside clear speech, laughter and coughs leave the detector in doubt. In noise, so does speech."""
        return than > _CLEAR and self.clarity(start, end) < than / 2

    def pause_after_last_word(self, length: int) -> int:
        return cut.quietest(self.audio[:length], *(self.last_word + rest for rest in _REST_OF_WORD))

    def first_pause(self) -> int:
        """After the first bit of speech."""
        onset = int(self._is_speech.argmax())
        return cut.quietest(self.audio * self._is_speech, *(onset + each for each in _FIRST_UTTERANCE))

    def untranslated(self, length: int, word_ends: Positions | None = None) -> int:
        """How much speech in the first `length` samples follows the last committed word, and `word_ends`."""
        return cut.sound_after((self.audio * self._is_speech)[:length], self._after(word_ends))

    def has_new_utterance(self, length: int, word_ends: Positions) -> bool:
        """Whether a pause follows those words, and then speech, however short."""
        is_speech = self._is_speech[self._after(word_ends) : length]
        edges = np.flatnonzero(np.diff(is_speech, prepend=True, append=True)).reshape(-1, 2)
        resumed = next((end for start, end in edges if end - start >= _UTTERANCE_PAUSE), len(is_speech))
        return int(np.count_nonzero(is_speech[resumed:])) >= _SHORTEST_UTTERANCE

    @property
    def _is_speech(self) -> NDArray[np.bool_]:
        return self.speech_probs >= SPEECH_PROB

    def _omit(self, start: int, end: int) -> None:
        self.audio, self.speech_probs = (
            np.delete(each, slice(start, end)) for each in (self.audio, self.speech_probs)
        )
        place = self.start + start
        self._omissions.append((place, end - start))
        self._covered_until, self._spoken_until = (
            min(self._covered_until, place),
            min(self._spoken_until, place),
        )

    def _after(self, word_ends: Positions | None) -> int:
        if word_ends is None:
            return self.after_last_word
        last = int(word_ends.max(initial=self._spoken_until - self.start))
        return max(self.after_last_word, last + _REST_OF_WORD[0])
