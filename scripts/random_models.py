"""Each family with random weights: at its published size, or as deep but narrow enough for a CPU."""

from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer, models, pre_tokenizers

from simulst.decoding.tokenizer import Vocabulary
from simulst.models.speech_llm import phi4, qwen3_omni
from simulst.models.speech_llm.adapter import SpeechLLM
from simulst.models.whisper.adapter import Whisper
from simulst.models.whisper.model import Sizes, WhisperModel

_CONTROLS = """
    endoftext11 audio_pad audio_start audio_end user assistant system end im_start im_end
    startoftranscript notimestamps endoftext
"""
_FIRST_CONTROL = 51_850  # Whisper may write only the tokens before its controls
_WHISPER_VOCABULARY = 51_866


class Size(NamedTuple):
    narrow: bool = False
    depth: int | None = None
    """Layers in place of the published number."""


def _vocabulary() -> Vocabulary:
    """One token for each word, so that a prompt is about as long as the real one."""
    controls = {f"<|{name}|>": token for token, name in enumerate(_CONTROLS.split(), _FIRST_CONTROL)}
    tokenizer = Tokenizer(models.WordLevel({"word": 0, **controls}, unk_token="word"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(list(controls))
    return Vocabulary(tokenizer)


def _phi4(size: Size, audio_token: int, *place: Any) -> Any:
    """Where nothing is said, transformers' defaults are the published values."""
    text: dict[str, Any] = {"num_attention_heads": 24, "tie_word_embeddings": True}
    text["num_hidden_layers"] = size.depth or 32
    audio = {"bias_max_distance": 500, "audio_token_id": audio_token, "num_blocks": size.depth or 24}
    if size.narrow:
        text |= {
            "hidden_size": 48,
            "intermediate_size": 32,
            "num_attention_heads": 6,
            "num_key_value_heads": 2,
        }
        text |= {"vocab_size": _WHISPER_VOCABULARY, "pad_token_id": 0}
        audio |= dict.fromkeys(("hidden_size", "ext_pw_out_channel", "depthwise_separable_out_channel"), 16)
        audio |= {"intermediate_size": 16, "nemo_conv_channels": 4, "num_attention_heads": 2}
    factors = [1.0] * (3 if size.narrow else 48)
    rope = {"type": "longrope", "short_factor": factors, "long_factor": factors}
    return phi4.build(text | {"partial_rotary_factor": 0.75, "rope_scaling": rope}, audio, *place)


def _qwen3_omni(size: Size, audio_token: int, *place: Any) -> Any:
    sections = [2, 1, 1] if size.narrow else [24, 20, 20]
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": sections, "mrope_interleaved": True}
    text = {
        "vocab_size": 152_064,
        "num_hidden_layers": size.depth or 48,
        "num_attention_heads": 32,
        "head_dim": 128,
    }
    audio = {"output_dim": 2048, "encoder_layers": size.depth or 32}
    if size.narrow:
        text |= {"vocab_size": _WHISPER_VOCABULARY, "hidden_size": 32, "moe_intermediate_size": 8}
        text |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
        audio |= {"output_dim": 32, "d_model": 16, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
        audio |= {"downsample_hidden_size": 2}
    config = {
        "text_config": text | {"rope_parameters": rope},
        "audio_config": audio,
        "vision_config": {
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 8,
            "deepstack_visual_indexes": [],
        },
        "audio_token_id": audio_token,
        "audio_start_token_id": audio_token + 1,
        "vision_start_token_id": 151_652,
    }
    return qwen3_omni.build({"thinker_config": config}, *place)


def _whisper(size: Size, words: Vocabulary, *place: Any) -> Whisper:
    """large-v3, which has ten alignment heads."""
    (width, heads), layers = (16, 2) if size.narrow else (1280, 20), size.depth or 32
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    both: dict[str, Any] = {
        f"{side}_{name}": each for side in ("encoder", "decoder") for name, each in sizes.items()
    }
    network = WhisperModel(
        Sizes(vocab_size=_WHISPER_VOCABULARY, num_mel_bins=128, d_model=width, **both), *place
    )
    return Whisper(
        network, words, {"alignment_heads": [((7 + 2 * n) % layers, n % heads) for n in range(10)]}
    )


def random_model(family: str, size: Size, device: torch.device, dtype: torch.dtype) -> SpeechLLM | Whisper:
    """As it comes from its loader."""
    words = _vocabulary()
    model: SpeechLLM | Whisper
    if family == "phi4":
        model = phi4.Phi4(_phi4(size, words.control(phi4.Phi4.audio_marker), device, dtype), words)
    elif family == "qwen3-omni":
        model = qwen3_omni.Qwen3Omni(_qwen3_omni(size, words.control("<|audio_pad|>"), device, dtype), words)
    else:
        model = _whisper(size, words, device, dtype)
    torch.manual_seed(0)
    for name, weight in model.network.named_parameters():
        if weight.ndim > 1:
            inputs = weight.shape[-1] if "experts" in name else weight[0].numel()
            weight.normal_(0, 0.02 if "embed_tokens.w" in name else inputs**-0.5)
            if family == "qwen3-omni" and name.endswith(("o_proj.weight", "out_proj.weight")):
                weight *= 0.02  # or attention makes all tokens alike, and they go to the same few experts
        else:
            weight.fill_(name.endswith("weight"))
    return model
