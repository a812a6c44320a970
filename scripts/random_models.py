"""Each family with random weights: at its published size, or small enough for a CPU."""

from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers

from simulst.decoding.tokenizer import Vocabulary
from simulst.models.speech_llm import phi4, qwen3_omni
from simulst.models.speech_llm.adapter import SpeechLLM
from simulst.models.whisper.adapter import Whisper
from simulst.models.whisper.model import Network, Sizes

_CONTROLS = """
    endoftext11 audio_pad audio_start audio_end user assistant system end im_start im_end
    startoftranscript notimestamps endoftext
"""
_FIRST_CONTROL = 51_850  # Whisper may write only the tokens before its controls


def _vocabulary() -> Vocabulary:
    """One token for each word, so that a prompt is about as long as the real one."""
    controls = {f"<|{name}|>": token for token, name in enumerate(_CONTROLS.split(), _FIRST_CONTROL)}
    tokenizer = Tokenizer(models.WordLevel({"word": 0, **controls}, unk_token="word"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(list(controls))
    return Vocabulary(tokenizer)


def _phi4(small: bool, audio_token: int, *place: Any) -> Any:
    """Where nothing is said, transformers' defaults are the published values."""
    text: dict[str, Any] = {"num_attention_heads": 24, "tie_word_embeddings": True}
    audio = {"bias_max_distance": 500, "audio_token_id": audio_token}
    if small:
        text |= {"hidden_size": 192, "intermediate_size": 512, "num_hidden_layers": 4}
        widths = (
            "hidden_size",
            "ext_pw_out_channel",
            "depthwise_separable_out_channel",
            "nemo_conv_channels",
        )
        audio |= dict.fromkeys(widths, 64) | {"intermediate_size": 96, "num_blocks": 3}
    factors = [1.0] * (3 if small else 48)
    rope = {"type": "longrope", "short_factor": factors, "long_factor": factors}
    return phi4.build(text | {"partial_rotary_factor": 0.75, "rope_scaling": rope}, audio, *place)


def _qwen3_omni(small: bool, audio_token: int, *place: Any) -> Any:
    rope = {
        "rope_type": "default",
        "rope_theta": 1e6,
        "mrope_section": [24, 20, 20],
        "mrope_interleaved": True,
    }
    text = {"vocab_size": 152_064, "num_hidden_layers": 48, "num_attention_heads": 32, "head_dim": 128}
    audio = {"output_dim": 2048}
    if small:
        text |= {
            "hidden_size": 128,
            "num_hidden_layers": 4,
            "num_attention_heads": 8,
            "moe_intermediate_size": 48,
        }
        audio = {
            "output_dim": 128,
            "d_model": 80,
            "encoder_ffn_dim": 320,
            "encoder_layers": 3,
            "downsample_hidden_size": 32,
        }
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


def _whisper(small: bool, *place: Any) -> Any:
    """large-v3"""
    width, layers = (128, 2) if small else (1280, 32)
    sizes = {"layers": layers, "attention_heads": width // 64, "ffn_dim": 4 * width}
    both: dict[str, Any] = {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()
    }
    return Network(Sizes(vocab_size=51_866, num_mel_bins=128, d_model=width, **both), *place)


def random_model(family: str, small: bool, device: torch.device, dtype: torch.dtype) -> SpeechLLM | Whisper:
    """As it comes from its loader, before `tune`."""
    words = _vocabulary()
    model: SpeechLLM | Whisper
    if family == "phi4":
        model = phi4.Phi4(_phi4(small, words.control(phi4.Phi4.audio_marker), device, dtype), words)
    elif family == "qwen3-omni":
        model = qwen3_omni.Qwen3Omni(_qwen3_omni(small, words.control("<|audio_pad|>"), device, dtype), words)
    else:
        model = Whisper(_whisper(small, device, dtype), words, {})
    torch.manual_seed(0)
    for name, weight in model.network.named_parameters():
        if weight.ndim > 1:
            weight.normal_(0, weight.shape[-1] ** -0.5 if "embed_tokens.w" not in name else 0.02)
        else:
            weight.fill_(name.endswith("weight"))
    return model
