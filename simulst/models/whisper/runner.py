"""A step of Whisper: encode the window, weigh its language, and continue the kept text."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from simulst.decoding.beam_search import decode_with_beams
from simulst.decoding.greedy import Answer, decode_greedily
from simulst.decoding.kv_cache import Feed
from simulst.decoding.logits import penalties
from simulst.errors import SimulstError
from simulst.models.hardware import reporting_out_of_memory
from simulst.models.heads import choose_heads
from simulst.models.whisper.layers import FRAME, WhisperContinuation, encode
from simulst.samples import Samples, to_samples
from simulst.settings import Settings
from simulst.streaming.attention.rules import common_prefix
from simulst.streaming.request import Hypothesis, Step, Tokens
from simulst.task import Task

if TYPE_CHECKING:
    from simulst.models.whisper.adapter import Whisper

_SILENT_FRAMES = 25  # real zeros after the audio: the frames next to speech are unlike other padding
_UNSETTLED_FRAMES = 50  # later audio hardly changes a frame that a second has followed
_UNSETTLED_TOKENS = 4  # nor a token that these have followed,
_TEXT_SETTLES = to_samples(6.0)  # once the window is this long: the first tokens sum up all of it
_FRAME_MULTIPLE = 8  # each new length costs a kernel of its own
_LANGUAGE_MEMORY = 0.6
_PROBE = to_samples(3.0)


class _Evidence(NamedTuple):
    """For each language that may be the spoken one."""

    weights: Any = 0.0
    is_stale: bool = False

    @property
    def best(self) -> int:
        return int(np.argmax(self.weights))


class _Carried(NamedTuple):
    """From one step of a stream to the next."""

    evidence: _Evidence = _Evidence()
    audio: Samples = np.zeros(0, np.float32)
    window: Any = ()
    prompt: Sequence[int] = ()
    text: Sequence[torch.Tensor] = ()
    """The decoder's state for `prompt`."""


class Row(NamedTuple):
    """One stream's part of a step."""

    window: Any
    frames: int
    answer: Answer
    first: int
    """The position that predicts the first kept token."""
    text: Sequence[torch.Tensor]
    """The decoder's state for the known part of the prompt, at least."""


class WhisperDecoder:
    def __init__(self, model: "Whisper", task: Task, settings: Settings) -> None:
        if settings.prompt is not None or settings.system_prompt is not None:
            raise SimulstError(
                "Whisper follows no instructions. Remove the configured prompt, or use --context."
            )
        self.model, self.task, self.settings = model, task, settings
        self.heads = choose_heads(settings, *model.decoder_shape, model.alignment_heads)
        self.frames_per_second = model.frames_per_second
        self.spell = model.vocabulary.spell
        self._streams = settings.rule != "offline"  # if not, no window grows, and nothing of one is kept
        self._hint = model.hint(task)
        self._start = model.vocabulary.control("<|startoftranscript|>")

    def as_opening(self, tokens: Tokens) -> Tokens:
        return tokens

    @reporting_out_of_memory()
    @torch.inference_mode()
    def decode(self, steps: Sequence[Step]) -> list[Hypothesis]:
        lasts = [_reusable(step) for step in steps]
        windows = [self._encode(step.audio, last) for step, last in zip(steps, lasts, strict=True)]
        evidence = self._weigh_languages(steps, windows)
        rows = list(map(self._row, steps, lasts, windows, evidence))
        hypotheses = []
        for step, row, now, (attention, text) in zip(steps, rows, evidence, self._answer(rows), strict=True):
            carried = _Carried(now, step.audio, row.window, row.answer.prompt, text)
            hypothesis = row.answer.hypothesis(
                attention, np.arange(row.frames) * FRAME, carried if self._streams else _Carried(now)
            )
            turned = bool(step.carried) and step.carried.evidence.best != now.best
            hypotheses.append(replace(hypothesis, turned=turned))
        return hypotheses

    def _encode(self, audio: Samples, last: _Carried) -> Any:
        most = self.model.network.sizes.max_source_positions
        frames = math.ceil((len(audio) / FRAME + _SILENT_FRAMES) / _FRAME_MULTIPLE) * _FRAME_MULTIPLE
        settled = max(0, len(last.audio) // FRAME - _UNSETTLED_FRAMES) // _FRAME_MULTIPLE * _FRAME_MULTIPLE
        mels = self.model.mels(audio, min(frames, most))
        memories = encode(self.model.network, mels, self.model.padding, last.window, settled)
        return memories if self._streams else memories[self.model.network.sizes.encoder_layers :]

    def _first_logits(self, windows: Sequence[Any]) -> torch.Tensor:
        continuation = WhisperContinuation(self.model.network, windows, [0] * len(windows), capacity=1)
        return continuation.feed([Feed(row, 0, [self._start], 1) for row in range(len(windows))])

    def _answer(self, rows: Sequence[Row]) -> list[tuple[torch.Tensor, Sequence[torch.Tensor]]]:
        """Complete the answers. For each: the attention from its first position on, and its `text`."""
        model, width = self.model, self.settings.beams or 1
        windows, _, answers, firsts, _ = zip(*rows, strict=True)
        capacity = max(len(answer.prompt) + width * (answer.limit - 1) for answer in answers)
        continuation = WhisperContinuation(model.network, windows, firsts, capacity, model.banned)
        for index, row in enumerate(rows):
            if row.answer.known:
                continuation.restore(index, row.answer.known, row.text)
        search = (continuation, answers, model.stop_tokens, penalties(self.settings))
        paths: Sequence[Sequence[int]]
        if width > 1:
            paths = decode_with_beams(*search, width)
        else:
            decode_greedily(*search)
            paths = [range(len(answer.prompt), answer.length) for answer in answers]
        results: list[tuple[torch.Tensor, Sequence[torch.Tensor]]] = []
        for index, (row, path) in enumerate(zip(rows, paths, strict=True)):
            prompt = len(row.answer.prompt)
            places = [slot - row.first for slot in (*range(row.first, prompt), *path)]
            attention = continuation.rows(index, places, row.frames, self.heads)
            results.append((attention, continuation.save(index, prompt)))
        return results

    def _weigh_languages(self, steps: Sequence[Step], windows: Sequence[Any]) -> list[_Evidence]:
        """One short window often misleads, and speakers change, so evidence adds up and fades."""
        evidence = [step.carried.evidence if step.carried else _Evidence() for step in steps]
        if self.task.source or not self.model.language_tokens:
            return evidence
        probes = {}
        for row, (step, window) in enumerate(zip(steps, windows, strict=True)):
            if not self._streams or len(step.audio) <= 2 * _PROBE:
                probes[row] = window
            elif evidence[row].is_stale:
                # All frames of a long window take on its main language, so the end is heard apart.
                probes[row] = self._encode(step.audio[-_PROBE:], _Carried())
            evidence[row] = evidence[row]._replace(is_stale=True)
        if probes:
            logits = self._first_logits(list(probes.values()))[:, list(self.model.language_tokens.values())]
            for row, likelihoods in zip(probes, logits.float().softmax(dim=1).cpu().numpy(), strict=True):
                evidence[row] = _Evidence(likelihoods + _LANGUAGE_MEMORY * evidence[row].weights)
        return evidence

    def _row(self, step: Step, last: _Carried, window: Any, evidence: _Evidence) -> Row:
        room = self.model.network.sizes.max_target_positions
        prompt = [*self._opening(evidence), *step.kept]
        if len(self._hint) + len(prompt) < room:
            prompt = self._hint + prompt
        limit, known = min(step.limit, room - len(prompt)), 0
        if len(last.audio) >= _TEXT_SETTLES:
            known = max(0, common_prefix(last.prompt, prompt) - _UNSETTLED_TOKENS)
        frames, first = math.ceil(len(step.audio) / FRAME), len(prompt) - len(step.kept) - 1
        # Whisper takes a short window for the middle of a sentence.
        not_first = self.model.lower_case if step.opens_sentence else ()
        answer = Answer(prompt, step.draft, limit, step.least, known, not_first)
        return Row(window, frames, answer, first, last.text)

    def _opening(self, evidence: _Evidence) -> list[int]:
        control, languages = self.model.vocabulary.control, self.model.language_tokens
        ids = [self._start]
        if languages:
            source = self.task.source
            ids.append(languages[source.code] if source else list(languages.values())[evidence.best])
            ids.append(control("<|transcribe|>" if self.task.transcribes else "<|translate|>"))
        return [*ids, control("<|notimestamps|>")]


def _reusable(step: Step) -> _Carried:
    """What the last step left, if its window has only grown since."""
    last = step.carried
    return last if last and np.array_equal(last.audio, step.audio[: len(last.audio)]) else _Carried()
