"""What Phi-4 and Qwen3-Omni share: audio tokens inside a chat prompt, read by self-attention."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from simulst.decoding.cpu_linear import pack_linears
from simulst.decoding.greedy import Answer, decode_greedily
from simulst.decoding.logits import penalties
from simulst.decoding.tokenizer import Vocabulary
from simulst.errors import SimulstError
from simulst.models.adapter import AttentionModel
from simulst.models.hardware import reporting_out_of_memory
from simulst.models.heads import choose_heads
from simulst.models.speech_llm.decoder import PACKED_ATTENTION, ChatContinuation
from simulst.samples import Samples
from simulst.settings import Settings
from simulst.streaming.request import Hypothesis, Step, Tokens
from simulst.task import Task

# With the longest window and text this keeps Phi-4 under position 4096, where LongRoPE would
# change its factors and every cached key would go stale.
MAX_PROMPT_TOKENS = 550
_USUAL_PROMPT_TOKENS = 40
_ACTIVATIONS = 24  # vectors of the model's width that a token has alive at once
_MIN_SAMPLES = 400

Features = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Prompt:
    """The tokens on either side of the audio."""

    head: list[int]
    tail: list[int]


class Embedded(NamedTuple):
    features: Features
    tokens: torch.Tensor  # [audio tokens, width]


class SpeechLLM(AttentionModel):
    """The weights of a SpeechLLM. A family adds its prompt and its audio geometry."""

    frames_per_second: ClassVar[float]
    audio_marker: ClassVar[str]
    stop_markers: ClassVar[tuple[str, ...]]

    def __init__(self, network: Any, vocabulary: Vocabulary) -> None:
        self.network, self.vocabulary = network, vocabulary
        text = network.config.get_text_config()
        self.decoder_shape = (text.num_hidden_layers, text.num_attention_heads)
        self.audio_token = vocabulary.control(self.audio_marker)
        self.stop_tokens = [vocabulary.control(marker) for marker in self.stop_markers]

    @abstractmethod
    def instruction(self, task: Task) -> str:
        """The makers' own words for the task."""

    @abstractmethod
    def chat(self, instruction: str, system_prompt: str | None) -> Prompt: ...

    @abstractmethod
    def features(self, audio: Samples) -> Features:
        """The audio arguments of the network's own `forward`."""

    @abstractmethod
    def embed(self, features: Features, earlier: Embedded | None = None) -> torch.Tensor:
        """[audio tokens, width]. What is sure to be as in `earlier` may be taken from there."""

    @abstractmethod
    def frame_starts(self, samples: int) -> NDArray[np.int64]:
        """The first sample of each audio token."""

    def tune(self) -> None:
        decoder = self.network.get_decoder()
        decoder.set_attn_implementation({"": PACKED_ATTENTION})
        pack_linears(self.network, "lm_head")
        pack_linears(decoder, "layers")

    def decoder(self, task: Task, settings: Settings) -> "SpeechLLMDecoder":
        return SpeechLLMDecoder(self, task, settings)

    def stream_bytes(self, settings: Settings) -> float:
        text = self.network.config.get_text_config()
        d = self.network.get_decoder().layers[0].self_attn.head_dim
        window_s = settings.max_window_s or 0
        logged = settings.max_history_tokens + settings.token_limit(window_s)
        positions = self.frames_per_second * window_s + logged + _USUAL_PROMPT_TOKENS
        cached = (
            text.num_hidden_layers
            * d
            * (2 * text.num_key_value_heads * positions + text.num_attention_heads * logged)
        )
        return (cached + _ACTIVATIONS * text.hidden_size * positions) * self.network.dtype.itemsize

    def prompt(self, task: Task, settings: Settings) -> Prompt:
        instruction = self.instruction(task)
        if settings.prompt is not None:
            if task.source is None and "{source}" in settings.prompt:
                raise SimulstError("The configured prompt names the source language. Give it with --from.")
            instruction = settings.prompt.replace("{target}", task.target.name)
            instruction = instruction.replace("{source}", task.source.name if task.source else "")
        prompt = self.chat(" ".join([instruction, *_hints(task)]), settings.system_prompt)
        if (length := len(prompt.head) + len(prompt.tail)) > MAX_PROMPT_TOKENS:
            raise SimulstError(
                f"The prompt takes {length} tokens and {MAX_PROMPT_TOKENS} fit. "
                "Shorten the glossary or context."
            )
        return prompt


def _hints(task: Task) -> list[str]:
    hints = [f"Context: {task.context}"] if task.context else []
    if terms := [
        f"{term.spoken} = {term.written}" if term.spoken else term.written for term in task.glossary
    ]:
        hints.append(f"Use these terms: {'; '.join(terms)}.")
    return hints


class SpeechLLMDecoder:
    """DOA's step: one pass over prompt, kept text and draft, then greedy decoding."""

    def __init__(self, model: SpeechLLM, task: Task, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.prompt = model.prompt(task, settings)
        self.heads = choose_heads(settings, *model.decoder_shape)
        self.frames_per_second = model.frames_per_second
        self.spell = model.vocabulary.spell

    def as_opening(self, tokens: Tokens) -> Tokens:
        text = b"".join(self.spell(tokens)).decode(errors="ignore")
        return tuple(self.model.vocabulary.encode(text.lstrip()))

    @reporting_out_of_memory()
    @torch.inference_mode()
    def decode(self, steps: Sequence[Step]) -> list[Hypothesis]:
        audios = [np.pad(step.audio, (0, max(0, _MIN_SAMPLES - len(step.audio)))) for step in steps]
        starts = [self.model.frame_starts(len(audio)) for audio in audios]
        head, tail, placeholder = self.prompt.head, self.prompt.tail, [self.model.audio_token]
        answers = [
            Answer([*head, *placeholder * len(frames), *tail, *step.kept], step.draft, step.limit, step.least)
            for step, frames in zip(steps, starts, strict=True)
        ]
        firsts = [len(head) + len(frames) + len(tail) - 1 for frames in starts]
        windows = [self._encode(audio, step.carried) for audio, step in zip(audios, steps, strict=True)]
        return list(map(Answer.hypothesis, answers, self._answer(windows, answers, firsts), starts, windows))

    def _encode(self, audio: Samples, earlier: Embedded | None) -> Any:
        features = self.model.features(audio)
        return Embedded(features, self.model.embed(features, earlier))

    def _answer(
        self, windows: Sequence[Any], answers: Sequence[Answer], firsts: Sequence[int]
    ) -> list[torch.Tensor]:
        """Complete `answers`, and return each one's attention rows from its first position on."""
        audios = [window.tokens for window in windows]
        logged = max(answer.capacity - first for answer, first in zip(answers, firsts, strict=True))
        continuation = ChatContinuation(self.model.network, audios, len(self.prompt.head), firsts, logged)
        decode_greedily(continuation, answers, self.model.stop_tokens, penalties(self.settings))
        return [
            continuation.rows(row, answers[row].length - first, self.heads)
            for row, first in enumerate(firsts)
        ]
