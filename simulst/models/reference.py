"""The plain transformers recipe: eager attention, `generate`, full padding and nothing reused.

It is the twin that tests and benchmarks hold the tuned path against; no command runs it.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from transformers import GenerationConfig, GenerationMixin, WhisperConfig, WhisperForConditionalGeneration

from simulst.decoding.greedy import Answer
from simulst.models.adapter import AttentionModel
from simulst.models.heads import Heads
from simulst.models.speech_llm.adapter import Features, SpeechLLM, SpeechLLMDecoder
from simulst.models.stock import empty_network
from simulst.models.whisper.adapter import Whisper
from simulst.models.whisper.runner import Row, WhisperDecoder
from simulst.samples import Samples
from simulst.settings import Settings
from simulst.streaming.request import Decoder
from simulst.task import Task


class PlainTwin(AttentionModel):
    """Wraps a model as it comes from its loader, before `tune`."""

    def __init__(self, model: SpeechLLM | Whisper) -> None:
        self._model, self.decoder_shape = model, model.decoder_shape
        self.network = _stock_whisper(model) if isinstance(model, Whisper) else model.network
        self.network.set_attn_implementation("eager")

    def decoder(self, task: Task, settings: Settings) -> Decoder:
        if isinstance(self._model, Whisper):
            return _PlainWhisperDecoder(self._model, self.network, task, settings)
        return _PlainSpeechLLMDecoder(self._model, task, settings)

    def stream_bytes(self, settings: Settings) -> float:
        return math.inf  # one stream at a time


class _PlainSpeechLLMDecoder(SpeechLLMDecoder):
    def _encode(self, audio: Samples, earlier: object) -> Features:
        return self.model.features(audio)

    def _answer(
        self, windows: Sequence[Features], answers: Sequence[Answer], firsts: Sequence[int]
    ) -> list[torch.Tensor]:
        (audio,), (answer,), (first,) = windows, answers, firsts
        prompt = torch.tensor([answer.prompt], device=self.model.network.device)
        inputs = {"input_ids": prompt, "attention_mask": torch.ones_like(prompt), **audio}
        output = _generate(self.model.network, self.model.stop_tokens, self.settings, answer, inputs)
        columns = slice(len(self.prompt.head), first + 1 - len(self.prompt.tail))
        return [_rows(output.attentions, self.heads, first, columns)]


class _PlainWhisperDecoder(WhisperDecoder):
    def __init__(self, model: Whisper, stock: Any, task: Task, settings: Settings) -> None:
        super().__init__(model, task, settings)
        self._stock = stock

    def _encode(self, audio: Samples, last: object) -> Any:
        return self._stock.model.encoder(self.model.mels(audio, self._stock.config.max_source_positions))

    def _first_logits(self, windows: Sequence[Any]) -> torch.Tensor:
        start = torch.tensor([[self._start]], device=self.model.network.device)
        return self._stock(encoder_outputs=windows[0], decoder_input_ids=start).logits[0]

    def _answer(self, rows: Sequence[Row]) -> list[tuple[torch.Tensor, Sequence[torch.Tensor]]]:
        ((encoded, frames, answer, first, _),) = rows
        inputs = {
            "encoder_outputs": encoded,
            "decoder_input_ids": torch.tensor([answer.prompt], device=self.model.network.device),
            "decoder_start_token_id": answer.prompt[0],
            "suppress_tokens": self.model.banned.tolist(),
        }
        output = _generate(self._stock, self.model.stop_tokens, self.settings, answer, inputs)
        return [(_rows(output.cross_attentions, self.heads, first, slice(frames)), ())]


def _stock_whisper(model: Whisper) -> Any:
    """transformers' class, on the same tensors."""
    ours = model.network
    config = WhisperConfig(**asdict(ours.sizes), pad_token_id=model.stop_tokens[0])
    stock = empty_network(WhisperForConditionalGeneration, config, torch.device("meta"), ours.dtype)
    stock.load_state_dict(
        {**dict(ours.published()), "proj_out.weight": ours.decoder.head.weight}, assign=True
    )
    return stock


def _generate(
    network: Any, stop_tokens: list[int], settings: Settings, answer: Answer, inputs: dict[str, Any]
) -> Any:
    network.generation_config = GenerationConfig()
    # The mixin's own method, because Whisper's override rebuilds the prompt.
    output: Any = GenerationMixin.generate(
        network,
        do_sample=False,
        max_new_tokens=answer.limit,
        min_new_tokens=min(answer.least, answer.limit),
        begin_suppress_tokens=list(answer.not_first) or None,
        eos_token_id=stop_tokens,
        pad_token_id=stop_tokens[0],
        repetition_penalty=float(settings.repetition_penalty),
        no_repeat_ngram_size=settings.no_repeat_ngram,
        output_attentions=True,
        output_scores=True,
        return_dict_in_generate=True,
        **inputs,
    )
    tokens = output.sequences[0, len(answer.prompt) :].tolist()
    answer.ended = tokens[-1] in stop_tokens
    answer.tokens = tokens[: len(tokens) - answer.ended]
    answer.chances = [
        row[0].softmax(-1)[token].item() for row, token in zip(output.scores, answer.tokens, strict=False)
    ]
    return output


def _rows(passes: Any, heads: Heads, first: int, columns: slice) -> torch.Tensor:
    """passes[n][layer] is [1, heads, tokens fed in pass n, keys]."""
    per_pass = [
        torch.cat([layers[layer][0, chosen, :, columns] for layer, chosen in heads.items()])
        .float()
        .mean(dim=0)
        for layers in passes
    ]
    return torch.cat(per_pass)[first:]
