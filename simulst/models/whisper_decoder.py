"""A step of Whisper: encode the window, weigh its language, and continue the kept text."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from simulst.clock import to_samples
from simulst.errors import SimulstError
from simulst.models.beams import decode_with_beams
from simulst.models.drafting import Answer, decode_greedily
from simulst.models.hardware import reporting_out_of_memory
from simulst.models.heads import choose_heads
from simulst.models.penalties import penalties
from simulst.models.static_cache import Feed
from simulst.models.whisper_layers import FRAME, WhisperContinuation, encode
from simulst.settings import Settings
from simulst.streaming.commit import Samples
from simulst.streaming.step import Hypothesis, Step, Tokens
from simulst.task import Task

if TYPE_CHECKING:
    from simulst.models.whisper import Whisper

_SILENT_FRAMES = 25  # real zeros after the audio: the frames next to speech are unlike other padding
_UNSETTLED_FRAMES = 50  # later audio hardly changes a frame that a second has followed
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

    audio: Samples
    window: Any
    evidence: _Evidence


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
        windows = [self._encode(step) for step in steps]
        evidence = self._weigh_languages(steps, windows)
        answers = [self._request(*pair) for pair in zip(steps, evidence, strict=True)]
        firsts = [
            len(answer.prompt) - len(step.kept) - 1 for answer, step in zip(answers, steps, strict=True)
        ]
        starts = [np.arange(0, len(step.audio), FRAME) for step in steps]
        attentions = self._answer(windows, answers, firsts, [len(each) for each in starts])
        carried = map(self._carry, steps, windows, evidence)
        hypotheses = map(Answer.hypothesis, answers, attentions, starts, carried)
        return [
            replace(hypothesis, turned=bool(step.carried) and step.carried.evidence.best != now.best)
            for hypothesis, step, now in zip(hypotheses, steps, evidence, strict=True)
        ]

    def _carry(self, step: Step, window: Any, evidence: _Evidence) -> _Carried:
        if self._streams:
            return _Carried(step.audio, window, evidence)
        return _Carried(step.audio[:0].copy(), (), evidence)

    def _encode(self, step: Step) -> Any:
        most = self.model.network.sizes.max_source_positions
        frames = math.ceil((len(step.audio) / FRAME + _SILENT_FRAMES) / _FRAME_MULTIPLE) * _FRAME_MULTIPLE
        mels, last = self.model.mels(step.audio, min(frames, most)), step.carried
        earlier, settled = (), 0
        if last and np.array_equal(last.audio, step.audio[: len(last.audio)]):
            earlier, heard = last.window, len(last.audio) // FRAME
            settled = max(0, heard - _UNSETTLED_FRAMES) // _FRAME_MULTIPLE * _FRAME_MULTIPLE
        memories = encode(self.model.network, mels, self.model.padding, earlier, settled)
        return memories if self._streams else memories[self.model.network.sizes.encoder_layers :]

    def _first_logits(self, windows: Sequence[Any]) -> torch.Tensor:
        continuation = WhisperContinuation(self.model.network, windows, {}, [0] * len(windows), capacity=1)
        return continuation.feed([Feed(row, 0, [self._start], 1) for row in range(len(windows))])

    def _answer(
        self, windows: Sequence[Any], answers: Sequence[Answer], firsts: Sequence[int], frames: Sequence[int]
    ) -> list[torch.Tensor]:
        """Complete `answers`, and return each one's attention rows from its first position on."""
        model, width = self.model, self.settings.beams or 1
        capacity = max(len(answer.prompt) + width * (answer.limit - 1) for answer in answers)
        continuation = WhisperContinuation(model.network, windows, self.heads, firsts, capacity, model.banned)
        search = (continuation, answers, model.stop_tokens, penalties(self.settings))
        paths: Sequence[Sequence[int]]
        if width > 1:
            paths = decode_with_beams(*search, width)
        else:
            decode_greedily(*search)
            paths = [range(len(answer.prompt), answer.length) for answer in answers]
        return [
            continuation.rows(
                row, [slot - first for slot in (*range(first, len(answer.prompt)), *path)], frames[row]
            )
            for row, (answer, first, path) in enumerate(zip(answers, firsts, paths, strict=True))
        ]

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
                probes[row] = self._encode(Step(step.audio[-_PROBE:]))
            evidence[row] = evidence[row]._replace(is_stale=True)
        if probes:
            logits = self._first_logits(list(probes.values()))[:, list(self.model.language_tokens.values())]
            for row, likelihoods in zip(probes, logits.float().softmax(dim=1).cpu().numpy(), strict=True):
                evidence[row] = _Evidence(likelihoods + _LANGUAGE_MEMORY * evidence[row].weights)
        return evidence

    def _request(self, step: Step, evidence: _Evidence) -> Answer:
        control, languages = self.model.vocabulary.control, self.model.language_tokens
        ids = [self._start]
        if languages:
            source = self.task.source
            ids.append(languages[source.code] if source else list(languages.values())[evidence.best])
            ids.append(control("<|transcribe|>" if self.task.transcribes else "<|translate|>"))
        ids += [control("<|notimestamps|>"), *step.kept]
        room = self.model.network.sizes.max_target_positions
        if len(self._hint) + len(ids) < room:
            ids = self._hint + ids
        return Answer(ids, step.draft, min(step.limit, room - len(ids)), step.least)
