"""MoChA in a stream: features, encoder and search over one utterance, and its sentences as timed words."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from simulst.models.log_mel import HOP
from simulst.models.mocha.features import LogMel
from simulst.models.mocha.network import Network
from simulst.models.mocha.pieces import END, Pieces
from simulst.models.mocha.search import Search
from simulst.samples import Samples, to_samples
from simulst.settings import ResolvedSettings
from simulst.streaming.attention import guards, rules
from simulst.streaming.attention.alignment import Alignment
from simulst.streaming.gate import SpeechChunk
from simulst.streaming.scheduler import Runner, Work
from simulst.streaming.transcript import Transcript

TRAILING_SILENCE_S = 0.7
"""Follows every utterance, in training too: the last words of a translation come after the speech."""
_LAG = to_samples(0.4)  # the head stops about this long after a word begins
_LONGEST_SENTENCE = 256  # tokens


class MochaRequest(NamedTuple):
    runner: Runner
    step: Iterator[None]
    """Its one item does the work. That changes the stream, so a call that is repeated does nothing."""


class _Utterance:
    """The encoder's side of one utterance."""

    def __init__(self, network: Network, start: int) -> None:
        self.start = self.end = start
        self.search = Search(network)
        self._network, self._extractor = network, LogMel(network.shape.mels)
        self._spare_mels = np.zeros((0, network.shape.mels), np.float32)
        self._state: list[Any] | None = None

    def extend(self, samples: Samples) -> None:
        mels = np.concatenate([self._spare_mels, self._extractor.push(samples)])
        whole = len(mels) - len(mels) % self._network.shape.stack
        self._spare_mels = mels[whole:]
        if whole:
            batch = torch.from_numpy(mels[None, :whole]).to(self._network.device)
            frames, _, self._state = self._network.encoder(batch, self._state)
            self.search.extend(frames)

    def position(self, frame: int) -> int:
        """Where in the utterance a word was spoken whose head stopped at `frame`."""
        return min(max(0, (frame + 1) * HOP * self._network.shape.stack - _LAG), self.end - self.start)


@dataclass
class _Sentence:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    committed: int = 0

    def aligned(self, pieces: Pieces) -> Alignment:
        positions, audio_attention = np.array(self.positions, np.int64), np.ones(len(self.tokens), np.float32)
        return Alignment(
            tuple(self.tokens),
            pieces.token_bytes(self.tokens),
            positions,
            audio_attention,
            self.committed,
            False,
        )


class MochaPolicy:
    """The encoder runs on through an utterance. The decoder starts afresh after each sentence."""

    spoken: str | None = None

    def __init__(self, runner: Runner, network: Network, pieces: Pieces, settings: ResolvedSettings) -> None:
        self._runner = runner
        self._network, self._pieces, self._longest = network, pieces, to_samples(settings.max_window_s)
        self.transcript = Transcript()
        self.model_calls, self.longest_pause = 0, to_samples(settings.pause_s)
        self._utterance: _Utterance | None = None
        self._sentence = _Sentence()

    @property
    def draft(self) -> str:
        committed = self._sentence.committed
        return self.transcript.joined(
            self._sentence.aligned(self._pieces).text(committed), opens=not committed
        )

    @property
    def is_idle(self) -> bool:
        return self._utterance is None

    @property
    def is_paused(self) -> bool:
        return self.is_idle

    def process(self, speech: SpeechChunk) -> Work[None]:
        if self._utterance or len(speech.samples):
            yield MochaRequest(self._runner, map(self._advance, [speech]))

    def close(self) -> None:
        self._utterance = None

    def _advance(self, speech: SpeechChunk) -> None:
        self.model_calls += 1
        utterance = self._utterance or _Utterance(self._network, speech.start)
        utterance.end += len(speech.samples)
        # Soft attention has no head that moves on, so its utterances are cut to size.
        is_full = not self._network.shape.monotonic and utterance.end - utterance.start >= self._longest
        closes = speech.closes or is_full
        utterance.extend(np.pad(speech.samples, (0, to_samples(TRAILING_SILENCE_S) * closes)))
        for token, frame in utterance.search.emissions(closes):
            if token != END:
                self._sentence.tokens.append(token)
                self._sentence.positions.append(utterance.position(frame))
            self._commit(utterance, ended=token == END)
        if closes:
            self._commit(utterance, ended=True)
        self._utterance = None if closes else utterance

    def _commit(self, utterance: _Utterance, ended: bool) -> None:
        sentence = self._sentence
        if not sentence.tokens:
            return
        span = sentence.positions[-1] - sentence.positions[0]
        alignment = guards.without_loop(sentence.aligned(self._pieces), utterance.end - utterance.start)
        cut_short = alignment.ended or span > self._longest or len(sentence.tokens) == _LONGEST_SENTENCE
        is_whole = ended or cut_short or self._pieces.ends_word(sentence.tokens[-1])
        sentence.committed = rules.whole_words(replace(alignment, ended=is_whole), len(alignment.tokens))
        self.transcript.add(alignment, sentence.committed, utterance.start, utterance.end)
        if cut_short:
            utterance.search.abandon_sentence()
        if cut_short or ended:
            self._sentence = _Sentence()
