"""What Phi-4 and Qwen3-Omni share: audio tokens inside a chat prompt, read by self-attention."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from simulst.decoding.cpu_linear import pack_linears
from simulst.decoding.kv_cache import DecoderShape
from simulst.decoding.tokenizer import Vocabulary
from simulst.errors import SimulstError
from simulst.models.precision import Precision
from simulst.models.speech_llm.decoder import use_fused_norms
from simulst.models.speech_llm.runner import SpeechLLMRunner
from simulst.samples import Samples
from simulst.settings import Settings
from simulst.task import Task

# With the longest window and text this keeps Phi-4 under position 4096, where LongRoPE would
# change its factors and every cached key would go stale.
MAX_PROMPT_TOKENS = 550


@dataclass(frozen=True)
class Prompt:
    """The tokens on either side of the audio."""

    head: list[int]
    tail: list[int]


class SpeechLLM(ABC):
    """The weights of a SpeechLLM, in transformers' own class. A family adds its prompt and its encoder."""

    frames_per_second: ClassVar[float]
    audio_marker: ClassVar[str]
    stop_markers: ClassVar[tuple[str, ...]]
    max_captured_tokens: int | None = None
    """If a longer pass cannot be a CUDA graph."""

    def __init__(self, network: Any, vocabulary: Vocabulary) -> None:
        self.network, self.vocabulary = network, vocabulary
        text, head_dim = network.config.get_text_config(), network.get_decoder().layers[0].self_attn.head_dim
        self.shape = DecoderShape(
            text.num_hidden_layers,
            text.num_attention_heads,
            text.num_key_value_heads,
            head_dim,
            text.hidden_size,
        )
        self.audio_token = vocabulary.control(self.audio_marker)
        self.stop_tokens = [vocabulary.control(marker) for marker in self.stop_markers]

    @abstractmethod
    def instruction(self, task: Task) -> str:
        """The makers' own words for the task."""

    @abstractmethod
    def chat(self, instruction: str, system_prompt: str | None) -> Prompt: ...

    @abstractmethod
    def embed(self, audio: Tensor, lengths: Tensor) -> Tensor:
        """[clips, samples] -> [clips, audio tokens, width]. Padding changes no clip's tokens."""

    @abstractmethod
    def reference_inputs(self, audio: Samples) -> dict[str, Tensor]:
        """The audio arguments of the network's own `forward`, from transformers' feature extractor."""

    @abstractmethod
    def frame_starts(self, samples: int) -> NDArray[np.int64]:
        """The first sample of each audio token."""

    def optimize_for_inference(self, precision: Precision) -> SpeechLLMRunner:
        decoder = self.network.get_decoder()
        use_fused_norms(decoder)
        pack_linears(self.network, "lm_head")
        pack_linears(decoder, "layers")
        return SpeechLLMRunner(self, precision)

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
