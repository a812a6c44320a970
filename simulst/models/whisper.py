"""Whisper under the attention policy, which on cross-attention is known as StreamAtt."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

from simulst.clock import SAMPLE_RATE
from simulst.errors import SimulstError
from simulst.models.adapter import AttentionModel
from simulst.models.beams import decode_with_beams
from simulst.models.checkpoint import Slot, empty_network, fill, own_weights
from simulst.models.drafting import Answer, decode_greedily, penalties
from simulst.models.families import WHISPER
from simulst.models.hardware import reporting_out_of_memory
from simulst.models.heads import Heads, choose_heads
from simulst.models.packing import pack_linears
from simulst.models.static_cache import Feed
from simulst.models.vocabulary import Vocabulary
from simulst.models.whisper_layers import Memory, WhisperContinuation, encode, fold_padding, fuse_projections
from simulst.settings import Settings
from simulst.streaming.commit import Samples
from simulst.streaming.step import Hypothesis, Step, Tokens
from simulst.task import Task

FRAME = 320
"""Samples per encoder frame."""
MAX_HINT_TOKENS = 223
"""Whisper was trained with at most this much earlier text."""

_SILENT_FRAMES = 25  # real zeros after the audio: the frames next to speech are unlike other padding
_UNSETTLED_FRAMES = 50  # later audio hardly changes a frame that a second has followed
_FRAME_MULTIPLE = 8  # each new length costs a kernel of its own
_PEAK = 0.5  # every window is scaled to this, so that its padding looks like that of the kept clip
_LANGUAGE_MEMORY = 0.7


class _Carried(NamedTuple):
    """From one step of a stream to the next."""

    audio: Samples
    window: Any
    languages: torch.Tensor | None


class Whisper(AttentionModel):
    frames_per_second = SAMPLE_RATE / FRAME

    def __init__(self, network: Any, vocabulary: Vocabulary, generation: dict[str, Any]) -> None:
        config = network.config
        self.network, self.vocabulary = network, vocabulary
        self.decoder_shape = (config.decoder_layers, config.decoder_attention_heads)
        self.stop_tokens = [vocabulary.control("<|endoftext|>")]
        self.language_tokens: dict[str, int] = {
            name.strip("<|>").replace("jw", "jv"): token
            for name, token in generation.get("lang_to_id", {}).items()
        }
        # Symbols that Whisper uses for sounds that are not speech, and all control and time tokens.
        banned = [*generation.get("suppress_tokens", ()), *range(self.stop_tokens[0] + 1, config.vocab_size)]
        self.banned = torch.tensor(banned, device=network.device)
        self.alignment_heads: Heads = {}
        for layer, head in generation.get("alignment_heads") or _upper_heads(config):
            self.alignment_heads.setdefault(layer, []).append(head)
        self.padding: list[Memory] = []
        self._extractor = WhisperFeatureExtractor(feature_size=config.num_mel_bins)

    @torch.inference_mode()
    def tune(self, int8: bool = False) -> None:
        fuse_projections(self.network)
        pack_linears(self.network, int8=int8)
        clip = _hum()
        memories = encode(self.network, self.mels(clip, self.network.config.max_source_positions))
        self.padding = [fold_padding(memory, first=2 * len(clip) // FRAME) for memory in memories]

    def decoder(self, task: Task, settings: Settings) -> "WhisperDecoder":
        return WhisperDecoder(self, task, settings)

    def stream_bytes(self, settings: Settings) -> float:
        config = self.network.config
        # Keys and values of the window, when streaming of the last too; and of the text, with its queries.
        streaming = 2 * (config.encoder_layers + config.decoder_layers)
        audio = (
            2
            * config.max_source_positions
            * (config.decoder_layers if settings.rule == "offline" else streaming)
        )
        text = 3 * config.max_target_positions * config.decoder_layers
        return (audio + text) * config.d_model * self.network.dtype.itemsize

    def mels(self, audio: Samples, frames: int) -> torch.Tensor:
        """[1, bins, 2 * frames]: `audio` at a fixed level, followed by zeros."""
        padded = np.zeros(frames * FRAME, np.float32)
        padded[: len(audio)] = audio * (_PEAK / np.abs(audio).max(initial=1e-3))
        batch = self._extractor(padded, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt")
        return batch["input_features"].to(self.network.device, self.network.dtype)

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


class WhisperDecoder:
    def __init__(self, model: Whisper, task: Task, settings: Settings) -> None:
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
        carried = [
            _Carried(step.audio, window, languages)
            if self._streams
            else _Carried(step.audio[:0].copy(), (), languages)
            for step, window, languages in zip(steps, windows, evidence, strict=True)
        ]
        return list(map(Answer.hypothesis, answers, attentions, starts, carried))

    def _encode(self, step: Step) -> Any:
        most = self.model.network.config.max_source_positions
        frames = math.ceil((len(step.audio) / FRAME + _SILENT_FRAMES) / _FRAME_MULTIPLE) * _FRAME_MULTIPLE
        mels, last = self.model.mels(step.audio, min(frames, most)), step.carried
        earlier, settled = (), 0
        if last and np.array_equal(last.audio, step.audio[: len(last.audio)]):
            earlier, heard = last.window, len(last.audio) // FRAME
            settled = max(0, heard - _UNSETTLED_FRAMES) // _FRAME_MULTIPLE * _FRAME_MULTIPLE
        memories = encode(self.model.network, mels, self.model.padding, earlier, settled)
        return memories if self._streams else memories[self.model.network.config.encoder_layers :]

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

    def _weigh_languages(
        self, steps: Sequence[Step], windows: Sequence[Any]
    ) -> Sequence[torch.Tensor | None]:
        """One short window often misleads, and speakers change, so evidence adds up and fades."""
        if self.task.source or not self.model.language_tokens:
            return [None] * len(steps)
        logits = self._first_logits(windows)[:, list(self.model.language_tokens.values())]
        return [
            likelihoods if step.carried is None else likelihoods + _LANGUAGE_MEMORY * step.carried.languages
            for step, likelihoods in zip(steps, logits.float().softmax(dim=1).cpu(), strict=True)
        ]

    def _request(self, step: Step, evidence: torch.Tensor | None) -> Answer:
        control, languages = self.model.vocabulary.control, self.model.language_tokens
        ids = [self._start]
        if evidence is not None:
            ids.append(list(languages.values())[int(evidence.argmax())])
        elif languages and self.task.source:
            ids.append(languages[self.task.source.code])
        if languages:
            ids.append(control("<|transcribe|>" if self.task.transcribes else "<|translate|>"))
        ids += [control("<|notimestamps|>"), *step.kept]
        room = self.model.network.config.max_target_positions
        if len(self._hint) + len(ids) < room:
            ids = self._hint + ids
        return Answer(ids, step.draft, min(step.limit, room - len(ids)))


def load(folder: Path, weights: Sequence[Path], device: torch.device, dtype: torch.dtype) -> Whisper:
    config = WhisperConfig.from_json_file(folder / "config.json")
    network = empty_network(WhisperForConditionalGeneration, config, device, dtype)
    fill(
        [Slot.of(weight, name) for name, weight in own_weights(network).items()],
        weights,
        WHISPER.unused_weights,
    )
    vocabulary = Vocabulary(Tokenizer.from_file(str(folder / "tokenizer.json")))
    return Whisper(network, vocabulary, json.loads((folder / "generation_config.json").read_bytes()))


def _upper_heads(config: WhisperConfig) -> list[tuple[int, int]]:
    layers = range(config.decoder_layers // 2, config.decoder_layers)
    return [(layer, head) for layer in layers for head in range(config.decoder_attention_heads)]


def _hum() -> Samples:
    """Three seconds with a voice's pitch, harmonics and rhythm, but no words that could leak out."""
    seconds = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    phase = 2 * np.pi * np.cumsum(130 + 30 * np.sin(2 * np.pi * 0.7 * seconds)) / SAMPLE_RATE
    harmonics = sum(np.sin(k * phase) / k for k in range(1, 26))
    return (harmonics * np.sin(4 * np.pi * seconds) ** 2).astype(np.float32)
