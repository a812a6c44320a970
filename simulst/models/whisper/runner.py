"""A step of Whisper: encode the new frames of the window, weigh its language, and continue the prefix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulst.decoding.attention_rows import Heads, RowsRequest
from simulst.decoding.cuda_graphs import Exercise
from simulst.decoding.generation import Generation
from simulst.models.precision import Precision
from simulst.models.runner import AttentionSession, Capacity, SpeechRunner, hypothesis
from simulst.models.whisper.encoder_cache import EncoderCache, Window
from simulst.models.whisper.guards import DropStockPhrases
from simulst.models.whisper.language import PROBE, LanguageTracker
from simulst.models.whisper.model import FRAME
from simulst.models.whisper.workspace import FRAME_MULTIPLE, CachedStep, Workspace, frames_for
from simulst.samples import SAMPLE_RATE, Samples, to_samples
from simulst.settings import ResolvedSettings
from simulst.streaming.attention.guards import Guard
from simulst.streaming.attention.rules import common_prefix
from simulst.streaming.request import DecodeRequest, Hypothesis
from simulst.task import Task

if TYPE_CHECKING:
    from simulst.models.whisper.adapter import Whisper

_UNSETTLED_FRAMES = 50  # later audio hardly changes a frame that a second has followed
_UNSETTLED_TOKENS = 4  # nor a token that these have followed,
_TEXT_SETTLES = to_samples(6.0)  # once the window is this long: the first tokens sum up all of it
_TASK_TOKENS = 4


@dataclass(eq=False)
class WhisperSession(AttentionSession):
    hint: list[int]
    detects_language: bool
    language: LanguageTracker = field(default_factory=LanguageTracker)
    cached: CachedStep | None = None

    @property
    def is_streaming(self) -> bool:
        """If not, no window grows, and nothing of one is kept."""
        return self.settings.rule != "offline"

    def close(self) -> None:
        self.cached = None

    def forget_unless_continued(self, audio: Samples) -> None:
        """What the last step left is of use only if its window has grown into `audio`."""
        if self.cached and not np.array_equal(last := self.cached.window.audio, audio[: len(last)]):
            self.cached = None


class WhisperRunner(SpeechRunner[WhisperSession]):
    frames_per_second = SAMPLE_RATE / FRAME

    def __init__(self, model: "Whisper", precision: Precision) -> None:
        super().__init__(model.shape, model.vocabulary, model.stop_tokens, model.network.device, precision)
        self.model, self.preferred_heads = model, model.alignment_heads
        self._workspace: Workspace | None = None

    def with_own_guards(self, common: list[Guard]) -> list[Guard]:
        return [DropStockPhrases(), *common]

    def _session(self, task: Task, settings: ResolvedSettings, heads: Heads) -> WhisperSession:
        detects_language = task.source is None and bool(self.model.language_tokens)
        return WhisperSession(self, task, settings, heads, self.model.hint(task), detects_language)

    def _slots(self, session: WhisperSession, samples: int, text: int) -> tuple[int, int]:
        return len(session.hint) + _TASK_TOKENS + text, 0

    def _most_needed(self, session: WhisperSession) -> Capacity:
        return super()._most_needed(session)._replace(detects_language=session.detects_language)

    def _row_bytes(self, session: WhisperSession, capacity: Capacity) -> float:
        sizes = self.model.network.sizes
        keeps_all = session.is_streaming or self.executor.uses_buckets
        layers = sizes.decoder_layers + sizes.encoder_layers * keeps_all
        # The window's keys and values, and as much again for its padding, its probe and its activations.
        audio = 2 * 2 * frames_for(capacity.source, self.model) * layers * sizes.d_model
        text = self.shape.row_elements(capacity.slots, capacity.slots)
        return (audio + text) * self.model.network.dtype.itemsize

    def _allocate(self, capacity: Capacity) -> Exercise:
        self._workspace = Workspace(self.model, self.executor, capacity)
        return self._workspace.exercise

    def _release(self) -> None:
        if self._workspace:
            self._workspace.evict_all()
        self._workspace = None

    def _clear(self) -> None:
        assert self._workspace
        self._workspace.clear()

    def _decode(
        self, sessions: Sequence[WhisperSession], requests: Sequence[DecodeRequest]
    ) -> list[Hypothesis]:
        workspace = self._workspace
        assert workspace
        for session, request in zip(sessions, requests, strict=True):
            session.forget_unless_continued(request.source)
        rows = workspace.assign_rows([session.cached for session in sessions])
        windows = list(map(self._window, sessions, requests, rows))
        workspace.windows.encode(windows)
        languages = self._weigh_languages(workspace, dict(zip(sessions, windows, strict=True)))
        generations = list(map(self._generation, sessions, requests, languages, rows))
        length = max(map(workspace.windows.length, windows))
        workspace.decoder.generate(generations, audio=workspace.windows, audio_length=length)
        steps = list(map(_Step, sessions, requests, windows, languages, generations))
        attention = workspace.attention_rows([step.rows_request(workspace.windows) for step in steps])
        return [step.conclude(workspace, weights) for step, weights in zip(steps, attention, strict=True)]

    def _window(self, session: WhisperSession, request: DecodeRequest, row: int) -> Window:
        earlier = len(session.cached.window.audio) // FRAME if session.cached else 0
        settled = max(0, earlier - _UNSETTLED_FRAMES) // FRAME_MULTIPLE * FRAME_MULTIPLE
        frames = frames_for(len(request.source), self.model)
        return Window(row, request.source, frames, settled, will_grow=session.is_streaming)

    def _weigh_languages(
        self, workspace: Workspace, windows: dict[WhisperSession, Window]
    ) -> list[LanguageTracker]:
        whole: dict[WhisperSession, Window] = {}
        ends: dict[WhisperSession, Window] = {}
        for session, window in windows.items():
            probe = session.language.next_probe(len(window.audio), session.is_streaming)
            if session.detects_language and probe == "window":
                whole[session] = window
            elif session.detects_language and probe == "end":
                ends[session] = Window(window.row, window.audio[-PROBE:], frames_for(PROBE, self.model))
        if workspace.probes:
            workspace.probes.encode(list(ends.values()))
        probs: dict[WhisperSession, dict[str, float]] = {}
        for cache, probed in ((workspace.windows, whole), (workspace.probes, ends)):
            if cache and probed:
                free_slots = [len(session.cached.prompt) if session.cached else 0 for session in probed]
                found = workspace.language_probs(cache, list(probed.values()), free_slots)
                probs.update(zip(probed, found, strict=True))
        return [session.language.after(probs.get(session)) for session in windows]

    def _generation(
        self, session: WhisperSession, request: DecodeRequest, language: LanguageTracker, row: int = 0
    ) -> Generation:
        task, room = session.task, self.model.network.sizes.max_target_positions
        prompt = self.model.task_prompt(
            task, task.source.code if task.source else language.best(task.transcribes)
        )
        prompt += request.prefix
        if len(session.hint) + len(prompt) < room:
            prompt = session.hint + prompt
        generation = session.generation(request, prompt)
        generation.row, generation.max_new_tokens = row, min(request.max_new_tokens, room - len(prompt))
        # Whisper takes a short window for the middle of a sentence, and would open in lower case.
        generation.suppress_at_start = request.opens_sentence
        if (last := session.cached) and len(last.window.audio) >= _TEXT_SETTLES:
            generation.n_cached = max(0, common_prefix(last.prompt, prompt) - _UNSETTLED_TOKENS)
        return generation


class _Step(NamedTuple):
    """One stream's part of a batch, once its text is generated."""

    session: WhisperSession
    request: DecodeRequest
    window: Window
    language: LanguageTracker
    generation: Generation

    def rows_request(self, cache: EncoderCache) -> RowsRequest:
        end, frames = len(self.generation.prompt), math.ceil(len(self.request.source) / FRAME)
        slots = [*range(end - len(self.request.prefix) - 1, end), *self.generation.slots]
        columns = slice(cache.audio_start, cache.audio_start + frames)
        return RowsRequest(self.window.row, slots, 0, cache.length(self.window), columns, self.session.heads)

    def conclude(self, workspace: Workspace, attention: NDArray[np.float32]) -> Hypothesis:
        session = self.session
        before, now = (each.best(session.task.transcribes) for each in (session.language, self.language))
        session.language = self.language
        if session.is_streaming:
            session.cached = CachedStep(self.window, self.generation.prompt)
            workspace.keep(session.cached)
        else:
            workspace.windows.discard(self.window.row)
        found = hypothesis(self.generation, attention, FRAME * np.arange(attention.shape[1]))
        return replace(
            found,
            language_changed=before not in (None, now),
            language_in_doubt=self.language.is_in_doubt,
            spoken=self.language.likeliest,
        )
