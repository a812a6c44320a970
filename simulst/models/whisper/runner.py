"""A step of Whisper: encode the new frames of the window, weigh its language, and continue the prefix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from simulst.decoding.attention_rows import Heads, RowsRequest
from simulst.decoding.cuda_graphs import Exercise
from simulst.decoding.generation import Generation
from simulst.models.precision import Precision
from simulst.models.runner import AttentionRunner, AttentionSession, Capacity, hypothesis
from simulst.models.whisper.encoder_cache import Window
from simulst.models.whisper.language import PROBE, LanguageTracker
from simulst.models.whisper.model import FRAME
from simulst.models.whisper.workspace import FRAME_MULTIPLE, CachedStep, Workspace, frames_for
from simulst.samples import SAMPLE_RATE, to_samples
from simulst.settings import ResolvedSettings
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

    def reusable(self, request: DecodeRequest) -> CachedStep | None:
        """What the last step left, if its window has only grown since."""
        last = self.cached
        return (
            last
            if last and np.array_equal(last.window.audio, request.audio[: len(last.window.audio)])
            else None
        )


class WhisperRunner(AttentionRunner[WhisperSession]):
    frames_per_second = SAMPLE_RATE / FRAME

    def __init__(self, model: "Whisper", precision: Precision) -> None:
        super().__init__(model.shape, model.vocabulary, model.stop_tokens, model.network.device, precision)
        self.model, self.preferred_heads = model, model.alignment_heads
        self._workspace: Workspace | None = None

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
        audio = 2 * 2 * frames_for(capacity.samples, self.model) * layers * sizes.d_model
        return (
            audio + self.shape.row_elements(capacity.slots, capacity.slots)
        ) * self.model.network.dtype.itemsize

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
            session.cached = session.reusable(request)
        rows = workspace.assign_rows([session.cached for session in sessions])
        windows = list(map(self._window, sessions, requests, rows))
        workspace.windows.encode(windows)
        languages = self._weigh_languages(workspace, sessions, windows)
        generations = list(map(self.generation, sessions, requests, languages, rows))
        length = max(map(workspace.windows.length, windows))
        workspace.decoder.generate(generations, audio=workspace.windows, audio_length=length)
        attention = workspace.attention_rows(
            [
                self._rows_request(workspace, *each)
                for each in zip(sessions, requests, generations, windows, strict=True)
            ]
        )

        hypotheses = []
        for session, generation, window, language, weights in zip(
            sessions, generations, windows, languages, attention, strict=True
        ):
            changed = session.language.best not in (None, language.best)
            session.language = language
            if session.is_streaming:
                session.cached = CachedStep(window, generation.prompt)
                workspace.keep(session.cached)
            else:
                workspace.windows.discard(window.row)
            found = hypothesis(generation, weights, FRAME * np.arange(weights.shape[1]))
            hypotheses.append(replace(found, language_changed=changed))
        return hypotheses

    def generation(
        self, session: WhisperSession, request: DecodeRequest, language: LanguageTracker, row: int = 0
    ) -> Generation:
        source, room, last = (
            session.task.source,
            self.model.network.sizes.max_target_positions,
            session.cached,
        )
        prompt = [
            *self.model.task_prompt(session.task, source.code if source else language.best),
            *request.prefix,
        ]
        if len(session.hint) + len(prompt) < room:
            prompt = session.hint + prompt
        generation = session.generation(request, prompt)
        generation.row, generation.max_new_tokens = row, min(request.max_new_tokens, room - len(prompt))
        # Whisper takes a short window for the middle of a sentence, and would open in lower case.
        generation.suppress_at_start = request.opens_sentence
        if last and len(last.window.audio) >= _TEXT_SETTLES:
            generation.n_cached = max(0, common_prefix(last.prompt, prompt) - _UNSETTLED_TOKENS)
        return generation

    def _window(self, session: WhisperSession, request: DecodeRequest, row: int) -> Window:
        earlier = len(session.cached.window.audio) // FRAME if session.cached else 0
        settled = max(0, earlier - _UNSETTLED_FRAMES) // FRAME_MULTIPLE * FRAME_MULTIPLE
        return Window(
            row, request.audio, frames_for(len(request.audio), self.model), settled, session.is_streaming
        )

    def _weigh_languages(
        self, workspace: Workspace, sessions: Sequence[WhisperSession], windows: Sequence[Window]
    ) -> list[LanguageTracker]:
        wanted: dict[str | None, dict[WhisperSession, Window]] = {"window": {}, "end": {}, None: {}}
        for session, window in zip(sessions, windows, strict=True):
            if session.detects_language:
                kind = session.language.next_probe(len(window.audio), session.is_streaming)
                end = Window(window.row, window.audio[-PROBE:], frames_for(PROBE, self.model))
                wanted[kind][session] = end if kind == "end" else window
        if workspace.probes:
            workspace.probes.encode(list(wanted["end"].values()))
        probs: dict[WhisperSession, dict[str, float]] = {}
        for audio, probed in ((workspace.windows, wanted["window"]), (workspace.probes, wanted["end"])):
            if audio and probed:
                probes = [
                    (window, len(each.cached.prompt) if each.cached else 0) for each, window in probed.items()
                ]
                probs |= zip(probed, workspace.language_probs(audio, probes), strict=True)
        return [session.language.after(probs.get(session)) for session in sessions]

    @staticmethod
    def _rows_request(
        workspace: Workspace,
        session: WhisperSession,
        request: DecodeRequest,
        generation: Generation,
        window: Window,
    ) -> RowsRequest:
        end, start = len(generation.prompt), workspace.windows.audio_start
        slots = [*range(end - len(request.prefix) - 1, end), *generation.slots]
        columns = slice(start, start + math.ceil(len(request.audio) / FRAME))
        return RowsRequest(window.row, slots, 0, workspace.windows.length(window), columns, session.heads)
