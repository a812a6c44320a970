"""Whisper under the attention policy, which on cross-attention is known as StreamAtt."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel

from simulst.decoding.attention_rows import Heads
from simulst.decoding.buckets import stack_clips
from simulst.decoding.cpu_linear import pack_encoder_decoder
from simulst.decoding.kv_cache import DecoderShape
from simulst.decoding.tokenizer import Vocabulary
from simulst.errors import SimulstError
from simulst.models.log_mel import Spectrogram
from simulst.models.precision import Precision
from simulst.models.weights import fill
from simulst.models.whisper.compact_cache import AudioKV
from simulst.models.whisper.model import FRAME, Sizes, WhisperModel
from simulst.models.whisper.padding import stand_in
from simulst.models.whisper.runner import WhisperRunner
from simulst.models.whisper.spec import ENGLISH_VOCABULARY, WHISPER, WHISPER_V3_LANGUAGES
from simulst.samples import Samples
from simulst.task import Task

MAX_HINT_TOKENS = 223
"""Whisper was trained with at most this much earlier text."""

_PEAK = 0.5  # every window is scaled to this, so that its padding looks like the stand-in


class Whisper:
    def __init__(self, network: WhisperModel, vocabulary: Vocabulary, generation: dict[str, Any]) -> None:
        sizes, heads = network.sizes, network.sizes.decoder_attention_heads
        self.network, self.vocabulary = network, vocabulary
        self.shape = DecoderShape(sizes.decoder_layers, heads, heads, sizes.d_model // heads, sizes.d_model)
        self.stop_tokens = [vocabulary.control("<|endoftext|>")]
        is_multilingual = sizes.vocab_size > ENGLISH_VOCABULARY
        self.language_tokens = {
            code.replace("jw", "jv"): token
            for name, token in vocabulary.controls.items()
            if is_multilingual and (code := name.strip("<|>")).replace("jw", "jv") in WHISPER_V3_LANGUAGES
        }
        # Symbols that Whisper uses for sounds that are not speech, and all control and time tokens.
        self.banned = [
            *(generation.get("suppress_tokens") or ()),
            *range(self.stop_tokens[0] + 1, sizes.vocab_size),
        ]
        self.lower_case = vocabulary.lower_case_words()
        # A distilled model may still name heads of the layers that it has lost.
        named = generation.get("alignment_heads") or ()
        pairs = {(layer, head) for layer, head in named if layer < sizes.decoder_layers and head < heads}
        self.alignment_heads: Heads = tuple(sorted(pairs or _upper_heads(sizes)))
        self.padding: list[AudioKV] = []
        self._spectrogram = Spectrogram(sizes.num_mel_bins, network.device)

    @torch.inference_mode()
    def optimize_for_inference(self, precision: Precision) -> WhisperRunner:
        pack_encoder_decoder(self.network, precision)
        self.padding = stand_in(self.network, self.mels)
        return WhisperRunner(self, precision)

    def mels(self, audio: Samples, frames: int) -> torch.Tensor:
        """[1, bins, 2 * frames]: `audio`, followed by zeros."""
        padded = stack_clips([audio], frames * FRAME)
        return self.batch_mels(torch.from_numpy(padded).to(self.network.device))

    def batch_mels(self, audio: torch.Tensor) -> torch.Tensor:
        """Each clip is brought to a fixed level."""
        peaks = audio.abs().amax(dim=1, keepdim=True).clamp(min=1e-3)
        return self._spectrogram(audio * (_PEAK / peaks)).to(self.network.dtype)

    def task_prompt(self, task: Task, language: str | None) -> list[int]:
        """An English-only model is told neither the language nor the task."""
        names = ["startoftranscript", "notimestamps"]
        prompt = [self.vocabulary.control(f"<|{name}|>") for name in names]
        if language and self.language_tokens:
            verb = "<|transcribe|>" if task.transcribes else "<|translate|>"
            prompt[1:1] = self.language_tokens[language], self.vocabulary.control(verb)
        return prompt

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
    network = WhisperModel(Sizes.of(json.loads((folder / "config.json").read_bytes())), device, dtype)
    fill(network.slots(), weights, WHISPER.unused_weights)
    generation = next(
        path for path in (folder / "generation_config.json", folder / "config.json") if path.is_file()
    )
    return Whisper(network, Vocabulary(_tokenizer(folder)), json.loads(generation.read_bytes()))


def _tokenizer(folder: Path) -> Tokenizer:
    """Many fine-tunes were saved with transformers' slow tokenizer, which has no tokenizer.json."""
    if (folder / "tokenizer.json").is_file():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    vocabulary, merges = BPE.read_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    controls = json.loads((folder / "added_tokens.json").read_bytes())
    tokenizer = Tokenizer(BPE(vocabulary | controls, merges))
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<|endoftext|>", *controls])
    return tokenizer


def _upper_heads(sizes: Sizes) -> list[tuple[int, int]]:
    layers = range(sizes.decoder_layers // 2, sizes.decoder_layers)
    return [(layer, head) for layer in layers for head in range(sizes.decoder_attention_heads)]
