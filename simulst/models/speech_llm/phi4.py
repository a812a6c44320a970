"""Phi-4-multimodal, converted from its published layout to the native class while it loads."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import Phi4MultimodalConfig, Phi4MultimodalFeatureExtractor, Phi4MultimodalForCausalLM

from simulst.decoding.tokenizer import Vocabulary
from simulst.models.hf import empty_network, own_weights, quietly
from simulst.models.log_mel import HOP, WINDOW
from simulst.models.speech_llm.adapter import Prompt, SpeechLLM
from simulst.models.speech_llm.phi4_encoder import Phi4Encoder
from simulst.models.speech_llm.spec import PHI4
from simulst.models.weights import Slot, fill
from simulst.samples import SAMPLE_RATE, Samples
from simulst.task import Task

_REMOTE_CODE_KEYS = {
    *("model_type", "architectures", "auto_map", "_name_or_path", "_attn_implementation", "torch_dtype"),
    *("transformers_version", "embd_layer", "audio_processor", "speech_lora", "vision_lora"),
}
_SAME_AUDIO_KEYS = (
    *("activation", "chunk_size", "left_chunk", "conv_activation", "conv_glu_type", "depthwise_multiplier"),
    *("dropout_rate", "ext_pw_out_channel", "input_size", "kernel_size", "num_blocks", "time_reduction"),
)
# The class insists on building a vision tower. This one is dropped at once.
_DUMMY_VISION_CONFIG = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}

_PUBLISHED_AUDIO_NAMES = {
    r"(feed_forward_\w+)\.gate_up_proj": r"\1.net.0.linear",
    r"(feed_forward_\w+)\.down_proj": r"\1.net.2",
    r"self_attn\.([qkv])_proj": r"self_attn.linear_\1",
    r"self_attn\.o_proj": "self_attn.linear_out",
    r"up_proj_for_(speech|vision)\w*": r"audio_projection.\1.0",
    r"down_proj_for_(speech|vision)\w*": r"audio_projection.\1.2",
}
_ADAPTED = re.compile(r"(model\.layers\.\d+\.\w+\.\w+_proj)\.weight")


class Phi4(SpeechLLM):
    frames_per_second = 12.5
    audio_marker = "<|endoftext11|>"
    stop_markers = ("<|end|>", "<|endoftext|>")

    def __init__(self, network: Phi4MultimodalForCausalLM, vocabulary: Vocabulary) -> None:
        super().__init__(network, vocabulary)
        self._extractor = Phi4MultimodalFeatureExtractor()
        mel_filters = torch.tensor(self._extractor.mel_filters, dtype=torch.float32, device=network.device)
        self._encoder = Phi4Encoder(network.model.embed_tokens_extend.audio_embed, mel_filters)

    def instruction(self, task: Task) -> str:
        if task.source == task.target:  # the prompt for a transcript names no script
            return "Transcribe the audio clip into text."
        return f"Translate the audio to {task.target.name}."

    def chat(self, instruction: str, system_prompt: str | None) -> Prompt:
        control, encode = self.vocabulary.control, self.vocabulary.encode
        end = control("<|end|>")
        system = [control("<|system|>"), *encode(system_prompt), end] if system_prompt else []
        return Prompt([*system, control("<|user|>")], [*encode(instruction), end, control("<|assistant|>")])

    def embed(self, audio: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        return self._encoder(audio, lengths)

    def reference_inputs(self, audio: Samples) -> dict[str, torch.Tensor]:
        features = self._extractor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return features.to(self.network.device).data

    def frame_starts(self, samples: int) -> NDArray[np.int64]:
        mel_frames = (samples - WINDOW) // HOP + 1
        return HOP * np.arange(0, mel_frames, 8)


@quietly()
def load(folder: Path, weights: Sequence[Path], device: torch.device, dtype: torch.dtype) -> Phi4:
    published = json.loads((folder / "config.json").read_bytes())
    network = build(*native_config(published), device, dtype)
    fill(slots(network, published["speech_lora"]), weights, PHI4.unused_weights)
    # The tokenizer class that the checkpoint declares would split text by another rule.
    return Phi4(network, Vocabulary(Tokenizer.from_file(str(folder / "tokenizer.json"))))


@quietly()
def build(
    text: dict[str, Any], audio: dict[str, Any], device: torch.device, dtype: torch.dtype
) -> Phi4MultimodalForCausalLM:
    # The published sliding window exceeds the context, so it never acts.
    values: dict[str, Any] = text | {
        "sliding_window": None,
        "audio_config": audio,
        "vision_config": dict(_DUMMY_VISION_CONFIG),
    }
    network = empty_network(Phi4MultimodalForCausalLM, Phi4MultimodalConfig(**values), device, dtype)
    del network.model.embed_tokens_extend.image_embed
    return network


def native_config(published: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of the text decoder, and those of the audio encoder."""
    audio = published["audio_processor"]["config"]
    if audio["chunk_size"] != -1:
        raise ValueError("the audio encoder's chunk_size is not -1")
    audio_config = {key: audio[key] for key in _SAME_AUDIO_KEYS} | {
        "hidden_size": audio["attention_dim"],
        "num_attention_heads": audio["attention_heads"],
        "intermediate_size": audio["linear_units"],
        "nemo_conv_channels": audio["nemo_conv_settings"]["conv_channels"],
        "bias_max_distance": audio["relative_attention_bias_args"]["t5_bias_max_distance"],
        "depthwise_separable_out_channel": audio["depthwise_seperable_out_channel"],
    }
    return {key: value for key, value in published.items() if key not in _REMOTE_CODE_KEYS}, audio_config


def slots(network: torch.nn.Module, lora: dict[str, Any]) -> list[Slot]:
    return [
        _adapted_slot(weight, match[1], lora["r"], lora["lora_alpha"])
        if (match := _ADAPTED.fullmatch(name))
        else Slot.of(weight, _published_name(name))
        for name, weight in own_weights(network).items()
    ]


def _adapted_slot(weight: torch.Tensor, layer: str, rank: int, alpha: float) -> Slot:
    """W + alpha / r * B A with the speech LoRA, summed in fp32."""
    outputs, inputs = weight.shape
    parts = {
        f"{layer}.base_layer.weight": (outputs, inputs),
        f"{layer}.lora_B.speech.weight": (outputs, rank),
        f"{layer}.lora_A.speech.weight": (rank, inputs),
    }
    return Slot(
        weight, parts, lambda base, b, a: base.float().addmm(b.float(), a.float(), alpha=alpha / rank)
    )


def _published_name(name: str) -> str:
    for native, published in _PUBLISHED_AUDIO_NAMES.items():
        name = re.sub(native, published, name)
    return name
