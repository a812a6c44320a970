"""What is known of each architecture without importing it."""

import re
from dataclasses import dataclass, replace

from simulst.errors import SimulstError
from simulst.models.mocha import config as mocha
from simulst.models.precision import Precision
from simulst.settings import Settings

_FOR_STREAMING = ("beams", "context_s", "pause_s")


@dataclass(frozen=True)
class Family:
    name: str
    module: str
    """The adapter: a module with `load(folder, weights, device, dtype)`."""
    model_type: str
    """As in config.json."""
    files: tuple[str, ...]
    """What the adapter reads besides config.json and the weights."""
    unused_weights: re.Pattern[str]
    cutoff_s: float
    hold_last_word: bool
    max_window_s: float
    longest_window_s: float = 240
    doubt_s: float = 0
    beams: int = 1
    context_s: float = 0
    insist_s: float = 0
    pause_s: float = 1.0
    min_attention: float = 0
    precisions: tuple[Precision, ...] = ("bfloat16", "float16", "float32")

    def complete(self, settings: Settings) -> Settings:
        """Fill in the values that `settings` leaves to the model."""
        if (settings.max_window_s or 0) > self.longest_window_s:
            raise SimulstError(
                f"{self.name} hears at most {self.longest_window_s:g} s at once. Lower --max-window."
            )
        if (settings.beams or 1) > 1 and self.beams == 1:
            raise SimulstError(f"{self.name} decodes greedily. Leave beams out.")
        names = (name for name, value in vars(settings).items() if value is None and hasattr(self, name))
        values = {name: getattr(self, name) for name in names}
        if settings.rule == "offline":  # each step is long, shares its pass, and ends at a pause
            values |= {name: getattr(Family, name) for name in _FOR_STREAMING if name in values}
        return replace(settings, **values)


# The SpeechLLMs' commit rule is the DOA paper's: 15 audio tokens, less the last word.
PHI4 = Family(
    name="Phi-4-multimodal",
    module="simulst.models.speech_llm.phi4",
    model_type="phi4mm",
    files=("tokenizer.json",),
    unused_weights=re.compile(r"\.image_embed\.|\.lora_[AB]\.vision\."),
    cutoff_s=1.2,
    hold_last_word=True,
    max_window_s=40,
)
QWEN3_OMNI = Family(
    name="Qwen3-Omni",
    module="simulst.models.speech_llm.qwen3_omni",
    model_type="qwen3_omni_moe",
    files=("tokenizer_config.json", "vocab.json", "merges.txt"),
    unused_weights=re.compile(r"^(talker|code2wav|thinker\.visual)\."),
    cutoff_s=1.15,
    hold_last_word=True,
    max_window_s=60,
)
WHISPER = Family(
    name="Whisper",
    module="simulst.models.whisper.adapter",
    model_type="whisper",
    files=("tokenizer.json", "generation_config.json"),
    unused_weights=re.compile(r"^proj_out\.weight$"),  # tied to the embeddings
    cutoff_s=0.12,
    doubt_s=0.6,
    beams=4,
    context_s=24,
    pause_s=1.6,
    insist_s=1.0,
    hold_last_word=False,
    max_window_s=28,
    longest_window_s=30,
    min_attention=0.25,
    precisions=("bfloat16", "float16", "float32", "int8"),
)
MOCHA = Family(
    name="MoChA",
    module="simulst.models.mocha.adapter",
    model_type=mocha.MODEL_TYPE,
    files=(mocha.PIECES,),
    unused_weights=re.compile(r"(?!)"),
    cutoff_s=0,
    hold_last_word=False,
    max_window_s=30,
    precisions=("float32",),
)

FAMILIES = (PHI4, QWEN3_OMNI, WHISPER, MOCHA)
