"""The attention policy: a window of audio, the text that belongs to it, and what a step does to both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simulst.samples import to_samples, to_seconds
from simulst.settings import ResolvedSettings
from simulst.streaming.attention import cut, history, rules
from simulst.streaming.attention.alignment import Alignment, align
from simulst.streaming.attention.guards import Guard, max_text_bytes
from simulst.streaming.attention.window import AudioWindow
from simulst.streaming.gate import SpeechChunk
from simulst.streaming.request import DecodeRequest, Hypothesis, Session, Tokens
from simulst.streaming.scheduler import Work
from simulst.streaming.text import to_text
from simulst.streaming.transcript import Transcript

_STALL = to_samples(2.0)  # an answer that ends with this much sound unaccounted for has stopped early
_CAP_SEARCH = to_samples(2.0)
_SENTENCE_PAUSE = to_samples(0.4)
_INSISTED_TOKENS = 2  # a full stop and a word


@dataclass(frozen=True)
class Trace:
    """One step, for those who study the policy."""

    window_start: int
    request: DecodeRequest
    hypothesis: Hypothesis
    alignment: Alignment
    cutoff_sample: int
    committed: int
    cut_sample: int


class AttentionPolicy:
    def __init__(
        self, session: Session, settings: ResolvedSettings, language: str, guards: Sequence[Guard]
    ) -> None:
        self._session, self._settings, self._language, self._guards = session, settings, language, guards
        self.transcript = Transcript()
        self.model_calls = 0
        self.on_step: Callable[[Trace], None] | None = None
        self._cutoff_frames = round(settings.cutoff_s * session.frames_per_second)
        self._cap = to_samples(settings.max_window_s)
        self._window = AudioWindow()
        self._prefix: Tokens = ()
        self._draft: Tokens = ()
        self._is_mixed = False  # the context is in another language, and would mislead

    @property
    def draft(self) -> str:
        return self.transcript.joined(to_text(self._session.token_bytes(self._draft)), opens=not self._prefix)

    @property
    def is_idle(self) -> bool:
        return not self._window

    def process(self, speech: SpeechChunk) -> Work[None]:
        """Commit what the rule allows, then forget what is no longer needed."""
        yield from self._extend(speech)
        if speech.closes:
            yield from self._flush(len(self._window))
        elif self._settings.rule != "offline":
            yield from self._advance(len(self._window), final=False)

    def close(self) -> None:
        self._session.close()

    def _extend(self, speech: SpeechChunk) -> Work[None]:
        """Add audio. What the cap pushes out is translated first."""
        samples = speech.samples
        voiced = np.ones(len(samples), bool) if speech.voiced is None else speech.voiced
        if self.is_idle:
            self._window.start = speech.start
        while len(samples) > (room := self._cap - len(self._window)):
            self._window.append(samples[:room], voiced[:room])
            samples, voiced = samples[room:], voiced[room:]
            yield from self._flush(self._cut_at_cap())
        self._window.append(samples, voiced)

    def _cut_at_cap(self) -> int:
        """Offline nobody waits for the words, so the cut can go far back to a pause between sentences."""
        if self._settings.rule == "offline":
            return cut.quietest(self._window.audio, self._cap // 3, self._cap, _SENTENCE_PAUSE)
        earliest = max(self._cap - min(_CAP_SEARCH, self._cap // 4), self._window.after_last_word)
        return cut.quietest(self._window.audio, min(earliest, self._cap), self._cap)

    def _flush(self, length: int) -> Work[None]:
        """Translate the first `length` samples to the end, and start afresh after them."""
        window, end = self._window, self._window.start + length
        for _ in range(2 + max_text_bytes(length) // self._settings.max_new_tokens):
            if window.start >= end or (yield from self._advance(end - window.start, final=True)):
                break
        if window.untranslated(end - window.start) > _STALL:
            self.transcript.add_gap(window.start + window.last_word, end)
        self._forget(history.Drop(len(self._prefix), end - window.start))
        self._draft = ()

    def _advance(self, length: int, final: bool) -> Work[bool]:
        """One model call on the first `length` samples. Returns whether the model has said all."""
        window, start = self._window, self._window.start
        request = DecodeRequest(
            self._session,
            window.audio[:length],
            self._prefix,
            self._draft,
            max_new_tokens=self._settings.token_limit(to_seconds(length)),
            min_new_tokens=0 if final else self._min_new_tokens(),
            opens_sentence=not self._prefix and self.transcript.is_between_sentences(self._language),
        )
        hypothesis: Hypothesis = yield request
        self._is_mixed |= hypothesis.language_changed
        self.model_calls += 1

        alignment = align(request, hypothesis, self._settings.alignment)
        for guard in self._guards:
            alignment = guard(alignment, request, window)
        frame_edges = np.append(hypothesis.frame_starts, length)
        cutoff_sample = int(frame_edges[max(0, len(hypothesis.frame_starts) - self._cutoff_frames)])
        committed = rules.remainder(alignment) if final else self._allowed(alignment, length, cutoff_sample)
        self.transcript.add(alignment, committed, start, start + length)
        self._prefix, self._draft = alignment.tokens[:committed], alignment.tokens[committed:]
        # Judged once, when the text is new: the prefix's attention can wander to audio that came later.
        window.cover(alignment.spoken_positions(alignment.n_prefix, committed))

        done = alignment.ended and not self._draft
        if done and self._has_stalled(length, final):
            # The prefix makes the model stop early: go on without it.
            self._forget(history.Drop(committed, window.pause_after_last_word(length)))
            done = False
        elif not (final and done):
            settings = replace(self._settings, context_s=0) if self._is_mixed else self._settings
            self._forget(history.select(alignment, committed, request.audio, settings, self._language))
        if self.on_step:
            self.on_step(
                Trace(start, request, hypothesis, alignment, cutoff_sample, committed, window.start - start)
            )
        return done

    def _min_new_tokens(self) -> int:
        """A model may like to stop after a sentence, and to leave out one that has only begun."""
        enough, window = to_samples(self._settings.insist_s), self._window
        return _INSISTED_TOKENS if self._prefix and 0 < enough <= window.untranslated(len(window)) else 0

    def _allowed(self, alignment: Alignment, length: int, cutoff_sample: int) -> int:
        end = rules.allowed(alignment, self._settings, length, cutoff_sample, self._draft)
        if self._settings.uses_doubt and end == len(alignment.tokens):
            last = rules.before_false_ending(alignment, length, self._window.closing_pause)
            if last > alignment.n_prefix or not self._has_stalled(length, final=False):
                return last
        return end

    def _has_stalled(self, length: int, final: bool) -> bool:
        # Under the paper's cut, a stall is left alone until its audio would be lost.
        watching = final or self._settings.cut == "pause"
        return watching and bool(self._prefix) and self._window.untranslated(length) > _STALL

    def _forget(self, drop: history.Drop) -> None:
        if drop.tokens:
            rest = self._prefix[drop.tokens :]
            self._prefix = rest and self._session.as_opening(rest)
        self._is_mixed &= not drop.samples
        self._window.drop(drop.samples)
