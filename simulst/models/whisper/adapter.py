"""Whisper under the attention policy, which on cross-attention is known as StreamAtt."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from simulst.decoding.cpu_linear import Int8Linear, LeanLinear, PackedLinear, has_bfloat16, pack_linears
from simulst.decoding.tokenizer import Vocabulary
from simulst.errors import SimulstError
from simulst.models.adapter import AttentionModel
from simulst.models.family import WHISPER
from simulst.models.heads import Heads
from simulst.models.weights import fill
from simulst.models.whisper.encoder_cache import Memory
from simulst.models.whisper.features import Spectrogram
from simulst.models.whisper.layers import FRAME
from simulst.models.whisper.model import Network, Sizes
from simulst.models.whisper.padding import stand_in
from simulst.models.whisper.runner import WhisperDecoder
from simulst.samples import SAMPLE_RATE, Samples
from simulst.settings import Settings
from simulst.task import Task

MAX_HINT_TOKENS = 223
"""Whisper was trained with at most this much earlier text."""

_PEAK = 0.5  # every window is scaled to this, so that its padding looks like that of the kept clip


class Whisper(AttentionModel):
    frames_per_second = SAMPLE_RATE / FRAME

    def __init__(self, network: Network, vocabulary: Vocabulary, generation: dict[str, Any]) -> None:
        sizes = network.sizes
        self.network, self.vocabulary = network, vocabulary
        self.decoder_shape = (sizes.decoder_layers, sizes.decoder_attention_heads)
        self.stop_tokens = [vocabulary.control("<|endoftext|>")]
        self.language_tokens: dict[str, int] = {
            name.strip("<|>").replace("jw", "jv"): token
            for name, token in generation.get("lang_to_id", {}).items()
        }
        # Symbols that Whisper uses for sounds that are not speech, and all control and time tokens.
        banned = [*generation.get("suppress_tokens", ()), *range(self.stop_tokens[0] + 1, sizes.vocab_size)]
        self.banned = torch.tensor(banned, device=network.device)
        self.lower_case = vocabulary.lower_case_words()
        self.alignment_heads: Heads = {}
        for layer, head in generation.get("alignment_heads") or _upper_heads(sizes):
            self.alignment_heads.setdefault(layer, []).append(head)
        self.padding: list[Memory] = []
        self._spectrogram = Spectrogram(sizes.num_mel_bins)

    @torch.inference_mode()
    def tune(self, int8: bool = False) -> None:
        if self.network.dtype == torch.bfloat16 and has_bfloat16():
            pack_linears(self.network.decoder, kind=LeanLinear)
        pack_linears(self.network, kind=Int8Linear if int8 else PackedLinear)
        self.padding = stand_in(self.network, self.mels)

    def decoder(self, task: Task, settings: Settings) -> WhisperDecoder:
        return WhisperDecoder(self, task, settings)

    def stream_bytes(self, settings: Settings) -> float:
        sizes = self.network.sizes
        # Keys and values of the window, when streaming of the last too; and of the text, with its queries.
        streaming = 2 * (sizes.encoder_layers + sizes.decoder_layers)
        layers = sizes.decoder_layers if settings.rule == "offline" else streaming
        audio = 2 * sizes.max_source_positions * layers
        text = 3 * sizes.max_target_positions * sizes.decoder_layers
        return (audio + text) * sizes.d_model * self.network.dtype.itemsize

    def mels(self, audio: Samples, frames: int) -> torch.Tensor:
        """[1, bins, 2 * frames]: `audio` at a fixed level, followed by zeros."""
        padded = np.zeros(frames * FRAME, np.float32)
        padded[: len(audio)] = audio * (_PEAK / np.abs(audio).max(initial=1e-3))
        return self._spectrogram(padded)[None].to(self.network.device, self.network.dtype)

    def hint(self, task: Task) -> list[int]:
        """Context and glossary as earlier text, whose spelling Whisper tends to follow."""
        terms = ", ".join(term.written for term in task.glossary)
        text = " ".join(filter(None, [task.context, terms and f"{terms}."]))
        tokens = self.vocabulary.encode(f" {text}") if text else []
        if len(tokens) > MAX_HINT_TOKENS:
            raise SimulstError(
                f"The glossary and context take {len(tokens)} tokens and Whisper reads {MAX_HINT_TOKENS}. "
                "Keep the terms that it gets wrong."
            )
        return tokens and [self.vocabulary.control("<|startofprev|>"), *tokens]


def load(folder: Path, weights: Sequence[Path], device: torch.device, dtype: torch.dtype) -> Whisper:
    network = Network(Sizes.of(json.loads((folder / "config.json").read_bytes())), device, dtype)
    fill(network.slots(), weights, WHISPER.unused_weights)
    vocabulary = Vocabulary(Tokenizer.from_file(str(folder / "tokenizer.json")))
    return Whisper(network, vocabulary, json.loads((folder / "generation_config.json").read_bytes()))


def _upper_heads(sizes: Sizes) -> list[tuple[int, int]]:
    layers = range(sizes.decoder_layers // 2, sizes.decoder_layers)
    return [(layer, head) for layer in layers for head in range(sizes.decoder_attention_heads)]
