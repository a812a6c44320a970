"""Whisper: its checkpoints, languages and defaults."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simulst.models.family import Card, Family, codes

ENGLISH = codes("en")
WHISPER_LANGUAGES = codes(
    """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr
    ht hu hy id is it ja jv ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc
    pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo zh
    """
)
WHISPER_V3_LANGUAGES = WHISPER_LANGUAGES | {"yue"}

ENGLISH_VOCABULARY = 51864  # the multilingual one adds a token, and v3 another for Cantonese
_NO_INSTRUCTIONS = "Whisper follows no instructions. Remove the configured prompt, or use --context."


def _identify(name: str, _path: Path, config: Mapping[str, Any]) -> Card:
    extra_tokens = config.get("vocab_size", 0) - ENGLISH_VOCABULARY
    is_turbo = (config.get("encoder_layers"), config.get("decoder_layers")) == (32, 4)
    size = "large-v3-turbo" if is_turbo else {0: "small.en", 2: "large-v3"}.get(extra_tokens, "small")
    return next(card for card in CARDS if card.name == f"whisper-{size}").variant(name)


WHISPER = Family(
    name="Whisper",
    module="simulst.models.whisper.adapter",
    model_type="whisper",
    files=("tokenizer.json", "generation_config.json"),
    substitutes={
        "tokenizer.json": ("vocab.json", "merges.txt", "added_tokens.json"),
        "generation_config.json": (),
    },
    unused_weights=re.compile(r"^proj_out\.weight$"),  # tied to the embeddings
    identify=_identify,
    defaults={
        "beams": 4,
        "cutoff_s": 0.12,
        "doubt_s": 0.6,
        "insist_s": 1.0,
        "max_window_s": 28,
        "min_attention": 0.25,
    },
    streaming_defaults={"context_s": 24},  # offline, a window is translated whole
    fixed={"prompt": _NO_INSTRUCTIONS, "system_prompt": _NO_INSTRUCTIONS},
    uses_translators=True,
    approximates=True,
    longest_window_s=30,
    precisions=("bfloat16", "float16", "float32", "int8"),
    int8_from="float16",  # in which it was trained
)


def _whisper(
    size: str,
    parameters: float,
    download_bytes: float,
    revision: str | None = None,
    spoken: frozenset[str] = WHISPER_LANGUAGES,
    written: frozenset[str] = ENGLISH,
) -> Card:
    name, licence = f"whisper-{size}", "MIT" if "turbo" in size else "Apache-2.0"
    return Card(
        name,
        WHISPER,
        f"openai/{name}",
        spoken,
        written,
        parameters,
        download_bytes,
        revision,
        licence=licence,
    )


FAMILIES = (WHISPER,)
CARDS: tuple[Card, ...] = (
    _whisper("tiny", 38e6, 0.15e9, "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"),
    _whisper("base", 73e6, 0.29e9, "e37978b90ca9030d5170a5c07aadb050351a65bb"),
    _whisper("small", 242e6, 0.97e9, "973afd24965f72e36ca33b3055d56a652f456b4d"),
    _whisper("medium", 764e6, 3.1e9, "abdf7c39ab9d0397620ccaea8974cc764cd0953e"),
    _whisper("large-v2", 1543e6, 6.2e9),
    _whisper("large-v3", 1543e6, 3.1e9, spoken=WHISPER_V3_LANGUAGES),
    _whisper(
        "large-v3-turbo",
        809e6,
        1.6e9,
        "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
        spoken=WHISPER_V3_LANGUAGES,
        written=frozenset(),
    ),
    _whisper("tiny.en", 38e6, 0.15e9, spoken=ENGLISH),
    _whisper("base.en", 73e6, 0.29e9, spoken=ENGLISH),
    _whisper("small.en", 242e6, 0.97e9, spoken=ENGLISH),
    _whisper("medium.en", 764e6, 3.1e9, spoken=ENGLISH),
)
