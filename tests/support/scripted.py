"""A model that follows a script, so that tests can tell a lost word from an invented one.

Each word is spoken as a burst whose amplitude is its number. The model translates the whole bursts
in its window, leaves out those of the kept text, and attends to each word's burst.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from simulst import Settings
from simulst.streaming.attention.policy import Window
from simulst.streaming.request import Hypothesis
from simulst.streaming.stream import ChunkedStream

FRAME, BURST_FRAMES = 1280, 4
_FLOOR, _RUNG = 0.2, 0.001


def bursts(count, gaps=None, first=0):
    """`gaps` maps a word's number to the seconds of silence after it."""
    parts = [np.zeros(FRAME)]
    for number in range(first, first + count):
        parts.append(np.resize([1, -1], BURST_FRAMES * FRAME) * (_FLOOR + number * _RUNG))
        parts.append(np.zeros(round((gaps or {}).get(number, 0.08) * 16000 / 2) * 2))
    return np.concatenate(parts).astype(np.float32)


def numbered(sentences, length=6):
    """`w0 w1 ... w5.`, with a longer gap after each sentence."""
    words = [f" w{n}." if n % length == length - 1 else f" w{n}" for n in range(sentences * length)]
    return words, dict.fromkeys(range(length - 1, len(words), length), 0.4)


class LoudnessDetector:
    frame = 512

    def __call__(self, frames):
        return (np.abs(frames).max(axis=1) > 0.05).astype(np.float32)


@dataclass
class ScriptedDecoder:
    words: list[str]
    rank: object = None
    """Word number -> its place in the translation."""
    strays: frozenset = frozenset()
    """Words whose attention goes to the start of the window."""
    piece_bytes: int = 64
    max_new_tokens: int = 32
    chance: float = 0.9
    steps: list = field(default_factory=list)
    frames_per_second: float = 12.5

    # A token is (word number, bytes); numbers below 0 belong to no burst.
    def spell(self, tokens):
        return [piece for _, piece in tokens]

    def as_opening(self, tokens):
        return tokens

    def tokens_of(self, number, text=None):
        data = (text or self.words[number]).encode(errors="surrogateescape")
        return [
            (number, data[start : start + self.piece_bytes])
            for start in range(0, len(data), self.piece_bytes)
        ]

    def answer(self, step, heard):
        said = {number for number, _ in step.kept}
        return [
            token
            for number in sorted(heard, key=self.rank)
            if number not in said
            for token in self.tokens_of(number)
        ]

    def frame_of(self, number, heard, frames):
        return 0 if number in self.strays else heard.get(number, 0)

    def share_of(self, number):
        return 1

    def decode(self, steps):
        return [self.decode_one(step) for step in steps]

    def decode_one(self, step):
        self.steps.append((len(step.audio), len(step.kept)))
        heard, frames = self.hear(step.audio), -(-len(step.audio) // FRAME)
        answer = self.answer(step, heard)
        tokens, ended = tuple(answer[: self.max_new_tokens]), len(answer) < self.max_new_tokens
        attention = np.zeros((len(step.kept) + len(tokens) + ended, frames), np.float32)
        for row, (number, _) in zip(attention, step.kept + tokens, strict=False):
            row[self.frame_of(number, heard, frames)] = self.share_of(number)
        return Hypothesis(tokens, ended, attention, FRAME * np.arange(frames), (self.chance,) * len(tokens))

    def hear(self, audio):
        """Word number -> the frame in the middle of its burst, for bursts that are mostly in the window."""
        edges = np.flatnonzero(np.diff(np.abs(audio) > 0.1, prepend=False, append=False)).reshape(-1, 2)
        whole = [(start, end) for start, end in edges if end - start > BURST_FRAMES * FRAME // 2]
        return {
            round((np.abs(audio[a:b]).mean() - _FLOOR) / _RUNG): int((a + b) // 2 // FRAME) for a, b in whole
        }


def open_stream(decoder, language="en", gate=False, **settings):
    settings = replace(Settings(cutoff_s=0.4, max_window_s=12, pause_s=1), **settings)
    return ChunkedStream(Window(decoder, settings, language), settings, LoudnessDetector() if gate else None)
