"""DOA's step: encode the window, prefill prompt, prefix and draft in one pass, then decode greedily.

Nothing is reused from the last step: the audio comes first in the prompt, and new audio changes the
embeddings of the old. So a stream has a row of the KV cache only for the length of a step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from simulst.decoding.attention_rows import AttentionRows, Heads, RowsRequest
from simulst.decoding.buckets import Buckets, batches, ladder
from simulst.decoding.cuda_graphs import Exercise
from simulst.decoding.decoder import Decoder
from simulst.decoding.generation import Generation
from simulst.decoding.kv_cache import KVCache
from simulst.decoding.logits import LogitsHead, token_masks
from simulst.models.precision import Precision
from simulst.models.runner import AttentionRunner, AttentionSession, Capacity, hypothesis
from simulst.models.speech_llm.decoder import TextDecoder
from simulst.samples import Samples, to_samples
from simulst.settings import ResolvedSettings
from simulst.streaming.attention.guards import Guard, strip_chat_preamble
from simulst.streaming.request import DecodeRequest, Hypothesis, Tokens
from simulst.task import Task

if TYPE_CHECKING:
    from simulst.models.speech_llm.adapter import Prompt, SpeechLLM

_MIN_SAMPLES = 400
_ACTIVATIONS = 24  # vectors of the model's width that a token has alive at once
_LENGTHS = (256, 512, 1024, 2048)
_WINDOWS_S = (2, 4, 6, 8, 12, 16, 24, 32, 40, 80, 120, 160)
_BATCHED_WINDOWS_S = (4, 8, 16, 40)
_ENCODED_S_PER_STREAM, _MAX_ENCODED_S = 16, 256


@dataclass(eq=False)
class SpeechLLMSession(AttentionSession):
    prompt: "Prompt"

    def as_opening(self, tokens: Tokens) -> Tokens:
        text = b"".join(self.token_bytes(tokens)).decode(errors="ignore")
        return tuple(self.runner.vocabulary.encode(text.lstrip()))


class Step(NamedTuple):
    """One stream's part of a batch."""

    audio: Samples
    frame_starts: NDArray[np.int64]
    placeholders: slice
    generation: Generation
    heads: Heads


class SpeechLLMRunner(AttentionRunner[SpeechLLMSession]):
    def __init__(self, model: "SpeechLLM", precision: Precision) -> None:
        super().__init__(model.shape, model.vocabulary, model.stop_tokens, model.network.device, precision)
        self.model, self.frames_per_second = model, model.frames_per_second
        self._workspace: _Workspace | None = None

    def guards(self, settings: ResolvedSettings) -> list[Guard]:
        return [strip_chat_preamble, *super().guards(settings)]

    def _session(self, task: Task, settings: ResolvedSettings, heads: Heads) -> SpeechLLMSession:
        return SpeechLLMSession(self, task, settings, heads, self.model.prompt(task, settings))

    def _slots(self, session: SpeechLLMSession, samples: int, text: int) -> tuple[int, int]:
        frames = len(self.model.frame_starts(max(samples, _MIN_SAMPLES)))
        return len(session.prompt.head) + frames + len(session.prompt.tail) + text - 1, text

    def _row_bytes(self, session: SpeechLLMSession, capacity: Capacity) -> float:
        cached = self.shape.row_elements(capacity.slots, capacity.logged)
        return (cached + _ACTIVATIONS * self.shape.width * capacity.slots) * self.model.network.dtype.itemsize

    def _allocate(self, capacity: Capacity) -> Exercise:
        self._workspace = _Workspace(self, capacity)
        return self._workspace.exercise

    def _release(self) -> None:
        self._workspace = None

    def _clear(self) -> None:
        assert self._workspace
        self._workspace.decoder.cache.clear()

    def _decode(
        self, sessions: Sequence[SpeechLLMSession], requests: Sequence[DecodeRequest]
    ) -> list[Hypothesis]:
        steps = list(map(self._step, sessions, requests))
        return [
            hypothesis(step.generation, attention, step.frame_starts)
            for step, attention in zip(steps, self._complete(steps), strict=True)
        ]

    def _step(self, session: SpeechLLMSession, request: DecodeRequest) -> Step:
        audio = (
            request.audio
            if len(request.audio) >= _MIN_SAMPLES
            else np.pad(request.audio, (0, _MIN_SAMPLES - len(request.audio)))
        )
        starts, head = self.model.frame_starts(len(audio)), session.prompt.head
        prompt = [*head, *[self.model.audio_token] * len(starts), *session.prompt.tail]
        generation = session.generation(request, [*prompt, *request.prefix])
        generation.log_from = len(prompt) - 1
        return Step(audio, starts, slice(len(head), len(head) + len(starts)), generation, session.heads)

    def _complete(self, steps: Sequence[Step]) -> list[NDArray[np.float32]]:
        """Complete each step's generation, and return its attention rows."""
        assert self._workspace
        # Longest first, so that the later chunks of a prefill need fewer rows.
        for row, step in enumerate(sorted(steps, key=lambda step: -len(step.generation.prompt))):
            step.generation.row = row
        self._workspace.encode(
            [_Clip(step.generation.row, step.placeholders.start, step.audio) for step in steps]
        )
        self._workspace.decoder.generate([step.generation for step in steps])
        return self._workspace.attention_rows(list(map(_rows_request, steps)))


class _Clip(NamedTuple):
    row: int
    first_slot: int
    audio: Samples


class _Workspace:
    """The caches for one capacity, and the functions that use them."""

    def __init__(self, runner: SpeechLLMRunner, capacity: Capacity) -> None:
        model, executor, self._capacity = runner.model, runner.executor, capacity
        modules, self._embed = model.network.get_decoder(), model.embed
        cache = KVCache(model.shape, capacity.streams, capacity.slots, capacity.logged, modules.norm.weight)
        self._layers = TextDecoder(modules, cache, model.audio_token)
        masks = token_masks(modules.embed_tokens.num_embeddings, model.stop_tokens)
        head = LogitsHead(model.network.lm_head, masks, cache.outputs, executor)
        lengths = ladder(_LENGTHS, capacity.slots)
        self.decoder = Decoder(self._layers, cache, head, executor, lengths, model.max_captured_tokens)
        self.attention_rows = AttentionRows(cache, self._layers.read_keys, executor, lengths)
        self._encode = executor.wrap(self._compute_embeddings, self._written)
        self._buckets: Buckets | None = None
        if executor.uses_buckets:
            windows, batched = ([*map(to_samples, each)] for each in (_WINDOWS_S, _BATCHED_WINDOWS_S))
            budget = to_samples(min(_ENCODED_S_PER_STREAM * capacity.streams, _MAX_ENCODED_S))
            longest = capacity.samples
            self._buckets = Buckets(
                capacity.streams, ladder(windows, longest), budget, ladder(batched, longest)
            )

    def encode(self, clips: Sequence[_Clip]) -> None:
        for batch, samples in batches(clips, lambda clip: len(clip.audio), self._buckets):
            audio = np.zeros((len(batch), samples), np.float32)
            for target, clip in zip(audio, batch, strict=True):
                target[: len(clip.audio)] = clip.audio
            self._encode(
                audio, np.array([(clip.row, clip.first_slot, len(clip.audio)) for clip in batch], np.int64)
            )

    def exercise(self, rng: np.random.Generator) -> None:
        for count, samples in self._buckets or ():
            noise = rng.random(samples, np.float32) - np.float32(0.5)
            self.encode([_Clip(row, 0, noise) for row in range(count)])
        self.decoder.exercise(rng)
        self.attention_rows.exercise(rng, self._capacity.heads)
        self.decoder.head.exercise(rng, sorted(self._capacity.top_k))

    def _compute_embeddings(self, audio: Tensor, clips: Tensor) -> None:
        rows, first_slots, lengths = clips.unbind(1)
        embeddings = self._embed(audio, lengths)
        slots = first_slots[:, None] + torch.arange(embeddings.shape[1], device=audio.device)
        self._layers.audio[rows[:, None], slots.clamp(max=self._capacity.slots)] = embeddings

    def _written(self, _audio: Tensor, clips: Tensor) -> Sequence[Tensor]:
        return [self._layers.audio[clips[-1:, 0], :-1]]


def _rows_request(step: Step) -> RowsRequest:
    generation = step.generation
    slots = [*range(generation.log_from, len(generation.prompt)), *generation.slots]
    return RowsRequest(
        generation.row, slots, generation.log_from, slots[-1] + 1, step.placeholders, step.heads
    )
