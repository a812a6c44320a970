"""The shape of a MoChA model, and the versioned config.json of its checkpoint."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from simulst.errors import SimulstError, read_text, require_known_format
from simulst.typed_toml import check_fields, from_table

MODEL_TYPE, FORMAT = "simulst-mocha", 1
CONFIG, WEIGHTS, PIECES = "config.json", "model.safetensors", "sentencepiece.model"
UNLIMITED = 0

_RANGES = {
    "mels": (8, 128),
    "stack": (1, 16),
    "width": (8, 4096),
    "layers": (1, 64),
    "heads": (1, 64),
    "feed_forward": (8, 16384),
    "left_frames": (1, 1024),
    "kernel": (1, 63),
    "decoder_width": (8, 4096),
    "energy_width": (8, 4096),
    "look_ahead": (0, 32),
    "stop_offset": (-10, 10),
    "dropout": (0, 0.9),
}


@dataclass(frozen=True)
class Architecture:
    mels: int = 40
    stack: int = 8
    """Mel frames, of 10 ms each, in one encoder frame."""
    encoder: Literal["conformer", "lstm"] = "conformer"
    width: int = 128
    layers: int = 4
    heads: int = 4
    feed_forward: int = 384
    left_frames: int = 48
    """How far back the Conformer's self-attention sees."""
    kernel: int = 7

    decoder_width: int = 192
    energy_width: int = 64
    monotonic: bool = True
    """False is the offline baseline: soft attention over a whole segment."""
    chunks: tuple[int, ...] = (4,)
    """The width w of each chunk head, in frames. 1 is hard monotonic attention; 0 is unlimited."""
    adaptive: bool = False
    """Each frame says how much of the width is used if the head stops there."""
    look_ahead: int = 0
    """Frames after the stop that a chunk also takes in."""
    stop_offset: float = -1.5
    """The first value of r. It suits about exp(-r) frames for each token."""
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_fields(self, _RANGES)
        if not self.chunks or self.width % len(self.chunks) or self.width % self.heads:
            raise SimulstError(
                "Heads share the width equally. Make it a multiple of heads and of len(chunks)."
            )
        if UNLIMITED in self.chunks and (self.adaptive or self.look_ahead):
            raise SimulstError("adaptive and look_ahead need limited chunks. Give widths of 1 or more.")


@dataclass(frozen=True)
class Config:
    source: str
    target: str
    model: Architecture

    def __post_init__(self) -> None:
        check_fields(self, {})

    def to_json(self) -> str:
        return json.dumps({"model_type": MODEL_TYPE, "format": FORMAT, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Config":
        try:
            table: dict[str, Any] = json.loads(read_text(path))
            del table["model_type"]
            require_known_format(path, table.pop("format"), FORMAT)
            return from_table(cls, table)
        except (ValueError, KeyError, TypeError):
            raise SimulstError(f"{path} is damaged. Restore it, or train the model again.") from None
