"""The attention policy: a window of audio, the text that belongs to it, and what a step does to both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from simulst.samples import to_samples, to_seconds
from simulst.settings import ResolvedSettings
from simulst.streaming.attention import cut, history, rules, turns
from simulst.streaming.attention.alignment import Alignment, align
from simulst.streaming.attention.guards import Guard, max_text_bytes
from simulst.streaming.attention.window import AudioWindow
from simulst.streaming.gate import SpeechChunk
from simulst.streaming.level import Leveller
from simulst.streaming.request import DecodeRequest, Hypothesis, Session, Tokens
from simulst.streaming.scheduler import Work
from simulst.streaming.text import to_text
from simulst.streaming.transcript import Transcript

_STALL = to_samples(2.0)  # an answer that ends with this much sound unaccounted for has stopped early
_VAD_LAG = to_samples(0.3)
_DEAD_END = to_samples(3.0)
_CAP_SEARCH = to_samples(2.0)
_SENTENCE_PAUSE = to_samples(0.4)
_HESITATION = to_samples(2.0)  # how long the window outlasts the pause that flushes its words
_CONFIRMING_AUDIO = to_samples(0.9)  # steps that are closer than this agree too easily
_INSISTED_TOKENS = 2  # a full stop and a word


@dataclass(frozen=True)
class Trace:
    """One step, for those who study the policy."""

    window_start: int
    request: DecodeRequest
    hypothesis: Hypothesis
    alignment: Alignment
    cutoff_sample: int
    verdict: rules.Verdict
    cut_sample: int


class AttentionPolicy:
    def __init__(
        self,
        session: Session,
        settings: ResolvedSettings,
        frames_per_second: float,
        language: str,
        guards: Sequence[Guard],
        into_english: bool = False,
    ) -> None:
        self._session, self._settings, self._language, self._guards = session, settings, language, guards
        self.transcript = Transcript(expects_english=into_english)
        self.model_calls, self._into_english = 0, into_english
        self.spoken: str | None = None
        self.on_step: Callable[[Trace], None] | None = None
        self._cutoff_frames = round(settings.cutoff_s * frames_per_second)
        self._cap = to_samples(settings.max_window_s)
        self.longest_pause = to_samples(settings.pause_s) + _HESITATION
        self._window, self._leveller = AudioWindow(), Leveller()
        self._prefix: Tokens = ()
        self._draft: Tokens = ()
        self._draft_ages: list[int] = []  # how much audio has come since each token was first proposed
        self._is_mixed = False  # the context is in another language, and would mislead

    @property
    def draft(self) -> str:
        return self.transcript.joined(to_text(self._session.token_bytes(self._draft)), opens=not self._prefix)

    @property
    def is_idle(self) -> bool:
        return not self._window

    @property
    def is_paused(self) -> bool:
        return self._window.closing_pause >= to_samples(self._settings.pause_s)

    def process(self, speech: SpeechChunk) -> Work[None]:
        """Commit what the rule allows, then forget what is no longer needed."""
        self._draft_ages = [age + len(speech.samples) for age in self._draft_ages]
        yield from self._extend(speech)
        if speech.closes:
            yield from self._flush(len(self._window))
        elif self._settings.rule != "offline" and self._has_news(len(speech.samples)):
            yield from self._advance(len(self._window), final=False)

    def close(self) -> None:
        self._session.close()

    def _extend(self, speech: SpeechChunk) -> Work[None]:
        """Add audio. What the cap pushes out is translated first."""
        samples, probs = speech.samples, np.ones_like(speech.samples)
        if speech.speech_probs is not None:
            samples, probs = self._leveller(samples, speech.speech_probs), speech.speech_probs
        if self.is_idle:
            self._window.restart(speech.start)
        while len(samples) > (room := self._cap - len(self._window)):
            self._window.append(samples[:room], probs[:room])
            samples, probs = samples[room:], probs[room:]
            if len(self._window) == self._cap:
                yield from self._flush(self._cut_at_cap())
        self._window.append(samples, probs)

    def _has_news(self, added: int) -> bool:
        """More silence changes nothing once it has had its effect on the words that were withheld."""
        earlier_pause = self._window.closing_pause - added
        return earlier_pause < (to_samples(self._settings.pause_s) if self._draft else _VAD_LAG)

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
            self.transcript.add_gap(window.in_stream(window.last_word), window.in_stream(end - window.start))
        self.transcript.end_gap()
        self._forget(history.Drop(len(self._prefix), end - window.start))
        self._draft, self._draft_ages = (), []

    def _advance(self, length: int, final: bool) -> Work[bool]:
        """One model call on the first `length` samples. Returns whether the model has said all."""
        window, start, stream_start = self._window, self._window.start, self._window.in_stream(0)
        request = DecodeRequest(
            self._session,
            window.audio[:length],
            self._prefix,
            self._draft,
            max_new_tokens=self._settings.token_limit(to_seconds(length)),
            min_new_tokens=0 if final else self._min_new_tokens(),
            is_final=final,
            opens_sentence=not self._prefix and self.transcript.is_between_sentences(self._language),
        )
        hypothesis: Hypothesis = yield request
        self._is_mixed |= hypothesis.language_changed
        self.model_calls, self.spoken = self.model_calls + 1, hypothesis.spoken

        alignment = align(request, hypothesis, self._settings.alignment)
        if final and (pause := self._missed_first_turn(alignment)):
            yield from self._flush(pause)
            return False
        for guard in self._guards:
            alignment = guard(alignment, request, window)
        frame_edges = np.append(hypothesis.frame_starts, length)
        cutoff_sample = int(frame_edges[max(0, len(hypothesis.frame_starts) - self._cutoff_frames)])
        verdict = rules.at_the_end(alignment) if final else self._allowed(alignment, length, cutoff_sample)
        if hypothesis.language_in_doubt and not (final or self.is_paused):
            verdict = rules.until_language_is_known(alignment, verdict, length)
        committed = verdict.end
        timed = replace(alignment, positions=window.in_stream(alignment.positions))
        self.transcript.add(timed, committed, 0, window.in_stream(length))
        self._divide(alignment, committed)
        # Judged once, when the text is new: the prefix's attention can wander to audio that came later.
        new = alignment.n_prefix, committed
        window.cover(alignment.spoken_positions(*new), alignment.spoken_ends(*new))

        done = alignment.ended and not self._draft
        if done and self._prefix and self._stops_early(alignment, length, final):
            # The prefix makes the model stop early: go on without it.
            self._forget(history.Drop(committed, window.pause_after_last_word(length)))
            done = False
        elif done and not self._prefix and window.untranslated(length) > (_STALL if final else _DEAD_END):
            # What the window opens with, such as laughter, keeps the model from all that follows.
            self._forget(history.Drop(0, min(window.first_pause(), length)))
            self.transcript.add_gap(stream_start, window.in_stream(0))
            done = False
        elif not (final and done):
            settings = replace(self._settings, context_s=0) if self._is_mixed else self._settings
            cut_in = partial(cut.quietest, request.source)
            self._forget(history.select(alignment, committed, length, cut_in, settings, self._language))
        if self.on_step:
            self.on_step(
                Trace(
                    stream_start,
                    request,
                    hypothesis,
                    alignment,
                    cutoff_sample,
                    verdict,
                    window.start - start,
                )
            )
        return done

    def _divide(self, alignment: Alignment, committed: int) -> None:
        """The tokens become the next prefix and draft."""
        repeated = rules.local_agreement(alignment, self._draft)
        ages = self._draft_ages[: repeated - alignment.n_prefix] + [0] * (len(alignment.tokens) - repeated)
        self._draft_ages = ages[committed - alignment.n_prefix :]
        self._prefix, self._draft = alignment.tokens[:committed], alignment.tokens[committed:]

    def _missed_first_turn(self, alignment: Alignment) -> int:
        if self._prefix or self._settings.cut != "pause":
            return 0
        return turns.missed_first_turn(alignment, self._window, self._into_english)

    def _min_new_tokens(self) -> int:
        """A model may like to stop after a sentence, and to leave out one that has only begun."""
        enough, window = to_samples(self._settings.insist_s), self._window
        return _INSISTED_TOKENS if self._prefix and 0 < enough <= window.untranslated(len(window)) else 0

    def _allowed(self, alignment: Alignment, length: int, cutoff_sample: int) -> rules.Verdict:
        settings, pause = self._settings, self._window.closing_pause
        verdict = rules.Verdict(len(alignment.tokens))
        if alignment.ended and self._stops_early(alignment, length, final=False):
            return verdict  # much more speech has not changed the end of this answer
        if not alignment.ended or pause < to_samples(settings.pause_s):
            old = self._draft[: sum(age >= _CONFIRMING_AUDIO for age in self._draft_ages)]
            draft = old if settings.uses_doubt else self._draft
            verdict = rules.allowed(alignment, settings, length, cutoff_sample, draft)
        if settings.uses_doubt:
            end = rules.before_guess(alignment, verdict.end, self._window.speech_after(alignment.positions))
            verdict = verdict.then(end, "a guess, which waits for a second of speech")
            if end == len(alignment.tokens):
                verdict = verdict.then(
                    rules.before_false_ending(alignment, length, pause), rules.FALSE_ENDING
                )
        end = rules.before_unfinished_number(alignment, verdict.end, length, pause)
        return verdict.then(end, "the number may go on")

    def _stops_early(self, alignment: Alignment, length: int, final: bool) -> bool:
        """Whether much speech follows the last word of the answer."""
        # Under the paper's cut, a stall is left alone until its audio would be lost.
        watching = final or self._settings.cut == "pause"
        ends = alignment.spoken_ends(alignment.n_prefix)
        if final and self._window.has_new_utterance(length, ends):
            return True
        return watching and self._window.untranslated(length, ends) > _STALL

    def _forget(self, drop: history.Drop) -> None:
        if drop.tokens:
            rest = self._prefix[drop.tokens :]
            self._prefix = rest and self._session.as_opening(rest)
        self._is_mixed &= not drop.samples
        self._window.drop(drop.samples)
