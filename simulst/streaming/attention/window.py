"""The audio of a window, with where it holds speech and how far its text has come."""

import numpy as np
from numpy.typing import NDArray

from simulst.samples import Samples, to_samples
from simulst.streaming.attention import cut
from simulst.streaming.attention.alignment import Positions

_REST_OF_WORD = (to_samples(0.1), to_samples(1.0))  # how far after its position a word can end


class AudioWindow:
    """Positions count from the start of `audio`."""

    def __init__(self) -> None:
        self.start = 0
        """The stream's sample at which `audio` begins."""
        self.audio: Samples = np.zeros(0, np.float32)
        self._voiced = np.zeros(0, bool)
        self._covered_until = 0  # a sample of the stream

    def __len__(self) -> int:
        return len(self.audio)

    def append(self, samples: Samples, voiced: NDArray[np.bool_]) -> None:
        self.audio = np.concatenate([self.audio, samples])
        self._voiced = np.concatenate([self._voiced, voiced])

    def drop(self, count: int) -> None:
        self.audio, self._voiced, self.start = self.audio[count:], self._voiced[count:], self.start + count

    def cover(self, positions: Positions) -> None:
        """Note where newly committed words were spoken."""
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
        return int(np.append(self._voiced[::-1], True).argmax())

    def pause_after_last_word(self, length: int) -> int:
        return cut.quietest(self.audio[:length], *(self.last_word + rest for rest in _REST_OF_WORD))

    def untranslated(self, length: int) -> int:
        """How much speech in the first `length` samples follows the last committed word."""
        return cut.sound_after(self.audio[:length] * self._voiced[:length], self.after_last_word)
