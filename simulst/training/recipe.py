"""How to train: the `[model]` and `[training]` tables of a config file."""

from dataclasses import dataclass, field
from typing import Literal

from simulst.models.mocha.config import Architecture
from simulst.typed_toml import check_fields

_RANGES = {
    "vocabulary": (0, 100_000),
    "steps": (1, 10**8),
    "batch_s": (1, 100_000),
    "longest_s": (1, 120),
    "learning_rate": (1e-7, 1),
    "warm_up": (0, 0.5),
    "weight_decay": (0, 1),
    "clip": (0.01, 1000),
    "label_smoothing": (0, 0.5),
    "source_ctc": (0, 10),
    "target_ctc": (0, 10),
    "synchrony": (0, 10),
    "quantity": (0, 10),
    "joined": (0, 1),
    "band_masks": (0, 10),
    "time_masks": (0, 10),
    "stretch": (0, 0.3),
    "validations": (1, 10_000),
    "dev_segments": (1, 10**6),
    "seed": (0, 2**31),
}


@dataclass(frozen=True)
class Training:
    vocabulary: int = 1200
    """SentencePiece pieces, for source and target together. 0 gives characters."""
    steps: int = 5000
    """The length of the schedule, unless it is given in minutes."""
    batch_s: float = 60
    """Seconds of audio in one device's batch, padding included."""
    longest_s: float = 30
    """Longer segments are left out."""

    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: float = 6e-3
    warm_up: float = 0.03
    """The share of the schedule over which the rate rises."""
    weight_decay: float = 0.05
    clip: float = 5.0

    label_smoothing: float = 0.1
    source_ctc: float = 0.5
    """The weight of CTC on the source text, halfway up the encoder."""
    target_ctc: float = 0.5
    synchrony: float = 0.5
    """The weight that draws each stop to the frame where the target's CTC puts the token."""
    quantity: float = 0.1
    """The weight that makes every token stop somewhere."""

    joined: float = 0.5
    """The share of examples that are two segments in a row, from which a model learns to go on."""
    band_masks: int = 1
    time_masks: float = 0.3
    """SpecAugment's masks: for each example, and for each second."""
    stretch: float = 0.1
    """Tempo and pitch vary by up to this share."""

    validations: int = 10
    dev_segments: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        check_fields(self, _RANGES)


@dataclass(frozen=True)
class Recipe:
    model: Architecture = field(default_factory=Architecture)
    training: Training = field(default_factory=Training)

    def __post_init__(self) -> None:
        check_fields(self, {})
