"""The attention policy: a window of audio, the text that belongs to it, and what a step does to both."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from simulst.clock import to_samples, to_seconds
from simulst.settings import Settings
from simulst.streaming import cut, guards, history, rules
from simulst.streaming.alignment import Alignment, peak_frames, z_scored_frames
from simulst.streaming.commit import Samples
from simulst.streaming.gate import Passage
from simulst.streaming.step import Call, Decoder, Hypothesis, Step, Tokens, Work
from simulst.streaming.text import to_text, word_spans
from simulst.streaming.transcript import Transcript

_STALL = to_samples(2.0)  # an answer that ends with this much sound unaccounted for has stopped early
_REST_OF_WORD = (to_samples(0.1), to_samples(1.0))  # how far after its position a word can end
_CAP_SEARCH = to_samples(2.0)
_SENTENCE_PAUSE = to_samples(0.4)
_OF_BEST_SHARE = 0.4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trace:
    """One step, for those who study the policy."""

    window_start: int
    step: Step
    hypothesis: Hypothesis
    alignment: Alignment
    cutoff_sample: int
    committed: int
    cut_sample: int


class Window:
    def __init__(self, decoder: Decoder, settings: Settings, language: str) -> None:
        assert settings.cutoff_s is not None and settings.max_window_s is not None
        self._decoder, self._settings, self._language = decoder, settings, language
        self.transcript = Transcript()
        self._cutoff_frames = round(settings.cutoff_s * decoder.frames_per_second)
        self._cap = to_samples(settings.max_window_s)
        self.start = 0
        """The stream's sample at which `audio` begins."""
        self.audio: Samples = np.zeros(0, np.float32)
        self.kept: Tokens = ()
        self._draft: Tokens = ()
        self.model_calls = 0
        self.on_step: Callable[[Trace], None] | None = None
        self._covered_until = 0  # the stream's latest sample that committed text accounts for
        self._best_share = 0.0
        self._carried: object = None

    @property
    def draft(self) -> str:
        return self.transcript.joined(to_text(self._decoder.spell(self._draft)), opens=not self.kept)

    @property
    def is_idle(self) -> bool:
        return not len(self.audio)

    def hear(self, passage: Passage) -> Work[None]:
        """Commit what the rule allows, then forget what is no longer needed."""
        yield from self._extend(passage.start, passage.samples)
        if passage.closes:
            yield from self._flush(len(self.audio))
        elif self._settings.rule != "offline":
            yield from self._advance(len(self.audio), final=False)

    def _extend(self, start: int, samples: Samples) -> Work[None]:
        """Add audio. What the cap pushes out is translated first."""
        if not len(self.audio):
            self.start = start
        while len(samples) > (room := self._cap - len(self.audio)):
            self.audio, samples = np.concatenate([self.audio, samples[:room]]), samples[room:]
            yield from self._flush(self._cut_at_cap())
        self.audio = np.concatenate([self.audio, samples])

    def _cut_at_cap(self) -> int:
        """Offline nobody waits for the words, so the cut can go far back to a pause between sentences."""
        if self._settings.rule == "offline":
            return cut.quietest(self.audio, self._cap // 3, self._cap, _SENTENCE_PAUSE)
        earliest = max(self._cap - min(_CAP_SEARCH, self._cap // 4), self._after_last_word())
        return cut.quietest(self.audio, min(earliest, self._cap), self._cap)

    def _flush(self, length: int) -> Work[None]:
        """Translate the first `length` samples to the end, and start afresh after them."""
        end = self.start + length
        for _ in range(2 + guards.most_bytes(length) // self._settings.max_new_tokens):
            if self.start >= end or (yield from self._advance(end - self.start, final=True)):
                break
        if cut.sound_after(self.audio[: end - self.start], self._after_last_word()) > _STALL:
            first_s = to_seconds(max(self.start, self._covered_until))
            log.warning(
                "The model gave no text for the speech from %.1f s to %.1f s.", first_s, to_seconds(end)
            )
        self._forget(history.Drop(len(self.kept), end - self.start))
        self._draft = ()

    def _advance(self, length: int, final: bool) -> Work[bool]:
        """One model call on the first `length` samples. Returns whether the model has said all."""
        start, limit = self.start, self._settings.token_limit(to_seconds(length))
        step = Step(self.audio[:length], self.kept, self._draft, limit, self._carried)
        hypothesis = yield Call(self._decoder, step)
        self._carried = hypothesis.carried
        self.model_calls += 1
        alignment = self._guard(self._align(hypothesis), length)
        frame_edges = np.append(hypothesis.frame_starts, length)
        cutoff_sample = int(frame_edges[max(0, len(hypothesis.frame_starts) - self._cutoff_frames)])
        committed = rules.remainder(alignment) if final else self._allowed(alignment, length, cutoff_sample)
        self.transcript.add(alignment, committed, start, start + length)
        self.kept, self._draft = alignment.tokens[:committed], alignment.tokens[committed:]
        # Judged once, when the text is new: kept text's attention can wander to audio that came later.
        reach = alignment.spoken_positions(alignment.kept, committed)
        self._covered_until = int((start + reach).max(initial=self._covered_until))

        done = alignment.ended and not self._draft
        if done and self._has_stalled(step.audio, final):
            # The kept text makes the model stop early: go on without it, from the pause after it.
            last = max(0, self._covered_until - start)
            self._forget(
                history.Drop(committed, cut.quietest(step.audio, *(last + n for n in _REST_OF_WORD)))
            )
            done = False
        elif not (final and done):
            fullness = length / self._cap
            self._forget(
                history.select(alignment, committed, step.audio, fullness, self._settings, self._language)
            )
        if self.on_step:
            self.on_step(
                Trace(start, step, hypothesis, alignment, cutoff_sample, committed, self.start - start)
            )
        return done

    def _align(self, hypothesis: Hypothesis) -> Alignment:
        tokens = self.kept + hypothesis.tokens
        pieces = self._decoder.spell(tokens)
        if self._settings.alignment == "z-score":
            frames = z_scored_frames(hypothesis.attention[: max(1, len(tokens))])
        else:
            frames = peak_frames(hypothesis.attention, word_spans(pieces))
        positions = hypothesis.frame_starts[frames[: len(tokens)]]
        shares = hypothesis.attention[: len(tokens)].sum(axis=1)
        return Alignment(
            tokens, pieces, positions, shares, len(self.kept), hypothesis.ended, hypothesis.chances
        )

    def _guard(self, alignment: Alignment, length: int) -> Alignment:
        # Some models and heads give the audio little attention throughout, so the bar follows the best seen.
        self._best_share = float(alignment.shares.max(initial=self._best_share))
        least_share = min(self._settings.min_attention or 0, _OF_BEST_SHARE * self._best_share)
        return guards.without_loop(
            guards.without_unheard_tail(guards.without_preamble(alignment), least_share), length
        )

    def _allowed(self, alignment: Alignment, length: int, cutoff_sample: int) -> int:
        settings = self._settings
        if settings.rule == "wait-k":
            end = rules.wait_k(alignment, length // to_samples(settings.word_s), settings.wait_k)
        elif settings.rule == "local-agreement":
            end = rules.local_agreement(alignment, self._draft)
        elif settings.doubt_s:
            end = rules.before_doubt(alignment, cutoff_sample, to_samples(settings.doubt_s), self._draft)
        else:
            end = rules.before_cutoff(alignment, cutoff_sample)
        return rules.whole_words(alignment, end, bool(settings.hold_last_word))

    def _has_stalled(self, audio: Samples, final: bool) -> bool:
        # Under the paper's cut, a stall is left alone until its audio would be lost.
        watching = final or self._settings.cut == "pause"
        return watching and bool(self.kept) and cut.sound_after(audio, self._after_last_word()) > _STALL

    def _after_last_word(self) -> int:
        return max(0, self._covered_until - self.start + _REST_OF_WORD[0])

    def _forget(self, drop: history.Drop) -> None:
        if drop.tokens:
            self.kept = self.kept[drop.tokens :] and self._decoder.as_opening(self.kept[drop.tokens :])
        self.audio, self.start = self.audio[drop.samples :], self.start + drop.samples
