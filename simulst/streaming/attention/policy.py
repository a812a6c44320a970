"""The attention policy: a window of audio, the text that belongs to it, and what a step does to both."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from simulst.samples import to_samples, to_seconds
from simulst.settings import Settings
from simulst.streaming.attention import cut, guards, history, rules
from simulst.streaming.attention.alignment import Alignment, align
from simulst.streaming.attention.window import Tape
from simulst.streaming.gate import Passage
from simulst.streaming.request import Call, Decoder, Hypothesis, Step, Tokens, Work
from simulst.streaming.text import to_text
from simulst.streaming.transcript import Transcript

_STALL = to_samples(2.0)  # an answer that ends with this much sound unaccounted for has stopped early
_CAP_SEARCH = to_samples(2.0)
_SENTENCE_PAUSE = to_samples(0.4)
_OF_BEST_SHARE = 0.4
_INSISTED_TOKENS = 2  # a full stop and a word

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
        self._tape = Tape()
        self.kept: Tokens = ()
        self._draft: Tokens = ()
        self.model_calls = 0
        self.on_step: Callable[[Trace], None] | None = None
        self._best_share = 0.0
        self._carried: object = None
        self._is_mixed = False  # the context is in another language, and would mislead

    @property
    def draft(self) -> str:
        return self.transcript.joined(to_text(self._decoder.spell(self._draft)), opens=not self.kept)

    @property
    def is_idle(self) -> bool:
        return not self._tape

    def hear(self, passage: Passage) -> Work[None]:
        """Commit what the rule allows, then forget what is no longer needed."""
        yield from self._extend(passage)
        if passage.closes:
            yield from self._flush(len(self._tape))
        elif self._settings.rule != "offline":
            yield from self._advance(len(self._tape), final=False)

    def _extend(self, passage: Passage) -> Work[None]:
        """Add audio. What the cap pushes out is translated first."""
        samples = passage.samples
        voiced = np.ones(len(samples), bool) if passage.voiced is None else passage.voiced
        if self.is_idle:
            self._tape.start = passage.start
        while len(samples) > (room := self._cap - len(self._tape)):
            self._tape.append(samples[:room], voiced[:room])
            samples, voiced = samples[room:], voiced[room:]
            yield from self._flush(self._cut_at_cap())
        self._tape.append(samples, voiced)

    def _cut_at_cap(self) -> int:
        """Offline nobody waits for the words, so the cut can go far back to a pause between sentences."""
        if self._settings.rule == "offline":
            return cut.quietest(self._tape.audio, self._cap // 3, self._cap, _SENTENCE_PAUSE)
        earliest = max(self._cap - min(_CAP_SEARCH, self._cap // 4), self._tape.after_last_word)
        return cut.quietest(self._tape.audio, min(earliest, self._cap), self._cap)

    def _flush(self, length: int) -> Work[None]:
        """Translate the first `length` samples to the end, and start afresh after them."""
        tape, end = self._tape, self._tape.start + length
        for _ in range(2 + guards.most_bytes(length) // self._settings.max_new_tokens):
            if tape.start >= end or (yield from self._advance(end - tape.start, final=True)):
                break
        if tape.untranslated(end - tape.start) > _STALL:
            times_s = to_seconds(tape.start + tape.last_word), to_seconds(end)
            log.warning("The model gave no text for the speech from %.1f s to %.1f s.", *times_s)
        self._forget(history.Drop(len(self.kept), end - tape.start))
        self._draft = ()

    def _advance(self, length: int, final: bool) -> Work[bool]:
        """One model call on the first `length` samples. Returns whether the model has said all."""
        tape, start = self._tape, self._tape.start
        limit, least = self._settings.token_limit(to_seconds(length)), 0 if final else self._least_tokens()
        opens = not self.kept and self.transcript.is_between_sentences
        step = Step(tape.audio[:length], self.kept, self._draft, limit, self._carried, least, opens)
        hypothesis = yield Call(self._decoder, step)
        self._carried = hypothesis.carried
        self._is_mixed |= hypothesis.turned
        self.model_calls += 1

        alignment = self._guard(align(hypothesis, self.kept, self._decoder, self._settings.alignment), step)
        frame_edges = np.append(hypothesis.frame_starts, length)
        cutoff_sample = int(frame_edges[max(0, len(hypothesis.frame_starts) - self._cutoff_frames)])
        committed = rules.remainder(alignment) if final else self._allowed(alignment, length, cutoff_sample)
        self.transcript.add(alignment, committed, start, start + length)
        self.kept, self._draft = alignment.tokens[:committed], alignment.tokens[committed:]
        # Judged once, when the text is new: kept text's attention can wander to audio that came later.
        tape.cover(alignment.spoken_positions(alignment.kept, committed))

        done = alignment.ended and not self._draft
        if done and self._has_stalled(length, final):
            # The kept text makes the model stop early: go on without it.
            self._forget(history.Drop(committed, tape.pause_after_last_word(length)))
            done = False
        elif not (final and done):
            settings = replace(self._settings, context_s=0) if self._is_mixed else self._settings
            self._forget(
                history.select(alignment, committed, step.audio, length / self._cap, settings, self._language)
            )
        if self.on_step:
            self.on_step(
                Trace(start, step, hypothesis, alignment, cutoff_sample, committed, tape.start - start)
            )
        return done

    def _least_tokens(self) -> int:
        """Whisper likes to stop after a sentence, and to leave out one that has only begun."""
        enough = to_samples(self._settings.insist_s or 0)
        return _INSISTED_TOKENS if self.kept and 0 < enough <= self._tape.untranslated(len(self._tape)) else 0

    def _guard(self, alignment: Alignment, step: Step) -> Alignment:
        # Some models and heads give the audio little attention throughout, so the bar follows the best seen.
        self._best_share = float(alignment.shares.max(initial=self._best_share))
        least_share = min(self._settings.min_attention or 0, _OF_BEST_SHARE * self._best_share)
        alignment = guards.without_unheard_tail(guards.without_preamble(alignment), least_share)
        alignment = guards.without_loop(alignment, len(step.audio))
        return guards.without_echo(alignment, self._tape.after_last_word) if step.least else alignment

    def _allowed(self, alignment: Alignment, length: int, cutoff_sample: int) -> int:
        settings = self._settings
        end = rules.allowed(alignment, settings, length, cutoff_sample, self._draft)
        if settings.rule == "attention" and settings.doubt_s and end == len(alignment.tokens):
            last = rules.before_false_ending(alignment, length, self._tape.closing_pause)
            if last > alignment.kept or not self._has_stalled(length, final=False):
                return last
        return end

    def _has_stalled(self, length: int, final: bool) -> bool:
        # Under the paper's cut, a stall is left alone until its audio would be lost.
        watching = final or self._settings.cut == "pause"
        return watching and bool(self.kept) and self._tape.untranslated(length) > _STALL

    def _forget(self, drop: history.Drop) -> None:
        if drop.tokens:
            self.kept = self.kept[drop.tokens :] and self._decoder.as_opening(self.kept[drop.tokens :])
        self._is_mixed &= not drop.samples
        self._tape.drop(drop.samples)
