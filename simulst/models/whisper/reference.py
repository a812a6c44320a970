"""The plain transformers recipe for Whisper, which pads every window to 30 s."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from simulst.models.hf import empty_network
from simulst.models.precision import Precision
from simulst.models.reference import attention_rows, generate
from simulst.models.runner import Capacity, hypothesis
from simulst.models.whisper.adapter import Whisper
from simulst.models.whisper.model import FRAME
from simulst.models.whisper.runner import WhisperRunner, WhisperSession
from simulst.streaming.request import DecodeRequest, Hypothesis


class Reference(WhisperRunner):
    def __init__(self, model: Whisper, precision: Precision) -> None:
        super().__init__(model, precision)
        ours = model.network.float() if precision == "int8" else model.network
        config = WhisperConfig(**asdict(ours.sizes), pad_token_id=model.stop_tokens[0])
        self.hf: Any = empty_network(
            WhisperForConditionalGeneration, config, torch.device("meta"), ours.dtype
        )
        """transformers' class, on the same tensors."""
        self.hf.load_state_dict(
            {**dict(ours.published()), "proj_out.weight": ours.decoder.head.weight}, assign=True
        )
        self.hf.set_attn_implementation("eager")

    def _grow(self, needed: Capacity) -> None:
        pass

    def _decode(
        self, sessions: Sequence[WhisperSession], requests: Sequence[DecodeRequest]
    ) -> list[Hypothesis]:
        (session,), (request,), model = sessions, requests, self.model
        encoded = self.hf.model.encoder(model.mels(request.source, self.hf.config.max_source_positions))
        if session.detects_language:
            start = torch.tensor([model.task_prompt(session.task, None)[:1]], device=self.device)
            logits = self.hf(encoder_outputs=encoded, decoder_input_ids=start).logits[0, 0]
            probs = logits[list(model.language_tokens.values())].float().softmax(dim=0).tolist()
            session.language = session.language.after(dict(zip(model.language_tokens, probs, strict=True)))
        generation = self._generation(session, request, session.language)
        inputs = {
            "encoder_outputs": encoded,
            "decoder_input_ids": torch.tensor([generation.prompt], device=self.device),
            "decoder_start_token_id": generation.prompt[0],
            "suppress_tokens": model.banned,
            "begin_suppress_tokens": model.lower_case if generation.suppress_at_start else None,
        }
        output, beams = generate(self.hf, request, session.settings, generation, inputs)
        frames, first = (
            math.ceil(len(request.source) / FRAME),
            len(generation.prompt) - len(request.prefix) - 1,
        )
        attention = attention_rows(output.cross_attentions, beams, session.heads, slice(frames))
        return [hypothesis(generation, attention[first:], FRAME * np.arange(frames))]
